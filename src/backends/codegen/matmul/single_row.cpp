#include "backends/codegen/matmul/single_row.hpp"

#include <algorithm>
#include <bit>

#include "backends/codegen/fused/fused.hpp"
#include "backends/codegen/fused/prologue.hpp"
#include "backends/codegen/matmul/problem.hpp"
#include "backends/codegen/matrices/declare.hpp"

namespace frit::codegen {
namespace {

using kernel::Code;
using kernel::Launch;
using kernel::Matmul;
using kernel::Operand;
using kernel::QuantizedMatmul;

constexpr std::int64_t unit = 32;  // Of quantized weights: the steps of the sum that a thread takes at a time.

// Kernels are compiled for a few lengths.
std::int64_t capacity_for(std::int64_t k) { return round_up(k, 1024); }

bool takes_row(DType dtype, std::int64_t k, const Target& target) {
  constexpr std::int64_t other_bytes = 4096;
  return item_size(dtype) == 2 && k % prologue_lanes == 0 && target.subgroup_size > 0 &&
         !target.has_varying_subgroups && capacity_for(k) * 9 / 4 + other_bytes <= target.workgroup_bytes;
}

bool takes_sizes(const Matmul& op, DType left, DType right, const Target& target) {
  constexpr std::int64_t least_depth = 128;
  constexpr std::int64_t least_columns = 64;
  return op.m == 1 && numel(op.batch) == 1 && op.n >= least_columns && op.k >= least_depth && left == right &&
         op.n * op.k <= INT32_MAX && takes_row(left, op.k, target);
}

// The launch's prologue, or a copy of the row.
Launch row_maker(const Launch& launch, const Operand& row, std::int64_t k) {
  if (!launch.prologue.empty()) return launch.prologue[0];
  Operand source = row;
  source.strides = {1};
  Launch copy{.domain = {k}, .kept = 1};
  copy.add(Code::Store, source, {copy.add(Code::Load, source), -1, -1});
  return copy;
}

Template describe_plain(Module& module, const Matmul& op, const Operand& weights) {
  Template variables;
  variables.set("LOAD_B", bits_loader(module, weights, true))
      .set("B", module.offset(weights.offset))
      .set("B_PITCH", module.size(weights.strides.back()))
      .set("N", module.size(op.n))
      .set("PIECES", module.size(op.k / prologue_lanes));
  return variables;
}

Template describe_codes(Module& module, const QuantizedMatmul& op, std::span<const Operand> inputs) {
  return describe_quantized(module, op, inputs, 4)
      .set("N", module.size(op.n))
      .set("PIECES", module.size(op.k / unit))
      .set("UNITS_IN_GROUP", ceil_div(op.group, unit))
      .set("GROUPS_IN_UNIT", ceil_div(unit, op.group))
      .set("GROUPS", module.size(op.groups()))
      .set("WORDS_IN_UNIT", unit / op.per_word())
      .set("FLIPS_SIGNS", op.bits == 8);
}

}  // namespace

std::optional<kernel::MatmulSupport> single_row_support(const Matmul& op, const kernel::MatmulOperands& operands,
                                                        const Target& target) {
  if (!operands.is_right_contiguous_along_k || !takes_sizes(op, operands.left, operands.right, target))
    return std::nullopt;
  return kernel::MatmulSupport{.left = {operands.left, kernel::Order::Dense, true}, .right = {operands.right}};
}

bool is_single_row(const Launch& launch, const Target& target) {
  constexpr std::size_t longest_prologue = 96;
  if (!launch.anchor || !launch.anchor->outputs.empty()) return false;
  const std::vector<Operand>& inputs = launch.anchor->inputs;
  std::int64_t k = 0;
  if (const auto* const op = std::get_if<Matmul>(&launch.anchor->op)) {
    const Operand& weights = inputs[1];
    if (takes_sizes(*op, inputs[0].dtype, weights.dtype, target) && inputs[0].strides.back() == 1 &&
        weights.strides[op->batch.size()] == 1 && weights.strides.back() % prologue_lanes == 0 &&
        weights.offset.is_aligned())
      k = op->k;
  } else if (const auto* const quantized = std::get_if<QuantizedMatmul>(&launch.anchor->op)) {
    if (quantized->m == 1 && target.has_byte_products && takes_row(inputs[0].dtype, quantized->k, target))
      k = quantized->k;
  }
  if (k == 0 || largest_extent(launch) > most_short_positions) return false;
  return std::ranges::all_of(launch.prologue, [&](const Launch& first) {
    return numel(first.domain) == k && first.domain.back() % prologue_lanes == 0 &&
           first.program.size() <= longest_prologue;
  });
}

Kernels generate_single_row(const Launch& launch, const Target& target) {
  const kernel::AnchorOp& anchor = *launch.anchor;  // NOLINT(bugprone-unchecked-optional-access)
  const auto* const codes = std::get_if<QuantizedMatmul>(&anchor.op);
  const auto* const plain = std::get_if<Matmul>(&anchor.op);
  const std::int64_t n = codes != nullptr ? codes->n : plain->n;
  const std::int64_t k = codes != nullptr ? codes->k : plain->k;
  const std::int64_t quads = codes != nullptr ? QuantizedMatmul::tile / 4 : 1;
  const std::int64_t pieces = k / (codes != nullptr ? unit : prologue_lanes);
  const std::int64_t teams = ceil_div(n, 4 * quads);
  // Where kernels overlap, a few threads ask for most of their weights before the row is ready, and leave room for the
  // next kernel. Elsewhere more threads with less each are sooner done.
  const bool is_wide = !target.overlaps_kernels && codes == nullptr;
  const std::int64_t busy_threads = is_wide ? 1 << 17 : 1 << 16;
  const std::int64_t most_threads = std::min<std::int64_t>(is_wide ? 1024 : 512, target.workgroup_threads);
  const std::int64_t bytes_under_way = target.overlaps_kernels ? 256 : is_wide ? 64 : 128;  // For each thread.
  const std::int64_t turn_bytes = codes != nullptr && codes->wide_bits() == 8 ? 128 : 64;
  std::int64_t lanes = std::max(32, target.subgroup_size);
  while (lanes < most_threads && 2 * teams * lanes <= busy_threads && 2 * lanes <= quads * pieces) lanes *= 2;
  const std::int64_t threads =
      std::max(lanes, teams * lanes >= 96 * most_threads ? most_threads : std::min(usual_threads, most_threads));
  const std::int64_t turns = std::min(ceil_div(quads * pieces, lanes), bytes_under_way / turn_bytes);

  Module module(target);
  module.use_subgroups(target.subgroup_size);
  Template variables = codes != nullptr ? describe_codes(module, *codes, anchor.inputs)
                                        : describe_plain(module, *plain, anchor.inputs[1]);
  for (const Operand& weights : std::span(anchor.inputs).subspan(1)) module.read_early(weights);
  variables.set("QUANTIZED", codes != nullptr)
      .set("DTYPE", anchor.inputs[0].dtype)
      .set("CAPACITY", capacity_for(k))
      .set("QUADS", quads)
      .set("LANES", lanes)
      .set("THREADS", threads)
      .set("TURNS", turns)
      .set("SUBGROUP", target.subgroup_size)
      .set("ROUNDS", std::countr_zero(static_cast<std::uint64_t>(target.subgroup_size / quads)))
      .set("SHARES", lanes / target.subgroup_size)
      .set("FOUR", 4);
  module.add(variables.expand(codes != nullptr ? "row_as_bytes.wgsl" : "row_as_floats.wgsl"));
  const Prologue prologue = write_prologue(module, row_maker(launch, anchor.inputs[0], k), threads,
                                           ceil_div(capacity_for(k), threads * prologue_lanes), target);
  variables.set("ROW_LOADS", prologue.loads).set("ROW_REST", prologue.rest).set("OVERLAPS", target.overlaps_kernels);
  add_epilogue(module, launch, 1, std::array{float32});
  module.add(variables.expand("single_row.wgsl"));
  return {.list = {module.finish("  multiply(group, thread);\n", threads, ceil_div(teams * lanes, threads))}};
}

}  // namespace frit::codegen
