#include "backends/cuda/stages.hpp"

#include <map>

#include "backends/codegen/cuda.hpp"
#include "backends/codegen/fused.hpp"
#include "backends/codegen/heavy.hpp"
#include "backends/cuda/compiler.hpp"
#include "core/settings.hpp"

namespace frit::cuda {
namespace {

using kernel::Launch;

// None for the products that are a library's.
codegen::Kernels kernels_for(const Launch& launch, const codegen::Target& target) {
  if (!launch.head) return generate_fused(launch, target);
  const kernel::Head& head = *launch.head;
  const bool is_product =
      std::holds_alternative<kernel::Matmul>(head.op) || std::holds_alternative<kernel::Convolution>(head.op);
  if (is_product && !head.outputs.empty()) return {};
  return std::visit([&](const auto& op) { return codegen::generate(op, head, launch, target); }, head.op);
}

// The shared memory that a block may have, less some for its own declarations.
std::int64_t row_cache_bytes(int architecture) {
  std::int64_t kibibytes = architecture < 80 ? 64 : 99;
  if (architecture == 80 || architecture == 87) kibibytes = 163;
  if (architecture >= 90 && architecture < 120) kibibytes = 227;
  return (kibibytes - 8) << 10;
}

codegen::Dispatches dispatches_for(const kernel::Batch& batch, int slots, int architecture) {
  // With 512 threads on a long row, two blocks fit a multiprocessor, and one computes while the other waits for memory.
  const codegen::Target target{.dialect = codegen::Dialect::Cuda,
                               .workgroup_bytes = 48 << 10,
                               .workgroup_threads = 512,
                               .row_cache_bytes = row_cache_bytes(architecture),
                               .has_tensor_cores = architecture >= 80,
                               .workspace_slot = slots};
  return dispatch(batch, target, kernels_for, codegen::cuda::most_members);
}

std::shared_ptr<LibraryCall> call_for(Context& context, const Launch& launch) {
  if (!launch.head || launch.head->outputs.empty()) return nullptr;
  const kernel::Head& head = *launch.head;
  const std::string key = problem_key(launch);
  if (const auto known = context.calls.find(key)) return *known;
  const auto make = [&](const auto& op) -> std::shared_ptr<LibraryCall> {
    if constexpr (requires { make_call(context.gpu, op, head, false); })
      return make_call(context.gpu, op, head, launch.deterministic);
    return nullptr;
  };
  const Gpu::Lock lock(context.gpu);
  std::shared_ptr<LibraryCall> call = std::visit(make, head.op);
  context.calls.insert(key, std::make_shared<std::shared_ptr<LibraryCall>>(call));
  return call;
}

// Loads the function of every source.
void load(Context& context, std::map<std::string, std::shared_ptr<Function>>& functions) {
  std::vector<std::string> missing;
  for (auto& [source, function] : functions) {
    if (settings().dump) log_message(source);
    function = context.functions.find(source);
    if (!function) missing.push_back(source);
  }
  const std::vector<std::string> binaries = compile_sources(missing, context.gpu.architecture());
  for (std::size_t i = 0; i < missing.size(); ++i)
    context.functions.insert(missing[i], functions[missing[i]] = std::make_shared<Function>(context.gpu, binaries[i]));
}

}  // namespace

std::vector<Stage> compile_stages(Context& context, const std::vector<kernel::Batch>& batches, int slots) {
  struct Waiting {
    Stage& stage;
    codegen::Dispatch dispatch;
    const std::shared_ptr<Function>& function;
  };
  std::vector<Stage> stages(batches.size());
  std::map<std::string, std::shared_ptr<Function>> functions;
  std::vector<Waiting> waiting;
  for (std::size_t i = 0; i < batches.size(); ++i) {
    if (std::shared_ptr<LibraryCall> call = call_for(context, batches[i][0])) {
      stages[i].workspace_bytes = call->workspace_bytes();
      stages[i].commands.push_back(library_command(context.gpu, std::move(call), batches[i][0]));
      continue;
    }
    codegen::Dispatches generated = dispatches_for(batches[i], slots, context.gpu.architecture());
    stages[i].workspace_bytes = generated.workspace_bytes;
    for (codegen::Dispatch& dispatch : generated.list) {
      const std::shared_ptr<Function>& function = functions[codegen::cuda::write_source(dispatch)];
      waiting.push_back({stages[i], std::move(dispatch), function});
    }
  }
  load(context, functions);
  const Gpu::Lock lock(context.gpu);
  for (const auto& [stage, dispatch, function] : waiting)
    stage.commands.push_back(kernel_command(function, dispatch, context.fault_flag));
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
