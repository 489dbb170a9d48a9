#include "backends/vulkan/fault_log.hpp"

namespace frit::vulkan {

class FaultLogs::Log final : public kernel::FaultLog {
 public:
  Log(FaultLogs& pool, const Memory& memory, int checks) : pool_(pool), memory_(memory), checks_(checks) {}

  ~Log() override {
    const std::scoped_lock lock(pool_.queue_.mutex());
    pool_.idle_.emplace(memory_.capacity, memory_);
  }

  [[nodiscard]] const Memory& memory() const { return memory_; }

  void close() override {
    const std::scoped_lock lock(pool_.queue_.mutex());
    submission_ = pool_.queue_.latest();
  }

  bool is_ready() override { return pool_.queue_.has_finished(submission_); }

  std::vector<kernel::Fault> read() override {
    pool_.queue_.wait_for(submission_);
    std::vector<kernel::Fault> faults = faults_in({reinterpret_cast<const Record*>(memory_.records.mapped), checks_});
    memory_.is_clear = faults.empty();
    return faults;
  }

 private:
  FaultLogs& pool_;
  Memory memory_;
  std::size_t checks_;
  std::uint64_t submission_ = 0;
};

std::unique_ptr<kernel::FaultLog> FaultLogs::take(int checks) {
  const std::size_t capacity = Log::capacity_for(checks);
  const auto count = static_cast<std::int64_t>(capacity);
  const std::scoped_lock lock(queue_.mutex());
  const auto found = idle_.extract(capacity);
  Memory memory =
      found ? found.mapped()
            : Memory{allocator_.allocate(4 * count, Usage::Tensor),
                     allocator_.allocate(std::int64_t{sizeof(kernel::FaultLog::Record)} * count, Usage::Readback),
                     capacity};
  if (!std::exchange(memory.is_clear, false)) {
    add_barrier(queue_.commands(), Barrier::All);
    for (VkBuffer buffer : {memory.flags.buffer, memory.records.buffer})
      api().vkCmdFillBuffer(queue_.commands(), buffer, 0, VK_WHOLE_SIZE, 0);
    add_barrier(queue_.commands(), Barrier::Host);
  }
  return std::make_unique<Log>(*this, memory, checks);
}

const FaultLogs::Memory& FaultLogs::memory_of(const kernel::FaultLog& log) {
  return static_cast<const Log&>(log).memory();
}

}  // namespace frit::vulkan
