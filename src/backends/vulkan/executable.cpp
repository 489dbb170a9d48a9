// A plan's first run records its commands among the queue's own, and so does every run of a short plan. Otherwise the
// plan has recordings that it replays. Addresses and scalars are in a uniform buffer, so no recording is ever stale.
#include "backends/vulkan/executable.hpp"

#include <chrono>
#include <cstring>
#include <map>

#include "backends/codegen/in_flight.hpp"
#include "core/settings.hpp"

namespace frit::vulkan {
namespace {

constexpr double safe_seconds = 0.1;  // For one submission, where the device's speed is known.

class GpuExecutable final : public kernel::Executable {
 public:
  GpuExecutable(Context& context, std::shared_ptr<Program> program)
      : context_(context), queue_(context.queue), program_(std::move(program)) {}

  GpuExecutable(const GpuExecutable&) = delete;
  GpuExecutable& operator=(const GpuExecutable&) = delete;

  // Its pipelines and recordings must outlive its last run.
  ~GpuExecutable() override {
    const std::scoped_lock lock(queue_.mutex());
    queue_.when_finished([&context = context_, program = std::move(program_), recordings = std::move(recordings_)] {
      for (const Recording& recording : recordings) {
        context.arguments.give_back(recording.arguments);
        for (VkCommandBuffer commands : recording.submissions) context.queue.recycle(commands);
      }
    });
  }

  [[nodiscard]] std::int64_t workspace_bytes() const override { return program_->workspace_bytes(); }
  void keep_apart(const std::function<kernel::Overlaps()>& overlaps) override { program_->schedule(overlaps()); }

  void run(kernel::Run& run) override {
    constexpr std::size_t fewest_replayed = 3;
    if (program_->size() == 0) return;
    thread_local std::map<const Context*, codegen::InFlight> submitted;
    const auto has_finished = [&queue = queue_](std::uint64_t submission) { return queue.has_finished(submission); };
    codegen::InFlight& in_flight =
        submitted.try_emplace(&context_, context_.gpu.adapter.is_software(), has_finished).first->second;
    std::unique_lock lock(queue_.mutex());
    const bool is_busy = !queue_.has_finished(in_flight.older());
    const bool is_held = is_busy && hold();
    if (is_busy && !is_held) {
      lock.unlock();
      queue_.wait_for(in_flight.older());
      lock.lock();
    }
    queue_.collect();
    version_ += program_->bind(run) ? 1 : 0;
    if (std::exchange(has_run_, true) && program_->size() >= fewest_replayed) {
      replay();
    } else {
      record_once();
    }
    note_use(run);
    if (!is_held) in_flight.add(queue_.submit());
  }

  std::vector<double> run_timed(const kernel::Run& run) override {
    if (program_->size() == 0) return {};
    queue_.finish();
    std::unique_lock lock(queue_.mutex());
    version_ += program_->bind(run) ? 1 : 0;
    const ArgumentRange arguments = copy_arguments();
    std::vector<double> seconds =
        context_.gpu.features.has_timestamps ? time_on_device(arguments, lock) : time_on_host(arguments, lock);
    context_.arguments.give_back(arguments);
    return seconds;
  }

 private:
  // It cannot be changed or submitted again while the device runs it, so a plan has as many as are in flight.
  struct Recording {
    ArgumentRange arguments;
    std::vector<VkCommandBuffer> submissions = {};
    std::uint64_t version = 0;  // Of its arguments.
    std::uint64_t last_use = 0;
  };

  // A submission costs as much as a small kernel. So while the device is busy, a few small plans wait for the next one.
  bool hold() {
    constexpr std::size_t most_dispatches = 32;
    Context::Held& held = context_.held;
    if (queue_.next() != held.submission) held = {queue_.next()};
    held.dispatches += program_->size();
    held.work += program_->work();
    return held.dispatches <= most_dispatches && held.work < codegen::safe_submission_work / 4;
  }

  ArgumentRange copy_arguments() {
    const ArgumentRange arguments = context_.arguments.take(4 * std::ssize(program_->words()));
    std::memcpy(arguments.mapped, program_->words().data(), program_->words().size_bytes());
    return arguments;
  }

  // Leaves the last one to be submitted.
  void record_in_queue(const ArgumentRange& arguments, std::span<const Program::Order> submissions) {
    for (const Program::Order& order : submissions) {
      if (&order != submissions.data()) queue_.submit();
      program_->record(queue_.commands(), arguments, order);
    }
  }

  void record_once() {
    const ArgumentRange arguments = copy_arguments();
    record_in_queue(arguments, program_->submissions());
    queue_.when_finished([&pool = context_.arguments, arguments] { pool.give_back(arguments); });
  }

  Recording record() {
    Recording made{.arguments = copy_arguments(), .version = version_};
    for (const Program::Order& order : program_->submissions()) {
      VkCommandBuffer commands = made.submissions.emplace_back(queue_.begin_reusable());
      program_->record(commands, made.arguments, order);
      context_.gpu.check(api().vkEndCommandBuffer(commands), "recording commands");
    }
    return made;
  }

  void replay() {
    const auto idle =
        std::ranges::find_if(recordings_, [&](const Recording& each) { return queue_.has_finished(each.last_use); });
    Recording& recording = idle != recordings_.end() ? *idle : recordings_.emplace_back(record());
    if (std::exchange(recording.version, version_) != version_)
      std::memcpy(recording.arguments.mapped, program_->words().data(), program_->words().size_bytes());
    for (VkCommandBuffer commands : recording.submissions) {
      if (commands != recording.submissions[0]) queue_.submit();
      queue_.append(commands);
    }
    recording.last_use = queue_.latest();
    ++counters().graph_replays;
  }

  void note_use(const kernel::Run& run) {
    context_.unawaited_work += program_->work();
    if (!context_.gpu.features.has_unified_memory) return;
    for (const kernel::Block& block : run.slots) {
      if (block.handle != nullptr) Allocation::of(block).last_use = queue_.latest();
    }
  }

  void finish(std::unique_lock<std::mutex>& lock) {
    lock.unlock();
    queue_.finish();
    lock.lock();
  }

  std::vector<double> time_on_host(const ArgumentRange& arguments, std::unique_lock<std::mutex>& lock) {
    std::vector<double> seconds;
    for (const Program::Order& stage : program_->stages()) {
      const auto start = std::chrono::steady_clock::now();
      record_in_queue(arguments, program_->divided(stage));
      finish(lock);
      seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    return seconds;
  }

  std::vector<double> time_on_device(const ArgumentRange& arguments, std::unique_lock<std::mutex>& lock) {
    const Gpu& gpu = context_.gpu;
    const std::span<const Program::Order> stages = program_->stages();
    const auto count = static_cast<std::uint32_t>(2 * stages.size());
    const VkQueryPoolCreateInfo info{
        .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = count};
    VkQueryPool stamps = nullptr;
    gpu.check(api().vkCreateQueryPool(gpu.handle, &info, nullptr, &stamps), "profiling");
    api().vkCmdResetQueryPool(queue_.commands(), stamps, 0, count);
    for (std::uint32_t i = 0; i < stages.size(); ++i) {
      if (program_->submissions().size() > 1) queue_.submit();
      api().vkCmdWriteTimestamp(queue_.commands(), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, stamps, 2 * i);
      record_in_queue(arguments, program_->divided(stages[i]));
      api().vkCmdWriteTimestamp(queue_.commands(), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, stamps, 2 * i + 1);
    }
    finish(lock);
    std::vector<std::uint64_t> ticks(count);
    const VkResult result = api().vkGetQueryPoolResults(gpu.handle, stamps, 0, count, 8 * ticks.size(), ticks.data(), 8,
                                                        VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    api().vkDestroyQueryPool(gpu.handle, stamps, nullptr);
    gpu.check(result, "profiling");
    const std::uint64_t valid = UINT64_MAX >> (64 - gpu.adapter.timestamp_bits);
    std::vector<double> seconds;
    for (std::uint32_t i = 0; i < count; i += 2)
      seconds.push_back(1e-9 * gpu.limits().timestampPeriod * static_cast<double>((ticks[i + 1] - ticks[i]) & valid));
    return seconds;
  }

  Context& context_;
  Queue& queue_;
  // The rest is under the queue's lock.
  std::shared_ptr<Program> program_;
  std::vector<Recording> recordings_;
  std::uint64_t version_ = 0;
  bool has_run_ = false;
};

}  // namespace

std::unique_ptr<kernel::Executable> make_executable(Context& context, const std::vector<Stage>& stages,
                                                    const codegen::glsl::Extensions& extensions, double peak) {
  return std::make_unique<GpuExecutable>(
      context, std::make_shared<Program>(context, stages, extensions,
                                         std::max(codegen::safe_submission_work, safe_seconds * peak)));
}

}  // namespace frit::vulkan
