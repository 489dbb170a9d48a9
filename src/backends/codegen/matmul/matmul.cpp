// Chooses the kernel for a matmul or a convolution.
#include "backends/codegen/heavy.hpp"
#include "backends/codegen/matmul/gemv.hpp"
#include "backends/codegen/matmul/problem.hpp"
#include "backends/codegen/matmul/single_row.hpp"
#include "backends/codegen/matmul/staged.hpp"
#include "backends/codegen/nn/depthwise.hpp"

namespace frit::codegen {
namespace {

Kernels multiply(const Problem& problem, const kernel::Launch& launch, const Target& target) {
  require_short_positions(launch, target);
  std::optional<Kernels> kernels = multiply_by_matrices(problem, launch, target);
  return kernels ? std::move(*kernels) : multiply_by_threads(problem, launch, target);
}

}  // namespace

Kernels generate(const kernel::Matmul& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target) {
  if (is_single_row(launch, target)) return generate_single_row(launch, target);
  if (const auto staged = target.has_mma ? StagedProblem::of(launch) : std::nullopt)
    return multiply_staged(*staged, target);
  if (is_gemv(op, anchor) && !target.long_positions) return generate_gemv(op, anchor, launch, target);
  return multiply(problem_of(op, anchor), launch, target);
}

Kernels generate(const kernel::GroupedMatmul& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target) {
  const std::optional<StagedProblem> staged = target.has_mma ? StagedProblem::of(launch) : std::nullopt;
  return staged ? multiply_staged(*staged, target) : multiply(problem_of(op, anchor), launch, target);
}

Kernels generate(const kernel::QuantizedMatmul& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target) {
  if (!anchor.outputs.empty()) return generate_dequantize(op, anchor, target);
  if (is_single_row(launch, target)) return generate_single_row(launch, target);
  const std::int64_t few_rows = target.matrices.takes(anchor.inputs[0].dtype) ? 8 : 16;
  const Problem problem = problem_of(op, anchor);
  if (op.m <= few_rows || target.long_positions || !suits_tiles(problem.sizes, target) ||
      target.dialect->quantized_tiles.empty())
    return generate_quantized_rows(op, anchor, launch, target);
  return multiply(problem, launch, target);
}

Kernels generate(const kernel::Convolution& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target) {
  if (std::optional<Kernels> depthwise = generate_depthwise(op, anchor, launch, target)) return std::move(*depthwise);
  const std::vector<Problem> phases = target.long_positions ? std::vector<Problem>() : phases_of(op, anchor, target);
  Kernels kernels;
  for (const Problem& phase : phases) {
    if (std::optional<Kernels> own = multiply_by_matrices(phase, launch, target))
      kernels.list.push_back(std::move(own->list[0]));
  }
  if (!phases.empty() && kernels.list.size() == phases.size()) return kernels;
  return multiply(problem_of(op, anchor, target), launch, target);
}

}  // namespace frit::codegen
