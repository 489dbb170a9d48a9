#include "backends/cuda/stages.hpp"

#include <unordered_map>

#include "backends/codegen/cuda.hpp"
#include "backends/codegen/fused.hpp"
#include "backends/codegen/heavy.hpp"
#include "backends/cuda/compiler.hpp"
#include "core/in_parallel.hpp"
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
  if (architecture == 90 || architecture == 100 || architecture == 103 || architecture == 110) kibibytes = 227;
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

bool is_bare(const Launch& launch) { return launch.head && !launch.head->outputs.empty(); }

std::shared_ptr<LibraryCall> call_for(Context& context, const Launch& launch) {
  if (!launch.head || !is_bare(launch)) return nullptr;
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
    if (std::shared_ptr<LibraryCall> call = call_for(context, batches[i][0])) {
      stages[i].workspace_bytes = call->workspace_bytes();
      stages[i].commands.push_back(library_command(context.gpu, std::move(call), batches[i][0]));
      return;
    }
    codegen::Dispatches generated = dispatches_for(batches[i], slots, context.gpu.architecture());
    stages[i].workspace_bytes = generated.workspace_bytes;
    codes[i].dispatches = std::move(generated.list);
    for (const codegen::Dispatch& dispatch : codes[i].dispatches)
      codes[i].keys.push_back(code_key(dispatch[0], codegen::cuda::block_count(dispatch)));
  };
  // The libraries' calls are one task, since each takes the lock.
  std::vector<std::vector<std::size_t>> tasks(1);
  for (std::size_t i = 0; i < batches.size(); ++i)
    (is_bare(batches[i][0]) ? tasks[0] : tasks.emplace_back()).push_back(i);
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
