#include "linalg/jacobi.hpp"
#include "ops/array/scaling.hpp"

namespace frit::linalg::factoring {
namespace {

// One step of the Newton-Schulz iteration takes out what the many rotations' rounding has added up to.
Tensor made_orthonormal(const Tensor& v) {
  const Tensor gram = times(adjoint(v), v);
  return v + 0.5 * times(v, identity_for(gram) - gram);
}

Tensor column_lengths(const Tensor& a) { return sqrt(sum(squared_magnitude(a), -2)); }

Tensor in_order(const Tensor& a, const Tensor& order) { return take_along_axis(a, as_row(order), -1); }

}  // namespace

Tensor scale_of(const Tensor& a) {
  return ops::power_of_two_below(max(is_complex(a.dtype()) ? maximum(abs(real(a)), abs(imag(a))) : abs(a), {-2, -1}));
}

// The rotated diagonal has drifted with the vectors' lengths, so Rayleigh's quotients stand for it.
EigOutcome eigh_by_rotations(const Tensor& a, bool vectors) {
  const Tensor scale = scale_of(a);
  const Tensor scaled = a / per_matrix(scale);
  const Rotated rotated = run_jacobi(scaled, true);
  const Tensor v = made_orthonormal(rotated.rotations);
  const auto [values, order] = sort_with_indices(sum(real(conj(v) * times(scaled, v)), -2));
  return {{values * as_column(scale), vectors ? in_order(v, order) : Tensor()}, rotated.info};
}

SvdOutcome polished(const Tensor& a, const SvdOutcome& rough) {
  const std::int64_t n = a.size(-1);
  const Tensor left = made_orthonormal(rough.u);
  const Tensor v = made_orthonormal(adjoint(rough.vh));
  const Tensor quotients = sum(real(conj(columns_of(left, {0, n})) * times(a, v)), -2);
  const auto [negated, order] = sort_with_indices(-maximum(quotients, 0));
  Tensor u = in_order(columns_of(left, {0, n}), order);
  if (left.size(-1) > n) u = concat({u, columns_of(left, {n})}, -1);
  return {{u, abs(negated), adjoint(in_order(v, order))}, rough.info};
}

// With a = q r, the columns of adjoint(r) are closer to orthogonal than those of `a`, the more so if the longest came
// first (Drmac and Veselic). A second QR normalises the rotated columns, and fills in for those that have vanished.
SvdOutcome svd_by_rotations(const Tensor& a, bool vectors, bool full) {
  const std::int64_t n = a.size(-1);
  const Tensor scale = scale_of(a);
  const Tensor scaled = a / per_matrix(scale);
  const Tensor longest_first = argsort(-column_lengths(scaled));
  const auto [q, r] =
      run_qr(in_order(scaled, longest_first), vectors ? std::optional(full ? a.size(-2) : n) : std::nullopt);
  const Rotated rotated = run_jacobi(adjoint(r), false);
  const auto [negated, order] = sort_with_indices(-column_lengths(rotated.matrix) / column_lengths(rotated.rotations));
  const Tensor values = -negated * as_column(scale);
  if (!vectors) return {{.s = values}, rotated.info};

  Tensor u = times(columns_of(q, {0, n}), made_orthonormal(in_order(rotated.rotations, order)));
  if (q.size(-1) > n) u = concat({u, columns_of(q, {n})}, -1);
  const Qr right = run_qr(in_order(rotated.matrix, order), n);
  const Tensor vh = adjoint(where(as_row(real(diagonal(right.r)) < 0), -right.q, right.q));
  return {{u, values, in_order(vh, argsort(longest_first))}, rotated.info};
}

}  // namespace frit::linalg::factoring
