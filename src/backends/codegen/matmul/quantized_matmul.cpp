#include <algorithm>

#include "backends/codegen/fused/fused.hpp"
#include "backends/codegen/matmul/gemv.hpp"
#include "backends/codegen/matmul/problem.hpp"
#include "backends/codegen/template.hpp"

namespace frit::codegen {
namespace {

using kernel::Operand;
using kernel::QuantizedMatmul;

constexpr std::int64_t unit = 32;  // Steps of the sum that a thread or a warp takes at a time.

// What both kernels know. Each thread takes `lanes` neighbouring rows of the weights.
Template describe(Module& module, const QuantizedMatmul& op, const kernel::AnchorOp& anchor, int lanes) {
  return describe_quantized(module, op, anchor.inputs, lanes)
      .set("M", module.size(op.m))
      .set("N", module.size(op.n))
      .set("UNITS", module.size(op.k / unit))
      .set("UNITS_IN_GROUP", ceil_div(op.group, unit))
      .set("GROUPS_IN_UNIT", ceil_div(unit, op.group))
      .set("GROUPS", module.size(op.groups()))
      .set("MASK", (1 << op.wide_bits()) - 1)
      .set("PER_WORD", op.per_word())
      .set("WORDS_IN_UNIT", unit / op.per_word())
      .set("X", module.offset(anchor.inputs[QuantizedMatmul::Activations].offset));
}

Kernel on_tensor_cores(Module& module, const QuantizedMatmul& op, const kernel::AnchorOp& anchor) {
  constexpr std::int64_t tokens_in_fragment = 8;
  constexpr std::int64_t enough_workgroups = 256;
  Operand x = anchor.inputs[QuantizedMatmul::Activations];
  const bool is_wide = x.dtype == float32;
  const DType narrow = is_wide ? bfloat16 : x.dtype;
  if (!is_wide) x.dtype = int32;  // Pairs, as the tensor cores take them.
  const std::int64_t fragments = op.m <= tokens_in_fragment ? 1 : op.m <= 2 * tokens_in_fragment ? 2 : 4;
  const std::int64_t bands = ceil_div(op.m, fragments * tokens_in_fragment);
  const std::int64_t tiles = fragments > 1 && bands * op.tiles() >= 2 * enough_workgroups ? 2 : 1;
  const std::int64_t workgroups = bands * ceil_div(op.tiles(), tiles);
  const std::int64_t warps = workgroups < enough_workgroups ? 16 : workgroups < 2 * enough_workgroups ? 8 : 4;
  module.add(Template().set("DTYPE", narrow).expand("tensor_cores.cu"));
  module.add(describe(module, op, anchor, 2)
                 .set("LOAD_X", module.loader(x, is_wide ? 8 : 4))
                 .set("WIDE", is_wide)
                 .set("DTYPE", narrow)
                 .set("FRAGMENTS", fragments)
                 .set("TILES", tiles)
                 .set("WARPS", warps)
                 .set("BANDS", module.size(bands))
                 .set("UNROLLED", fragments == 1 ? 4 : 2)
                 .expand("quantized_matmul.cu"));
  return module.finish("  multiply(group, thread);\n", 32 * warps, workgroups);
}

Kernel by_rows(Module& module, const QuantizedMatmul& op, const kernel::AnchorOp& anchor) {
  const std::int64_t rows = op.m <= 2 ? op.m : 4;
  const std::int64_t bands = ceil_div(op.m, rows);
  module.add(describe(module, op, anchor, 4)
                 .set("LOAD_X", module.loader(anchor.inputs[QuantizedMatmul::Activations], 4))
                 .set("ROWS", rows)
                 .set("QUADS_IN_WORD", op.per_word() / 4)
                 .set("BANDS", module.size(bands))
                 .expand("quantized_matmul.wgsl"));
  return module.finish("  multiply(group, thread);\n", usual_threads, bands * op.tiles());
}

}  // namespace

Kernels generate_dequantize(const QuantizedMatmul& op, const kernel::AnchorOp& anchor, const Target& target) {
  const std::int64_t strips = ceil_div(op.k, 2 * usual_threads);
  Module module(target);
  module.add(describe_quantized(module, op, anchor.inputs, 4)
                 .set("N", module.size(op.n))
                 .set("K", module.size(op.k))
                 .set("STRIPS", module.size(strips))
                 .set("MASK", (1 << op.wide_bits()) - 1)
                 .set("PER_WORD", op.per_word())
                 .set("EIGHT", 8)
                 .set("STORE", module.storer(anchor.outputs[0], 8))
                 .set("RESULT", module.offset(anchor.outputs[0].offset))
                 .expand("dequantize.wgsl"));
  return {.list = {module.finish("  dequantize(group, thread);\n", usual_threads, strips * op.tiles())}};
}

Kernels generate_quantized_rows(const QuantizedMatmul& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                                const Target& target) {
  Module module(target);
  add_epilogue(module, launch, 1, std::array{float32});
  // For one row, packing 4-bit codes into fragments takes longer than multiplying them.
  const bool by_fragments = target.has_mma && (op.m > 1 || op.bits > 4);
  return {.list = {by_fragments ? on_tensor_cores(module, op, anchor) : by_rows(module, op, anchor)}};
}

}  // namespace frit::codegen
