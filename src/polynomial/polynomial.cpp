#include "frit/polynomial.hpp"

#include <algorithm>

#include "linalg/faults.hpp"
#include "ops/recording/routine.hpp"

namespace frit::special {
namespace {

using namespace ops;
using linalg::factoring::per_matrix;
using linalg::factoring::raise_where;

void require_coefficients(std::string_view op, const Tensor& p) {
  if (rank_of(op, p) == 0)
    fail<ShapeError>(op, ": needs a vector, or a batch of them behind the first axis, not a number");
}

Shape batch_of(const Tensor& p) { return {p.shape().begin() + 1, p.shape().end()}; }

// Narrow floats are rounded once, and bool is counted.
DType summed_in(DType dtype) { return is_floating(dtype) ? widened(dtype) : dtype == bool_ ? int64 : dtype; }
Tensor narrowed(const Tensor& result, DType dtype) { return dtype == bool_ ? result : result.to(dtype); }

// The exponents of the terms, along the first of `rank` axes.
Tensor exponents_of(const Tensor& p, std::int64_t rank) {
  return along_axis(arange(p.size(0) - 1, -1, -1, beside(p, component(p.dtype()))), 0, rank);
}

Tensor derivative_of(const Tensor& p) { return (p * exponents_of(p, p.ndim()))[Slice{0, -1}]; }

// The gradient by the coefficients, from that by the values at `x`. Each power is summed as it is made.
Tensor gradient_by_coefficients(const Tensor& gradient, const Tensor& x, const Shape& shape) {
  if (shape[0] == 0) return zeros(shape, beside(gradient, gradient.dtype()));
  const Shape batch(shape.begin() + 1, shape.end());
  const std::int64_t extra = gradient.ndim() - std::ssize(batch);
  std::vector<std::int64_t> shared;
  for (std::int64_t axis = 0; axis < gradient.ndim(); ++axis) {
    if (axis < extra || batch[axis - extra] == 1) shared.push_back(axis);
  }
  Tensors sums(static_cast<std::size_t>(shape[0]));
  Tensor term = gradient;
  for (std::int64_t k = shape[0] - 1; k >= 0; --k) {
    sums[k] = reshape(sum(term, shared), batch);
    if (k > 0) term = term * conj(x);
  }
  return stack(sums);
}

// It saves only its operands, where the tape would keep every step.
Tensor horner(const Tensor& p, const Tensor& x) {
  Shape shape = batch_of(p);
  broadcast_into("polyval", shape, x.shape());
  const Tensor coefficients = p.detach();
  const Tensor points = x.detach();
  Tensor value = p.size(0) == 0 ? zeros(shape, beside(p, p.dtype())) : broadcast_to(coefficients[0], shape);
  for (std::int64_t k = 1; k < p.size(0); ++k) value = value * points + coefficients[k];
  return autograd::differentiable("polyval", value, {p, x}, {p, x}, [](const autograd::Backward& backward) {
    if (backward.input == 0) return gradient_by_coefficients(backward.grad, backward.saved[1], backward.input_shape);
    return backward.grad * conj(horner(derivative_of(backward.saved[0]), backward.saved[1]));
  });
}

Tensor padded_last(const Tensor& x, PadWidth width) {
  std::vector<PadWidth> widths(x.shape().size());
  widths.back() = width;
  return pad(x, widths);
}

// The sums of `weights` times each window of `x` with `margin` zeros at both ends, along the last axes. Its gradients
// have the same form, so no product of all pairs is ever stored.
Tensor correlation(const Tensor& x, const Tensor& weights, std::int64_t margin) {
  const std::int64_t size = weights.size(-1);
  Tensor products = unfold(padded_last(x.detach(), {margin, margin}), -1, size) * expand_dims(weights.detach(), -2);
  // The margins must not turn an infinite weight into NaN.
  const Tensor inside = padded_last(ones({x.size(-1)}, beside(x, bool_)), {margin, margin});
  products = where(unfold(inside, -1, size), products, 0);
  return autograd::differentiable("polymul", sum(products, -1, {.dtype = x.dtype()}), {x, weights}, {x, weights},
                                  [size, margin](const autograd::Backward& backward) {
                                    if (backward.input == 1)
                                      return correlation(conj(backward.saved[0]), backward.grad, margin);
                                    return correlation(backward.grad, flip(conj(backward.saved[1]), -1),
                                                       size - 1 - margin);
                                  });
}

// The product of polynomials along the last axes.
Tensor multiplied(const Tensor& a, const Tensor& b) {
  const Tensor& shorter = a.size(-1) < b.size(-1) ? a : b;
  return correlation(&shorter == &a ? b : a, flip(shorter, -1), shorter.size(-1) - 1);
}

// The eigenvalues of the companion matrices, for coefficients on the CPU.
Tensor companion_eigenvalues(const Tensor& p) {
  const std::int64_t count = numel(batch_of(p));
  const auto is_zero = (p == 0).to_vector<std::uint8_t>();
  const std::int64_t first_used = std::ranges::find(is_zero, 0) - is_zero.begin();
  const std::int64_t ignored = count == 0 ? 0 : first_used / count;
  const std::int64_t degree = std::max<std::int64_t>(p.size(0) - ignored - 1, 0);
  if (degree == 0 || count == 0) return zeros(with_size(p.shape(), 0, degree), beside(p, complex128));

  const Tensor row = moveaxis(-p[Slice{ignored + 1}] / p[ignored], 0, -1);
  raise_where("roots", any(~isfinite(row), -1),
              "has a leading coefficient that is zero, or too small beside the others", "the polynomial");
  const Tensor below = eye(degree, degree, -1, beside(p, p.dtype()));
  const Tensor companion = where(positions_along(below, 0) == 0, expand_dims(row, -2), below);
  return moveaxis(linalg::eigvals(companion), -1, 0);
}

// By Faddeev and LeVerrier's recurrence, which holds for defective matrices too.
Tensor gradient_of_characteristic(const autograd::Backward& backward) {
  const Tensor& a = backward.saved[0];
  const std::int64_t n = a.size(-1);
  const Tensor identity = eye(n, n, beside(a, a.dtype()));
  Tensor cofactors = identity;
  Tensor total = zeros_like(a);
  for (std::int64_t k = 1; k <= n; ++k) {
    total = total - per_matrix(backward.grad[k]) * linalg::adjoint(cofactors);
    if (k < n) cofactors = matmul(a, cofactors) + per_matrix(backward.saved[1][k]) * identity;
  }
  return total;
}

}  // namespace

Tensor polyval(const Tensor& p, const Operand& x) {
  require_coefficients("polyval", p);
  const auto [coefficients, points] = promoted("polyval", p, x);
  const DType dtype = coefficients.dtype();
  return narrowed(horner(coefficients.to(summed_in(dtype)), points.to(summed_in(dtype))), dtype);
}

Tensor polymul(const Tensor& a, const Tensor& b) {
  require_coefficients("polymul", a);
  require_coefficients("polymul", b);
  Shape batch = batch_of(a);
  broadcast_into("polymul's batch", batch, batch_of(b));
  const DType dtype = result_type(a.dtype(), b.dtype());
  const auto along_last = [&](const Tensor& p) {
    const Tensor moved = moveaxis(p.to(summed_in(dtype)), 0, -1);
    return p.size(0) == 0 ? padded_last(moved, {0, 1}) : moved;
  };
  return narrowed(moveaxis(multiplied(along_last(a), along_last(b)), -1, 0), dtype);
}

Tensor roots(const Tensor& p) {
  require_coefficients("roots", p);
  count_cpu_fallback("roots", p.device());
  const Tensor input = p.to(linalg::factoring::working_dtype(p.dtype()));
  const Tensor wide = input.to(Device()).to(result_type(input.dtype(), float64));
  raise_where("roots", any(~isfinite(wide), 0), linalg::factoring::not_finite, "the polynomial");
  const Tensor found = companion_eigenvalues(wide.detach());
  // p(root) stays zero, so a root moves by the change of that value over the slope.
  const Tensor result =
      autograd::differentiable("roots", found, {wide}, {wide, found}, [](const autograd::Backward& backward) {
        const Tensor& at = backward.saved[1];
        const Tensor slope = horner(derivative_of(backward.saved[0]).to(complex128), at);
        // A multiple root that is not used must not spoil the others' gradient.
        const Tensor divisor = where((slope == 0) & (backward.grad == 0), 1, conj(slope));
        return gradient_by_coefficients(-backward.grad / divisor, at, backward.input_shape);
      });
  return result.to(complex_of(input.dtype())).to(p.device());
}

// Pairs of factors are multiplied level by level. Taking them half the list apart spreads sorted roots over the partial
// products, whose coefficients then stay small.
Tensor from_roots(const Tensor& zeros) {
  require_coefficients("from_roots", zeros);
  const DType dtype = inexact(zeros.dtype());
  const Tensor negated = -zeros.to(summed_in(dtype));
  if (zeros.size(0) == 0) return concat({ones(with_size(zeros.shape(), 0, 1), beside(zeros, dtype)), zeros.to(dtype)});
  Tensor factors = stack({ones_like(negated), negated}, -1);
  while (factors.size(0) > 1) {
    const std::int64_t half = (factors.size(0) + 1) / 2;
    const std::int64_t pairs = factors.size(0) - half;
    const Tensor products = multiplied(factors[Slice{0, pairs}], factors[Slice{half}]);
    const std::int64_t growth = factors.size(-1) - 1;
    factors = pairs == half ? products : concat({products, padded_last(factors[Slice{pairs, half}], {growth, 0})});
  }
  return narrowed(moveaxis(factors[0], -1, 0)[Slice{-1 - zeros.size(0)}], dtype);
}

Tensor poly(const Tensor& x) {
  if (rank_of("poly", x) < 2) return from_roots(reshape(x, {x.numel()}));
  const Autocast exact(std::nullopt);
  const Tensor a = linalg::factoring::square_matrices("poly", x);
  count_cpu_fallback("poly", a.device());
  const Tensor wide = a.to(Device()).to(result_type(a.dtype(), float64));
  raise_where("poly", any(~isfinite(wide), {-2, -1}), linalg::factoring::not_finite);
  const Tensor product = from_roots(moveaxis(linalg::eigvals(wide.detach()), -1, 0));
  const Tensor found = is_complex(a.dtype()) ? product : real(product);
  return autograd::differentiable("poly", found, {wide}, {wide, found}, gradient_of_characteristic)
      .to(a.dtype())
      .to(a.device());
}

}  // namespace frit::special
