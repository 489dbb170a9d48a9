#include "linalg/decompositions/modes.hpp"

#include <algorithm>
#include <cmath>

namespace frit::linalg {

using namespace factoring;

Modes::Modes(std::string_view name, const Tensor& input, std::int64_t batch_axes)
    : op(name), x(input.to(working_dtype(ops::node_of(input, op)->dtype))) {
  if (batch_axes < 0 || batch_axes >= x.ndim())
    fail<ShapeError>(op, ": shape ", x.shape(), " has no mode after ", batch_axes, " batch axes");
  batch = Shape(x.shape().begin(), x.shape().begin() + batch_axes);
  sizes = Shape(x.shape().begin() + batch_axes, x.shape().end());
  const Tensor largest = numel(sizes) == 0 ? zeros(batch, ops::beside(x, component(x.dtype())))
                                           : max(abs(reshape(x.detach(), shape({numel(sizes)}))), -1);
  raise_where(op, ~isfinite(largest), not_finite, "the tensor");
  scale = where(largest > 0, largest, 1);
  x = x / reshape(scale, shape(Shape(sizes.size(), 1)));
}

Tensor Modes::unfolded(const Tensor& tensor, std::int64_t mode) const {
  const Tensor moved = moveaxis(tensor, axis(mode), axis(0));
  return reshape(moved,
                 shape({moved.size(axis(0)), numel(Shape(moved.shape().begin() + axis(1), moved.shape().end()))}));
}

Tensor Modes::norm_of(const Tensor& tensor) const {
  return sqrt(sum(flatten(squared_magnitude(tensor.detach()), axis(0)), -1));
}

Tensor Modes::unscaled(const Tensor& part) const {
  return part * reshape(scale, shape(Shape(part.shape().size() - batch.size(), 1)));
}

Shape Modes::ranks(const Shape& given, std::int64_t wanted) const {
  if (given.size() != 1 && std::ssize(given) != wanted)
    fail<ShapeError>(op, ": needs one rank, or ", wanted, " for modes of sizes ", sizes, ", not ", given);
  return given.size() == 1 ? Shape(static_cast<std::size_t>(wanted), given[0]) : given;
}

Fit Modes::iterate(std::int64_t max_iterations, std::optional<double> tolerance,
                   const std::function<Tensor()>& sweep) const {
  const double limit = tolerance.value_or(component(x.dtype()) == float64 ? 1e-12 : 1e-6);
  if (max_iterations < 1) fail<ValueError>(op, ": max_iterations must be positive, not ", max_iterations);
  if (std::isnan(limit) || limit < 0) fail<ValueError>(op, ": the tolerance must be 0 or more, not ", limit);
  const Tensor norm = maximum(norm_of(x), 1);  // After scaling, only that of zeros is less.
  std::vector<double> before(static_cast<std::size_t>(numel(batch)), -1 - limit);
  Fit fit;
  while (!fit.converged && fit.iterations < max_iterations) {
    const Tensor residual = norm_of(x.detach() - sweep().detach()) / norm;
    const auto residuals = residual.to_vector<double>();
    fit = {.iterations = fit.iterations + 1, .converged = true};
    for (std::int64_t i = 0; i < std::ssize(residuals); ++i) {
      if (!std::isfinite(residuals[i]))
        raise_where(op, ~isfinite(residual), "made the iteration diverge", "the tensor");
      fit.residual = std::max(fit.residual, residuals[i]);
      fit.converged = fit.converged && std::min(residuals[i], std::abs(residuals[i] - before[i])) <= limit;
    }
    before = residuals;
  }
  return fit;
}

Tensor leading_vectors(const Tensor& matrix, std::int64_t count) {
  return leading_vectors(matrix, svd(matrix, {.full_matrices = matrix.size(-1) < count}), count);
}

// They are eigenvectors of `matrix @ adjoint(matrix)`, and each turns towards another over the gap between the two.
Tensor leading_vectors(const Tensor& matrix, const Svd& parts, std::int64_t count) {
  const Slice kept{0, count};
  if (count > parts.s.size(-1)) return columns_of(parts.u, kept);
  return autograd::differentiable("svd", columns_of(parts.u.detach(), kept), {matrix}, {matrix, parts.u, parts.s},
                                  [kept](const autograd::Backward& backward) {
                                    const Tensor& u = backward.saved[1];
                                    const Tensor all = as_column(backward.saved[2]);
                                    const Tensor own = as_row(columns_of(backward.saved[2], kept));
                                    const Tensor inside = matmul(adjoint(u), backward.grad);
                                    const Tensor itself = identity_for(inside, bool_);
                                    Tensor turn = matmul(
                                        u, where(itself, 0, inside) / where(itself, 1, (own - all) * (own + all)));
                                    if (u.size(-2) > u.size(-1))
                                      turn = turn + (backward.grad - matmul(u, inside)) / square(own);
                                    const Tensor basis = columns_of(u, kept);
                                    return matmul(turn, matmul(adjoint(basis), backward.saved[0])) +
                                           matmul(basis, matmul(adjoint(turn), backward.saved[0]));
                                  });
}

}  // namespace frit::linalg
