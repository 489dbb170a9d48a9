// With few tokens, several workgroups share out each one's keys, and a second kernel joins what they found. On tensor
// cores, a third takes the tiles of 16 tokens that belong to one sequence, as most of a prompt's do.
#include <algorithm>
#include <bit>

#include "backends/codegen/heavy.hpp"
#include "backends/codegen/nn/matrix_attention.hpp"
#include "kernel/quantized_cache.hpp"

namespace frit::codegen {
namespace {

using kernel::Operand;
using kernel::PagedAttention;

constexpr std::int64_t threads = 128;

std::int64_t power_of_two_within(std::int64_t limit) {
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(limit)));
}

// The query heads that one workgroup takes. They share their keys.
std::int64_t rows_for(const PagedAttention& op, const Target& target) {
  const std::int64_t row_bytes = 4 * (op.size + 5 * threads + 2 * PagedAttention::page_size + 4);
  std::int64_t rows = std::min({op.sharing(), std::int64_t{8}, target.workgroup_bytes / row_bytes});
  while (op.sharing() % rows != 0) --rows;
  return rows;
}

// Unless `words` is 0, narrow floats are read in pairs, so many at a time.
Template describe(Module& module, const PagedAttention& op, const kernel::AnchorOp& anchor, const Operand& written,
                  int words) {
  Template kernel;
  const auto read = [&](std::string_view name, std::size_t input, int lanes) {
    Operand operand = anchor.inputs[input];
    if (words > 0 && is_floating(operand.dtype)) std::tie(operand.dtype, lanes) = std::pair(int32, words);
    kernel.set(text("LOAD_", name), module.loader(operand, lanes)).set(name, module.offset(operand.offset));
  };
  read("QUERY", PagedAttention::Query, 4);
  const bool is_quantized = anchor.inputs[PagedAttention::Keys].dtype == int32;
  read("KEYS", PagedAttention::Keys, words == 4 ? 4 : 1);
  read("VALUES", PagedAttention::Values, is_quantized ? 1 : 4);
  kernel.set("QUANTIZED", is_quantized).set("STORED", is_quantized ? kernel::quantized_cache::words(op.size) : op.size);
  if (is_quantized)
    module.add(Template().set("STEPS", kernel::quantized_cache::scale_steps).expand("paged_quantized.wgsl"));
  read("BLOCK_TABLE", PagedAttention::BlockTable, 1);
  kernel.set("WINDOW", op.window > 0 ? module.size(op.window) : "")
      .set("CAP", op.softcap > 0 ? module.constant(op.softcap, float32) : "");
  return kernel.set("TOKENS", module.size(op.tokens))
      .set("HEADS", module.size(op.heads))
      .set("KEY_HEADS", module.size(op.key_heads))
      .set("SCALE", module.constant(op.scale, float32))
      .set("SIZE", op.size)
      .set("STORE", module.storer(written, 4))
      .set("RESULT", module.offset(written.offset));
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

bool suits_tiles(const PagedAttention& op) {
  constexpr std::int64_t few_tokens = 32;
  return op.size % 32 == 0 && op.size <= 128 && op.tokens > few_tokens;
}

Kernel by_tiles(const PagedAttention& op, const kernel::AnchorOp& anchor, const Operand& written, std::int64_t parts,
                const Target& target) {
  const DType dtype = anchor.outputs[0].dtype;
  Module module(target);
  module.add(Template().set("DTYPE", dtype).expand("tensor_cores.cu"));
  module.add(describe(module, op, anchor, written, 2).set("DTYPE", dtype).set("PARTS", parts).expand("paged_tiles.cu"));
  return module.finish("  attend(group, thread);\n", threads,
                       ceil_div(op.tokens / 16 * op.heads * parts, threads / 32));
}

// The query heads that share a workgroup's keys are as many as fit.
std::optional<AttentionLayout> matrix_layout(const PagedAttention& op, DType cached, const Target& target) {
  const Matrices& matrices = target.matrices;
  const int unit = std::max(matrices.n, matrices.k);
  if (!matrices.takes(cached) || !matrices.layout.is_known || !suits_tiles(op) || 16 % matrices.m != 0 ||
      PagedAttention::page_size % unit != 0)
    return std::nullopt;
  const auto block = static_cast<int>(PagedAttention::page_size / unit);
  for (int group = 8; group > 0; --group) {
    const AttentionTile tile{group, 16 / matrices.m, block, target.is_software ? 1 : block, 2};
    const AttentionLayout layout(tile, {op.size, op.size}, true, target);
    if (op.sharing() % group == 0 && layout.fits(target)) return layout;
  }
  return std::nullopt;
}

Kernel by_matrices(const PagedAttention& op, const kernel::AnchorOp& anchor, const AttentionLayout& layout,
                   const Target& target) {
  const int group = layout.tile.subgroups;
  const std::int64_t matrices = op.tokens / 16 * op.heads / group;
  const Operand& result = anchor.outputs[0];
  Module module(target);
  module.add(describe(module, op, anchor, result, 4).set("GROUP", group).expand("paged_matrices.wgsl"));
  Template source = describe_matrix_attention(module, layout, result.dtype, target);
  const auto rows = [&](std::string_view name, const Operand* operand, std::string_view at) {
    source.set(text("HAS_", name), operand != nullptr);
    if (operand == nullptr) return;
    source.set(text(name, "_AT"), text(module.offset(operand->offset), " + ", at))
        .set(text(name, "_ACCESS"),
             operand == &result ? module.storer(result, narrow_lanes) : bits_loader(module, *operand, true));
  };
  rows("OWN", &anchor.inputs[PagedAttention::Query], "query_at(head, row)");
  rows("OTHER", &anchor.inputs[PagedAttention::Keys], "page_at(head, row)");
  rows("RESULT", nullptr, "");
  add_attention_side(module, source, layout, 0);
  rows("OWN", nullptr, "");
  rows("OTHER", &anchor.inputs[PagedAttention::Values], text("page_at(head, row) + row % 32u * ", fixed(op.size)));
  rows("RESULT", &result, "query_at(head, row)");
  add_attention_side(module, source, layout, 1);
  for (const char* const absent : {"MASKED", "DROPOUT", "SPLITS"}) source.set(absent, false);
  const std::string heads = module.word(op.heads / group);
  module.add(source.set("PASS", "forward")
                 .set("LOCAL", true)
                 .set("OWNS_QUERIES", "true")
                 .set("LOWEST", "-1e30f")
                 .set("STORE_LOG_SUM", "ignore_log_sum")
                 .set("QUERIES", fixed(layout.own))
                 .set("KEYS", "longest")
                 .set("TILES", fixed(1))
                 .set("HEADS", heads)
                 .set("SHARING", module.word(op.sharing() / group))
                 .set("MATRICES", module.word(matrices))
                 .expand("matrix_attention.wgsl"));
  return module.finish(text("  if (open_tile(u32(group) / ", heads, ")) { attend(u32(group), thread); }\n"),
                       layout.threads, matrices);
}

// How the work is shared out. A workgroup takes `rows` query heads of one token, and one of `parts` of its keys.
struct Shares {
  std::int64_t rows, parts, threads;

  [[nodiscard]] std::int64_t workgroups(const PagedAttention& op) const { return op.tokens * op.heads / rows * parts; }
};

std::int64_t parts_for(std::int64_t workgroups, std::int64_t enough, const Target& target) {
  return power_of_two_within(std::clamp<std::int64_t>(enough / workgroups, 1, target.is_software ? 4 : 32));
}

bool appends(const kernel::AnchorOp& anchor) { return anchor.inputs.size() > PagedAttention::NewKey; }

bool has_teams(const PagedAttention& op, const kernel::AnchorOp& anchor, const Target& target) {
  return appends(anchor) || (item_size(anchor.inputs[PagedAttention::Query].dtype) == 2 && !target.long_positions &&
                             PagedAttention::can_append(op.size, target.largest_team_head()));
}

// Short sequences are not worth a second kernel. They get more workgroups by sharing fewer keys among the heads.
Shares shares_for_teams(const PagedAttention& op, bool leaves_tiles, const Target& target) {
  constexpr std::int64_t enough_workgroups = 128;
  constexpr std::int64_t busy_threads = 1 << 15;
  std::int64_t rows = std::min<std::int64_t>(op.sharing(), 4);
  while (op.sharing() % rows != 0 || (op.is_short && rows > 1 && op.tokens * op.heads / rows < enough_workgroups))
    --rows;
  const std::int64_t workgroups = op.tokens * op.heads / rows;
  // Of a prompt, only the few tokens past the last whole tile are left.
  const std::int64_t busy = leaves_tiles ? ceil_div(workgroups, 32) : workgroups;
  const std::int64_t parts = op.is_short ? 1 : parts_for(busy, 2 * enough_workgroups, target);
  const std::int64_t subgroups =
      std::min({std::int64_t{rows > 2 ? 8 : 16}, target.workgroup_threads / target.subgroup_size,
                target.workgroup_bytes / (4 * rows * (op.size + 2)),
                ceil_div(busy_threads, workgroups * parts * target.subgroup_size)});
  return {rows, parts, power_of_two_within(subgroups) * target.subgroup_size};
}

Kernel by_teams(const PagedAttention& op, const kernel::AnchorOp& anchor, const Shares& shares, const Operand& written,
                bool leaves_tiles, const Target& target) {
  const std::int64_t lanes = op.size / 8;
  const auto rounds = [](std::int64_t count) { return std::countr_zero(static_cast<std::uint64_t>(count)); };
  Module module(target);
  module.use_subgroups(target.subgroup_size);
  Template kernel = describe(module, op, anchor, written, 4);
  const auto read = [&](std::string_view name, Operand operand) {
    if (item_size(operand.dtype) == 2) operand.dtype = int32;
    kernel.set(text("LOAD_", name), module.loader(operand, 4)).set(name, module.offset(operand.offset));
  };
  const auto pitch = [&](std::size_t input) {
    return module.size(op.tokens > 1 ? anchor.inputs[input].strides[0] : 0);
  };
  const bool turns = anchor.inputs.size() > PagedAttention::Cosines;
  kernel.set("QUERY_PITCH", pitch(PagedAttention::Query)).set("APPENDS", appends(anchor)).set("TURNS", turns);
  module.read_early(anchor.inputs[PagedAttention::BlockTable]);
  if (appends(anchor)) {
    for (const std::size_t pages : {PagedAttention::Keys, PagedAttention::Values})
      module.read_early(anchor.inputs[pages]);
    read("NEW_KEY", anchor.inputs[PagedAttention::NewKey]);
    read("NEW_VALUE", anchor.inputs[PagedAttention::NewValue]);
    kernel.set("KEY_PITCH", pitch(PagedAttention::NewKey))
        .set("VALUE_PITCH", pitch(PagedAttention::NewValue))
        .set("STORE_KEY", module.storer(anchor.outputs[1], 1))
        .set("STORE_VALUE", module.storer(anchor.outputs[2], 4));
  }
  if (turns) {
    read("COSINES", anchor.inputs[PagedAttention::Cosines]);
    read("SINES", anchor.inputs[PagedAttention::Sines]);
  }
  module.add(kernel.set("DTYPE", anchor.inputs[PagedAttention::Query].dtype)
                 .set("QUADS", op.size / 4)
                 .set("ROWS", shares.rows)
                 .set("PARTS", shares.parts)
                 .set("LANES", lanes)
                 .set("ROUND", shares.threads / lanes * 8)
                 .set("SUBGROUP", target.subgroup_size)
                 .set("SUBGROUPS", shares.threads / target.subgroup_size)
                 .set("LANE_ROUNDS", rounds(lanes))
                 .set("TEAM_ROUNDS", rounds(target.subgroup_size / lanes))
                 .set("FOUR", 4)
                 .set("EIGHT", 8)
                 .set("LEAVES_TILES", leaves_tiles)
                 .expand("paged_teams.wgsl"));
  return module.finish("  attend(group, thread);\n", shares.threads, shares.workgroups(op));
}

Shares shares_for_pages(const PagedAttention& op, const Target& target) {
  constexpr std::int64_t enough_workgroups = 1024;
  const std::int64_t rows = rows_for(op, target);
  return {rows, parts_for(op.tokens * op.heads / rows, enough_workgroups, target), threads};
}

Kernel by_pages(const PagedAttention& op, const kernel::AnchorOp& anchor, const Shares& shares, const Operand& written,
                bool leaves_tiles, const Target& target) {
  constexpr std::int64_t page = PagedAttention::page_size;
  const std::int64_t quads = op.size / 4;
  const std::int64_t slices = std::min(power_of_two_within(threads / quads), page);
  Module module(target);
  module.add(describe(module, op, anchor, written, 0)
                 .set("QUADS", quads)
                 .set("STEPS", ceil_div(quads, 4))
                 .set("ROWS", shares.rows)
                 .set("TURNS", ceil_div(shares.rows, 4))
                 .set("PARTS", shares.parts)
                 .set("SLICES", slices)
                 .set("SHARE", page / slices)
                 .set("PAGE", page)
                 .set("LEAVES_TILES", leaves_tiles)
                 .expand("paged_attention.wgsl"));
  return module.finish("  attend(group, thread);\n", threads, shares.workgroups(op));
}

}  // namespace

Kernels generate(const PagedAttention& op, const kernel::AnchorOp& anchor, const kernel::Launch&,
                 const Target& target) {
  const bool uses_mma =
      !appends(anchor) && target.has_mma && item_size(anchor.outputs[0].dtype) == 2 && suits_tiles(op);
  const auto matrices =
      appends(anchor) ? std::nullopt : matrix_layout(op, anchor.inputs[PagedAttention::Keys].dtype, target);
  const bool uses_teams = has_teams(op, anchor, target), leaves_tiles = uses_mma || matrices;
  const Shares shares = uses_teams ? shares_for_teams(op, leaves_tiles, target) : shares_for_pages(op, target);
  const std::int64_t parts = shares.parts;
  // Each part of a row leaves its sum, and then its largest score and its total weight.
  Kernels kernels{.workspace_bytes = parts > 1 ? round_up(4 * op.tokens * op.heads * parts * (op.size + 4), 32) : 0};
  const Operand partial{.buffer = target.workspace_slot, .bytes = kernels.workspace_bytes};
  const Operand& written = parts > 1 ? partial : anchor.outputs[0];
  kernels.list.push_back((uses_teams ? by_teams : by_pages)(op, anchor, shares, written, leaves_tiles, target));
  if (uses_mma) kernels.list.push_back(by_tiles(op, anchor, written, parts, target));
  if (parts > 1) kernels.list.push_back(join_parts(op, partial, parts, anchor.outputs[0], target));
  // Last, since it has no parts, and what has been joined for its tokens means nothing.
  if (matrices) kernels.list.push_back(by_matrices(op, anchor, *matrices, target));
  return kernels;
}

}  // namespace frit::codegen
