#include "backends/cuda/downloads.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace frit::cuda {
namespace {

constexpr std::string_view doing = "copying from the device";

}  // namespace

class Downloads::Copy final : public kernel::Download {
 public:
  Copy(Downloads& pool, Memory memory, const void* source, std::int64_t bytes)
      : pool_(pool), memory_(std::move(memory)), bytes_(bytes) {
    check(driver().cuMemcpyDtoHAsync(memory_.pinned, device_pointer(source), bytes, pool.gpu_.stream()), doing);
    check(driver().cuEventRecord(memory_.arrived.get(), pool.gpu_.stream()), doing);
  }

  // The next copy into the memory comes after this one on the stream, so this one need not have arrived.
  ~Copy() override {
    const std::scoped_lock lock(pool_.mutex_);
    const std::size_t capacity = memory_.capacity;
    pool_.idle_.emplace(capacity, std::move(memory_));
  }

  void read(void* target) override {
    const Gpu::Scope scope(pool_.gpu_);
    check(driver().cuEventSynchronize(memory_.arrived.get()), doing);
    std::memcpy(target, memory_.pinned, bytes_);
  }

 private:
  Downloads& pool_;
  Memory memory_;
  std::int64_t bytes_;
};

std::unique_ptr<kernel::Download> Downloads::start(const void* source, std::int64_t bytes) {
  const std::size_t capacity = std::bit_ceil(std::max<std::size_t>(bytes, 4096));
  std::unique_lock lock(mutex_);
  auto found = idle_.extract(capacity);
  lock.unlock();
  const Gpu::Lock stream(gpu_);
  Memory memory = found ? std::move(found.mapped()) : Memory{capacity, make_event(false)};
  if (memory.pinned == nullptr) check(driver().cuMemHostAlloc(&memory.pinned, capacity, 0), "pinning memory");
  return std::make_unique<Copy>(*this, std::move(memory), source, bytes);
}

}  // namespace frit::cuda
