#include "backends/cuda/stages.hpp"

#include <ranges>
#include <unordered_map>

#include "backends/codegen/cuda/dialect.hpp"
#include "backends/codegen/fused/fused.hpp"
#include "backends/cuda/capabilities.hpp"
#include "backends/cuda/choice.hpp"
#include "backends/cuda/compiler.hpp"
#include "backends/cuda/routines.hpp"
#include "core/in_parallel.hpp"
#include "core/settings.hpp"

namespace frit::cuda {
namespace {

using kernel::Launch;
using kernel::SplitLaunch;

bool is_library_kernel(const Launch& launch) { return launch.anchor && !launch.anchor->outputs.empty(); }

// Whether it is a library's matmul and a program, which run in turn until timing shows that one kernel is faster.
bool runs_in_turn(const Launch& launch) {
  return is_library_kernel(launch) && !launch.program.empty() && settings().cuda_matmul == CudaMatmul::Fastest;
}

SplitLaunch in_turn(const Launch& joined) {
  SplitLaunch split{.library = {.domain = joined.domain, .kept = joined.domain.size(), .anchor = joined.anchor},
                    .epilogue = joined};
  split.epilogue.anchor.reset();
  return split;
}

// For a library's work, only what follows it. Attention's are for the cases that cuDNN refuses.
codegen::Kernels kernels_for(const Launch& launch, const codegen::Target& target) {
  if (!launch.anchor) return generate_fused(launch, target);
  const kernel::AnchorOp& anchor = *launch.anchor;
  if (const auto* const routine = std::get_if<kernel::Routine>(&anchor.op);
      routine != nullptr && is_for_library(*routine))
    return kernels_after_library(*routine, anchor, target);
  const bool is_matmul =
      std::holds_alternative<kernel::Matmul>(anchor.op) || std::holds_alternative<kernel::Convolution>(anchor.op);
  if (is_matmul && launch.program.empty()) return {};
  return generate_any(launch, target);
}

codegen::Dispatches dispatches_for(const kernel::Batch& batch, int slots, int architecture, int processors) {
  codegen::Target target = target_for(architecture, processors);
  target.workspace_slot = slots;
  return dispatch(batch, target, kernels_for, codegen::cuda::most_members);
}

codegen::Dispatches dispatches_for(const kernel::Batch& batch, int slots, const Gpu& gpu) {
  return dispatches_for(batch, slots, gpu.architecture(), gpu.processors());
}

// It needs the device's `Lock`.
std::shared_ptr<LibraryCall> call_for(Context& context, const Launch& launch) {
  const kernel::AnchorOp& anchor = *launch.anchor;  // NOLINT(bugprone-unchecked-optional-access)
  const std::string key = problem_key(launch);
  if (const auto known = context.calls.find(key)) return *known;
  const auto make = [&](const auto& op) -> std::shared_ptr<LibraryCall> {
    if constexpr (requires { make_call(context.gpu, op, anchor, false); })
      return make_call(context.gpu, op, anchor, launch.deterministic);
    return nullptr;
  };
  std::shared_ptr<LibraryCall> call = std::visit(make, anchor.op);
  context.calls.insert(key, std::make_shared<std::shared_ptr<LibraryCall>>(call));
  return call;
}

// A decoding step is a chain of short kernels, so on Hopper each starts while the one before it still runs, and waits
// only before it reads what that writes. Other plans do without, and keep the read-only path for their loads.
class Overlap {
 public:
  Overlap(const std::vector<kernel::Batch>& batches, int slots, int architecture) : writes_(slots + 1) {
    const auto decodes = [](const kernel::Batch& batch) {
      const std::optional<kernel::AnchorOp>& anchor = batch[0].anchor;
      return anchor && (std::holds_alternative<kernel::PagedAttention>(anchor->op) || !batch[0].prologue.empty());
    };
    is_used_ = target_for(architecture, 0).overlaps_kernels && std::ranges::any_of(batches, decodes);
    if (!is_used_) return;
    for (const Launch& launch : std::views::join(batches)) {
      Launch::for_each_buffer(
          launch, [&](const kernel::Operand& operand, bool written) { writes_[operand.buffer] += written ? 1 : 0; });
    }
  }

  void mark(std::vector<codegen::Dispatch>& dispatches) const {
    for (codegen::Kernel& kernel : std::views::join(dispatches))
      kernel.starts_early = is_used_ && kernel.tensor_maps.empty();
  }

  // Several earlier kernels may still run, so what it reads early must be written by no other in the plan.
  [[nodiscard]] bool allows(const codegen::Dispatch& dispatch) const {
    const auto could_be_stale = [&](const codegen::Buffer& buffer) {
      const auto writes_it = [&](const codegen::Buffer& own) { return own.slot == buffer.slot && own.written; };
      return buffer.is_read_early &&
             writes_[buffer.slot] > (std::ranges::any_of(dispatch[0].buffers, writes_it) ? 1 : 0);
    };
    return dispatch[0].starts_early && std::ranges::none_of(dispatch[0].buffers, could_be_stale);
  }

 private:
  std::vector<int> writes_;  // By slot.
  bool is_used_;
};

struct Wanted {
  const codegen::Dispatch* dispatch;
  std::shared_ptr<Function> function;
};

// Loads the function of every dispatch, by the key of its code.
void load(Context& context, std::unordered_map<std::string_view, Wanted>& functions) {
  std::vector<std::string> sources;
  for (auto& [key, wanted] : functions) {
    if (settings().dump) log_message(codegen::cuda::write_source(*wanted.dispatch));
    wanted.function = context.functions.find(key);
    if (!wanted.function) sources.push_back(codegen::cuda::write_source(*wanted.dispatch));
  }
  const std::vector<std::string> binaries = compile_sources(sources, context.gpu.architecture());
  auto binary = binaries.begin();
  for (auto& [key, wanted] : functions) {
    if (!wanted.function)
      context.functions.insert(key, wanted.function = std::make_shared<Function>(context.gpu, *binary++));
  }
}

Commands kernel_commands(Context& context, const std::vector<codegen::Dispatch>& dispatches) {
  std::vector<std::string> keys;
  keys.reserve(dispatches.size());
  std::unordered_map<std::string_view, Wanted> functions;
  for (const codegen::Dispatch& dispatch : dispatches)
    functions.try_emplace(keys.emplace_back(code_key(dispatch[0], codegen::cuda::block_count(dispatch))), &dispatch);
  load(context, functions);
  Commands commands;
  for (std::size_t i = 0; i < keys.size(); ++i)
    commands.push_back(kernel_command(functions.at(keys[i]).function, dispatches[i]));
  return commands;
}

// cuDNN's convolution into scratch memory, and then the epilogue as a kernel of its own. It needs the device's `Lock`.
Alternative by_library(Context& context, const SplitLaunch& split, int slots) {
  std::shared_ptr<LibraryCall> call = call_for(context, split.library);
  const std::int64_t result_bytes = round_up(split.result_bytes, 256);
  Alternative made{"cuDNN and a kernel",
                   kernel_commands(context, dispatches_for({split.epilogue}, slots, context.gpu).list),
                   result_bytes + call->workspace_bytes()};
  made.commands.insert(made.commands.begin(),
                       library_command(context.gpu, std::move(call), split.library, result_bytes));
  return made;
}

Alternative as_one_kernel(Context& context, const Launch& joined, int slots) {
  const codegen::Dispatches generated = dispatches_for({joined}, slots, context.gpu);
  Alternative made{text("one kernel for ", joined.name, " ", joined.domain), kernel_commands(context, generated.list),
                   generated.workspace_bytes};
  const int result = joined.anchor->outputs[0].buffer;  // NOLINT(bugprone-unchecked-optional-access)
  std::vector<int> read;
  Launch::for_each_buffer(joined, [&](const kernel::Operand& operand, bool written) {
    if (!written && operand.buffer != result) read.push_back(operand.buffer);
  });
  Launch::for_each_buffer(joined, [&](const kernel::Operand& operand, bool written) {
    if (written && std::ranges::count(read, operand.buffer) > 0) made.updated_slots.push_back(operand.buffer);
  });
  return made;
}

// Whether cuDNN could do the convolution of a generated kernel, on its operands as they are.
bool suits_library(const Launch& launch) {
  if (!launch.anchor) return false;
  const kernel::AnchorOp& anchor = *launch.anchor;
  const auto* const op = std::get_if<kernel::Convolution>(&anchor.op);
  if (op == nullptr || is_library_kernel(launch) || op->window.pad_before != op->window.pad_after) return false;
  const auto is_plain = [](const kernel::Operand& operand, const Shape& shape) {
    return operand.dtype == float32 && operand.offset.is_aligned() && operand.strides == dense_strides(shape);
  };
  return is_plain(anchor.inputs[0], op->input) && is_plain(anchor.inputs[1], op->weight);
}

void add_choice(Context& context, Stage& stage, const Launch& launch, int slots) {
  std::function<Alternative()> other;
  if (runs_in_turn(launch)) {
    stage.joined = launch;
    other = [&context, launch, slots] { return as_one_kernel(context, launch, slots); };
  } else if (suits_library(launch) && can_be_timed(launch)) {
    stage.has_costly_choice = true;
    other = [&context, split = split_epilogue(launch, slots), slots] { return by_library(context, split, slots); };
  } else {
    return;
  }
  auto choice = choice_command(context.gpu, std::exchange(stage.commands, {}), other, stage.has_costly_choice);
  stage.commands.push_back(std::move(choice));
}

}  // namespace

std::vector<Stage> compile_stages(Context& context, const std::vector<kernel::Batch>& batches, int slots) {
  struct Code {
    std::vector<codegen::Dispatch> dispatches;
    std::vector<std::string> keys;
    std::vector<const Wanted*> functions;
  };
  std::vector<Stage> stages(batches.size());
  std::vector<Code> codes(batches.size());
  const Overlap overlap(batches, slots, context.gpu.architecture());
  const auto prepare = [&](std::size_t i) {
    const std::optional<SplitLaunch> split =
        runs_in_turn(batches[i][0]) ? std::optional(in_turn(batches[i][0])) : std::nullopt;
    const Launch& first = split ? split->library : batches[i][0];
    if (is_library_kernel(first) && first.program.empty()) {
      const Gpu::Lock lock(context.gpu);
      if (std::shared_ptr<LibraryCall> call = call_for(context, first)) {
        stages[i].workspace_bytes = call->workspace_bytes();
        stages[i].commands.push_back(library_command(context.gpu, std::move(call), first));
        if (!split && !std::holds_alternative<kernel::Routine>(first.anchor->op))
          return;  // NOLINT(bugprone-unchecked-optional-access)
      }
    }
    codegen::Dispatches generated =
        split ? dispatches_for({split->epilogue}, slots, context.gpu) : dispatches_for(batches[i], slots, context.gpu);
    stages[i].workspace_bytes = std::max(stages[i].workspace_bytes, generated.workspace_bytes);
    codes[i].dispatches = std::move(generated.list);
    overlap.mark(codes[i].dispatches);
    for (const codegen::Dispatch& dispatch : codes[i].dispatches)
      codes[i].keys.push_back(code_key(dispatch[0], codegen::cuda::block_count(dispatch)));
  };
  // The libraries' calls are one task, since each takes the lock.
  std::vector<std::vector<std::size_t>> tasks(1);
  for (std::size_t i = 0; i < batches.size(); ++i)
    (is_library_kernel(batches[i][0]) ? tasks[0] : tasks.emplace_back()).push_back(i);
  in_parallel(tasks.size(), threads_for_plan(batches.size()),
              [&](std::size_t task) { std::ranges::for_each(tasks[task], prepare); });

  std::unordered_map<std::string_view, Wanted> functions;
  for (Code& code : codes) {
    for (std::size_t i = 0; i < code.keys.size(); ++i)
      code.functions.push_back(&functions.try_emplace(code.keys[i], &code.dispatches[i]).first->second);
  }
  load(context, functions);
  const Gpu::Lock lock(context.gpu);
  for (std::size_t i = 0; i < codes.size(); ++i) {
    for (std::size_t j = 0; j < codes[i].dispatches.size(); ++j) {
      const codegen::Dispatch& dispatch = codes[i].dispatches[j];
      stages[i].commands.push_back(kernel_command(codes[i].functions[j]->function, dispatch, overlap.allows(dispatch)));
    }
    add_choice(context, stages[i], batches[i][0], slots);
  }
  return stages;
}

void load_joined(Context& context, const std::vector<Launch>& joined, int slots) {
  std::vector<codegen::Dispatch> all;
  for (const Launch& launch : joined)
    std::ranges::move(dispatches_for({launch}, slots, context.gpu).list, std::back_inserter(all));
  kernel_commands(context, all);
}

void precompile(const std::vector<kernel::Batch>& batches, int slots, int architecture) {
  constexpr int usual_processors = 132;
  std::vector<std::string> sources;
  const Overlap overlap(batches, slots, architecture);
  const auto add = [&](const kernel::Batch& batch) {
    std::vector<codegen::Dispatch> dispatches = dispatches_for(batch, slots, architecture, usual_processors).list;
    overlap.mark(dispatches);
    for (const codegen::Dispatch& dispatch : dispatches) sources.push_back(codegen::cuda::write_source(dispatch));
  };
  for (const kernel::Batch& batch : batches) {
    add(batch);
    if (runs_in_turn(batch[0])) add({in_turn(batch[0]).epilogue});
  }
  if (settings().dump) std::ranges::for_each(sources, log_message);
  std::ranges::sort(sources);
  sources.erase(std::ranges::unique(sources).begin(), sources.end());
  compile_sources(sources, architecture);
}

}  // namespace frit::cuda
