#include "linalg/systems.hpp"

namespace frit::linalg {

using namespace factoring;

namespace {

// Columns of Q beyond the k-th only follow the others, and columns of R beyond it are the matrix's own, turned by Q.
Tensor qr_gradient(std::span<const Tensor> saved, const Tensors& gradients) {
  const std::int64_t k = std::min(saved[0].size(-2), saved[1].size(-1));
  const Tensor q = columns_of(saved[0], {0, k});
  const Tensor r = columns_of(saved[1], {0, k});
  Tensor by_q = gradients[0].defined() ? columns_of(gradients[0], {0, k}) : zeros_like(q);
  const Tensor by_r = gradients[1].defined() ? gradients[1] : zeros_like(saved[1]);
  if (gradients[0].defined() && saved[0].size(-1) > k)
    by_q = by_q - times(columns_of(saved[0], {k}), times(adjoint(columns_of(gradients[0], {k})), q));
  const bool is_wide = saved[1].size(-1) > k;
  if (is_wide) by_q = by_q + times(q, times(columns_of(saved[1], {k}), adjoint(columns_of(by_r, {k}))));

  const Tensor upper = triu(times(columns_of(by_r, {0, k}), adjoint(r)) - times(adjoint(q), by_q));
  const Tensor middle = where(identity_for(upper, bool_), real(upper), upper + adjoint(upper));
  const Tensor gradient = substitute_from_right(adjoint(r), by_q + times(q, middle), true);
  return is_wide ? concat({gradient, times(q, columns_of(by_r, {k}))}, -1) : gradient;
}

}  // namespace

Qr qr(const Tensor& a, const QrOptions& options) {
  const Tensor matrix = matrices("qr", a);
  Checks checks("qr", options.check);
  checks.expect_finite(matrix);
  const std::int64_t m = a.size(-2);
  const std::int64_t k = std::min(m, a.size(-1));
  const std::int64_t columns = options.mode == QrMode::Complete ? m : k;
  const bool needs_q = options.mode != QrMode::R || autograd::is_recorded({matrix});
  const Qr found = run_qr(matrix, needs_q ? std::optional(columns) : std::nullopt);
  Tensors factors = with_joint_gradient("qr", {found.q, found.r}, matrix, qr_gradient);
  if (columns > k) {
    const Shape below = extended(batch_of(a), {columns - k, a.size(-1)});
    factors[1] = concat({factors[1], zeros(below, ops::beside(a, matrix.dtype()))}, -2);
  }
  return {checks.settled(options.mode == QrMode::R ? Tensor() : factors[0]), checks.settled(factors[1])};
}

}  // namespace frit::linalg
