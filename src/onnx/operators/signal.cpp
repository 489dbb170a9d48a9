// Windows and Fourier transforms.
#include <cmath>
#include <numbers>

#include "frit/fft.hpp"
#include "onnx/operators/common.hpp"

namespace frit::onnx::importer {
namespace {

constexpr double turn = 2 * std::numbers::pi;
constexpr std::int64_t most_bands = 8192;

DType output_dtype(const NodeContext& c) { return c.element("output_datatype", element_of(float32)).dtype; }

// a - b cos(t) + d cos(2 t)
Tensor cosine_window(const NodeContext& c, double a, double b, double d = 0) {
  const std::int64_t size = product({c.read_integer(0)});
  const auto period = static_cast<double>(c.flag("periodic", true) ? size : size - 1);
  const Tensor angles = arange(size, {widest_float()}) * (turn / period);
  return (a - b * cos(angles) + d * cos(angles * 2)).to(output_dtype(c));
}

Value run_hamming(NodeContext& c) {
  if (c.opset() < 29) return cosine_window(c, 25.0 / 46, 21.0 / 46);
  return cosine_window(c, c.real("alpha", 0.54F), c.real("beta", 0.46F));
}

// Triangles between bins that are evenly spaced on the mel scale.
Value run_mel_weights(NodeContext& c) {
  const std::int64_t bands = positive("num_mel_bins", c.read_integer(0));
  const std::int64_t length = positive("dft_length", c.read_integer(1));
  if (bands > most_bands) fail<ValueError>("frit supports up to ", most_bands, " bands, not ", bands);
  const auto mel = [&](std::size_t input) { return std::log1p(c.read_number(input).as<double>() / 700); };
  const double low = mel(3);
  const double step = (mel(4) - low) / static_cast<double>(bands + 2);
  const double bins_per_hertz = (static_cast<double>(length) + 1) / c.read_number(2).as<double>();
  std::vector<float> edges(bands + 2);
  for (std::size_t i = 0; i < edges.size(); ++i)
    edges[i] = static_cast<float>(std::floor(700 * std::expm1(low + step * static_cast<double>(i)) * bins_per_hertz));
  const Tensor all = asarray(edges);
  const Tensor first = all[Slice{0, -2}];
  const Tensor peak = all[Slice{1, -1}];
  const Tensor last = all[Slice{2}];
  const Tensor bins = expand_dims(arange(length / 2 + 1, {float32}), 1);
  const Tensor slopes =
      where(bins < peak, (bins - first) / maximum(peak - first, 1), (last - bins) / maximum(last - peak, 1));
  return where(bins == peak, 1, maximum(slopes, 0)).to(output_dtype(c));
}

// Of signals [..., samples, 1 or 2], the terms [..., count, 1 or 2] of a transform over `length`.
Tensor transformed(const Tensor& signals, std::int64_t length, bool one_sided, bool inverse) {
  if (signals.size(-1) != 1 && signals.size(-1) != 2)
    fail<ShapeError>("the last axis needs size 1 or 2, not ", signals.size(-1));
  Tensor x = sliced(signals, -1, 0);
  if (signals.size(-1) == 2) x = make_complex(x, sliced(signals, -1, 1));
  if (inverse && one_sided) return expand_dims(fft::irfft(x, {length}), -1);
  if (one_sided && !is_complex(x.dtype())) {
    x = fft::rfft(x, {length});
  } else {
    x = inverse ? fft::ifft(x, {length}) : fft::fft(x, {length});
    if (one_sided) x = sliced(x, -1, Slice{0, length / 2 + 1});
  }
  return stack({real(x), imag(x)}, -1);
}

Value run_dft(NodeContext& c) {
  const Tensor given = c.ranked(0, 2, max_rank);
  const std::int64_t axis =
      axis_in(c.has(2) ? c.read_integer(2) : c.integer("axis", c.opset() < 20 ? 1 : -2), given.ndim());
  if (axis == given.ndim() - 1) fail<AxisError>("the last axis holds the real and imaginary parts");
  const Tensor x = moveaxis(given, axis, -2);
  const bool inverse = c.flag("inverse");
  const bool one_sided = c.flag("onesided");
  const std::int64_t usual = inverse && one_sided ? 2 * (x.size(-2) - 1) : x.size(-2);
  const std::int64_t length = positive("the length", c.has(1) ? c.read_integer(1) : usual);
  const Tensor result = transformed(x, length, one_sided, inverse);
  return moveaxis(result, -2, axis).to(given.dtype());
}

Value run_stft(NodeContext& c) {
  const Tensor x = c.rank(0) == 2 ? expand_dims(c[0], 2) : c.ranked(0, 3);
  const std::int64_t length = positive("frame_length", c.has(3)   ? c.read_integer(3)
                                                       : c.has(2) ? numel(c.shape(2))
                                                                  : x.size(1));
  const std::int64_t step = std::min(positive("frame_step", c.read_integer(1)), x.size(1));
  Tensor frames = transpose(unfold(wide(x), 1, length, step));
  if (c.has(2)) frames = frames * reshape(c[2], {length, 1});
  return transformed(frames, length, c.flag("onesided", true), false).to(x.dtype());
}

constexpr Operator table[]{
    {"BlackmanWindow", [](NodeContext& c) -> Value { return cosine_window(c, 0.42, 0.5, 0.08); }, 1, 1,
     "output_datatype periodic", Folds, 0b1},
    {"DFT", run_dft, 1, 3, "axis inverse onesided", 0, 0b110},
    {"HammingWindow", run_hamming, 1, 1, "alpha beta output_datatype periodic", Folds, 0b1},
    {"HannWindow", [](NodeContext& c) -> Value { return cosine_window(c, 0.5, 0.5); }, 1, 1, "output_datatype periodic",
     Folds, 0b1},
    {"MelWeightMatrix", run_mel_weights, 5, 5, "output_datatype", Folds, 0b11111},
    {"STFT", run_stft, 2, 4, "onesided", 0, 0b1010},
};

}  // namespace

Operators signal_operators() { return table; }

}  // namespace frit::onnx::importer
