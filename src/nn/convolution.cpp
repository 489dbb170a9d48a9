#include "frit/nn/convolution.hpp"

#include "core/shape.hpp"
#include "core/text.hpp"
#include "nn/fan_in.hpp"

namespace frit::nn {
namespace {

// `shape` is the weight's before its second axis is divided among the groups.
template <class Layer, class Options>
void draw_filters(std::string_view name, Layer& layer, Shape shape, std::int64_t out_channels, const Options& given) {
  check_shape(name, shape);
  if (given.groups < 1 || shape[0] % given.groups != 0 || shape[1] % given.groups != 0)
    fail<ValueError>(name, ": ", given.groups, " groups do not divide ", shape[1], " and ", shape[0], " channels");
  shape[1] /= given.groups;
  const std::int64_t fan_in = extent(shape, ~axis_bit(0));
  layer.weight = by_fan_in(shape, fan_in, {given.dtype, given.device});
  if (given.bias) layer.bias = by_fan_in({out_channels}, fan_in, {given.dtype, given.device});
}

// What a transposed convolution along one of the last axes falls short of `wanted`.
std::int64_t missing_size(const Tensor& x, const Shape& filters, std::int64_t axis, std::int64_t stride,
                          std::int64_t padding, std::int64_t dilation, std::int64_t wanted) {
  return wanted - ((x.size(axis) - 1) * stride + (filters[filters.size() + axis] - 1) * dilation + 1 - 2 * padding);
}

}  // namespace

Conv1d::Conv1d(std::int64_t in_channels, std::int64_t out_channels, std::int64_t kernel_size,
               const Conv1dLayerOptions& given)
    : options{given.stride, given.padding, given.dilation, given.groups, given.padding_mode} {
  draw_filters("Conv1d", *this, {out_channels, in_channels, kernel_size}, out_channels, given);
}

Conv2d::Conv2d(std::int64_t in_channels, std::int64_t out_channels, Size2d kernel_size, const Conv2dLayerOptions& given)
    : options{given.stride, given.padding, given.dilation, given.groups, given.padding_mode} {
  draw_filters("Conv2d", *this, {out_channels, in_channels, kernel_size.height, kernel_size.width}, out_channels,
               given);
}

Conv3d::Conv3d(std::int64_t in_channels, std::int64_t out_channels, Size3d kernel_size, const Conv3dLayerOptions& given)
    : options{given.stride, given.padding, given.dilation, given.groups, given.padding_mode} {
  draw_filters("Conv3d", *this, {out_channels, in_channels, kernel_size.depth, kernel_size.height, kernel_size.width},
               out_channels, given);
}

ConvTranspose1d::ConvTranspose1d(std::int64_t in_channels, std::int64_t out_channels, std::int64_t kernel_size,
                                 const ConvTranspose1dLayerOptions& given)
    : options{given.stride, given.padding, given.output_padding, given.groups, given.dilation} {
  draw_filters("ConvTranspose1d", *this, {in_channels, out_channels, kernel_size}, out_channels, given);
}

ConvTranspose2d::ConvTranspose2d(std::int64_t in_channels, std::int64_t out_channels, Size2d kernel_size,
                                 const ConvTranspose2dLayerOptions& given)
    : options{given.stride, given.padding, given.output_padding, given.groups, given.dilation} {
  draw_filters("ConvTranspose2d", *this, {in_channels, out_channels, kernel_size.height, kernel_size.width},
               out_channels, given);
}

Tensor ConvTranspose1d::forward(const Tensor& x, std::int64_t output_size) const {
  ConvTranspose1dOptions sized = options;
  sized.output_padding = missing_size(x, weight.shape(), -1, sized.stride, sized.padding, sized.dilation, output_size);
  return conv_transpose1d(x, weight, bias, sized);
}

Tensor ConvTranspose2d::forward(const Tensor& x, Size2d output_size) const {
  const auto along = [&](std::int64_t axis, std::int64_t Size2d::* side) {
    return missing_size(x, weight.shape(), axis, options.stride.*side, options.padding.*side, options.dilation.*side,
                        output_size.*side);
  };
  ConvTranspose2dOptions sized = options;
  sized.output_padding = {along(-2, &Size2d::height), along(-1, &Size2d::width)};
  return conv_transpose2d(x, weight, bias, sized);
}

}  // namespace frit::nn
