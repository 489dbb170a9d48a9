// Sums over windows, and their transpose. Both are reductions over strided views, so they need no atomics.
#include <algorithm>
#include <numeric>

#include "ops/nn/window.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/operation_with.hpp"
#include "ops/recording/tracer.hpp"

namespace frit {
namespace {

using kernel::Formula;
using kernel::Prim;
using namespace ops;

using tracing::PoolAttributes;

// A call with its axes in the order that they have in memory, so that the result keeps the input's layout.
struct Arranged {
  Arranged(const Call& call, Slides last) : order(call.shape.size(), 0), back(order) {
    const Value& given = call.inputs[0];
    last.insert(last.begin(), order.size() - last.size(), Slide());
    std::iota(order.begin(), order.end(), 0);
    if (plan::is_channels_last(given)) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    for (std::int64_t i = 0; i < std::ssize(order); ++i) {
      back[order[i]] = i;
      slides.push_back(last[order[i]]);
    }
    input = plan::permute(given, order);
    shape = permuted(call.shape, order);
  }

  Shape order, back, shape;
  Slides slides;
  Value input;
};

// `value` at `corner` among zeros of `shape`.
Value among_zeros(Builder& builder, const Value& value, const Shape& shape, const Shape& corner) {
  if (shape == value.shape) return value;
  const Value canvas = builder.clone(builder.full(shape, 0, value.dtype));
  builder.write(canvas, value, canvas.strides,
                {.constant = std::inner_product(corner.begin(), corner.end(), canvas.strides.begin(), std::int64_t{})});
  return canvas;
}

Values lower_sums(Builder& builder, const Call& call, const PoolAttributes& attributes) {
  const Arranged op(call, attributes.slides);
  const std::size_t rank = op.shape.size();
  Shape padded, corner;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const Slide& slide = op.slides[axis];
    padded.push_back(slide.before + op.input.shape[axis] + std::max<std::int64_t>(slide.after, 0));
    corner.push_back(slide.before);
  }
  Value windows = among_zeros(builder, op.input, padded, corner);
  windows.shape = op.shape;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const std::int64_t unit = windows.strides[axis];
    windows.shape.push_back(op.slides[axis].size);
    windows.strides.push_back(unit);
    windows.strides[axis] *= op.slides[axis].stride;
  }
  const Value sums = builder.reduce(Prim::Add, axis_bit(2 * rank) - axis_bit(rank), windows);
  return {plan::permute(builder.reshape(sums, op.shape), op.back)};
}

// The pixel `stride * place + rest` lies in the window `place - t` as long as `rest + stride * t` is within its size.
Values lower_spread(Builder& builder, const Call& call, const PoolAttributes& attributes) {
  static const Formula within("g, a, size_a, b, size_b, c, size_c",
                              "where((a < size_a) & (b < size_b) & (c < size_c), g, 0)");
  const Arranged op(call, attributes.slides);
  const std::size_t rank = op.shape.size();
  Shape shape(3 * rank, 0), padded, corner, whole;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const Slide& slide = op.slides[axis];
    shape[2 * axis] = ceil_div(op.shape[axis] + slide.before, slide.stride);
    shape[2 * axis + 1] = slide.stride;
    shape[2 * rank + axis] = ceil_div(slide.size, slide.stride);
    corner.push_back(shape[2 * rank + axis] - 1);
    padded.push_back(corner.back() + shape[2 * axis]);
    whole.push_back(shape[2 * axis] * slide.stride);
  }
  const Value source = among_zeros(builder, op.input, padded, corner);
  Values operands{source};
  operands[0].shape = shape;
  operands[0].strides = Strides(shape.size(), 0);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const Slide& slide = op.slides[axis];
    operands[0].strides[2 * axis] = source.strides[axis];
    operands[0].strides[2 * rank + axis] = -source.strides[axis];
    operands[0].offset.constant += corner[axis] * source.strides[axis];
    if (slide.size % slide.stride == 0) continue;
    Value reach = plan::positions(shape, axis_bit(2 * axis + 1));
    reach.strides[2 * rank + axis] = slide.stride;
    operands.insert(operands.end(), {reach, builder.constant(slide.size)});
  }
  const bool masked = operands.size() > 1;
  while (masked && std::ssize(operands) < within.arity())
    operands.insert(operands.end(), {builder.constant(0), builder.constant(1)});
  Value result = builder.reshape(builder.reduce(Prim::Add, axis_bit(3 * rank) - axis_bit(2 * rank),
                                                masked ? within : Formula::copy(), call.dtype, std::move(operands)),
                                 whole);
  result.shape = op.shape;
  for (std::size_t axis = 0; axis < rank; ++axis)
    result.offset.constant += op.slides[axis].before * result.strides[axis];
  return {plan::permute(result, op.back)};
}

constexpr OperationWith<PoolAttributes> sums_op{{.name = "avg_pool", .traced_as = TracedAs::SumPool}, lower_sums};
constexpr OperationWith<PoolAttributes> spread_op{{.name = "avg_pool gradient"}, lower_spread};

// Each is the other's gradient.
Tensor over_windows(const OperationWith<PoolAttributes>& op, const Tensor& x, const Shape& shape,
                    const PoolAttributes& attributes) {
  const Tensor result = Record(op, shape, widened(x.dtype()), attributes).input(x).submit();
  return autograd::differentiable(op.name, result, {x}, {}, [&op, attributes](const autograd::Backward& backward) {
    return over_windows(&op == &sums_op ? spread_op : sums_op, backward.grad, backward.input_shape, attributes);
  });
}

// How many pixels each window covers. What ceil mode adds to the padding never counts.
Tensor covered(const Tensor& x, const Slides& slides, bool with_padding) {
  Tensor count = full({}, 1, beside(x, int32));
  std::int64_t axis = x.ndim() - std::ssize(slides);
  for (const Slide& slide : slides) {
    const std::int64_t margin = with_padding ? slide.before : 0;
    const Tensor start = arange(slide.places(x.size(axis)), beside(x)) * slide.stride - slide.before;
    const Tensor along = minimum(start + slide.size, x.size(axis) + margin) - maximum(start, -margin);
    count = count * along_axis(along, axis++, x.ndim());
  }
  return count;
}

template <class Size>
Tensor average(std::string_view op, const Tensor& x, Size size, const AvgPoolOptions<Size>& options) {
  const Shape window = sizes_of(size);
  const Slides slides = pooling_slides(op, x, window, sizes_of(options.stride.value_or(size)),
                                       sizes_of(options.padding), Shape(window.size(), 1), options.ceil_mode);
  if (options.divisor_override == 0) fail<ValueError>(op, ": the divisor cannot be 0");
  const Shape shape = slid_shape(op, x.shape(), slides);
  const auto describe = [&]() -> std::optional<TracedCall> {
    if (options.divisor_override ||
        std::ranges::any_of(slides, [](const Slide& slide) { return slide.after > slide.before; }))
      return {};
    return TracedCall({x}, PoolAttributes{slides, options.count_include_pad});
  };
  return traced(average_pool_op, describe, [&] {
    const Tensor sums = over_windows(sums_op, x, shape, {slides});
    const bool all_whole = std::ranges::all_of(slides, [&](const Slide& slide) {
      return options.count_include_pad ? slide.after <= slide.before : slide.before == 0 && slide.after <= 0;
    });
    if (all_whole || options.divisor_override)
      return (sums / options.divisor_override.value_or(numel(window))).to(x.dtype());
    return (sums / covered(x, slides, options.count_include_pad)).to(x.dtype());
  });
}

}  // namespace

Tensor avg_pool1d(const Tensor& x, std::int64_t window, const AvgPool1dOptions& options) {
  return average("avg_pool1d", x, window, options);
}

Tensor avg_pool2d(const Tensor& x, Size2d window, const AvgPool2dOptions& options) {
  return average("avg_pool2d", x, window, options);
}

Tensor avg_pool3d(const Tensor& x, Size3d window, const AvgPool3dOptions& options) {
  return average("avg_pool3d", x, window, options);
}

}  // namespace frit
