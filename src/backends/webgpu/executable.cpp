#include "backends/webgpu/executable.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "backends/codegen/in_flight.hpp"
#include "core/settings.hpp"
#include "core/text.hpp"

namespace frit::webgpu {
namespace {

using codegen::wgsl::Binding;
using kernel::Launch;

constexpr std::uint32_t most_bindings = 250;

codegen::Dispatches dispatches_for(const kernel::Batch& batch, const Context& context, int slots,
                                   const codegen::TileSpeeds& speeds) {
  const WGPULimits& limits = context.gpu.limits();
  // The driver picks each shader's subgroup size, and with it the order of a sum.
  const bool uses_subgroups = context.gpu.has_subgroups() && !batch[0].deterministic;
  const codegen::Target device{
      .dialect = &codegen::wgsl::dialect,
      .workgroup_bytes = limits.maxComputeWorkgroupStorageSize,
      .workgroup_threads =
          std::bit_floor(std::min({limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX, 1024U})),
      .subgroup_size = uses_subgroups ? codegen::Target::smallest_subgroup : 0,
      .has_varying_subgroups = true,
      .is_software = context.is_software,
      .tile_speeds = speeds,
      .workspace_slot = slots};
  const auto kernels_for = [&](const Launch& launch, const codegen::Target& target) {
    require_short_positions(launch, target);
    return generate_any(launch, target);
  };
  return dispatch(batch, device, kernels_for, [&](const codegen::Kernel& kernel) {
    return codegen::wgsl::most_members(kernel, context.capabilities.binding_bytes, context.capabilities.max_bindings);
  });
}

// A plan as one compute pass or, if it is long, as several submissions. A run only patches the arguments and looks up
// its bind groups.
class GpuExecutable final : public kernel::Executable {
 public:
  GpuExecutable(Context& context, const std::vector<kernel::Batch>& batches, int slots,
                const codegen::TileSpeeds& speeds, bool uses_f16)
      : context_(context), features_{context.capabilities.binding_bytes, uses_f16} {
    double submitted = 0;
    for (const kernel::Batch& batch : batches) {
      const codegen::Dispatches generated = dispatches_for(batch, context, slots, speeds);
      workspace_bytes_ = std::max(workspace_bytes_, generated.workspace_bytes);
      double work = 0;
      for (const Launch& launch : batch) work += estimated_work(launch);
      for (const codegen::Dispatch& dispatch : generated.list) {
        const double share = work / static_cast<double>(generated.list.size());
        if (submitted > 0 && submitted + share > codegen::safe_submission_work) {
          submission_starts_.push_back(kernels_.size());
          submitted = 0;
        }
        submitted += share;
        add_kernel(dispatch);
      }
      work_ += work;
      batch_ends_.push_back(kernels_.size());
    }
    if (settings().dump && !submission_starts_.empty())
      log_message(text("submissions: ", submission_starts_.size() + 1));
    if (kernels_.empty()) return;
    const std::scoped_lock lock(context.gpu.mutex());
    arguments_.reset(context.gpu.create_buffer(4 * std::ssize(words_), Usage::Arguments));
    if (!arguments_) fail<OutOfMemory>("out of memory on ", context.device, " while building a plan");
  }

  [[nodiscard]] std::int64_t workspace_bytes() const override { return workspace_bytes_; }

  void run(kernel::Run& run) override {
    if (kernels_.empty()) return;
    Gpu& gpu = context_.gpu;
    thread_local std::map<const Context*, codegen::InFlight> submitted;
    const auto has_finished = [&gpu](std::uint64_t submission) { return gpu.has_finished(submission); };
    codegen::InFlight& in_flight = submitted.try_emplace(&context_, context_.is_software, has_finished).first->second;
    std::unique_lock lock(gpu.mutex());
    const bool holds = gpu.held_work() + work_ < codegen::safe_submission_work && !has_new_arguments(run.params) &&
                       gpu.can_hold(kernels_.size(), in_flight.older());
    if (!holds && in_flight.older() != 0) {
      lock.unlock();
      gpu.wait_for(in_flight.older());
      lock.lock();
    }
    const std::int64_t bound_before = bind_groups_made_;
    const std::vector<Work> work = prepare(run);
    if (holds) {
      gpu.hold(work, work_);
    } else {
      std::size_t first = 0;
      for (const std::size_t next : submission_starts_) {
        gpu.submit(std::span(work).subspan(first, next - first));
        first = next;
      }
      in_flight.add(gpu.submit(std::span(work).subspan(first)));
    }
    context_.unawaited_work += work_;
    if (bind_groups_made_ == bound_before) ++counters().graph_replays;
  }

  std::vector<double> run_timed(const kernel::Run& run) override {
    if (kernels_.empty()) return {};
    const std::scoped_lock lock(context_.gpu.mutex());
    const std::vector<Work> work = prepare(run);
    std::vector<std::span<const Work>> passes;
    std::size_t begin = 0;
    for (const std::size_t end : batch_ends_) {
      passes.emplace_back(work.data() + begin, end - begin);
      begin = end;
    }
    return context_.gpu.time(passes);
  }

 private:
  [[nodiscard]] bool has_new_arguments(std::span<const Scalar> params) const {
    const auto differs = [&](const auto& entry) { return words_[entry.first] != entry.second.word(params); };
    return arguments_stale_ || std::ranges::any_of(changing_, differs);
  }

  std::vector<Work> prepare(const kernel::Run& run) {
    std::vector<Work> work;
    work.reserve(kernels_.size());
    for (Kernel& kernel : kernels_)
      work.push_back({kernel.pipeline->handle.get(), bind(kernel, run), kernel.workgroups});
    for (const auto& [index, argument] : changing_) {
      const std::uint32_t word = argument.word(run.params);
      arguments_stale_ = std::exchange(words_[index], word) != word || arguments_stale_;
    }
    if (arguments_stale_) context_.gpu.write({arguments_.get(), 0, 4 * std::ssize(words_)}, words_.data());
    arguments_stale_ = false;
    return work;
  }

  struct BindGroup {
    SmallVector<std::uint64_t, 8> blocks;
    Owned<WGPUBindGroup> handle;
  };

  struct Kernel {
    std::shared_ptr<Pipeline> pipeline;
    std::vector<Binding> bindings;
    std::int64_t workgroups;
    std::int64_t first_word;
    std::int64_t words;
    std::vector<BindGroup> bound;  // The most recently made last.
  };

  void add_kernel(const codegen::Dispatch& dispatch) {
    codegen::wgsl::Shader shader = codegen::wgsl::lay_out(dispatch, features_);
    const auto source = [&] { return codegen::wgsl::write_source(dispatch, features_); };
    if (std::ssize(shader.bindings) > context_.capabilities.max_bindings) {
      fail<DeviceError>("an operation's tensors take ", shader.bindings.size(), " bindings, and ", context_.device,
                        " allows ", context_.capabilities.max_bindings, "; use smaller tensors");
    }
    if (settings().dump) log_message(source());
    std::shared_ptr<Pipeline> pipeline = context_.pipelines.find(shader.key);
    if (!pipeline) {
      const std::scoped_lock lock(context_.gpu.mutex());
      pipeline = std::make_shared<Pipeline>(context_.gpu.create_pipeline(shader, source()));
      context_.pipelines.insert(shader.key, pipeline);
      ++counters().kernels_compiled;
    }
    const std::int64_t first = std::ssize(words_);
    for (const codegen::Argument& argument : shader.arguments) {
      if (argument.param >= 0) changing_.emplace_back(words_.size(), argument);
      words_.push_back(argument.param >= 0 ? 0 : argument.word({}));
    }
    words_.resize(
        round_up(std::ssize(words_), std::max(context_.gpu.limits().minUniformBufferOffsetAlignment / 4, 4U)));
    kernels_.push_back(
        {std::move(pipeline), std::move(shader.bindings), shader.workgroups, first, std::ssize(words_) - first, {}});
  }

  WGPUBindGroup bind(Kernel& kernel, const kernel::Run& run) {
    constexpr std::size_t most_bind_groups = 32;
    const BufferRange log = run.faults != nullptr ? FaultLogs::range_of(*run.faults) : BufferRange{};
    SmallVector<std::uint64_t, 8> blocks;
    for (const Binding& binding : kernel.bindings)
      blocks.push_back(binding.slot == Binding::fault_log ? reinterpret_cast<std::uintptr_t>(log.buffer)
                                                          : run.slots[binding.slot].id);
    const auto found = std::ranges::find(kernel.bound, blocks, &BindGroup::blocks);
    if (found != kernel.bound.end()) return found->handle.get();

    std::vector<BufferRange> ranges{{arguments_.get(), 4 * kernel.first_word, 4 * kernel.words}};
    for (const Binding& binding : kernel.bindings) {
      ranges.push_back(
          binding.slot == Binding::fault_log
              ? log
              : BufferRange{static_cast<WGPUBuffer>(run.slots[binding.slot].handle), binding.offset, binding.bytes});
    }
    if (kernel.bound.size() == most_bind_groups) kernel.bound.erase(kernel.bound.begin());
    kernel.bound.push_back({std::move(blocks), context_.gpu.create_bind_group(*kernel.pipeline, ranges)});
    ++bind_groups_made_;
    return kernel.bound.back().handle.get();
  }

  Context& context_;
  codegen::wgsl::Features features_;
  std::vector<Kernel> kernels_;
  std::vector<std::size_t> batch_ends_;         // Among the kernels.
  std::vector<std::size_t> submission_starts_;  // Likewise, but for the first.
  std::vector<std::uint32_t> words_;            // Every kernel's arguments.
  std::vector<std::pair<std::size_t, codegen::Argument>> changing_;
  Owned<WGPUBuffer> arguments_{nullptr, wgpuBufferRelease};
  bool arguments_stale_ = true;
  double work_ = 0;
  std::int64_t workspace_bytes_ = 0;
  std::int64_t bind_groups_made_ = 0;
};

}  // namespace

Context::Context(Device name, const Adapter& adapter)
    : device(name),
      is_software(adapter.software),
      gpu(name, adapter, settings().webgpu_default_limits),
      capabilities(static_cast<int>(std::min(gpu.limits().maxStorageBuffersPerShaderStage, most_bindings)),
                   static_cast<std::int64_t>(std::bit_floor(gpu.limits().maxStorageBufferBindingSize))) {}

std::unique_ptr<kernel::Executable> compile(Context& context, const std::vector<kernel::Batch>& batches, int slots,
                                            const codegen::TileSpeeds& speeds, bool uses_f16) {
  return std::make_unique<GpuExecutable>(context, batches, slots, speeds, uses_f16);
}

}  // namespace frit::webgpu
