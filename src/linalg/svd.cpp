// The singular value decomposition, and the ranks and least-squares solutions that come from it.
#include "linalg/routines.hpp"
#include "ops/array/scaling.hpp"

namespace frit::linalg {

using autograd::Backward;
using namespace factoring;

namespace {

// The gradient by the first `k` vectors of one side. Those beyond only follow them.
Tensor by_leading_vectors(const Tensor& vectors, const Tensor& gradient, std::int64_t k) {
  if (vectors.size(-1) == k) return gradient;
  const Tensor turn = times(adjoint(columns_of(gradient, {k})), columns_of(vectors, {0, k}));
  return columns_of(gradient, {0, k}) - times(columns_of(vectors, {k}), turn);
}

Tensor svd_gradient(std::span<const Tensor> saved, const Tensors& gradients) {
  const Tensor& s = saved[1];
  const std::int64_t k = s.size(-1);
  const Tensor u = columns_of(saved[0], {0, k});
  const Tensor vh = rows_of(saved[2], {0, k});
  if (!gradients[0].defined() && !gradients[2].defined()) return times(u * as_row(gradients[1]), vh);

  const Tensor on_diagonal = eye(k, k, ops::beside(s, bool_));
  const Tensor unit = ops::unit_of(as_row(s), -1);
  const Tensor row = as_row(s) / unit;
  const Tensor column = as_column(s) / unit;
  Tensor mixing;  // Between pairs of vectors.
  Tensor own = gradients[1].defined() ? as_row(gradients[1]) : zeros_like(as_row(s));
  Tensor outside;  // Towards what the vectors do not span.
  if (gradients[0].defined()) {
    const Tensor by_u = by_leading_vectors(saved[0], gradients[0], k);
    const Tensor inside = times(adjoint(u), by_u);
    mixing = (inside - adjoint(inside)) * row;
    if (is_complex(u.dtype()) && gradients[2].defined()) own = make_complex(own, as_row(imag(diagonal(inside)) / s));
    if (u.size(-2) > k) outside = times((by_u - times(u, inside)) / as_row(s), vh);
  }
  if (gradients[2].defined()) {
    const Tensor by_v = by_leading_vectors(adjoint(saved[2]), adjoint(gradients[2]), k);
    const Tensor inside = times(vh, by_v);
    mixing = plus(mixing, column * (inside - adjoint(inside)));
    if (vh.size(-1) > k) outside = times(u / as_row(s), adjoint(by_v) - times(adjoint(inside), vh));
  }
  const Tensor gaps = where(on_diagonal, 1, (row - column) * (row + column));
  return plus(times(times(u, where(on_diagonal, own, mixing / gaps / unit)), vh), outside);
}

Svd decompose(const Tensor& a, bool vectors, bool full, Checks& checks) {
  const SvdOutcome found = run_svd(checks.finite_or_zero(a), vectors || autograd::is_recorded({a}), full);
  checks.expect_convergence(found.info);
  const Tensors factors = with_joint_gradient("svd", {found.u, found.s, found.vh}, a, svd_gradient);
  return {factors[0], factors[1], factors[2]};
}

// Which singular values do not count as zero.
Tensor is_significant(std::string_view op, const Tensor& a, const Tensor& s, const RankOptions& options) {
  const Tensor largest = columns_of(s, {0, 1});
  if (const Tensor* each = options.rtol ? std::get_if<Tensor>(&*options.rtol) : nullptr) {
    ops::require_real(op, *each);
    Shape batch = batch_of(a);
    broadcast_into(text(op, "'s rtol"), batch, each->shape());
    return s > as_column(each->detach().to(s.device()).to(s.dtype())) * largest;
  }
  const double usual = static_cast<double>(std::max(a.size(-2), a.size(-1))) * epsilon_of(a.dtype());
  const double rtol = options.rtol ? std::get<double>(*options.rtol) : usual;
  if (!(rtol >= 0)) fail<ValueError>(op, ": rtol must be at least 0, not ", rtol);
  return s > rtol * largest;
}

// The pseudo-inverse as `right @ left`, off the tape.
struct PseudoInverse {
  PseudoInverse(std::string_view op, const Tensor& a, const Svd& factors, const RankOptions& options)
      : kept(is_significant(op, a, factors.s.detach(), options)),
        left(adjoint(factors.u.detach())),
        right(adjoint(factors.vh.detach()) * as_row(where(kept, 1 / factors.s.detach(), 0))) {}

  // Golub and Pereyra's derivative, which holds while the rank stays, even where singular values are equal.
  [[nodiscard]] Tensor on_tape(const Tensor& a) const {
    const Tensor value = times(right, left);
    return autograd::differentiable("pinv", value, {a}, {a, value}, [](const Backward& backward) {
      const bool is_wide = backward.saved[0].size(-2) < backward.saved[0].size(-1);
      const auto tall = [is_wide](const Tensor& x) { return is_wide ? adjoint(x) : x; };
      const Tensor matrix = tall(backward.saved[0]);
      const Tensor p = tall(backward.saved[1]);
      const Tensor by_p = tall(backward.grad);
      const Tensor ph = adjoint(p);
      const Tensor from_left = times(adjoint(by_p), times(p, ph));
      const Tensor from_right = times(p, adjoint(by_p));
      const Tensor inner = from_right - times(from_right, times(p, matrix)) - times(by_p, ph);
      return tall(from_left - times(matrix, times(p, from_left)) + times(ph, inner));
    });
  }

  Tensor kept, left, right;
};

}  // namespace

Svd svd(const Tensor& a, const SvdOptions& options) {
  Checks checks("svd", options.check);
  const auto [u, s, vh] = decompose(matrices("svd", a), true, options.full_matrices, checks);
  return {checks.settled(u), checks.settled(s, 1), checks.settled(vh)};
}

Tensor svdvals(const Tensor& a, const CheckOptions& options) {
  Checks checks("svdvals", options.check);
  return checks.settled(decompose(matrices("svdvals", a), false, false, checks).s, 1);
}

// Unchecked, a failed matrix has NaN for singular values, and so the rank 0.
Tensor matrix_rank(const Tensor& a, const RankOptions& options) {
  const Tensor matrix = matrices("matrix_rank", a).detach();
  Checks checks("matrix_rank", options.check);
  const Tensor s = checks.settled(decompose(matrix, false, false, checks).s, 1);
  return sum(is_significant("matrix_rank", matrix, s, options), -1);
}

Tensor pinv(const Tensor& a, const RankOptions& options) {
  const Tensor matrix = matrices("pinv", a);
  Checks checks("pinv", options.check);
  const Svd factors = decompose(matrix.detach(), true, false, checks);
  const Tensor inverse = PseudoInverse("pinv", matrix, factors, options).on_tape(matrix);
  return checks.settled(inverse);
}

// The factors are applied one by one, since the pseudo-inverse as a matrix would leave a larger residual.
LeastSquares lstsq(const Tensor& a, const Tensor& b, const RankOptions& options) {
  const System system("lstsq", a, b, matrices("lstsq", a).size(-2));
  Checks checks("lstsq", options.check);
  const Svd factors = decompose(system.a, true, false, checks);
  checks.expect_finite_right_side(system.b);
  const PseudoInverse inverse("lstsq", system.a, factors, options);
  Tensor x = times(inverse.right, times(inverse.left, system.b));
  if (autograd::is_recorded({system.a})) x = with_gradient_of("lstsq", x, times(inverse.on_tape(system.a), system.b));
  x = checks.settled(x);
  return {system.shaped(x), system.shaped(sum(squared_magnitude(system.b - times(system.a, x)), -2)),
          sum(inverse.kept, -1), checks.settled(factors.s, 1)};
}

}  // namespace frit::linalg
