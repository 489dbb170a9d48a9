// Products that are composed of matmul, or of a broadcast and a reduction.
#include <algorithm>

#include "ops/array/pairwise.hpp"
#include "ops/recording/axes.hpp"

namespace frit {

using namespace ops;

Tensor ops::pairwise(const Tensor& a, const Tensor& b,
                     const std::function<Tensor(const Tensor&, const Tensor&)>& reduce) {
  constexpr std::int64_t most_terms = std::int64_t{1} << 31;
  const Tensor columns = expand_dims(b, -3);
  const std::int64_t terms_per_row = numel(broadcast_shapes({with_size(a.shape(), -2, 1), b.shape()}));
  const std::int64_t band = std::max<std::int64_t>(most_terms / std::max<std::int64_t>(terms_per_row, 1), 1);
  Tensors bands;
  for (std::int64_t start = 0; start == 0 || start < a.size(-2); start += band)
    bands.push_back(reduce(a[{ellipsis, Slice{start, start + band}, newaxis, Slice{}}], columns));
  return bands.size() == 1 ? bands[0] : concat(bands, -2);
}

Tensor semiring_matmul(const Tensor& a, const Tensor& b, Semiring semiring) {
  constexpr std::string_view op = "semiring_matmul";
  if (rank_of(op, a) < 2 || rank_of(op, b) < 2 || a.size(-1) != b.size(-2))
    fail<ShapeError>(op, ": needs matrices with one inner size, not ", a.shape(), " and ", b.shape());
  const DType dtype = result_type(a.dtype(), b.dtype());
  if (is_complex(dtype)) refuse_complex(op);
  return pairwise(a, transpose(b), [&](const Tensor& x, const Tensor& y) {
    switch (semiring) {
      case Semiring::MinPlus: return min(x + y, -1);
      case Semiring::MaxPlus: return max(x + y, -1);
      case Semiring::MaxMin: return max(minimum(x, y), -1);
      case Semiring::MinMax: return min(maximum(x, y), -1);
      case Semiring::PlusMax: return sum(maximum(x, y), -1, {.dtype = dtype});
      case Semiring::OrAnd: break;
    }
    return any(logical_and(x, y), -1);
  });
}

Tensor tensordot(const Tensor& a, const Tensor& b, std::int64_t count) {
  if (count < 0 || std::cmp_greater(count, std::min(rank_of("tensordot", a), rank_of("tensordot", b))))
    fail<ShapeError>("tensordot: shapes ", a.shape(), " and ", b.shape(), " do not have ", count, " axes to sum over");
  Shape last;
  Shape first;
  for (std::int64_t i = 0; i < count; ++i) {
    last.push_back(i - count);
    first.push_back(i);
  }
  return tensordot(a, b, last, first);
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Shape& axes_a, const Shape& axes_b) {
  Shape shape;
  std::array<Shape, 2> summed;
  const auto as_matrix = [&](const Tensor& x, const Shape& axes, Shape& sizes) {
    const AxisMask mask = normalize_axes("tensordot", std::vector(axes.begin(), axes.end()), rank_of("tensordot", x));
    const Shape kept = reduced_shape(x.shape(), mask, false);
    shape.append(kept.begin(), kept.end());
    Shape order;
    for (std::int64_t axis = 0; axis < x.ndim(); ++axis) {
      if (!has_axis(mask, axis)) order.push_back(axis);
    }
    order.append(axes.begin(), axes.end());
    for (const std::int64_t axis : axes) sizes.push_back(x.size(axis));
    return reshape(permute_dims(x, order), {numel(kept), numel(sizes)});
  };
  const Tensor rows = as_matrix(a, axes_a, summed[0]);
  const Tensor columns = as_matrix(b, axes_b, summed[1]);
  if (summed[0] != summed[1])
    fail<ShapeError>("tensordot: the summed axes have the sizes ", summed[0], " and ", summed[1]);
  return reshape(matmul(rows, transpose(columns)), shape);
}

Tensor vecdot(const Tensor& a, const Tensor& b, std::int64_t axis) {
  const Tensor left = moveaxis(a, axis_of("vecdot", a, axis), -1);
  const Tensor right = moveaxis(b, axis_of("vecdot", b, axis), -1);
  if (left.size(-1) != right.size(-1))
    fail<ShapeError>("vecdot: shapes ", a.shape(), " and ", b.shape(), " differ along axis ", axis);
  const DType dtype = result_type(a.dtype(), b.dtype());
  const DType wide = widened(dtype);
  return sum(conj(left.to(wide)) * right.to(wide), -1, {.dtype = wide}).to(dtype);
}

Tensor kron(const Tensor& a, const Tensor& b) {
  Shape outer;
  Shape inner;
  Shape joined;
  for (auto back = static_cast<std::int64_t>(std::max(rank_of("kron", a), rank_of("kron", b))); back > 0; --back) {
    const auto size_of = [&](const Tensor& x) { return back <= x.ndim() ? x.size(-back) : 1; };
    for (const std::int64_t size : {size_of(a), std::int64_t{1}}) outer.push_back(size);
    for (const std::int64_t size : {std::int64_t{1}, size_of(b)}) inner.push_back(size);
    joined.push_back(size_of(a) * size_of(b));
  }
  return reshape(reshape(a, outer) * reshape(b, inner), joined);
}

}  // namespace frit
