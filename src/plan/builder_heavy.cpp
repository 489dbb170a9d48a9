// Hands the heavy operations to a back end's kernels in a form that they take. Dtypes and shapes without such a
// kernel become a product and a reduction, on the same device.
#include <algorithm>
#include <array>

#include "core/dtype.hpp"
#include "plan/builder.hpp"

namespace frit::plan {

using kernel::Convolution;
using kernel::Prim;

namespace {

const kernel::Formula& product() {
  static const kernel::Formula formula(Prim::Multiply);
  return formula;
}

// Whether a BLAS can read it: rows or columns are contiguous, and do not overlap.
bool is_plain_matrix(const Value& value) {
  const std::size_t row = value.shape.size() - 2;
  const auto contiguous_along = [&](std::size_t inner, std::size_t outer) {
    return (value.strides[inner] == 1 || value.shape[inner] == 1) &&
           (value.strides[outer] >= value.shape[inner] || value.shape[outer] == 1);
  };
  return value.source == Value::Source::Storage && (contiguous_along(row + 1, row) || contiguous_along(row, row + 1));
}

}  // namespace

Values Builder::heavy(kernel::Head head, Values inputs, std::span<const DType> results) {
  Step step{.kind = Step::Kind::Heavy, .shape = head.shape, .inputs = std::move(inputs)};
  for (const DType dtype : results) step.outputs.push_back(allocate(head.shape, dtype, head.strides));
  Values outputs = step.outputs;
  step.head = std::move(head);
  add(std::move(step));
  return outputs;
}

Value Builder::matmul(const Value& a, const Value& b) {
  const std::size_t row = a.shape.size() - 2;
  const kernel::Matmul op{.batch = Shape(a.shape.begin(), a.shape.begin() + row),
                          .m = a.shape[row],
                          .n = b.shape.back(),
                          .k = a.shape.back()};
  Shape shape = a.shape;
  shape.back() = op.n;
  const DType dtype = widened(a.dtype);
  // On a GPU a matrix-vector product is bound by memory, which a reduction reads better than tiles do.
  const bool thin =
      limits_.heavy_reads_anything && (op.m == 1 || op.n == 1) && numel(shape) * op.k <= limits_.max_points;
  if (!is_floating(dtype) || thin || op.k == 0) {
    return reshape(
        reduce(Prim::Add, axis_bit(row + 1), product(), dtype, {insert_axis(a, row + 2), insert_axis(b, row)}), shape);
  }
  const auto prepare = [&](const Value& value) {
    if (limits_.heavy_reads_anything) return stored(value);
    if (value.dtype == dtype && is_plain_matrix(value)) return value;
    Value distinct = value;  // A broadcast batch is copied once.
    for (std::size_t axis = 0; axis < row; ++axis) {
      if (value.strides[axis] == 0) distinct.shape[axis] = std::min<std::int64_t>(1, value.shape[axis]);
    }
    return broadcast(copy(distinct, dtype, dense_strides(distinct.shape)), value.shape);
  };
  return heavy({.op = op, .shape = shape, .strides = dense_strides(shape)}, {prepare(a), prepare(b)}, {&dtype, 1})[0];
}

Value Builder::convolution(const Convolution& conv, const Value& a, const Value& b) {
  const DType dtype = widened(a.dtype);
  if (dtype != float32 || numel(a.shape) == 0 || numel(b.shape) == 0) return convolution_by_reduction(conv, a, b);
  const auto layout = [&](const Shape& shape, bool is_image) {
    return is_image && !limits_.heavy_reads_anything ? kernel::channels_last_strides(shape) : dense_strides(shape);
  };
  const auto prepare = [&](const Value& value, bool is_image) {
    if (limits_.heavy_reads_anything && is_image) return stored(value);
    return stored_as(value, limits_.heavy_reads_anything ? value.dtype : dtype, layout(value.shape, is_image));
  };
  const bool of_weight = conv.pass == Convolution::Pass::WeightGradient;
  return heavy({.op = conv, .shape = conv.result(), .strides = layout(conv.result(), !of_weight)},
               {prepare(a, true), prepare(b, of_weight)}, {&dtype, 1})[0];
}

// Every pass is a sum over some axes of [batch, group, filter, channel, y, x, tap y, tap x].
Value Builder::convolution_by_reduction(const Convolution& conv, const Value& a, const Value& b) {
  const kernel::Window& window = conv.window;
  const std::int64_t batch = conv.input[0];
  const std::int64_t filters = conv.weight[0] / conv.groups;
  const std::int64_t channels = conv.weight[1];
  const bool of_input = conv.pass == Convolution::Pass::InputGradient;
  const bool of_weight = conv.pass == Convolution::Pass::WeightGradient;

  // The image that the window slides over: the padded input, or the output gradient spread out by the stride.
  const Value& image = of_weight ? b : a;
  Shape padded = image.shape;
  for (std::size_t i = 0; i < 2; ++i) {
    padded[2 + i] =
        conv.input[2 + i] + window.pad_before[i] + window.pad_after[i] + (of_input ? window.span(i) - 1 : 0);
  }
  const Strides dense = dense_strides(padded);
  Strides placed = dense;
  std::int64_t placed_at = 0;
  const Shape& points = of_input ? conv.input : conv.output;
  const Shape shape{batch,     conv.groups, of_input ? filters : 1, of_input ? 1 : channels,
                    points[2], points[3],   window.size[0],         window.size[1]};
  Strides strides{dense[0], dense[1] * shape[2] * shape[3], dense[1], dense[1], 0, 0, 0, 0};
  std::int64_t first = 0;
  for (std::size_t i = 0; i < 2; ++i) {
    const std::int64_t unit = dense[2 + i];
    placed[2 + i] *= of_input ? window.stride[i] : 1;
    placed_at += unit * (of_input ? window.span(i) - 1 : window.pad_before[i]);
    strides[4 + i] = unit * (of_input ? 1 : window.stride[i]);
    strides[6 + i] = unit * (of_input ? -window.dilation[i] : window.dilation[i]);
    first += of_input ? unit * (window.pad_before[i] + window.span(i) - 1) : 0;
  }
  const Value canvas = clone(full(padded, 0, image.dtype));
  write(canvas, image, placed, {.constant = placed_at});
  const Value patches = strided(canvas, shape, strides, {.constant = first});

  const Value other = of_weight ? reshape(a, {batch, conv.groups, filters, 1, points[2], points[3], 1, 1})
                                : reshape(b, {1, conv.groups, filters, channels, 1, 1, window.size[0], window.size[1]});
  const AxisMask taps = axis_bit(6) | axis_bit(7);
  const AxisMask summed = of_weight ? axis_bit(0) | axis_bit(4) | axis_bit(5) : axis_bit(of_input ? 2 : 3) | taps;
  return reshape(reduce(Prim::Add, summed, product(), widened(a.dtype), {patches, other}), conv.result());
}

Values Builder::max_pool(const kernel::MaxPool& pool, Values inputs) {
  const std::array results{widened(inputs[0].dtype), int32};
  const bool channels_last = !limits_.heavy_reads_anything && is_channels_last(inputs.back());
  const auto layout = [&](const Shape& shape) {
    return channels_last ? kernel::channels_last_strides(shape) : dense_strides(shape);
  };
  for (Value& input : inputs) {
    input = limits_.heavy_reads_anything ? stored(input) : stored_as(input, widened(input.dtype), layout(input.shape));
  }
  const Shape& shape = pool.gradient ? pool.input : pool.output;
  return heavy({.op = pool, .shape = shape, .strides = layout(shape)}, std::move(inputs),
               {results.data(), pool.gradient ? 1U : 2U});
}

}  // namespace frit::plan
