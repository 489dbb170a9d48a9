#include "ops/recording/axes.hpp"
#include "sparse/primitives.hpp"

namespace frit::sparse {
namespace {

using Axis = std::optional<std::int64_t>;

// `a` or its transpose as CSR, so that `axis` runs along each row.
Matrix lines_along(std::string_view op, const Matrix& a, std::int64_t axis) {
  return (normalize_axis(op, axis, 2) == 1 ? a : transpose(a)).to(Format::Csr);
}

Tensor ones_across(const Matrix& lines) { return ones({lines.shape()[1]}, {component(lines.dtype()), lines.device()}); }

// The largest stored value of each row, and zero for an empty one.
Tensor row_maxima(const Matrix& lines) {
  return values_or_zero(lines.values(), winners(pattern_of(lines), lines.values(), ones_across(lines)));
}

Tensor largest(std::string_view op, const Matrix& a, Axis axis) {
  ops::require_real(op, a.values());
  const std::int64_t count = axis ? a.shape()[normalize_axis(op, *axis, 2)] : numel(a.shape());
  if (count == 0) fail<ShapeError>(op, ": there is no element to choose in a matrix of shape ", a.shape());
  if (!axis) return max(a.nnz() == count ? a.values() : concat({a.values(), zeros({1}, {a.dtype(), a.device()})}));
  const Matrix lines = lines_along(op, a, *axis);
  const Tensor stored = row_maxima(lines);
  return where((pattern_of(lines)->row_lengths(a.device()) < count) & (stored < 0), 0, stored);
}

Tensor largest_or_zero(const Tensor& sizes) {
  return sizes.numel() == 0 ? sum(sizes) : max(sizes);  // An empty sum is a zero that is on the tape.
}

// What to divide by so that squares neither overflow nor vanish.
Tensor unit_for(const Tensor& largest) { return where((largest > 0) & isfinite(largest), largest.detach(), 1); }

// Its derivative at zero is zero.
Tensor root_of(const Tensor& squares) { return where(squares == 0, 0, sqrt(where(squares == 0, 1, squares))); }

Tensor norm_of(const Matrix& sizes, Norm kind, Axis axis) {
  if (!axis && kind != Norm::Frobenius) return largest_or_zero(sum(sizes, kind == Norm::One ? 0 : 1));
  if (!axis) {
    const Tensor unit = unit_for(largest_or_zero(sizes.values()));
    return root_of(sum(square(sizes.values() / unit))) * unit;
  }
  const Matrix lines = lines_along("sparse.norm", sizes, *axis);
  if (kind != Norm::Frobenius) return kind == Norm::One ? sum(lines, 1) : row_maxima(lines);
  const Tensor unit = unit_for(row_maxima(lines));
  return root_of(sum(lines.with_values(square(lines.values() / take(unit, lines.row_indices()))), 1)) * unit;
}

}  // namespace

Tensor sum(const Matrix& a, Axis axis) {
  if (!axis) return sum(a.values());
  const Matrix lines = lines_along("sparse.sum", a, *axis);
  return matmul(lines, ones_across(lines));
}

Tensor mean(const Matrix& a, Axis axis) {
  const std::int64_t count = axis ? a.shape()[normalize_axis("sparse.mean", *axis, 2)] : numel(a.shape());
  return (sum(a.to(working_dtype(a.dtype())), axis) / static_cast<double>(count)).to(a.dtype());
}

Tensor max(const Matrix& a, Axis axis) { return largest("sparse.max", a, axis); }

Tensor min(const Matrix& a, Axis axis) { return 0 - largest("sparse.min", -a, axis); }

Tensor norm(const Matrix& a, Norm kind, Axis axis) {
  return norm_of(abs(a.to(working_dtype(a.dtype()))), kind, axis).to(component(a.dtype()));
}

Equilibration equilibrate(const Matrix& a, const EquilibrateOptions& options) {
  if (options.iterations < 0)
    fail<ValueError>("equilibrate: iterations must not be negative, not ", options.iterations);
  const Matrix sizes = abs(a.to(working_dtype(a.dtype()))).to(Format::Csr);
  Tensor rows = ones({a.shape()[0]}, {sizes.dtype(), a.device()});
  Tensor columns = ones({a.shape()[1]}, {sizes.dtype(), a.device()});
  const auto correction = [](const Matrix& lines) {
    const Tensor maxima = row_maxima(lines);
    return rsqrt(where(maxima == 0, 1, maxima));
  };
  for (std::int64_t i = 0; i < options.iterations; ++i) {
    const Matrix scaled = scale(sizes, rows, columns);
    rows = rows * correction(scaled);
    columns = columns * correction(transpose(scaled).to(Format::Csr));
  }
  return {scale(a, rows, columns).to(a.dtype()), rows, columns};
}

}  // namespace frit::sparse
