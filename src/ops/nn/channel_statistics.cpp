#include "ops/nn/channel_statistics.hpp"

#include "core/dtype.hpp"
#include "ops/array/scaling.hpp"

namespace frit::ops {
namespace {

using kernel::Formula;
using kernel::Prim;

constexpr AxisMask pixels = axis_bit(2);   // Of an image.
constexpr AxisMask members = axis_bit(2);  // Of a group.

// Moves values between two shapes: groups, and an image [batch, channels, pixels, 1], which keeps its layout.
class Grouping {
 public:
  Grouping(Builder& builder, const Shape& groups) : builder_(builder), groups_(groups) {}

  [[nodiscard]] Value image(const Value& grouped) const {
    return builder_.reshape(grouped, {groups_[0], groups_[1] * groups_[2], grouped.shape[3], 1});
  }
  [[nodiscard]] Value grouped(const Value& image) const { return builder_.reshape(image, with_pixels(image.shape[2])); }
  // With a copy for each channel, a kernel's loop runs over all channels at once.
  [[nodiscard]] Value for_channels(const Value& statistic) const {
    return image(for_later_kernels(builder_, plan::broadcast(statistic, with_pixels(1))));
  }
  [[nodiscard]] Value channel_sums(const Formula& formula, DType wide, Values images) const {
    return grouped(builder_.reduce(Prim::Add, pixels, formula, wide, std::move(images)));
  }

 private:
  [[nodiscard]] Shape with_pixels(std::int64_t count) const { return {groups_[0], groups_[1], groups_[2], count}; }

  Builder& builder_;
  Shape groups_;
};

}  // namespace

Value rough_mean(Builder& builder, Value x, AxisMask axes, DType wide) {
  static const Formula quotient(Prim::Divide);
  constexpr std::int64_t step = 16;
  for (std::size_t axis = 0; axis < x.shape.size(); ++axis) {
    if (!has_axis(axes, axis) || x.shape[axis] < step) continue;
    x.shape[axis] = ceil_div(x.shape[axis], step);
    x.strides[axis] *= step;
    break;
  }
  return builder.map(
      quotient, wide,
      {builder.reduce(Prim::Add, axes, Formula::copy(), wide, {x}), builder.constant(extent(x.shape, axes))});
}

Value for_later_kernels(Builder& builder, const Value& statistic) {
  const Value copy = builder.clone(statistic);
  builder.close_kernel(copy);
  return copy;
}

bool has_channels_innermost(const Value& groups) {
  const Shape& shape = groups.shape;
  const std::int64_t channels = shape[1] * shape[2];
  return groups.source == Value::Source::Storage && numel(shape) > 0 && channels > 1 && shape[3] > 1 &&
         same_layout(shape, groups.strides, {channels * shape[3], shape[2], 1, channels});
}

Values group_norm_by_channels(Builder& builder, const Value& x, const Value& weight, const Value& bias,
                              const Value& eps, DType dtype) {
  static const Formula difference(Prim::Subtract);
  static const Formula product(Prim::Multiply);
  static const Formula quotient(Prim::Divide);
  static const Formula squared("x, guess", "(x - guess) * (x - guess)");
  static const Formula large_squared("x, guess, least, shrink",
                                     "t = where(abs(x - guess) > least, x - guess, 0) * shrink; t * t");
  static const Formula corrected("guess, total, count", "guess + total / count");
  // A channel's variance, and the square of its distance from the group's mean.
  static const Formula spread("squares, total, guess, mean, count, unit",
                              "d = total / count; own = d * unit; apart = (guess - mean + d) * unit;"
                              "maximum(squares / count - own * own, 0) + apart * apart");
  static const Formula reciprocal_deviation("spreads, count, eps", "1 / sqrt(spreads / count + eps)");
  static const Formula guarded("scale, spreads, count, shrink",
                               "where(scale > 0, scale, shrink / sqrt(spreads / count))");
  static const Formula normalized("x, mean, gain, bias", "(x - mean) * gain + bias");
  const DType wide = widened(dtype);
  const Grouping grouping(builder, x.shape);
  const Value image = grouping.image(x);
  const Value count = builder.constant(x.shape[3]);
  const Value channels = builder.constant(x.shape[2]);
  const SquareRange range = square_range(wide);
  const Value shrink = builder.constant(range.shrink);

  const Value rough = rough_mean(builder, image, pixels, wide);
  const Value total = grouping.channel_sums(difference, wide, {image, rough});
  const Value squares = grouping.channel_sums(squared, wide, {image, rough});
  const Value large = grouping.channel_sums(large_squared, wide, {image, rough, builder.constant(range.least), shrink});
  const Value guess = grouping.grouped(rough);
  const Value mean = builder.map(
      quotient, wide, {builder.reduce(Prim::Add, members, corrected, wide, {guess, total, count}), channels});
  const auto spreads = [&](const Value& sums, const Value& unit) {
    return builder.reduce(Prim::Add, members, spread, wide, {sums, total, guess, mean, count, unit});
  };
  Value scale = builder.map(reciprocal_deviation, wide, {spreads(squares, builder.constant(1)), channels, eps});
  // Where the squares have overflowed, the large ones in another unit have not.
  if (x.dtype != float16) scale = builder.map(guarded, wide, {scale, spreads(large, shrink), channels, shrink});
  const Values parts{image, grouping.for_channels(mean),
                     grouping.for_channels(builder.map(product, wide, {scale, weight})),
                     bias.shape.empty() ? bias : builder.reshape(bias, {image.shape[1], 1, 1})};
  return {grouping.grouped(builder.map(normalized, dtype, parts)), mean, scale};
}

Values group_norm_gradients_by_channels(Builder& builder, const Values& inputs, DType dtype) {
  static const Formula product(Prim::Multiply);
  static const Formula projected("g, x, mean, scale", "g * ((x - mean) * scale)");
  static const Formula scaled_share("total, count, scale", "total / count * scale");
  static const Formula gradient("g, x, mean, scale, gain, level, slope",
                                "g * gain - level - (x - mean) * scale * slope");
  const DType wide = widened(dtype);
  const Shape& shape = inputs[1].shape;
  const Value& scale = inputs[3];
  const Value& weight = inputs[4];
  const Grouping grouping(builder, shape);
  Values parts{grouping.image(inputs[0]), grouping.image(inputs[1]), grouping.for_channels(inputs[2]),
               grouping.for_channels(scale)};
  const Value totals = grouping.channel_sums(Formula::copy(), wide, {parts[0]});
  const Value projections = grouping.channel_sums(projected, wide, parts);
  parts.push_back(grouping.for_channels(builder.map(product, wide, {scale, weight})));
  const Value count = builder.constant(shape[2] * shape[3]);
  for (const Value& sums : {totals, projections}) {
    const Value weighted = builder.reduce(Prim::Add, members, product, wide, {sums, weight});
    parts.push_back(grouping.for_channels(builder.map(scaled_share, wide, {weighted, count, scale})));
  }
  return {grouping.grouped(builder.map(gradient, dtype, std::move(parts))),
          builder.reduce(Prim::Add, axis_bit(0), projections), builder.reduce(Prim::Add, axis_bit(0), totals)};
}

}  // namespace frit::ops
