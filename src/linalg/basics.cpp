// The functions that factor nothing.
#include "linalg/operands.hpp"

namespace frit::linalg {
namespace {

void require_matrices(std::string_view op, const Tensor& a) {
  if (ops::rank_of(op, a) < 2) fail<ShapeError>(op, ": needs a matrix or a batch of them, not shape ", a.shape());
}

}  // namespace

Tensor matrix_transpose(const Tensor& a) {
  require_matrices("matrix_transpose", a);
  return transpose(a);
}

// Conjugating first keeps the transposition a view, which products and solves take as it is.
Tensor adjoint(const Tensor& a) {
  require_matrices("adjoint", a);
  return transpose(conj(a));
}

Tensor cross(const Tensor& a, const Tensor& b, std::int64_t axis) {
  const std::size_t rank = std::max(ops::rank_of("cross", a), ops::rank_of("cross", b));
  const auto from_end =
      static_cast<std::int64_t>(normalize_axis("cross", axis, rank)) - static_cast<std::int64_t>(rank);
  if (-from_end > std::min(a.ndim(), b.ndim()) || a.size(from_end) != 3 || b.size(from_end) != 3)
    fail<ShapeError>("cross: needs the size 3 along axis ", axis, ", not shapes ", a.shape(), " and ", b.shape());
  const Tensors x = unstack(a, from_end);
  const Tensors y = unstack(b, from_end);
  return stack({x[1] * y[2] - x[2] * y[1], x[2] * y[0] - x[0] * y[2], x[0] * y[1] - x[1] * y[0]}, from_end);
}

Tensor outer(const Tensor& a, const Tensor& b) {
  if (ops::rank_of("outer", a) != 1 || ops::rank_of("outer", b) != 1)
    fail<ShapeError>("outer: needs two vectors, not shapes ", a.shape(), " and ", b.shape());
  return factoring::as_column(a) * b;
}

Tensor matrix_power(const Tensor& a, std::int64_t n, const CheckOptions& options) {
  factoring::square_matrices("matrix_power", a);
  if (n == 0) return where(factoring::identity_for(a, bool_), true, where(zeros({}, ops::beside(a, bool_)), a, false));
  Tensor base = n < 0 ? inv(a, options) : a;
  Tensor result;
  for (auto rest = n < 0 ? -static_cast<std::uint64_t>(n) : static_cast<std::uint64_t>(n); rest > 0; rest /= 2) {
    if (rest % 2 == 1) result = result.defined() ? matmul(result, base) : base;
    if (rest > 1) base = matmul(base, base);
  }
  return result;
}

Tensor trace(const Tensor& a, const TraceOptions& options) {
  require_matrices("trace", a);
  return sum(diagonal(a, options.offset), -1, {.dtype = options.dtype});
}

}  // namespace frit::linalg
