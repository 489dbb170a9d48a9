// Jacobi's method by blocks of columns. In each round the blocks pair up; a workgroup finds the rotations for a pair in
// its own memory, and their product is then applied to all rows. The plan holds every sweep, and a matrix that has
// converged skips the rest.
#include <cmath>

#include "backends/codegen/numerics/dense_kernel.hpp"

namespace frit::codegen {

Kernels generate_jacobi(const kernel::DenseProblem& problem, const kernel::AnchorOp& anchor, const Target& target) {
  constexpr std::int64_t row_threads = 64;
  const std::int64_t n = problem.rows;
  const std::int64_t parts = problem.is_complex ? 2 : 1;
  const std::int64_t block = n <= 8 ? 4 : 16 / parts;
  const std::int64_t pairs = ceil_div(n, 2 * block);
  const std::int64_t square = 4 * block * block;
  const DType dtype = anchor.inputs[0].dtype;
  const kernel::Operand& sweeps = anchor.outputs[1];

  const auto size = static_cast<std::int64_t>(item_size(dtype));
  const std::int64_t bytes = problem.batch * pairs * square * parts * size;
  Kernels kernels{.workspace_bytes = round_up(target.workspace_start + bytes, 32)};
  const kernel::Operand scratch{.buffer = target.workspace_slot,
                                .dtype = dtype,
                                .offset = {.constant = target.workspace_start / size},
                                .bytes = kernels.workspace_bytes};
  const MatrixView rotations = row_major(scratch, 2 * block, 2 * block);
  const MatrixView a = row_major(anchor.outputs[0], 2 * n, n);
  kernels.list.push_back(copy_elements(anchor.inputs[0], a.operand, problem.batch * a.step * parts, target));
  kernels.list.push_back(fill_elements(sweeps, problem.batch, 0, 1, target));

  // Less than this is what the sums' own rounding leaves.
  const double tolerance = (dtype == float64 ? 0x1p-52 : 0x1p-23) * std::max(4.0, std::sqrt(static_cast<double>(n)));
  for (std::int64_t sweep = 0; sweep < kernel::most_jacobi_sweeps; ++sweep) {
    for (std::int64_t round = 0; round < 2 * pairs - 1; ++round) {
      const auto for_round = [&] {
        DenseKernel made(target, dtype, problem.is_complex);
        made.set("BLOCK", block).set("PAIR", 2 * block).set("SQUARE", square).set("TWO", 2).set("FOUR", 4);
        made.size("N", n).size("PAIRS", pairs).size("SWEEP", sweep).size("ROUND", round).loads("SWEEPS", sweeps);
        made.include("jacobi_pairs.wgsl");
        return made;
      };
      const auto rotate = [&](const MatrixView& view, std::int64_t rows) {
        kernels.list.push_back(
            for_round()
                .writes("a", view)
                .reads("product", rotations)
                .size("ROWS", rows)
                .finish("jacobi_rotate.wgsl", row_threads, problem.batch * pairs * ceil_div(rows, row_threads)));
      };
      kernels.list.push_back(for_round()
                                 .reads("a", a)
                                 .writes("product", rotations)
                                 .stores("MARK", sweeps)
                                 .set("HERMITIAN", problem.hermitian)
                                 .real("TOLERANCE", tolerance)
                                 .set("NEGLIGIBLE", dtype == float64 ? "1e-60" : "1e-20")
                                 .set("TINY", dtype == float64 ? "1e-140" : "1e-30")
                                 .finish("jacobi_pivot.wgsl", block * block, problem.batch * pairs));
      rotate(a, 2 * n);
      if (problem.hermitian) rotate(a.adjoint(), n);
    }
  }
  return kernels;
}

}  // namespace frit::codegen
