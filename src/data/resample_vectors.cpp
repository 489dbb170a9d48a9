#include "data/resample.hpp"

// A pixel fills four lanes, so targets beyond AVX2 and NEON would add only build time.
#define HWY_DISABLED_TARGETS                                                                                  \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE | \
   HWY_NEON_BF16 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "data/resample_vectors.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace frit::data::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// One vector of the weighted sum of `count` runs of bytes, which are `step` apart.
template <class Lanes>
HWY_INLINE void weigh(Lanes lanes, const std::uint8_t* source, std::int64_t step, const std::int32_t* weights,
                      std::int64_t count, std::uint8_t* target) {
  const hn::Rebind<std::uint8_t, Lanes> bytes;
  auto sum = hn::Set(lanes, 1 << (weight_bits - 1));
  for (std::int64_t tap = 0; tap < count; ++tap, source += step)
    sum = hn::MulAdd(hn::PromoteTo(lanes, hn::LoadU(bytes, source)), hn::Set(lanes, weights[tap]), sum);
  hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<weight_bits>(sum)), bytes, target);
}

// Lanes beyond a pixel's channels hold rubbish, which the next pixel overwrites.
void scale_row(const std::uint8_t* row, std::int64_t channels, const Taps<std::int32_t>& taps, std::uint8_t* target) {
  const hn::CappedTag<std::int32_t, row_slack> lanes;
  const std::int64_t count = taps.count;
  const std::int32_t* weights = taps.weights.data();
  for (const std::int64_t first : taps.first) {
    for (std::int64_t c = 0; c < channels; c += hn::Lanes(lanes))
      weigh(lanes, row + first * channels + c, channels, weights, count, target + c);
    weights += count;
    target += channels;
  }
}

void sum_rows(const std::uint8_t* rows, std::int64_t bytes, const std::int32_t* weights, std::int64_t count,
              std::uint8_t* target) {
  const hn::ScalableTag<std::int32_t> lanes;
  const auto width = static_cast<std::int64_t>(hn::Lanes(lanes));
  std::int64_t at = 0;
  for (; at + width <= bytes; at += width) weigh(lanes, rows + at, bytes, weights, count, target + at);
  for (; at < bytes; ++at) weigh(hn::CappedTag<std::int32_t, 1>(), rows + at, bytes, weights, count, target + at);
}

}  // namespace
}  // namespace frit::data::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::data {

HWY_EXPORT(scale_row);
HWY_EXPORT(sum_rows);

void resample_row(const std::uint8_t* row, std::int64_t channels, const Taps<std::int32_t>& taps,
                  std::uint8_t* target) {
  HWY_DYNAMIC_DISPATCH(scale_row)(row, channels, taps, target);
}

void blend_rows(const std::uint8_t* rows, std::int64_t bytes, const std::int32_t* weights, std::int64_t count,
                std::uint8_t* target) {
  HWY_DYNAMIC_DISPATCH(sum_rows)(rows, bytes, weights, count, target);
}

}  // namespace frit::data
#endif
