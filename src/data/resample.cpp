#include "data/resample.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "frit/ops.hpp"
#include "ops/host.hpp"
#include "kernel/backend.hpp"

namespace frit::data {
namespace {

// A triangle, or Keys's cubic with a = -1/2.
double filter(Interpolation interpolation, double distance) {
  const double x = std::abs(distance);
  if (interpolation == Interpolation::Bilinear) return std::max(1 - x, 0.0);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

Taps<double> taps_for(std::int64_t from, std::int64_t to, Interpolation interpolation) {
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double stretch = std::max(step, 1.0);
  const double reach = (interpolation == Interpolation::Bilinear ? 1 : 2) * stretch;
  const auto centre = [&](std::int64_t position) { return (static_cast<double>(position) + 0.5) * step; };
  const auto edge = [&](double place) {
    return std::clamp<std::int64_t>(static_cast<std::int64_t>(std::floor(place + 0.5)), 0, from);
  };
  Taps<double> taps;
  for (std::int64_t i = 0; i < to; ++i)
    taps.count = std::max(taps.count, edge(centre(i) + reach) - edge(centre(i) - reach));
  taps.weights.resize(to * taps.count);
  for (std::int64_t i = 0; i < to; ++i) {
    const std::int64_t begin = edge(centre(i) - reach);
    const std::int64_t first = taps.first.emplace_back(std::min(begin, from - taps.count));
    const std::span weights(&taps.weights[i * taps.count], taps.count);
    double total = 0;
    for (std::int64_t at = begin; at < edge(centre(i) + reach); ++at)
      total += weights[at - first] = filter(interpolation, (static_cast<double>(at) - centre(i) + 0.5) * (1 / stretch));
    for (double& weight : weights) weight /= total;
  }
  return taps;
}

Taps<std::int32_t> fixed_point(Taps<double> taps) {
  std::vector<std::int32_t> weights(taps.weights.size());
  std::ranges::transform(taps.weights, weights.begin(), [](double weight) {
    return static_cast<std::int32_t>(std::lround(weight * (1 << weight_bits)));
  });
  return {taps.count, std::move(taps.first), std::move(weights)};
}

// `image` is uint8 `[channels, height, width]` with any strides. The result has its channels last in memory.
Tensor resample_bytes(const Tensor& image, Size2d size, Interpolation interpolation) {
  const std::int64_t channels = image.size(0);
  const std::int64_t height = image.size(1);
  const std::int64_t width = image.size(2);
  const ops::HostView source = ops::host_view(image);
  const std::int64_t channel_step = source.strides[0];
  const std::int64_t column_step = source.strides[2];
  const bool packed = column_step == channels && (channels == 1 || channel_step == 1);
  const std::int64_t row_bytes = size.width * channels;

  const Taps<std::int32_t> across = fixed_point(taps_for(width, size.width, interpolation));
  std::vector<std::uint8_t> row(width * channels + row_slack);
  const ops::Blank narrowed({height * row_bytes + row_slack}, uint8);
  auto* const rows = reinterpret_cast<std::uint8_t*>(narrowed.data);
  for (std::int64_t y = 0; y < height; ++y) {
    const auto* const start = reinterpret_cast<const std::uint8_t*>(source.first) + y * source.strides[1];
    std::uint8_t* next = row.data();
    if (packed) std::memcpy(next, start, width * channels);
    for (std::int64_t x = 0; !packed && x < width; ++x) {
      for (std::int64_t c = 0; c < channels; ++c) *next++ = start[x * column_step + c * channel_step];
    }
    resample_row(row.data(), channels, across, rows + y * row_bytes);
  }

  const Taps<std::int32_t> down = fixed_point(taps_for(height, size.height, interpolation));
  const ops::Blank result({size.height, size.width, channels}, uint8);
  for (std::int64_t y = 0; y < size.height; ++y) {
    blend_rows(rows + down.first[y] * row_bytes, row_bytes, &down.weights[y * down.count], down.count,
               reinterpret_cast<std::uint8_t*>(result.data) + y * row_bytes);
  }
  return permute_dims(result.tensor, {2, 0, 1});
}

// The last axis at another size, as tensor operations. A product with a whole matrix would spread NaN over the row.
Tensor resample_last_axis(const Tensor& image, std::int64_t size, Interpolation interpolation) {
  if (image.size(-1) == size) return image;
  const Taps<double> taps = taps_for(image.size(-1), size, interpolation);
  const Device device = image.device();
  const Tensor places = asarray(taps.first, {size, 1}, {.device = device}) + arange(taps.count, {.device = device});
  const Tensor neighbours = take(image, places, -1);
  if (image.dtype() == uint8) {
    const Tensor weights = asarray(fixed_point(taps).weights, places.shape(), {.device = device});
    const Tensor sums = sum(neighbours.to(int32) * weights, -1) + (1 << (weight_bits - 1));
    return clip(floor_divide(sums, 1 << weight_bits), 0, 255).to(uint8);
  }
  const Tensor weights = asarray(taps.weights, places.shape(), {result_type(image.dtype(), float32), device});
  return sum(where(weights == 0, 0, neighbours * weights), -1);
}

}  // namespace

Tensor resample(const Tensor& image, Size2d size, Interpolation interpolation) {
  if (image.size(-2) == size.height && image.size(-1) == size.width) return image;
  // Widening a tall strip before shortening it would take far more memory than the result. Pillow draws this line too.
  if (image.size(-2) > 100 * image.size(-1) && size.height < image.size(-2))
    return transpose(resample(transpose(image), {size.width, size.height}, interpolation));
  if (image.dtype() == uint8 && kernel::is_in_host_memory(image.device()) && image.ndim() == 3 && image.size(0) > 0)
    return resample_bytes(image, size, interpolation);
  const Tensor narrowed = resample_last_axis(image, size.width, interpolation);
  return transpose(resample_last_axis(transpose(narrowed), size.height, interpolation)).to(image.dtype());
}

}  // namespace frit::data
