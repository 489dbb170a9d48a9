#include "data/resample.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "frit/ops.hpp"
#include "kernel/backend.hpp"
#include "ops/runtime/host.hpp"

namespace frit::data {
namespace {

detail::Resampling resampling_for(std::int64_t from, std::int64_t to, Interpolation interpolation) {
  const double step = static_cast<double>(from) / static_cast<double>(to);
  return detail::antialiased(from, to, step, interpolation != Interpolation::Bilinear);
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

  const Taps<std::int32_t> across = fixed_point(taps_of(resampling_for(width, size.width, interpolation)));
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

  const Taps<std::int32_t> down = fixed_point(taps_of(resampling_for(height, size.height, interpolation)));
  const ops::Blank result({size.height, size.width, channels}, uint8);
  for (std::int64_t y = 0; y < size.height; ++y) {
    blend_rows(rows + down.first[y] * row_bytes, row_bytes, &down.weights[y * down.count], down.count,
               reinterpret_cast<std::uint8_t*>(result.data) + y * row_bytes);
  }
  return permute_dims(result.tensor, {2, 0, 1});
}

// The last axis at another size, as tensor operations.
Tensor resample_last_axis(const Tensor& image, std::int64_t size, Interpolation interpolation) {
  if (image.size(-1) == size) return image;
  const detail::Resampling resampling = resampling_for(image.size(-1), size, interpolation);
  if (image.dtype() != uint8) return resample_axis(image, image.ndim() - 1, resampling);
  const Taps<double> taps = taps_of(resampling);
  const Tensor weights = asarray(fixed_point(taps).weights, {size, taps.count}, {.device = image.device()});
  const Tensor sums = sum(neighbours_of(image, -1, taps).to(int32) * weights, -1) + (1 << (weight_bits - 1));
  return clip(floor_divide(sums, 1 << weight_bits), 0, 255).to(uint8);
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
