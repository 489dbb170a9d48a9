// Joining, rearranging, gathering and scattering.
#include <algorithm>

#include "table.hpp"

namespace frit::aten {
namespace {

Tensor joined(const Tensors& given, Int dim) {
  DType dtype = bool_;
  Tensors pieces;
  for (const Tensor& piece : given) {
    dtype = result_type(dtype, piece.dtype());
    if (piece.shape() != Shape{0}) pieces.push_back(piece);  // PyTorch lets such a piece join any others.
  }
  require(!given.empty());
  if (pieces.empty()) return given[0].to(dtype);
  require(pieces[0].ndim() > 0);
  return (pieces.size() == 1 ? detail::copied(pieces[0]) : concat(pieces, dim)).to(dtype);
}

Indices at_axis(Int axis, const Index& item) {
  Indices indices;
  indices.resize(axis, Slice{});
  indices.push_back(item);
  return indices;
}

// The widths run from the last axis to the first, and a negative one crops.
Tensor padded(Tensor x, const Shape& sides, const PadOptions& options) {
  require(sides.size() % 2 == 0 && sides.size() <= 2 * x.shape().size());
  std::vector<PadWidth> widths(x.shape().size());
  Indices kept;
  kept.resize(widths.size(), Slice{});
  bool grows = false;
  for (std::size_t pair = 0; 2 * pair < sides.size(); ++pair) {
    const std::size_t axis = widths.size() - 1 - pair;
    const auto [before, after] = std::pair(sides[2 * pair], sides[2 * pair + 1]);
    widths[axis] = {std::max<Int>(before, 0), std::max<Int>(after, 0)};
    const Int end = x.shape()[axis] + widths[axis].before + after;
    require(end >= widths[axis].before - before);
    require(options.mode != PadMode::Reflect || std::max(before, after) < x.shape()[axis]);
    kept[axis] = Slice{widths[axis].before - before, end};
    grows = grows || before > 0 || after > 0;
  }
  if (grows) x = pad(x, widths, options);
  return detail::copied(x[kept]);
}

template <PadMode mode>
void add_padding(Table& table, const std::string& name) {
  for (const char* axes : {"1d", "2d", "3d"}) {
    table.add(name + axes, [](const Tensor& x, const Shape& sides) { return padded(x, sides, {mode}); });
    table.add(name + axes + "_backward", [](const Tensor& gradient, const Tensor& x, const Shape& sides) {
      return gradient_of([&](const Tensor& in) { return padded(in, sides, {mode}); }, x, gradient);
    });
  }
}

Tensor with_values(Tensor x, const Indices& indices, const Tensor& values) { return x.set(indices, values); }

Tensor zeros_for(const Tensor& gradient, const Shape& shape) {
  return zeros(shape, {gradient.dtype(), gradient.device()});
}

std::size_t axis_in(const Shape& shape, Int dim) {
  require(dim >= -std::ssize(shape) && dim < std::ssize(shape));
  return static_cast<std::size_t>(dim < 0 ? dim + std::ssize(shape) : dim);
}

// The gradient of a tensor of `shape`, from that of its slice of shape `part`.
Results in_slice(const Summand& gradient, const Shape& part, const Shape& shape, std::size_t axis, Int start,
                 Int step) {
  require(gradient.slices || !gradient.value.is_number());
  SliceSum sum = gradient.slices ? *gradient.slices : SliceSum::of(gradient.value.tensor);
  require(sum.shape == part);
  if (std::ranges::count(part, 0) > 0) return {zeros_for(sum.parts[0].value, shape)};
  sum.widen(shape, axis, start, step, part.size() < shape.size());
  return {std::make_shared<SliceSum>(std::move(sum))};
}

// Indices may be on the CPU.
Tensor index_on(const Handle& index, Device device) {
  if (index.is_on_frit()) return index.read();
  require(index.is_on_cpu());
  const nb::object dense = index.object().attr("contiguous")();
  return from_bytes(Handle(dense).host_bytes(), index.shape, index.dtype, {.device = device});
}

Indices indices_of(const std::vector<Handle>& items, Device device) {
  Indices indices;
  for (const Handle& item : items) {
    require(!item.defined() || item.dtype == int64 || item.dtype == int32 || item.dtype == bool_ ||
            item.dtype == uint8);
    if (!item.defined()) {
      indices.emplace_back(Slice{});
    } else {
      const Tensor index = index_on(item, device);
      indices.emplace_back(item.dtype == uint8 ? index != 0 : index);
    }
  }
  return indices;
}

Tensor put_at(const Tensor& x, const std::vector<Handle>& items, const Tensor& values, bool accumulates) {
  require(values.dtype() == x.dtype() || values.ndim() == 0);
  const Indices indices = indices_of(items, x.device());
  if (!accumulates) return with_values(x, indices, values);
  if (kind_of(x.dtype()) >= 2)
    return x + gradient_of([&](const Tensor& in) { return in[indices]; }, x, values.to(x.dtype()));
  const Tensor positions = reshape(arange(x.numel(), {.device = x.device()}), x.shape())[indices];
  const Tensor added = flatten(broadcast_to(values.to(x.dtype()), positions.shape()));
  return reshape(scatter_reduce(flatten(x), 0, flatten(positions), added, ScatterReduction::Sum), x.shape());
}

ScatterReduction reduction_named(std::string_view name) {
  using enum ScatterReduction;
  if (name == "sum" || name == "add") return Sum;
  if (name == "prod" || name == "multiply") return Prod;
  require(name == "mean" || name == "amax" || name == "amin");
  return name == "mean" ? Mean : name == "amax" ? Max : Min;
}

Tensor scattered(const Tensor& x, Int dim, const Tensor& index, const Value& source, std::string_view reduction = "",
                 bool includes_self = true) {
  if (index.numel() == 0) return x;
  require(source.is_number() || source.dtype == x.dtype());
  const Tensor values = source.is_number() ? source.to(x.dtype()) : with_axis(source.tensor);
  const Int axis = axis_of(x, dim);
  return reshape(reduction.empty() ? scatter(with_axis(x), axis, with_axis(index), values)
                                   : scatter_reduce(with_axis(x), axis, with_axis(index), values,
                                                    reduction_named(reduction), {includes_self}),
                 x.shape());
}

// The same for whole slices along the axis.
Tensor scattered_slices(const Tensor& x, Int dim, const Tensor& index, const Tensor& source,
                        std::string_view reduction = "", bool includes_self = true) {
  const Int axis = axis_of(x, dim);
  Shape shape = with_axis(x).shape();
  shape[axis] = index.numel();
  require(index.ndim() <= 1 && with_axis(source).shape() == shape);
  Shape along(shape.size(), 1);
  along[axis] = index.numel();
  return scattered(x, dim, broadcast_to(reshape(index, along), shape), {source, {}, source.dtype()}, reduction,
                   includes_self);
}

void add_arrangement(Table& table) {
  table.strides = Strides::LikeImages;
  table.add("cat", joined);
  table.add("constant_pad_nd",
            [](const Tensor& x, const Shape& sides, Scalar value) { return padded(x, sides, {.value = value}); });
  add_padding<PadMode::Reflect>(table, "reflection_pad");
  add_padding<PadMode::Edge>(table, "replication_pad");
  table.strides = Strides::LikeInputs;
  table.add("flip", [](const Tensor& x, const Shape& dims) {
    return dims.empty() ? x : detail::copied(flip(x, axes_of(x, dims)));
  });
  table.strides = Strides::Contiguous;
  table.add("stack", [](const Tensors& pieces, Int dim) { return stack(pieces, dim); });
  table.add("roll", [](const Tensor& x, const Shape& shifts, const Shape& dims) {
    require(shifts.size() == std::max<std::size_t>(dims.size(), 1));
    Tensor rolled = dims.empty() ? roll(x, shifts) : x;
    for (std::size_t i = 0; i < dims.size(); ++i) rolled = roll(rolled, {shifts[i]}, dims[i]);
    return detail::copied(rolled);
  });
  table.add("repeat", [](const Tensor& x, const Shape& counts) {
    require(counts.size() >= x.shape().size());
    return detail::copied(tile(x, counts));
  });
  table.add("tril", [](const Tensor& x, Int offset) { return tril(x, offset); });
  table.add("triu", [](const Tensor& x, Int offset) { return triu(x, offset); });
  table.add("slice_backward", [](const Summand& gradient, const Shape& shape, Int dim, Int start, Int stop, Int step) {
    require(step > 0);
    const std::size_t axis = axis_in(shape, dim);
    const auto inside = [&](Int end) { return std::clamp<Int>(end < 0 ? end + shape[axis] : end, 0, shape[axis]); };
    const Int length = std::max<Int>(inside(stop) - inside(start), 0);
    Shape part = shape;
    part[axis] = length == 0 ? 0 : (length - 1) / step + 1;
    return in_slice(gradient, part, shape, axis, inside(start), part[axis] > 1 ? step : 1);
  });
  table.add("select_backward", [](const Summand& gradient, const Shape& shape, Int dim, Int position) {
    const std::size_t axis = axis_in(shape, dim);
    require(position >= -shape[axis] && position < shape[axis]);
    Shape part(shape.begin(), shape.begin() + axis);
    part.append(shape.begin() + axis + 1, shape.end());
    return in_slice(gradient, part, shape, axis, position < 0 ? position + shape[axis] : position, 1);
  });
  table.add("unfold_backward", [](const Tensor& gradient, const Shape& shape, Int dim, Int size, Int step) {
    const Tensor blank = with_axis(zeros_for(gradient, shape));
    return reshape(gradient_of([&](const Tensor& in) { return unfold(in, dim, size, step); }, blank, gradient), shape);
  });
}

}  // namespace

Tensor from_start(const Tensor& index) {
  require(index.dtype() == int64 || index.dtype() == int32);
  return where(index < 0, iinfo(index.dtype()).min, index);
}

void add_indexing(Table& table) {
  add_arrangement(table);
  table.add("index.Tensor _unsafe_index.Tensor", [](const Tensor& x, const std::vector<Handle>& items) {
    return detail::copied(x[indices_of(items, x.device())]);
  });
  table.add("index_select", [](const Tensor& x, Int dim, const Tensor& index) {
    require(index.ndim() <= 1);
    const Tensor found = take(with_axis(x), from_start(with_axis(index)), axis_of(x, dim));
    return x.ndim() == 0 ? reshape(found, {}) : found;
  });
  table.add("gather", [](const Tensor& x, Int dim, const Tensor& index) {
    if (index.numel() == 0) return zeros(index.shape(), {x.dtype(), x.device()});
    return reshape(gather(with_axis(x), axis_of(x, dim), from_start(with_axis(index))), index.shape());
  });
  table.add("take", [](const Tensor& x, const Tensor& index) { return take(flatten(x), index); });
  table.add("masked_select", [](const Tensor& x, const Tensor& mask) { return masked_select(x, mask); });
  table.add("nonzero", [](const Tensor& x) {
    const Tensor found = stack(nonzero(with_axis(x)), 1);
    return x.ndim() == 0 ? found[{Slice{}, Slice{0, 0}}] : found;
  });
  table.add("repeat_interleave.Tensor", [](const Tensor& counts) {
    require(counts.ndim() == 1);
    return repeat(arange(counts.numel(), {counts.dtype(), counts.device()}), counts, 0);
  });

  table.strides = Strides::LikeInputs;
  table.add("index_put _index_put_impl _unsafe_index_put", put_at);
  table.add("scatter.src scatter.value", [](const Tensor& x, Int dim, const Tensor& index, const Value& source) {
    return index.numel() == 0 ? x : scattered(x, dim, from_start(index), source);
  });
  table.add("scatter.reduce scatter.value_reduce",
            [](const Tensor& x, Int dim, const Tensor& index, const Value& source, std::string_view reduction) {
              return index.numel() == 0 ? x : scattered(x, dim, from_start(index), source, reduction);
            });
  table.add("scatter_add", [](const Tensor& x, Int dim, const Tensor& index, const Value& source) {
    return index.numel() == 0 ? x : scattered(x, dim, from_start(index), source, "sum");
  });
  table.add("scatter_reduce.two", [](const Tensor& x, Int dim, const Tensor& index, const Value& source,
                                     std::string_view reduction, bool includes_self) {
    return index.numel() == 0 ? x : scattered(x, dim, from_start(index), source, reduction, includes_self);
  });
  table.add("index_add", [](const Tensor& x, Int dim, const Tensor& index, const Tensor& source, Scalar alpha) {
    return scattered_slices(x, dim, from_start(index), is_one(alpha) ? source : (source * alpha).to(source.dtype()),
                            "sum");
  });
  table.add("index_copy", [](const Tensor& x, Int dim, const Tensor& index, const Tensor& source) {
    return scattered_slices(x, dim, from_start(index), source);
  });
  table.add("index_reduce", [](const Tensor& x, Int dim, const Tensor& index, const Tensor& source,
                               std::string_view reduction, bool includes_self) {
    return scattered_slices(x, dim, from_start(index), source, reduction, includes_self);
  });
  table.add("index_fill.int_Scalar index_fill.int_Tensor",
            [](const Tensor& x, Int dim, const Tensor& index, const Value& value) {
              require(index.ndim() <= 1 && value.rank != Value::Rank::Dimensioned);
              return reshape(with_values(with_axis(x), at_axis(axis_of(x, dim), with_axis(index)), value.to(x.dtype())),
                             x.shape());
            });
  table.add("put", [](const Tensor& x, const Tensor& index, const Tensor& source, bool accumulates) {
    require(index.numel() == source.numel());
    return reshape(
        scattered(flatten(x), 0, flatten(index), {flatten(source), {}, source.dtype()}, accumulates ? "sum" : ""),
        x.shape());
  });
  table.add("masked_scatter", [](const Tensor& given, const Tensor& given_mask, const Tensor& source) {
    require(given_mask.dtype() == bool_ && source.dtype() == given.dtype());
    const Tensors both = broadcast_arrays({given, given_mask});
    if (both[0].numel() == 0 || (source.numel() == 0 && !any(given_mask).item<bool>())) return both[0];
    const Tensor mask = flatten(both[1]);
    const Tensor taken = take(flatten(source), where(mask, cumsum(mask, 0) - 1, 0));
    return where(both[1], reshape(taken, both[0].shape()), both[0]);
  });
}

}  // namespace frit::aten
