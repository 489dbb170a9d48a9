#include <algorithm>

#include "ops/array/strided.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/tracer.hpp"

namespace frit {
namespace {

using autograd::Backward;
using autograd::differentiable;
using namespace ops;

constexpr Op reshape_op{.name = "reshape", .traced_as = TracedAs::Reshape};
constexpr Op permute_op{.name = "permute_dims", .traced_as = TracedAs::Permute};
constexpr Op broadcast_op{.name = "broadcast_to", .traced_as = TracedAs::Broadcast};

Shape with_inferred_size(const Shape& from, Shape shape) {
  const Shape asked = shape;
  std::int64_t* const unknown = std::ranges::find(shape, -1);
  if (unknown != shape.end()) *unknown = 1;
  if (std::ranges::count(asked, -1) > 1) fail<ShapeError>("reshape: only one size of ", asked, " may be -1");
  check_shape("reshape", shape);
  const bool ambiguous = unknown != shape.end() && numel(shape) == 0;
  if (unknown != shape.end() && !ambiguous) *unknown = numel(from) / numel(shape);
  if (ambiguous || numel(shape) != numel(from)) {
    fail<ShapeError>("reshape: the ", numel(from), " elements of shape ", from, " do not determine or fill shape ",
                     asked);
  }
  return shape;
}

// A view that may show an element twice or not at all. The same view of the positions tells where its gradient goes.
template <class Change>
Tensor relaid(std::string_view op, const Tensor& x, const Change& change) {
  const auto view = [change](const Tensor& source) {
    graph::Layout layout = layout_of(*node_of(source));
    change(layout);
    return wrap(make_view(node_of(source), layout));
  };
  return differentiable(op, view(x), {x}, {}, [view](const Backward& backward) {
    const Tensor& g = backward.grad;
    const std::int64_t count = numel(backward.input_shape);
    const Tensor positions = view(reshape(arange(count, beside(g)), backward.input_shape));
    return reshape(
        scatter_reduce(zeros({count}, beside(g, g.dtype())), 0, flatten(positions), flatten(g), ScatterReduction::Sum),
        backward.input_shape);
  });
}

}  // namespace

bool ops::may_overlap(const graph::Layout& layout) {
  if (numel(layout.shape) == 0) return false;
  SmallVector<std::pair<std::int64_t, std::int64_t>, 8> axes;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] > 1) axes.push_back({std::abs(layout.strides[axis]), layout.shape[axis]});
  }
  std::ranges::sort(axes);
  std::int64_t reach = 0;
  for (const auto& [stride, size] : axes) {
    if (stride <= reach) return true;
    reach += stride * (size - 1);
  }
  return false;
}

Tensor ops::strided(const Tensor& x, const graph::Layout& region) {
  const graph::Layout own = layout_of(*node_of(x));
  if (!is_dense(own.shape, own.strides)) return strided(contiguous(x), region);
  const auto change = [region](graph::Layout& layout) {
    layout = {region.shape, region.strides, layout.offset + region.offset, layout.partial || region.partial};
  };
  if (may_overlap(region)) return relaid("view", x, change);
  graph::Layout layout = own;
  change(layout);
  return differentiable("view", wrap(make_view(node_of(x), layout)), {x}, {}, [region](const Backward& backward) {
    const Tensor& g = backward.grad;
    return with_strided(zeros(backward.input_shape, beside(g, g.dtype())), region, g);
  });
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  return traced(reshape_op, {x}, [&] {
    graph::Layout layout = layout_of(*node_of(x, "reshape"));
    const Shape target = with_inferred_size(layout.shape, shape);
    if (target == layout.shape) return x;
    std::optional<Strides> strides = reshaped_strides(layout.shape, layout.strides, target);
    if (!strides) return reshape(contiguous(x), target);
    layout.shape = target;
    layout.strides = std::move(*strides);
    return differentiable("reshape", wrap(make_view(node_of(x), layout)), {x}, {},
                          [](const Backward& backward) { return reshape(backward.grad, backward.input_shape); });
  });
}

bool can_view(const Tensor& x, const Shape& shape) {
  const graph::Layout layout = layout_of(*node_of(x, "reshape"));
  return reshaped_strides(layout.shape, layout.strides, with_inferred_size(layout.shape, shape)).has_value();
}

Tensor flatten(const Tensor& x, std::int64_t first, std::int64_t last) {
  const Shape shape = node_of(x, "flatten")->shape.empty() ? Shape{1} : x.shape();
  const std::size_t begin = normalize_axis("flatten", first, shape.size());
  const std::size_t end = normalize_axis("flatten", last, shape.size()) + 1;
  if (begin >= end) fail<ShapeError>("flatten: axis ", first, " comes after axis ", last, " of shape ", shape);
  Shape result(shape.begin(), shape.begin() + begin);
  result.push_back(numel(Shape(shape.begin() + begin, shape.begin() + end)));
  result.append(shape.begin() + end, shape.end());
  return reshape(x, result);
}

Tensor expand_dims(const Tensor& x, std::int64_t axis) {
  Shape shape = node_of(x, "expand_dims")->shape;
  shape.insert(shape.begin() + normalize_axis("expand_dims", axis, shape.size() + 1), 1);
  return reshape(x, shape);
}

Tensor squeeze(const Tensor& x, const Axes& axes) {
  const Shape& shape = node_of(x, "squeeze")->shape;
  AxisMask mask = normalize_axes("squeeze", axes, shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!has_axis(mask, axis) || shape[axis] == 1) continue;
    if (axes.list()) fail<ShapeError>("squeeze: axis ", axis, " of shape ", shape, " does not have size 1");
    mask &= ~axis_bit(axis);
  }
  return reshape(x, reduced_shape(shape, mask, false));
}

Tensor permute_dims(const Tensor& x, const Shape& axes) {
  graph::Layout layout = layout_of(*node_of(x, "permute_dims"));
  const std::size_t rank = layout.shape.size();
  Shape order;
  Shape inverse(rank, -1);
  for (const std::int64_t axis : axes) {
    order.push_back(static_cast<std::int64_t>(normalize_axis("permute_dims", axis, rank)));
    inverse[order.back()] = std::ssize(order) - 1;
  }
  if (order.size() != rank || std::ranges::count(inverse, -1) > 0) {
    fail<ShapeError>("permute_dims: ", axes, " does not name each axis of shape ", layout.shape, " once");
  }
  return traced(
      permute_op, [&] { return TracedCall({x}, tracing::PermuteAttributes{order}); },
      [&] {
        layout.shape = permuted(layout.shape, order);
        layout.strides = permuted(layout.strides, order);
        return differentiable("permute_dims", wrap(make_view(node_of(x), layout)), {x}, {},
                              [inverse](const Backward& backward) { return permute_dims(backward.grad, inverse); });
      });
}

Tensor transpose(const Tensor& x, std::int64_t first, std::int64_t second) {
  const std::size_t rank = node_of(x, "transpose")->shape.size();
  Shape order;
  while (order.size() < rank) order.push_back(std::ssize(order));
  std::swap(order[normalize_axis("transpose", first, rank)], order[normalize_axis("transpose", second, rank)]);
  return permute_dims(x, order);
}

Tensor moveaxis(const Tensor& x, const Axes& from, const Axes& to) {
  const std::size_t rank = rank_of("moveaxis", x);
  const AxisMask moved = normalize_axes("moveaxis", from, rank);
  const Shape sources = from.list().value_or(Shape());
  const Shape places = to.list().value_or(Shape());
  if (std::popcount(normalize_axes("moveaxis", to, rank)) != std::popcount(moved) || sources.size() != places.size() ||
      !from.list())
    fail<ShapeError>("moveaxis: needs one place for each axis, not ", places, " for ", sources);
  Shape order(rank, -1);
  for (std::size_t i = 0; i < sources.size(); ++i)
    order[axis_of("moveaxis", x, places[i])] = axis_of("moveaxis", x, sources[i]);
  for (std::int64_t axis = 0; axis < x.ndim(); ++axis) {
    if (!has_axis(moved, axis)) *std::ranges::find(order, -1) = axis;
  }
  return permute_dims(x, order);
}

Tensor flip(const Tensor& x, const Axes& axes) {
  const AxisMask mask = normalize_axes("flip", axes, rank_of("flip", x));
  Indices slices;
  for (std::int64_t axis = 0; axis < x.ndim(); ++axis)
    slices.emplace_back(Slice{.step = has_axis(mask, axis) ? -1 : 1});
  return x[slices];
}

Tensor unfold(const Tensor& x, std::int64_t axis, std::int64_t size, std::int64_t step) {
  axis = axis_of("unfold", x, axis);
  if (size < 0 || size > x.size(axis) || step < 1)
    fail<ShapeError>("unfold: windows of ", size, " in steps of ", step, " do not fit axis ", axis, " of shape ",
                     x.shape());
  Shape shape = with_size(x.shape(), axis, (x.size(axis) - size) / step + 1);
  shape.push_back(size);
  check_shape("unfold", shape);
  const auto by_indices = [&] {  // A trace knows nothing of strides.
    const Tensor starts = expand_dims(arange(shape[axis], beside(x)) * step, 1);
    return moveaxis(take(x, starts + arange(size, beside(x)), axis), axis + 1, -1);
  };
  return decomposed_in_traces(by_indices, [&] {
    return relaid("unfold", x, [shape, axis, step](graph::Layout& layout) {
      layout.shape = shape;
      layout.strides.push_back(layout.strides[axis]);
      if (shape[axis] > 1) layout.strides[axis] *= step;
    });
  });
}

Tensor diagonal(const Tensor& x, std::int64_t offset, std::int64_t first, std::int64_t second) {
  normalize_axes("diagonal", {first, second}, rank_of("diagonal", x));
  const Tensor matrices = moveaxis(x, {first, second}, {-2, -1});
  offset = std::clamp(offset, -matrices.size(-2), matrices.size(-1));
  const Tensor corner =
      matrices[{ellipsis, Slice{std::max<std::int64_t>(-offset, 0)}, Slice{std::max<std::int64_t>(offset, 0)}}];
  const auto by_slicing = [&] {
    const std::int64_t step = corner.size(-1) + 1;
    return flatten(corner, -2)[{ellipsis, Slice{0, std::min(corner.size(-2), corner.size(-1)) * step, step}}];
  };
  return decomposed_in_traces(by_slicing, [&] {
    return relaid("diagonal", corner, [](graph::Layout& layout) {
      const std::size_t row = layout.shape.size() - 2;
      layout.shape[row] = std::min(layout.shape[row], layout.shape.back());
      layout.strides[row] += layout.strides.back();
      layout.shape.pop_back();
      layout.strides.pop_back();
    });
  });
}

Shape broadcast_shapes(const std::vector<Shape>& shapes) {
  Shape joint;
  for (const Shape& shape : shapes) {
    check_shape("broadcast_shapes", shape);
    broadcast_into("broadcast_shapes", joint, shape);
  }
  return joint;
}

Tensors broadcast_arrays(const Tensors& tensors) {
  Shape joint;
  for (const Tensor& tensor : tensors)
    broadcast_into("broadcast_arrays", joint, node_of(tensor, "broadcast_arrays")->shape);
  Tensors views;
  for (const Tensor& tensor : tensors) views.push_back(broadcast_to(tensor, joint));
  return views;
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  return traced(broadcast_op, {x}, [&] {
    if (node_of(x, "broadcast_to")->shape == shape) return x;
    check_shape("broadcast_to", shape);
    graph::Layout layout = layout_of(*node_of(x));
    Shape joint = shape;
    broadcast_into("broadcast_to", joint, layout.shape);
    if (joint != shape) fail<ShapeError>("broadcast_to: shape ", layout.shape, " does not broadcast to ", shape);
    layout.strides = broadcast_strides(layout.shape, layout.strides, shape);
    layout.shape = shape;
    return differentiable("broadcast_to", wrap(make_view(node_of(x), layout)), {x}, {}, autograd::pass_through);
  });
}

}  // namespace frit
