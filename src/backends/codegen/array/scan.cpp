// Lines that are longer than a chunk take three steps: the chunks' totals, a scan of those, and the chunks themselves.
#include <algorithm>
#include <bit>

#include "backends/codegen/heavy.hpp"
#include "backends/codegen/template.hpp"

namespace frit::codegen {
namespace {

using kernel::Operand;
using kernel::Scan;

constexpr std::int64_t items = 8;

struct Teams {
  explicit Teams(const Scan& op)
      : lanes(std::min(usual_threads / std::min<std::int64_t>(32, power_of_two_above(op.inner)),
                       power_of_two_above(ceil_div(op.length, items)))),
        chunks(ceil_div(op.length, lanes * items)),
        lines(op.outer * chunks * op.inner) {}

  std::int64_t lanes, chunks, lines;
};

// Without `result`, it writes the totals.
Kernel scan_chunks(const Scan& op, const Operand& source, const Operand* totals, const Operand* result,
                   const Target& target) {
  const Teams teams(op);
  // One buffer cannot be bound for both vectors and single elements.
  const bool vectors =
      op.inner == 1 && op.length % 4 == 0 && source.offset.is_aligned(4) && source.buffer != target.workspace_slot;
  const Operand& written = result != nullptr ? *result : *totals;
  const bool carries = result != nullptr && totals != nullptr;
  Module module(target);
  module.add(Template()
                 .set("TYPE", type_name(source.dtype))
                 .set("COMBINE", function_of(op.prim, source.dtype))
                 .set("IDENTITY", literal(identity(op.prim, source.dtype), source.dtype))
                 .set("ITEMS", items)
                 .set("FOUR", 4)
                 .set("VECTORS", vectors ? items / 4 : 0)
                 .set("SINGLES", vectors ? 0 : items)
                 .set("LANES", teams.lanes)
                 .set("TEAMS", usual_threads / teams.lanes)
                 .set("ROUNDS", std::countr_zero(static_cast<std::uint64_t>(teams.lanes)))
                 .set("INTERLEAVED", op.inner > 1)
                 .set("INNER", op.inner == 1 ? "1u" : module.size(op.inner))
                 .set("LENGTH", module.size(op.length))
                 .set("CHUNKS", module.size(teams.chunks))
                 .set("LINES", module.size(teams.lines))
                 .set("LOAD", module.loader(source, vectors ? 4 : 1))
                 .set("SOURCE", module.offset(source.offset))
                 .set("TOTALS", result == nullptr)
                 .set("STORE", module.storer(written, vectors && result != nullptr ? 4 : 1))
                 .set("TARGET", module.offset(written.offset))
                 .set("CARRY", carries ? module.loader(*totals, 1) : "")
                 .set("CARRIES", carries ? module.offset(totals->offset) : "")
                 .expand("scan.wgsl"));
  const std::int64_t workgroups = ceil_div(teams.lines * teams.lanes, usual_threads);
  // The second pass starts with what the first has read last, which is still in the cache.
  const std::string group = carries ? text(module.size(workgroups - 1), " - group") : "group";
  return module.finish(text("  scan(", group, ", thread);\n"), usual_threads, workgroups);
}

}  // namespace

void add_scan(Kernels& kernels, const Scan& op, const Operand& source, const Operand& result, const Target& target) {
  const Teams teams(op);
  if (teams.chunks == 1) {
    kernels.list.push_back(scan_chunks(op, source, nullptr, &result, target));
    return;
  }
  const auto size = static_cast<std::int64_t>(item_size(source.dtype));
  const std::int64_t start =
      std::exchange(kernels.workspace_bytes, round_up(kernels.workspace_bytes + teams.lines * size, 32));
  const Operand totals{.buffer = target.workspace_slot,
                       .dtype = source.dtype,
                       .offset = {.constant = start / size},
                       .bytes = kernels.workspace_bytes};
  kernels.list.push_back(scan_chunks(op, source, &totals, nullptr, target));
  add_scan(kernels, {op.prim, op.outer, teams.chunks, op.inner}, totals, totals, target);
  kernels.list.push_back(scan_chunks(op, source, &totals, &result, target));
}

Kernels generate(const Scan& op, const kernel::AnchorOp& anchor, const kernel::Launch&, const Target& target) {
  Kernels kernels{.workspace_bytes = target.workspace_start};
  add_scan(kernels, op, anchor.inputs[0], anchor.outputs[0], target);
  return kernels;
}

}  // namespace frit::codegen
