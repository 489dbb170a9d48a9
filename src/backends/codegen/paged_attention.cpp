// With few tokens, several workgroups share out each one's keys, and a second kernel joins what they found.
#include <algorithm>
#include <bit>

#include "backends/codegen/heavy.hpp"
#include "backends/codegen/template.hpp"

namespace frit::codegen {
namespace {

using kernel::Operand;
using kernel::PagedAttention;

constexpr std::int64_t threads = 128;

// The query heads that one workgroup takes. They share their keys.
std::int64_t rows_for(const PagedAttention& op) {
  std::int64_t rows = std::min<std::int64_t>(op.sharing(), 8);
  while (op.sharing() % rows != 0 || rows * op.size > 1024) --rows;
  return rows;
}

Kernel join_parts(const PagedAttention& op, const Operand& partial, std::int64_t parts, const Operand& result,
                  const Target& target) {
  const std::int64_t quads = op.tokens * op.heads * op.size / 4;
  Module module(target);
  module.add(Template()
                 .set("ITEMS", module.size(quads))
                 .set("SIZE", op.size)
                 .set("PARTS", parts)
                 .set("LOAD", module.loader(partial, 4))
                 .set("STORE", module.storer(result, 4))
                 .set("RESULT", module.offset(result.offset))
                 .expand("paged_join.wgsl"));
  return module.finish("  join(group, thread);\n", threads, ceil_div(quads, threads));
}

}  // namespace

Kernels generate(const PagedAttention& op, const kernel::Head& head, const kernel::Launch&, const Target& target) {
  constexpr std::int64_t enough_workgroups = 512;
  constexpr std::int64_t most_parts = 16;
  const std::int64_t rows = rows_for(op);
  const std::int64_t workgroups = op.tokens * op.heads / rows;
  const auto floor_of = [](std::int64_t n) {
    return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(n)));
  };
  const std::int64_t parts = floor_of(std::clamp<std::int64_t>(enough_workgroups / workgroups, 1, most_parts));
  const std::int64_t slices = std::min(floor_of(threads / (op.size / 4)), threads / 4);
  // Each part of a row leaves its sum, and then its largest score and its total weight.
  Kernels kernels{.workspace_bytes = parts > 1 ? round_up(4 * op.tokens * op.heads * parts * (op.size + 4), 32) : 0};
  const Operand partial{.buffer = target.workspace_slot, .bytes = kernels.workspace_bytes};
  const Operand& written = parts > 1 ? partial : head.outputs[0];
  Module module(target);
  Template kernel;
  const auto read = [&](std::string_view name, std::size_t input, int lanes) {
    kernel.set(text("LOAD_", name), module.loader(head.inputs[input], lanes))
        .set(name, module.offset(head.inputs[input].offset));
  };
  read("QUERY", PagedAttention::Query, 4);
  read("KEYS", PagedAttention::Keys, 1);
  read("VALUES", PagedAttention::Values, 4);
  read("PLACES", PagedAttention::Places, 1);
  module.add(kernel.set("TOKENS", module.size(op.tokens))
                 .set("HEADS", module.size(op.heads))
                 .set("KEY_HEADS", module.size(op.key_heads))
                 .set("SCALE", module.constant(op.scale, float32))
                 .set("SIZE", op.size)
                 .set("QUADS", op.size / 4)
                 .set("STEPS", op.size % 16 == 0 ? 4 : 1)
                 .set("ROWS", rows)
                 .set("PARTS", parts)
                 .set("SLICES", slices)
                 .set("FOUR", 4)
                 .set("STORE", module.storer(written, 4))
                 .set("RESULT", module.offset(written.offset))
                 .expand("paged_attention.wgsl"));
  kernels.list.push_back(module.finish("  attend(group, thread);\n", threads, workgroups * parts));
  if (parts > 1) kernels.list.push_back(join_parts(op, partial, parts, head.outputs[0], target));
  return kernels;
}

}  // namespace frit::codegen
