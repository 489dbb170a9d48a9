#include "backends/codegen/matmul/gemv.hpp"

#include "backends/codegen/fused/fused.hpp"
#include "backends/codegen/template.hpp"

namespace frit::codegen {

bool is_gemv(const kernel::Matmul& op, const kernel::AnchorOp& anchor) {
  constexpr std::int64_t most_rows = 8;
  constexpr std::int64_t least_depth = 128;
  constexpr std::int64_t least_columns = 64;
  const std::size_t rank = op.batch.size();
  return anchor.inputs[0].dtype != float64 && numel(op.batch) == 1 && op.m <= most_rows && op.n >= least_columns &&
         op.k >= least_depth && op.k % 4 == 0 && is_vectorizable(anchor.inputs[0], rank + 1, 4) &&
         is_vectorizable(anchor.inputs[1], rank, 4);
}

Kernels generate_gemv(const kernel::Matmul& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                      const Target& target) {
  constexpr std::int64_t busy_threads = 1 << 17;
  const kernel::Operand& a = anchor.inputs[0];
  const kernel::Operand& b = anchor.inputs[1];
  const std::int64_t rows = op.m <= 2 ? op.m : 4;
  const std::int64_t bands = ceil_div(op.m, rows);
  const std::int64_t teams = ceil_div(op.n, 4);
  std::int64_t lanes = 32;
  while (lanes < usual_threads && bands * teams * lanes < busy_threads && 8 * lanes <= op.k) lanes *= 2;
  Module module(target);
  add_epilogue(module, launch, 1, std::array{float32});
  module.add(Template()
                 .set("M", module.size(op.m))
                 .set("N", module.size(op.n))
                 .set("K", module.size(op.k))
                 .set("A", module.offset(a.offset))
                 .set("A_PITCH", module.size(a.strides[op.batch.size()]))
                 .set("LOAD_A", module.loader(a, 4))
                 .set("B", module.offset(b.offset))
                 .set("B_PITCH", module.size(b.strides.back()))
                 .set("LOAD_B", module.loader(b, 4))
                 .set("BANDS", module.size(bands))
                 .set("ROWS", rows)
                 .set("LANES", lanes)
                 .set("EIGHTHS", lanes / 8)
                 .set("FOUR", 4)
                 .expand("gemv.wgsl"));
  const std::int64_t workgroups = bands * ceil_div(teams * lanes, usual_threads);
  return {.list = {module.finish("  multiply(group, thread);\n", usual_threads, workgroups)}};
}

}  // namespace frit::codegen
