#include "backends/webgpu/fault_log.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace frit::webgpu {

class FaultLogs::Log final : public kernel::FaultLog {
 public:
  Log(FaultLogs& pool, std::unique_ptr<Memory> memory, int checks)
      : pool_(pool), gpu_(pool.gpu_), memory_(std::move(memory)), checks_(checks) {}

  // A log that was closed is read before this.
  ~Log() override {
    const std::scoped_lock lock(gpu_.mutex());
    const std::int64_t bytes = memory_->readback.bytes;
    // It is the next to be taken, so that a repeating plan keeps its bind groups.
    pool_.idle_.emplace_hint(pool_.idle_.lower_bound(bytes), bytes, std::move(memory_));
  }

  [[nodiscard]] BufferRange range() const { return {memory_->readback.source, 0, memory_->readback.bytes}; }

  void close() override {
    const std::scoped_lock lock(gpu_.mutex());
    gpu_.read_later(memory_->readback);
  }

  bool is_ready() override { return memory_->readback.status != 0; }

  std::vector<kernel::Fault> read() override {
    std::unique_lock lock(gpu_.mutex());
    if (!is_ready()) {
      const std::uint64_t submission = gpu_.send(memory_->readback);
      lock.unlock();
      gpu_.wait_for(submission);
      lock.lock();
    }
    std::vector<kernel::Fault> faults;
    gpu_.receive(memory_->readback, [&](const std::byte* mapped) {
      faults = faults_in({reinterpret_cast<const Record*>(mapped), checks_});
    });
    memory_->is_clear = faults.empty();
    return faults;
  }

 private:
  FaultLogs& pool_;
  Gpu& gpu_;
  std::unique_ptr<Memory> memory_;
  std::size_t checks_;
};

std::unique_ptr<kernel::FaultLog> FaultLogs::take(int checks) {
  const auto bytes = static_cast<std::int64_t>(sizeof(kernel::FaultLog::Record) * Log::capacity_for(checks));
  const std::scoped_lock lock(gpu_.mutex());
  auto found = idle_.extract(bytes);
  std::unique_ptr<Memory> memory = found ? std::move(found.mapped()) : std::make_unique<Memory>();
  Readback& readback = memory->readback;
  if (readback.bytes == 0) {
    readback.bytes = bytes;
    readback.source = gpu_.create_buffer(bytes, Usage::Storage);
    readback.staging = gpu_.create_buffer(bytes, Usage::Readback);
    if (readback.source == nullptr || readback.staging == nullptr)
      fail<OutOfMemory>("out of memory on webgpu while checking indices");
  }
  if (!std::exchange(memory->is_clear, false)) gpu_.write({readback.source, 0, bytes}, std::vector<char>(bytes).data());
  return std::make_unique<Log>(*this, std::move(memory), checks);
}

BufferRange FaultLogs::range_of(const kernel::FaultLog& log) { return static_cast<const Log&>(log).range(); }

}  // namespace frit::webgpu
