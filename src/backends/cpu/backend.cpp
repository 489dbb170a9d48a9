#include "backends/cpu/backend.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <set>

#include "backends/cpu/fused/interpreter.hpp"
#include "backends/cpu/heavy.hpp"
#include "backends/cpu/matmul/epilogue.hpp"
#include "backends/cpu/matmul/packed_weights.hpp"
#include "backends/cpu/threads.hpp"
#include "core/dtype.hpp"
#include "core/interrupt.hpp"
#include "core/os.hpp"
#include "core/settings.hpp"
#include "core/text.hpp"

namespace frit::cpu {
namespace {

using kernel::Code;
using kernel::Instruction;
using kernel::Launch;
using kernel::Operand;

using Slots = std::set<int>;

// A launch's anchor op, if it has one, and then its program. The anchor op writes straight into an output of the same
// layout where there is one, and the program goes over that in place.
class Kernel {
 public:
  Kernel(Launch launch, int threads, const Slots& written) : threads_(threads) {
    if (launch.anchor && launch.anchor->inputs.size() > 1 && !written.contains(launch.anchor->inputs[1].buffer))
      weights_slot_ = launch.anchor->inputs[1].buffer;
    if (launch.anchor) place_anchor(launch, *launch.anchor);
    if (!launch.program.empty()) program_.emplace(std::move(launch));
    if (program_) workspace_bytes_ += cpu::workspace_bytes(*program_);
  }

  [[nodiscard]] std::int64_t workspace_bytes() const { return workspace_bytes_; }

  // Whether it runs on one thread and in no workspace, so that several can run side by side.
  [[nodiscard]] bool is_small() const {
    return program_ && !anchor_ && workspace_bytes_ == 0 && threads_for(work(), threads_) == 1;
  }
  [[nodiscard]] std::int64_t work() const { return program_ ? work_of(*program_) : 0; }

  void run(Bindings bindings) const {
    if (anchor_) {
      HeavyArgs args{
          .workspace = bindings.workspace, .params = bindings.params, .faults = bindings.faults, .check = check_};
      for (std::size_t i = 0; i < anchor_inputs_.size(); ++i) args.inputs[i] = bindings.address(anchor_inputs_[i]);
      for (std::size_t i = 0; i < places_.size(); ++i) {
        if (places_[i].slot >= 0) args.results[i] = static_cast<std::byte*>(bindings.slots[places_[i].slot].handle);
        if (places_[i].workspace_offset >= 0) args.results[i] = bindings.workspace + places_[i].workspace_offset;
      }
      for (std::size_t i = 0; i < anchor_outputs_.size(); ++i) args.results[i] = bindings.address(anchor_outputs_[i]);
      const auto floats = [&](const std::optional<Operand>& operand) {
        return operand ? reinterpret_cast<const float*>(bindings.address(*operand)) : nullptr;
      };
      args.epilogue = {floats(epilogue_.bias), floats(epilogue_.addend), epilogue_.rectifies};
      if (weights_slot_ >= 0) args.weights = &bindings.slots[weights_slot_];
      anchor_->run(args);
      bindings.anchor_results = {args.results[0], args.results[1]};
    }
    if (program_) interpret(*program_, bindings, threads_);
  }

 private:
  struct Place {
    int slot = -1;
    std::int64_t workspace_offset = -1;
  };

  void place_anchor(Launch& launch, const kernel::AnchorOp& anchor) {
    anchor_inputs_ = anchor.inputs;
    check_ = anchor.check;
    anchor_ = std::visit([&](const auto& op) { return make_heavy(op, anchor, threads_); }, anchor.op);
    workspace_bytes_ = anchor_->workspace_bytes();
    anchor_outputs_ = anchor.outputs;
    if (const std::int64_t columns = anchor_->epilogue_columns(); columns > 0)
      epilogue_ = take_epilogue(launch, columns);
    for (int result = 0; result < std::ssize(places_) && anchor.outputs.empty(); ++result) {
      const auto read = std::ranges::find_if(launch.program, [&](const Instruction& instruction) {
        return instruction.code == Code::AnchorResult && launch.operands[instruction.ref].buffer == result;
      });
      const bool is_read = read != launch.program.end();
      if (is_read) places_[result].slot = claim_output(launch, static_cast<int>(read - launch.program.begin()));
      if (places_[result].slot >= 0 || (!is_read && result > 0)) continue;
      places_[result].workspace_offset = workspace_bytes_;
      workspace_bytes_ +=
          round_up(numel(anchor.shape) * static_cast<std::int64_t>(item_size(widened(anchor.inputs[0].dtype))), 4096);
    }
    launch.prune();
  }

  // The slot of an output that can hold the anchor op's result `read`, or -1. A store of just that result is dropped.
  int claim_output(Launch& launch, int read) {
    const Operand& result = launch.operands[launch.program[read].ref];
    Instruction* chosen = nullptr;
    for (Instruction& store : launch.program) {
      if (store.code != Code::Store) continue;
      const Operand& target = launch.operands[store.ref];
      const bool fits = target.dtype == result.dtype && target.strides == result.strides && target.offset.is_zero();
      const bool taken =
          target.buffer == places_[0].slot || std::ranges::any_of(launch.program, [&](const Instruction& other) {
            return other.code == Code::Load && launch.operands[other.ref].buffer == target.buffer;
          });
      if (fits && !taken && (chosen == nullptr || store.args[0] == read)) chosen = &store;
    }
    if (chosen == nullptr) return -1;
    const int slot = launch.operands[chosen->ref].buffer;
    if (chosen->args[0] == read) *chosen = {};
    return slot;
  }

  int threads_;
  std::unique_ptr<HeavyKernel> anchor_;
  std::vector<Operand> anchor_inputs_;
  std::vector<Operand> anchor_outputs_;
  EpilogueOperands epilogue_;
  int weights_slot_ = -1;
  int check_ = -1;
  std::array<Place, 2> places_;
  std::optional<TileProgram> program_;
  std::int64_t workspace_bytes_ = 0;
};

// The threads share each large kernel of a batch, and divide the small ones among themselves.
class KernelBatch {
 public:
  KernelBatch(kernel::Batch batch, int threads, const Slots& written) {
    std::int64_t small_work = 0;
    for (Launch& launch : batch) {
      Kernel kernel(std::move(launch), threads, written);
      workspace_bytes_ = std::max(workspace_bytes_, kernel.workspace_bytes());
      small_work += kernel.is_small() ? kernel.work() : 0;
      (kernel.is_small() ? small_ : large_).push_back(std::move(kernel));
    }
    small_threads_ = threads_for(small_work, threads);
  }

  [[nodiscard]] std::int64_t workspace_bytes() const { return workspace_bytes_; }

  void run(const Bindings& bindings) const {
    for (const Kernel& kernel : large_) kernel.run(bindings);
    parallel_for(std::ssize(small_), small_threads_, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) small_[i].run(bindings);
    });
  }

 private:
  std::vector<Kernel> large_;
  std::vector<Kernel> small_;
  int small_threads_ = 1;
  std::int64_t workspace_bytes_ = 0;
};

class CpuExecutable final : public kernel::Executable {
 public:
  explicit CpuExecutable(std::vector<kernel::Batch> batches) {
    for (const kernel::Batch& batch : batches) {
      for (const Launch& launch : batch) {
        Launch::for_each_buffer(launch, [this](const Operand& operand, bool is_written) {
          if (is_written) written_.insert(operand.buffer);
        });
      }
    }
    batches_.reserve(batches.size());
    for (kernel::Batch& batch : batches) {
      workspaces_.push_back(batches_.emplace_back(std::move(batch), num_threads(), written_).workspace_bytes());
      workspace_bytes_ = std::max(workspace_bytes_, workspaces_.back());
    }
    counters().kernels_compiled += std::ssize(batches_);
  }

  [[nodiscard]] std::int64_t workspace_bytes() const override { return workspace_bytes_; }
  [[nodiscard]] std::span<const std::int64_t> workspaces() const override { return workspaces_; }

  void run(kernel::Run& run) override {
    forget_written(run.slots);
    const Bindings bindings = bind(run);
    InterruptTimer timer;
    for (; run.next_batch < batches_.size(); ++run.next_batch) {
      run.is_interrupted = true;
      timer.poll();
      run.is_interrupted = false;
      batches_[run.next_batch].run(bindings);
    }
  }

  std::vector<double> run_timed(const kernel::Run& run) override {
    forget_written(run.slots);
    std::vector<double> seconds;
    for (const KernelBatch& batch : batches_) {
      const auto start = std::chrono::steady_clock::now();
      batch.run(bind(run));
      seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    return seconds;
  }

 private:
  void forget_written(std::span<const kernel::Block> slots) const {
    for (const int slot : written_) packed_weights::forget(slots[slot]);
  }

  [[nodiscard]] Bindings bind(const kernel::Run& run) const {
    std::byte* workspace = workspace_bytes_ > 0 ? static_cast<std::byte*>(run.slots.back().handle) : nullptr;
    return {
        .slots = run.slots, .params = run.params, .faults = static_cast<Faults*>(run.faults), .workspace = workspace};
  }

  Slots written_;
  std::vector<KernelBatch> batches_;
  std::vector<std::int64_t> workspaces_;
  std::int64_t workspace_bytes_ = 0;
};

class CpuBackend final : public kernel::Backend {
 public:
  [[nodiscard]] const kernel::Capabilities& capabilities() const override { return cpu::capabilities(); }
  [[nodiscard]] std::int64_t settings_key() const override { return num_threads(); }
  kernel::MemoryPool& memory() override { return memory_; }

  void upload(const kernel::Block& target, const void* source, std::int64_t bytes) override {
    packed_weights::forget(target);
    std::memcpy(target.handle, source, bytes);
  }

  void download(void* target, const kernel::Block& source, std::int64_t offset, std::int64_t bytes) override {
    std::memcpy(target, static_cast<const std::byte*>(source.handle) + offset, bytes);
  }

  std::unique_ptr<kernel::Executable> compile(std::vector<kernel::Batch> batches, int) override {
    return std::make_unique<CpuExecutable>(std::move(batches));
  }

  void synchronize() override {}  // A plan has finished when `run` returns.
  std::unique_ptr<kernel::FaultLog> fault_log(int) override { return std::make_unique<Faults>(); }

 private:
  kernel::MemoryPool memory_{Device(),
                             {.allocate = os::allocate,
                              .release = [](const kernel::Block& freed) { os::release(freed.handle, freed.capacity); },
                              .largest_block = INT64_MAX,
                              .capacity = os::total_memory(),
                              .derived = &packed_weights::as_derived_copies()}};
};

}  // namespace

DeviceInfo describe_device() {
  std::string description = os::processor_name();
  append_item(description, text(vector_target(), ", ", num_threads(), " threads"));
  return {.device = Device(), .description = description};
}

std::unique_ptr<kernel::Backend> open_device() { return std::make_unique<CpuBackend>(); }

}  // namespace frit::cpu
