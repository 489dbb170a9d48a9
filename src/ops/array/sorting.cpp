// Back ends sort only integer keys, so every dtype and order is first mapped to those.
#include <bit>

#include "ops/array/indexed.hpp"
#include "ops/recording/formula_op.hpp"
#include "ops/recording/tracer.hpp"

namespace frit {
namespace {

using namespace ops;

// At positions that a sort has given.
Tensor picked(const Tensor& x, std::int64_t axis, const Tensor& positions) {
  return gather_within(x, axis, positions, plan::Bounds::Known);
}

// int32 or int64 numbers that ascend in the wanted order.
Tensor keys_of(const Tensor& x, bool descending) {
  static const FormulaOp by_size(
      "sort key", kernel::Accepts::Integers, "bits, largest, infinite",
      "size = bits & largest; where(size > infinite, largest, where(bits < 0, -size, size))");
  const DType wide = widened(x.dtype());
  Tensor keys;
  if (wide == float32) {
    keys = by_size(bitcast(x.to(wide), int32), INT32_MAX, 0x7F800000);
  } else if (wide == float64) {
    keys = by_size(bitcast(x, int64), INT64_MAX, 0x7FF0000000000000);
  } else if (x.dtype() == uint32 || x.dtype() == uint64) {
    keys = bitcast(x, integer_like(x.dtype())) ^ iinfo(integer_like(x.dtype())).min;
  } else {
    keys = x.to(wide);
  }
  return descending ? ~keys : keys;
}

// The elements that `keys` stand for. Only zeros and NaN, whose bits a key does not keep, are looked up in `x`.
Tensor values_of(const Tensor& keys, bool descending, const Tensor& x, const Tensor& positions) {
  const Tensor ascending = descending ? ~keys : keys;
  if (x.dtype() == uint32 || x.dtype() == uint64) return bitcast(ascending ^ iinfo(keys.dtype()).min, x.dtype());
  if (!is_floating(x.dtype())) return ascending.to(x.dtype());
  const IntegerInfo limits = iinfo(keys.dtype());
  const Tensor is_lost = (ascending == 0) | (ascending == limits.max);
  const Tensor decoded = bitcast(where(ascending < 0, limits.min - ascending, ascending), widened(x.dtype()));
  return where(is_lost, picked(x, x.ndim() - 1, where(is_lost, positions, 0)), decoded.to(x.dtype()));
}

// The positions that sort the last axis of a real tensor, and its keys in that order.
Tensors sort_keys(const Tensor& x, bool descending) {
  static constexpr Operation op{{"sort"},
                                [](Builder& builder, const Call& call) { return builder.argsort(call.inputs[0]); }};
  if (x.size(-1) > kernel::ArgSort::longest)
    fail<ShapeError>("sort: an axis of ", x.size(-1), " elements is too long; the most is ", kernel::ArgSort::longest);
  const Tensor keys = keys_of(x, descending);
  return Record(op, x.shape(), int64).input(keys).submit_tuple({{x.shape(), int64}, {x.shape(), keys.dtype()}});
}

Tensor order_of(const Tensor& x, bool descending) {
  if (!is_complex(x.dtype())) return sort_keys(x, descending)[0];
  const Tensor by_imaginary = order_of(imag(x), descending);
  return gather(by_imaginary, -1, order_of(gather(real(x), -1, by_imaginary), descending));
}

// The first `k` of those positions. They all lie in the `k` groups of neighbours with the best leaders, so a long row
// is read only once.
Tensor first_in_order(const Tensor& x, std::int64_t k, bool descending) {
  const std::int64_t length = x.size(-1);
  if (k == 0) return zeros(with_size(x.shape(), -1, 0), beside(x, int64));
  if (length <= 2048 || length / k < 256) return order_of(x, descending)[{ellipsis, Slice{0, k}}];
  const std::int64_t size = std::int64_t{1} << (std::bit_width(static_cast<std::uint64_t>(length / k)) - 1) / 2;
  const std::int64_t whole = length / size * size;
  const Tensor leaders = min(keys_of(unfold(x, -1, size, size), descending), -1);
  const Tensor groups = sort(first_in_order(leaders, k, false));
  Tensor candidates = flatten(expand_dims(groups * size, -1) + arange(size, beside(x)), -2);
  if (whole < length)
    candidates = concat(
        {candidates, broadcast_to(arange(whole, length, 1, beside(x)), with_size(x.shape(), -1, length - whole))}, -1);
  return picked(candidates, x.ndim() - 1, first_in_order(picked(x, x.ndim() - 1, candidates), k, descending));
}

template <class Compute>
ValuesAndIndices traced_top(const Tensor& x, std::int64_t axis, bool descending, const Compute& compute) {
  static constexpr Op op{.name = "topk", .traced_as = TracedAs::TopK};
  return traced(op, [&] { return TracedCall({x}, tracing::TopKAttributes{axis, descending}); }, compute);
}

}  // namespace

Tensor argsort(const Tensor& x, std::int64_t axis, const SortOptions& options) {
  axis = axis_of("argsort", x, axis);
  return decomposed_in_traces(
      [&] { return sort_with_indices(x, axis, options).indices; },
      [&] { return transpose(order_of(transpose(x.detach(), axis, -1), options.descending), axis, -1); });
}

ValuesAndIndices sort_with_indices(const Tensor& x, std::int64_t axis, const SortOptions& options) {
  axis = axis_of("sort", x, axis);
  return traced_top(x, axis, options.descending, [&]() -> ValuesAndIndices {
    if (is_complex(x.dtype())) {
      const Tensor indices = argsort(x, axis, options);
      return {picked(x, axis, indices), indices};
    }
    const Tensor rows = transpose(x.detach(), axis, -1);
    const Tensors sorted = sort_keys(rows, options.descending);
    const Tensor indices = transpose(sorted[0], axis, -1);
    const Tensor values = transpose(values_of(sorted[1], options.descending, rows, sorted[0]), axis, -1);
    const auto rule = [axis](const autograd::Backward& backward) {
      return store_at(zeros_like(backward.grad), axis, backward.saved[0], backward.grad);
    };
    return {autograd::differentiable("sort", values, {x}, {indices}, rule), indices};
  });
}

Tensor sort(const Tensor& x, std::int64_t axis, const SortOptions& options) {
  return sort_with_indices(x, axis, options).values;
}

ValuesAndIndices topk(const Tensor& x, std::int64_t k, std::int64_t axis, const TopkOptions& options) {
  axis = axis_of("topk", x, axis);
  return traced_top(x, axis, options.largest, [&]() -> ValuesAndIndices {
    require_real("topk", x);
    if (k < 0 || k > x.size(axis))
      fail<ValueError>("topk: axis ", axis, " of shape ", x.shape(), " does not have ", k, " elements");
    const Tensor indices =
        transpose(compact(first_in_order(transpose(x.detach(), axis, -1), k, options.largest)), axis, -1);
    return {picked(x, axis, indices), indices};
  });
}

// A binary search, whose steps fuse into one kernel.
Tensor searchsorted(const Tensor& sorted, const Operand& values, const SearchOptions& options) {
  static const FormulaOp below("searchsorted", kernel::Accepts::Any, "a, v", "((a < v) | (v != v) & (a == a)) != 0");
  static const FormulaOp not_above("searchsorted", kernel::Accepts::Any, "a, v", "((a <= v) | (v != v)) != 0");
  require_real("searchsorted", sorted);
  const Tensor sought = as_tensor(values, sorted).detach();
  if (sorted.ndim() == 0 || (sorted.ndim() > 1 && (sought.ndim() == 0 || with_size(sorted.shape(), -1, 0) !=
                                                                             with_size(sought.shape(), -1, 0))))
    fail<ShapeError>("searchsorted: needs a vector, or a row for each row of values, not shapes ", sorted.shape(),
                     " and ", sought.shape());
  const Tensor rows = sorted.ndim() == 1 ? flatten(sought.ndim() == 0 ? sought.to(sorted.device()) : sought) : sought;
  const std::int64_t length = sorted.size(-1);
  Tensor place = zeros(rows.shape(), beside(sorted, length < INT32_MAX / 2 ? int32 : int64));
  for (auto step = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(length))); step > 0; step /= 2) {
    const Tensor next = minimum(place + step, length);
    place =
        where((options.right ? not_above : below)(gather_exactly(sorted.detach(), sorted.ndim() - 1, next - 1), rows),
              next, place);
  }
  return reshape(place.to(int64), sought.shape());
}

Unique unique(const Tensor& x) {
  const Tensor flat = flatten(wrap(node_of(x, "unique")));
  const auto [ascending, order] = sort_with_indices(flat);
  const Tensor is_first = concat({ones({std::min<std::int64_t>(flat.numel(), 1)}, beside(x, bool_)),
                                  ascending[Slice{1}] != ascending[Slice{0, -1}]});
  const Tensor starts = flat_nonzero(is_first);
  const Tensor indices = take(order, starts);
  return {.values = take(flatten(x), indices),
          .indices = indices,
          .inverse_indices = reshape(store_at(zeros_like(order), 0, order, cumsum(is_first, 0) - 1), x.shape()),
          .counts = diff(concat({starts, full({1}, flat.numel(), beside(x))}))};
}

Tensor isin(const Operand& x, const Operand& candidates) {
  const auto [sought, known] = promoted("isin", x, candidates);
  if (known.numel() <= 32 || is_complex(known.dtype())) return any(expand_dims(sought, -1) == flatten(known), -1);
  const Tensor ascending = sort(flatten(known.detach()));
  return take(ascending, minimum(searchsorted(ascending, sought), known.numel() - 1)) == sought;
}

}  // namespace frit
