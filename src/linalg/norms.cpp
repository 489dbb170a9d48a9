#include <bit>
#include <cmath>
#include <limits>

#include "linalg/systems.hpp"
#include "ops/array/scaling.hpp"

namespace frit::linalg {

using namespace factoring;

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// The largest magnitude, which is 0 among none, or the smallest.
Tensor extreme(std::string_view op, const Tensor& sizes, const Axes& axes, bool largest, bool keepdims = false) {
  if (extent(sizes.shape(), normalize_axes(op, axes, sizes.shape().size())) > 0)
    return largest ? max(sizes, axes, {keepdims}) : min(sizes, axes, {keepdims});
  if (!largest) fail<ShapeError>(op, ": an empty tensor has no smallest magnitude");
  return sum(sizes, axes, {keepdims});
}

// A power whose gradient at 0 is 0.
Tensor flat_power(const Tensor& x, double power) {
  const auto raised = [power](const Tensor& base) { return power == 0.5 ? sqrt(base) : pow(base, power); };
  if (power >= 1 || !autograd::is_recorded({x})) return raised(x);
  return where(x == 0, power > 0 ? 0 : infinity, raised(where(x == 0, 1, x)));
}

bool is_spectral(const MatrixOrder& order) {
  return std::holds_alternative<double>(order) && std::abs(std::get<double>(order)) == 2;
}

Tensor norm_of_matrices(std::string_view op, const Tensor& a, const MatrixOrder& order, bool check) {
  if (const auto* named = std::get_if<NamedNorm>(&order))
    return *named == NamedNorm::Frobenius ? vector_norm(a, {-2, -1}) : sum(svdvals(a, {check}), -1);
  const double number = std::get<double>(order);
  if (is_spectral(order)) return extreme(op, svdvals(a, {check}), -1, number > 0);
  if (std::abs(number) != 1 && !std::isinf(number))
    fail<ValueError>(op, ": a matrix has no norm of order ", number, "; use 1, 2, inf, their negatives, fro or nuc");
  return extreme(op, sum(abs(a), std::isinf(number) ? -1 : -2), -1, number > 0);
}

}  // namespace

Tensor vector_norm(const Tensor& x, const Axes& axes, const VectorNormOptions& options) {
  constexpr std::string_view op = "vector_norm";
  normalize_axes(op, axes, ops::rank_of(op, x));
  const Tensor wide = x.to(working_dtype(x.dtype()));
  const auto total = [&](const Tensor& terms) { return sum(terms, axes, {options.keepdims}); };
  const double p = options.ord;
  if (std::isnan(p)) fail<ValueError>(op, ": the order is NaN");
  if (p == 2) {
    const auto [squares, unit] = ops::sum_of_squares(wide, axes, options.keepdims);
    return flat_power(squares, 0.5) * unit;
  }
  const Tensor sizes = abs(wide);
  if (std::isinf(p)) return extreme(op, sizes, axes, p > 0, options.keepdims);
  if (p == 0 || p == 1) return total(p == 0 ? sign(sizes) : sizes);
  // In units of the element whose power is the largest.
  const Tensor unit = p > 0 ? ops::largest_magnitude(sizes, axes) : 1 / ops::largest_magnitude(1 / sizes, axes);
  const Tensor norms = flat_power(total(flat_power(sizes / unit, p)), 1 / p);
  return norms * (unit.ndim() == 0 ? unit : reshape(unit, norms.shape()));
}

Tensor matrix_norm(const Tensor& a, const MatrixNormOptions& options) {
  const Tensor result = norm_of_matrices("matrix_norm", matrices("matrix_norm", a), options.ord, options.check);
  return options.keepdims ? per_matrix(result) : result;
}

Tensor norm(const Tensor& x, const Axes& axes, const NormOptions& options) {
  const AxisMask mask = normalize_axes("norm", axes, ops::rank_of("norm", x));
  if (!options.ord) return vector_norm(x, axes, {.keepdims = options.keepdims});
  if (std::popcount(mask) == 1) {
    if (!std::holds_alternative<double>(*options.ord)) fail<ValueError>("norm: only matrices have fro and nuc norms");
    return vector_norm(x, axes, {std::get<double>(*options.ord), options.keepdims});
  }
  if (std::popcount(mask) != 2) fail<ShapeError>("norm: an order needs one axis or two, of shape ", x.shape());
  const Tensor moved = matrices("norm", axes.list() ? moveaxis(x, axes, {-2, -1}) : x);
  const Tensor result = norm_of_matrices("norm", moved, *options.ord, true);
  return options.keepdims ? reshape(result, reduced_shape(x.shape(), mask)) : result;
}

Tensor cond(const Tensor& a, const ConditionOptions& options) {
  const Tensor matrix = is_spectral(options.ord) ? matrices("cond", a) : square_matrices("cond", a);
  if (a.size(-2) == 0 || a.size(-1) == 0)
    fail<ShapeError>("cond: an empty matrix has no condition number, and the shape is ", a.shape());
  if (is_spectral(options.ord)) {
    const Tensor s = svdvals(matrix, {options.check});
    const Tensor largest = s[{ellipsis, 0}];
    const Tensor smallest = s[{ellipsis, -1}];
    return where(largest == 0, infinity, std::get<double>(options.ord) > 0 ? largest / smallest : smallest / largest);
  }
  Checks checks("cond", options.check);
  checks.expect_finite(matrix);
  const Inverse inverse = inverse_of(matrix);
  const Tensor product = norm_of_matrices("cond", matrix, options.ord, false) *
                         norm_of_matrices("cond", inverse.value, options.ord, false);
  return checks.settled(where(inverse.is_singular | isnan(product), infinity, product), 0);
}

}  // namespace frit::linalg
