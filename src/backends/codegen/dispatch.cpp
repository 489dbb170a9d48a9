#include "backends/codegen/dispatch.hpp"

#include <algorithm>

#include "backends/codegen/fused/fused.hpp"
#include "backends/codegen/heavy.hpp"
#include "backends/codegen/kernel_cache.hpp"
#include "core/text.hpp"

namespace frit::codegen {

Kernels generate_any(const kernel::Launch& launch, const Target& target) {
  if (!launch.anchor) return generate_fused(launch, target);
  const kernel::AnchorOp& anchor = *launch.anchor;
  return std::visit([&](const auto& op) { return generate(op, anchor, launch, target); }, anchor.op);
}

Dispatches dispatch(const kernel::Batch& batch, Target target, const Generator& generate,
                    const std::function<std::size_t(const Kernel&)>& most_members) {
  std::vector<std::vector<Dispatch>> stages;  // Of every launch's first kernel, its second, and so on.
  for (const kernel::Launch& launch : batch) {
    target.long_positions = largest_extent(launch) > most_short_positions;
    Kernels kernels = generate_once(launch, target, generate);
    target.workspace_start = std::max(target.workspace_start, kernels.workspace_bytes);
    stages.resize(std::max(stages.size(), kernels.list.size()));
    for (std::size_t i = 0; i < kernels.list.size(); ++i) {
      Kernel& kernel = kernels.list[i];
      auto found = std::ranges::find_if(stages[i], [&](const Dispatch& other) {
        return other.size() < std::min(most_members(kernel), most_members(other[0])) && other[0].has_same_code(kernel);
      });
      if (found == stages[i].end()) found = stages[i].emplace(found);
      found->push_back(std::move(kernel));
    }
  }
  Dispatches result{.workspace_bytes = target.workspace_start};
  for (std::vector<Dispatch>& stage : stages) std::ranges::move(stage, std::back_inserter(result.list));
  return result;
}

std::string code_key(const Kernel& kernel, std::size_t members) {
  std::string key = text(kernel.source->number, " ", members, " ", kernel.threads, " ", kernel.arguments.size(), " ",
                         kernel.long_positions, kernel.uses_fault_log, kernel.starts_early);
  for (const Buffer& buffer : kernel.buffers) {
    key += {static_cast<char>(buffer.dtype), static_cast<char>(buffer.lanes), static_cast<char>(buffer.written),
            static_cast<char>(buffer.combines ? 1 + static_cast<int>(*buffer.combines) : 0)};
  }
  return key;
}

}  // namespace frit::codegen
