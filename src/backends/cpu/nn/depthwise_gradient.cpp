// oneDNN pads each group of a wide depthwise filter to 16 x 16 channels, in time and in memory. Here vectors run over
// the channels of channels-last images, and each band of rows has sums of its own.
#include "backends/cpu/nn/depthwise_gradient.hpp"

#include <algorithm>

#include "backends/cpu/targets.hpp"
#include "backends/cpu/threads.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/nn/depthwise_gradient.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using D = hn::ScalableTag<float>;
constexpr std::int64_t lanes = hn::MaxLanes(D());

// Adds the products of `pixels` pairs of pixels to `sums`, for `channels` channels.
void add_products(const float* left, std::int64_t left_pitch, const float* right, std::int64_t right_pitch,
                  std::int64_t pixels, std::int64_t channels, float* sums) {
  const D d;
  std::int64_t c = 0;
  for (; c + 4 * lanes <= channels; c += 4 * lanes) {
    std::array<hn::Vec<D>, 4> row{hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    for (std::int64_t x = 0; x < pixels; ++x) {
      const float* const a = left + x * left_pitch + c;
      const float* const b = right + x * right_pitch + c;
      for (int i = 0; i < 4; ++i) row[i] = hn::MulAdd(hn::LoadU(d, a + i * lanes), hn::LoadU(d, b + i * lanes), row[i]);
    }
    for (int i = 0; i < 4; ++i)
      hn::StoreU(hn::Add(row[i], hn::LoadU(d, sums + c + i * lanes)), d, sums + c + i * lanes);
  }
  for (; c < channels; c += lanes) {
    const auto count = static_cast<std::size_t>(channels - c);
    auto row = hn::Zero(d);
    for (std::int64_t x = 0; x < pixels; ++x)
      row = hn::MulAdd(hn::LoadN(d, left + x * left_pitch + c, count), hn::LoadN(d, right + x * right_pitch + c, count),
                       row);
    hn::StoreN(hn::Add(row, hn::LoadN(d, sums + c, count)), d, sums + c, count);
  }
}

// Adds what one row of the output gradient gives to `sums`, which is [taps, all channels], for `channels` of them.
void add_row(const kernel::Convolution& op, const float* gradient, const float* input, std::int64_t row,
             std::int64_t channels, float* sums) {
  const kernel::Window& window = op.window;
  const std::int64_t pitch = op.groups;
  const std::int64_t width = op.input[3];
  const std::int64_t stride = window.stride[1];
  for (std::int64_t i = 0; i < window.size[0]; ++i) {
    const std::int64_t y = row % op.output[2] * window.stride[0] + i * window.dilation[0] - window.pad_before[0];
    if (y < 0 || y >= op.input[2]) continue;
    const std::int64_t line = (row / op.output[2] * op.input[2] + y) * width;
    for (std::int64_t j = 0; j < window.size[1]; ++j) {
      const std::int64_t shift = j * window.dilation[1] - window.pad_before[1];
      const std::int64_t first = shift < 0 ? ceil_div(-shift, stride) : 0;
      const std::int64_t end = std::min(op.output[3], ceil_div(std::max<std::int64_t>(width - shift, 0), stride));
      if (first >= end) continue;
      add_products(gradient + (row * op.output[3] + first) * pitch, pitch,
                   input + (line + first * stride + shift) * pitch, stride * pitch, end - first, channels,
                   sums + (i * window.size[1] + j) * pitch);
    }
  }
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(add_row);

class DepthwiseGradient final : public HeavyKernel {
 public:
  DepthwiseGradient(const kernel::Convolution& op, int threads)
      : op_(op),
        taps_(op.weight[2] * op.weight[3]),
        rows_(op.output[0] * op.output[2]),
        blocks_(ceil_div(op.groups, block_channels)),
        bands_(std::clamp<std::int64_t>(rows_ / least_band_rows, 1, ceil_div(wanted_items, blocks_))),
        threads_(threads_for(numel(op.output) * taps_ / 8, threads)) {}

  [[nodiscard]] std::int64_t workspace_bytes() const override { return 4 * bands_ * taps_ * op_.groups; }

  void run(const HeavyArgs& args) const override {
    const std::int64_t channels = op_.groups;
    auto* const sums = reinterpret_cast<float*>(args.workspace);
    std::fill_n(sums, bands_ * taps_ * channels, 0.0F);
    parallel_for(bands_ * blocks_, threads_, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t item = begin; item < end; ++item) {
        const std::int64_t band = item / blocks_;
        const std::int64_t first = item % blocks_ * block_channels;
        for (std::int64_t row = rows_ * band / bands_; row < rows_ * (band + 1) / bands_; ++row) {
          HWY_DYNAMIC_DISPATCH(add_row)(op_, reinterpret_cast<const float*>(args.inputs[0]) + first,
                                        reinterpret_cast<const float*>(args.inputs[1]) + first, row,
                                        std::min(block_channels, channels - first),
                                        sums + band * taps_ * channels + first);
        }
      }
    });
    for (std::int64_t band = 1; band < bands_; ++band)
      std::transform(sums, sums + taps_ * channels, sums + band * taps_ * channels, sums, std::plus());
    auto* const result = reinterpret_cast<float*>(args.results[0]);
    for (std::int64_t c = 0; c < channels; ++c) {
      for (std::int64_t tap = 0; tap < taps_; ++tap) result[c * taps_ + tap] = sums[tap * channels + c];
    }
  }

 private:
  // The bands depend on the shape alone, so the number of threads does not change the result.
  static constexpr std::int64_t block_channels = 256;
  static constexpr std::int64_t least_band_rows = 8;
  static constexpr std::int64_t wanted_items = 64;

  kernel::Convolution op_;
  std::int64_t taps_, rows_, blocks_, bands_;
  int threads_;
};

}  // namespace

std::unique_ptr<HeavyKernel> make_depthwise_gradient(const kernel::Convolution& op, int threads) {
  return std::make_unique<DepthwiseGradient>(op, threads);
}

}  // namespace frit::cpu
#endif
