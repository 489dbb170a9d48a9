
#include "frit/autocast.hpp"
#include "onnx/operators/quantization.hpp"
#include "onnx/operators/windows.hpp"

namespace frit::onnx::importer {
namespace {

Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, const Slides& s, std::int64_t groups) {
  const auto sides = [&](std::size_t i) { return PadWidth{s[i].before, s[i].after}; };
  if (s.size() == 1) return conv1d(x, weight, bias, {s[0].stride, {s[0].before, s[0].after}, s[0].dilation, groups});
  if (s.size() == 2) {
    return conv2d(x, weight, bias,
                  {{s[0].stride, s[1].stride}, {sides(0), sides(1)}, {s[0].dilation, s[1].dilation}, groups});
  }
  return conv3d(x, weight, bias,
                {{s[0].stride, s[1].stride, s[2].stride},
                 {sides(0), sides(1), sides(2)},
                 {s[0].dilation, s[1].dilation, s[2].dilation},
                 groups});
}

Slides slides_for(const NodeContext& c, const Tensor& x, const Tensor& weight) {
  if (x.ndim() < 3 || x.ndim() > 5 || weight.ndim() != x.ndim())
    fail<ShapeError>("needs an input and filters of one rank from 3 to 5, not shapes ", x.shape(), " and ",
                     weight.shape());
  return slides_over(c, part_of(weight.shape(), 2), part_of(x.shape(), 2));
}

Value run_conv(NodeContext& c) {
  const Tensor x = c[0];
  const Tensor weight = c[1];
  return convolve(x, weight, c.optional(2), slides_for(c, x, weight), c.integer("group", 1));
}

// Takes as many input channels at a time as keep the sums exact.
Tensor exact_convolution(const NodeContext& c, const Tensor& x, const Tensor& weight) {
  const Autocast off(std::nullopt);
  const Slides slides = slides_for(c, x, weight);
  const std::int64_t groups = positive("group", c.integer("group", 1));
  const std::int64_t at_once = exact_terms / numel(part_of(weight.shape(), 2));
  if (at_once == 0) fail<ShapeError>("frit supports windows of up to ", exact_terms, " elements, not ", weight.shape());
  const Tensor grouped =
      reshape(x, joined({x.size(0), groups, positive("the channels", weight.size(1))}, part_of(x.shape(), 2)));
  Tensor total = zeros({}, {int32});
  for (std::int64_t start = 0; start < weight.size(1); start += at_once) {
    const Slice channels{start, start + at_once};
    total =
        total + convolve(flatten(sliced(grouped, 2, channels), 1, 2), sliced(weight, 1, channels), {}, slides, groups)
                    .to(int32);
  }
  return total;
}

Value run_conv_integer(NodeContext& c) { return exact_convolution(c, centred(c, 0, 2, 1), centred(c, 1, 3, 0)); }

Value run_qlinear_conv(NodeContext& c) {
  Tensor sums = exact_convolution(c, centred(c, 0, 2, 1), centred(c, 3, 5, 0));
  if (c.has(8)) sums = sums + along(c[8], 1, sums.ndim());
  return requantized(sums, reshape(c[1], {}) * along(c[4], 1, sums.ndim()) / reshape(c[6], {}), c[7]);
}

// With no padding: zeros go between the elements, and the filters are turned around.
Tensor transposed_volumes(const Tensor& x, const Tensor& weight, Slides slides, std::int64_t groups) {
  Tensor spaced = x;
  for (std::int64_t axis = 2; axis < 5; ++axis) {
    Slide& slide = slides[axis - 2];
    std::vector<PadWidth> gaps(6);
    gaps[axis + 1].after = slide.stride - 1;
    spaced = flatten(pad(expand_dims(spaced, axis + 1), gaps), axis, axis + 1);
    spaced = sliced(spaced, axis, Slice{0, spaced.size(axis) - slide.stride + 1});
    slide = {slide.size, 1, slide.dilation, slide.span() - 1, slide.span() - 1};
  }
  const Tensor grouped = reshape(weight, joined({groups, weight.size(0) / groups}, part_of(weight.shape(), 1)));
  return convolve(spaced, flip(flatten(transpose(grouped, 1, 2), 0, 1), {2, 3, 4}), {}, slides, groups);
}

Value run_conv_transpose(NodeContext& c) {
  const Tensor x = c.ranked(0, 3, 5);
  const Tensor weight = c.ranked(1, x.ndim());
  const std::int64_t count = x.ndim() - 2;
  const std::int64_t groups = positive("group", c.integer("group", 1));
  Slides s = given_slides(c, part_of(weight.shape(), 2));
  Shape extra = sized("output_padding", c.integers("output_padding"), count, 0);
  Shape wanted = c.integers("output_shape");
  if (!wanted.empty())
    wanted = sized("output_shape", std::ssize(wanted) == x.ndim() ? part_of(wanted, 2) : wanted, count);
  const std::string_view mode = c.word("auto_pad");
  std::vector<PadWidth> margins(2);  // From the whole transpose to the result.
  bool is_plain = count < 3;
  for (std::int64_t i = 0; i < count; ++i) {
    if (!wanted.empty() || mode.starts_with("SAME")) {
      const std::int64_t stretched = product({x.size(2 + i), s[i].stride});
      const std::int64_t total =
          stretched - s[i].stride + s[i].span() + extra[i] - (wanted.empty() ? stretched : wanted[i]);
      s[i].before = total < 0 ? 0 : mode == "SAME_UPPER" ? total / 2 : total - total / 2;
      s[i].after = total - s[i].before;
    }
    margins.push_back({-s[i].before, extra[i] - s[i].after});
    extra[i] += s[i].before - s[i].after;
    is_plain = is_plain && extra[i] >= 0 && extra[i] < s[i].stride;
  }
  const auto transposed = [&](const Tensor& bias) {
    if (count == 1)
      return conv_transpose1d(x, weight, bias, {s[0].stride, s[0].before, extra[0], groups, s[0].dilation});
    return conv_transpose2d(x, weight, bias,
                            {{s[0].stride, s[1].stride},
                             {s[0].before, s[1].before},
                             {extra[0], extra[1]},
                             groups,
                             {s[0].dilation, s[1].dilation}});
  };
  if (is_plain) return transposed(c.optional(2));
  for (std::int64_t i = 0; i < count; ++i) s[i].before = extra[i] = 0;
  const Tensor result = crop_or_pad(count < 3 ? transposed({}) : transposed_volumes(x, weight, s, groups), margins);
  return c.has(2) ? result + along(c[2], 1, x.ndim()) : result;
}

Value run_causal_conv(NodeContext& c) {
  const Tensor x = c.ranked(0, 3);
  const Tensor weight = c.ranked(1, 3);
  const std::int64_t dilation = positive("dilation", c.integer("dilation", 1));
  const Shape state{x.size(0), x.size(1), product({weight.size(2) - 1, dilation})};
  if (c.has(3) && c.shape(3) != state) fail<ShapeError>("the state needs shape ", state, ", not ", c.shape(3));
  const Tensor whole = concat({c.has(3) ? c[3] : zeros(state, {x.dtype()}), x}, 2);
  c.set(1, sliced(whole, 2, Slice{x.size(2)}));
  if (x.numel() == 0) return x;
  const Tensor result =
      conv1d(wide(whole), wide(weight), c.has(2) ? wide(c[2]) : Tensor(), {.dilation = dilation, .groups = x.size(1)});
  return (c.word("activation", "none") == "none" ? result : silu(result)).to(x.dtype());
}

// Each element is added where the windows of an image's positions say that it came from.
Value run_col2im(NodeContext& c) {
  const Tensor columns = c.ranked(0, 3);
  const Shape image = c.read_integers(1);
  const Shape block = sized("block_shape", c.read_integers(2), std::ssize(image));
  const std::int64_t pixels = product(image);
  const Tensor windows = windows_of(reshape(arange(pixels), image), given_slides(c, block), pixels);
  const Tensor places = flatten(transpose(reshape(windows, {columns.size(2), product(block)})));
  const Shape planes{columns.size(0), columns.size(1) / product(block)};
  const Tensor source = reshape(columns, joined(planes, {places.numel()}));
  const Tensor sums = scatter_reduce(zeros(joined(planes, {pixels + 1}), {columns.dtype()}), 2,
                                     broadcast_to(places, source.shape()), source, ScatterReduction::Sum);
  return reshape(sliced(sums, 2, Slice{0, pixels}), joined(planes, image));
}

constexpr std::string_view convolving =
    "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape pads strides";

constexpr Operator table[]{
    {"CausalConvWithState", run_causal_conv, 2, 4, "activation=none|silu|swish dilation", Layer},
    {"Col2Im", run_col2im, 3, 3, "dilations pads strides", 0, 0b110},
    {"Conv", run_conv, 2, 3, convolving, Layer},
    {"ConvInteger", run_conv_integer, 2, 4, convolving},
    {"ConvTranspose", run_conv_transpose, 2, 3,
     "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape output_padding output_shape pads "
     "strides",
     Layer},
    {"QLinearConv", run_qlinear_conv, 8, 9, convolving},
};

}  // namespace

Operators convolution_operators() { return table; }

}  // namespace frit::onnx::importer
