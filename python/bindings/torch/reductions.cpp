// Reductions, scans and sorts.
#include <cmath>
#include <limits>

#include "table.hpp"

namespace frit::aten {
namespace {

using MaybeDType = std::optional<DType>;

// PyTorch sums all integers as int64.
DType summed(const Tensor& x, MaybeDType asked) { return asked.value_or(kind_of(x.dtype()) < 2 ? int64 : x.dtype()); }

template <Tensor (*reduce)(const Tensor&, const Axes&, const SumOptions&)>
Tensor total(const Tensor& x, const Shape& dims, bool keep, MaybeDType dtype) {
  return reduce(x, axes_of(x, dims), {keep, summed(x, dtype)});
}

template <Tensor (*reduce)(const Tensor&, const Axes&, const ReduceOptions&)>
Tensor over(const Tensor& x, const Shape& dims, bool keep) {
  return reduce(x, axes_of(x, dims), {keep});
}

// Here an empty list of axes reduces none.
template <Tensor (*reduce)(const Tensor&, const Axes&, const ReduceOptions&)>
Tensor truth(const Tensor& x, const std::optional<Shape>& dims, bool keep) {
  const Tensor found = dims && dims->empty() ? x != 0 : over<reduce>(x, dims.value_or(Shape()), keep);
  return found.to(x.dtype() == uint8 ? uint8 : bool_);
}

Tensor mean_of(const Tensor& x, const Shape& dims, bool keep, MaybeDType asked) {
  const DType dtype = asked.value_or(x.dtype());
  require(kind_of(dtype) >= 2);
  return mean(x.to(dtype), axes_of(x, dims), {keep});
}

template <bool largest>
Tensor position_of(const Tensor& x, std::optional<Int> dim, bool keep) {
  if (dim) dim = axis_of(x, *dim);
  return (largest ? argmax : argmin)(x, x.ndim() == 0 ? std::nullopt : dim, {keep});
}

template <bool largest>
ValuesAndIndices extreme(const Tensor& x, Int dim, bool keep) {
  return {largest ? over<max>(x, {dim}, keep) : over<min>(x, {dim}, keep), position_of<largest>(x, dim, keep)};
}

Tensor variance(const Tensor& x, const Shape& dims, std::optional<double> correction, bool keep) {
  require(kind_of(x.dtype()) >= 2);
  const Tensor wide = x.to(accumulated(x.dtype()));
  const Axes axes = axes_of(x, dims);
  const Tensor deviations = wide - mean(wide, axes, {true});
  const Tensor squares = sum(square(is_complex(x.dtype()) ? abs(deviations) : deviations), axes, {keep});
  const Int count = squares.numel() > 0 ? x.numel() / squares.numel() : 1;
  return squares / std::max(static_cast<double>(count) - correction.value_or(1), 0.0);
}

Tensor like_real_part(const Tensor& result, const Tensor& x) {
  return is_complex(x.dtype()) ? result : result.to(x.dtype());
}

Tensor vector_norm(const Tensor& given, double order, const Shape& dims, bool keep, MaybeDType asked) {
  require(kind_of(given.dtype()) >= 2 && (!asked || can_cast(given.dtype(), *asked)));
  const Tensor x = given.to(asked.value_or(given.dtype()));
  const Tensor wide = x.to(accumulated(x.dtype()));
  const Axes axes = axes_of(x, dims);
  const auto norm = [&] {
    if (order == 2 && !is_complex(x.dtype())) return sqrt(sum(square(wide), axes, {keep}));
    const Tensor sizes = abs(wide);
    if (order == 0) return sum((sizes != 0).to(sizes.dtype()), axes, {keep});
    if (order == 1) return sum(sizes, axes, {keep});
    if (std::isinf(order)) return order > 0 ? max(sizes, axes, {keep}) : min(sizes, axes, {keep});
    return pow(sum(pow(sizes, order), axes, {keep}), 1 / order);
  };
  return like_real_part(norm(), x);
}

template <Tensor (*scan)(const Tensor&, Int, const CumulativeOptions&)>
Tensor running(const Tensor& x, Int dim, MaybeDType dtype) {
  return reshape(scan(with_axis(x), axis_of(x, dim), {summed(x, dtype)}), x.shape());
}

ValuesAndIndices shaped_like(const Tensor& x, const ValuesAndIndices& found) {
  return x.ndim() > 0 ? found : ValuesAndIndices{reshape(found.values, {}), reshape(found.indices, {})};
}

ValuesAndIndices sorted(const Tensor& x, Int dim, bool descending) {
  return shaped_like(x, sort_with_indices(with_axis(x), axis_of(x, dim), {descending}));
}

// Bins of one width from `low` to `high`, or over the elements' own range if those are equal. Routers count with it.
Tensor histogram_of(const Tensor& x, Int bins, double low, double high) {
  require(bins > 0 && low <= high && std::isfinite(high - low) && x.dtype() != bool_ && !is_complex(x.dtype()));
  const Tensor values = flatten(x).to(x.dtype() == float64 ? float64 : float32);
  Tensor first = full({}, low, {values.dtype(), x.device()});
  Tensor last = full({}, high, {values.dtype(), x.device()});
  if (low == high && x.numel() > 0) {
    const Tensor margin = (min(values) == max(values)).to(values.dtype());
    first = min(values) - margin;
    last = max(values) + margin;
  }
  const Tensor counts = (values >= first) & (values <= last);
  const Tensor places = minimum(where(counts, (values - first) * bins / (last - first), 0).to(int64), bins - 1);
  return scatter_reduce(zeros({bins}, {int32, x.device()}), 0, places, counts.to(int32), ScatterReduction::Sum)
      .to(x.dtype());
}

Tensor places_in(const Tensor& sequence, const Value& values, bool is_narrow, bool right, std::string_view side,
                 const Tensor& sorter) {
  require(side.empty() || side == "right" || (side == "left" && !right));
  const Value known{sequence, {}, sequence.dtype(), Value::Rank::Dimensioned};
  const DType dtype = common_dtype({known, values});
  const Tensor ordered = sorter.defined() ? gather(sequence, -1, sorter) : sequence;
  return searchsorted(ordered.to(dtype), values.to(dtype), {right || side == "right"}).to(is_narrow ? int32 : int64);
}

}  // namespace

void add_reductions(Table& table) {
  table.add("sum.dim_IntList", total<sum>);
  table.add("sum", [](const Tensor& x, MaybeDType dtype) { return total<sum>(x, {}, false, dtype); });
  table.add("prod.dim_int", total<prod>);
  table.add("prod", [](const Tensor& x, MaybeDType dtype) { return total<prod>(x, {}, false, dtype); });
  table.add("mean.dim", mean_of);
  table.add("mean", [](const Tensor& x, MaybeDType dtype) { return mean_of(x, {}, false, dtype); });
  table.add("amax", over<max>);
  table.add("amin", over<min>);
  table.add("max", [](const Tensor& x) { return max(x); });
  table.add("min", [](const Tensor& x) { return min(x); });
  table.add("max.dim", extreme<true>);
  table.add("min.dim", extreme<false>);
  table.add("argmax", position_of<true>);
  table.add("argmin", position_of<false>);
  table.add("any.dim any.dims", truth<any>);
  table.add("all.dim all.dims", truth<all>);
  table.add("any", [](const Tensor& x) { return truth<any>(x, {}, false); });
  table.add("all", [](const Tensor& x) { return truth<all>(x, {}, false); });
  table.add("count_nonzero.dim_IntList",
            [](const Tensor& x, const Shape& dims) { return over<count_nonzero>(x, dims, false); });
  table.add("logsumexp", [](const Tensor& x, const Shape& dims, bool keep) {
    return over<logsumexp>(x.to(floating(x.dtype())), dims, keep);
  });
  using MaybeReal = std::optional<double>;
  table.add("var.correction", [](const Tensor& x, const Shape& dims, MaybeReal correction, bool keep) {
    return like_real_part(variance(x, dims, correction, keep), x);
  });
  table.add("std.correction", [](const Tensor& x, const Shape& dims, MaybeReal correction, bool keep) {
    return like_real_part(sqrt(variance(x, dims, correction, keep)), x);
  });
  table.add("var_mean.correction", [](const Tensor& x, const Shape& dims, MaybeReal correction, bool keep) {
    return Tensors{like_real_part(variance(x, dims, correction, keep), x), mean_of(x, dims, keep, {})};
  });
  table.add("std_mean.correction", [](const Tensor& x, const Shape& dims, MaybeReal correction, bool keep) {
    return Tensors{like_real_part(sqrt(variance(x, dims, correction, keep)), x), mean_of(x, dims, keep, {})};
  });
  table.add("linalg_vector_norm", vector_norm);
  table.add("cumsum", running<cumsum>);
  table.add("cumprod", running<cumprod>);
  table.add("cummax", [](const Tensor& x, Int dim) { return shaped_like(x, cummax(with_axis(x), dim)); });
  table.add("cummin", [](const Tensor& x, Int dim) { return shaped_like(x, cummin(with_axis(x), dim)); });
  table.add("_logcumsumexp", [](const Tensor& x, Int dim) {
    require(is_floating(x.dtype()));
    return reshape(logcumsumexp(with_axis(x), dim), x.shape());
  });
  table.add("sort", sorted);
  table.add("sort.stable",
            [](const Tensor& x, Ignored, Int dim, bool descending) { return sorted(x, dim, descending); });
  table.add("topk", [](const Tensor& x, Int count, Int dim, bool largest) {
    return shaped_like(x, topk(with_axis(x), count, axis_of(x, dim), {largest}));
  });
  table.add("histc", histogram_of);
  table.add("searchsorted.Tensor searchsorted.Scalar", places_in);
  table.add("bucketize.Tensor bucketize.Scalar",
            [](const Value& values, const Tensor& edges, bool is_narrow, bool right) {
              require(edges.ndim() == 1);
              return places_in(edges, values, is_narrow, right, "", {});
            });
  table.add("isin.Tensor_Tensor isin.Tensor_Scalar isin.Scalar_Tensor",
            [](const Value& x, const Value& candidates, Ignored, bool invert) {
              const DType dtype = common_dtype({x, candidates});
              const Tensor found = isin(x.to(dtype), candidates.to(dtype));
              return invert ? ~found : found;
            });
}

}  // namespace frit::aten
