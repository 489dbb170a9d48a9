#include "backends/cuda/stages.hpp"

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

// For a library's work, only what follows it. Attention's are for the cases that cuDNN refuses.
codegen::Kernels kernels_for(const Launch& launch, const codegen::Target& target) {
  if (!launch.anchor) return generate_fused(launch, target);
  const kernel::AnchorOp& anchor = *launch.anchor;
  if (const auto* const routine = std::get_if<kernel::Routine>(&anchor.op);
      routine != nullptr && is_for_library(*routine))
    return kernels_after_library(*routine, anchor, target);
  const bool is_matmul =
      std::holds_alternative<kernel::Matmul>(anchor.op) || std::holds_alternative<kernel::Convolution>(anchor.op);
  if (is_matmul && is_library_kernel(launch)) return {};
  return generate_any(launch, target);
}

codegen::Dispatches dispatches_for(const kernel::Batch& batch, int slots, int architecture) {
  codegen::Target target = target_for(architecture);
  target.workspace_slot = slots;
  return dispatch(batch, target, kernels_for, codegen::cuda::most_members);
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

// cuDNN's convolution into scratch memory, and then the epilogue as a kernel of its own. It needs the device's `Lock`.
Alternative by_library(Context& context, const SplitLaunch& split, int slots) {
  std::shared_ptr<LibraryCall> call = call_for(context, split.library);
  const std::int64_t result_bytes = round_up(split.result_bytes, 256);
  Alternative made{.scratch_bytes = result_bytes + call->workspace_bytes()};
  made.commands.push_back(library_command(context.gpu, std::move(call), split.library, result_bytes));
  for (const codegen::Dispatch& dispatch : dispatches_for({split.epilogue}, slots, context.gpu.architecture()).list) {
    const std::string key = code_key(dispatch[0], codegen::cuda::block_count(dispatch));
    std::unordered_map<std::string_view, Wanted> functions{{key, {&dispatch}}};
    load(context, functions);
    made.commands.push_back(kernel_command(functions.at(key).function, dispatch));
  }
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

}  // namespace

std::vector<Stage> compile_stages(Context& context, const std::vector<kernel::Batch>& batches, int slots) {
  struct Code {
    std::vector<codegen::Dispatch> dispatches;
    std::vector<std::string> keys;
    std::vector<const Wanted*> functions;
  };
  std::vector<Stage> stages(batches.size());
  std::vector<Code> codes(batches.size());
  const auto prepare = [&](std::size_t i) {
    const Launch& first = batches[i][0];
    if (is_library_kernel(first)) {
      const Gpu::Lock lock(context.gpu);
      if (std::shared_ptr<LibraryCall> call = call_for(context, first)) {
        stages[i].workspace_bytes = call->workspace_bytes();
        stages[i].commands.push_back(library_command(context.gpu, std::move(call), first));
        if (!std::holds_alternative<kernel::Routine>(first.anchor->op))
          return;  // NOLINT(bugprone-unchecked-optional-access)
      }
    }
    codegen::Dispatches generated = dispatches_for(batches[i], slots, context.gpu.architecture());
    stages[i].workspace_bytes = std::max(stages[i].workspace_bytes, generated.workspace_bytes);
    codes[i].dispatches = std::move(generated.list);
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
    for (std::size_t j = 0; j < codes[i].dispatches.size(); ++j)
      stages[i].commands.push_back(kernel_command(codes[i].functions[j]->function, codes[i].dispatches[j]));
    if (const Launch& launch = batches[i][0]; suits_library(launch) && can_be_timed(launch)) {
      const auto other = [&context, split = split_epilogue(launch, slots), slots] {
        return by_library(context, split, slots);
      };
      std::unique_ptr<Command> choice = choice_command(context.gpu, std::exchange(stages[i].commands, {}), other);
      stages[i].commands.push_back(std::move(choice));
      stages[i].is_choice = true;
    }
  }
  return stages;
}

void precompile(const std::vector<kernel::Batch>& batches, int slots, int architecture) {
  std::vector<std::string> sources;
  for (const kernel::Batch& batch : batches) {
    for (const codegen::Dispatch& dispatch : dispatches_for(batch, slots, architecture).list)
      sources.push_back(codegen::cuda::write_source(dispatch));
  }
  std::ranges::sort(sources);
  sources.erase(std::ranges::unique(sources).begin(), sources.end());
  compile_sources(sources, architecture);
}

}  // namespace frit::cuda
