#include "backends/cuda/fault_log.hpp"

#include <algorithm>

namespace frit::cuda {
namespace {

constexpr std::string_view doing = "checking indices";

}  // namespace

class FaultLogs::Log final : public kernel::FaultLog {
 public:
  Log(FaultLogs& pool, Memory memory, int checks) : pool_(pool), memory_(std::move(memory)), checks_(checks) {
    if (std::exchange(memory_.is_clear, false)) return;
    const Gpu::Lock lock(pool.gpu_);
    pool.gpu_.synchronize();  // A run that raised an error may still be writing to it.
    std::fill_n(memory_.on_host, memory_.checks, Record{});
    check(driver().cuMemsetD32Async(device_pointer(memory_.on_device) + sizeof(void*), 0, memory_.checks,
                                    pool.gpu_.stream()),
          doing);
  }

  ~Log() override {
    const std::scoped_lock lock(pool_.mutex_);
    const std::size_t size = memory_.checks;
    pool_.idle_.emplace(size, std::move(memory_));
  }

  [[nodiscard]] void* address() const { return memory_.on_device; }

  void close() override {
    const Gpu::Scope scope(pool_.gpu_);
    check(driver().cuEventRecord(memory_.finished.get(), pool_.gpu_.stream()), doing);
  }

  bool is_ready() override {
    const Gpu::Scope scope(pool_.gpu_);
    return driver().cuEventQuery(memory_.finished.get()) != CUDA_ERROR_NOT_READY;
  }

  std::vector<kernel::Fault> read() override {
    const Gpu::Scope scope(pool_.gpu_);
    check(driver().cuEventSynchronize(memory_.finished.get()), doing);
    std::vector<kernel::Fault> faults = faults_in({memory_.on_host, checks_});
    memory_.is_clear = faults.empty();
    return faults;
  }

 private:
  FaultLogs& pool_;
  Memory memory_;
  std::size_t checks_;
};

FaultLogs::Memory FaultLogs::make(std::size_t checks) {
  const Gpu::Lock lock(gpu_);
  Memory memory{.checks = checks, .finished = make_event(false)};
  memory.on_device = Gpu::allocate(static_cast<std::int64_t>(sizeof(void*) + 4 * checks));
  if (memory.on_device == nullptr) check(CUDA_ERROR_OUT_OF_MEMORY, doing);
  void* pinned = nullptr;  // With unified addressing, kernels reach it by the same address.
  check(driver().cuMemHostAlloc(&pinned, checks * sizeof(kernel::FaultLog::Record), CU_MEMHOSTALLOC_DEVICEMAP), doing);
  memory.on_host = static_cast<kernel::FaultLog::Record*>(pinned);
  gpu_.upload(memory.on_device, static_cast<const void*>(&pinned), sizeof(pinned));
  return memory;
}

std::unique_ptr<kernel::FaultLog> FaultLogs::take(int checks) {
  const std::size_t size = Log::capacity_for(checks);
  std::unique_lock lock(mutex_);
  auto found = idle_.extract(size);
  lock.unlock();
  return std::make_unique<Log>(*this, found ? std::move(found.mapped()) : make(size), checks);
}

void* FaultLogs::address_of(const kernel::FaultLog* log) {
  return log != nullptr ? static_cast<const Log*>(log)->address() : nullptr;
}

}  // namespace frit::cuda
