#include "backends/cuda/routines.hpp"

#include "backends/codegen/numerics/dense_kernel.hpp"

namespace frit::cuda {

using kernel::DenseKind;
using kernel::DenseProblem;
using Family = kernel::Routine::Family;

// NVIDIA's libraries have no row orders, and form Q one matrix at a time. cuSPARSE has no maximum, and its fastest sums
// do not repeat. The generated kernels take those.
bool is_for_library(const kernel::Routine& op) {
  if (op.family != Family::Dense) return op.family == Family::Fourier;
  const auto kind = static_cast<DenseKind>(op.kind);
  const DenseProblem problem = DenseProblem::of(op);
  if (kind == DenseKind::Reflectors || kind == DenseKind::Orthogonal)
    return problem.batch < 4 || problem.rows > 512 || problem.columns > 512;
  return kind != DenseKind::RowOrder;
}

codegen::Kernels kernels_after_library(const kernel::Routine& op, const kernel::AnchorOp& anchor,
                                       const codegen::Target& target) {
  if (op.family != Family::Dense || static_cast<DenseKind>(op.kind) != DenseKind::Cholesky) return {};
  return {.list = {codegen::clear_above_diagonal(DenseProblem::of(op), anchor.outputs[0], target)}};
}

std::shared_ptr<LibraryCall> make_call(Gpu& gpu, const kernel::Routine& op, const kernel::AnchorOp& anchor, bool) {
  if (!is_for_library(op)) return nullptr;
  return op.family == Family::Fourier ? make_fourier_call(gpu, op, anchor) : make_dense_call(gpu, op, anchor);
}

}  // namespace frit::cuda
