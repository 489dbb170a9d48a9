// Top-p needs no threshold. If the race's winner has too much weight above it, the race is run again among the tokens
// above it, which leaves the others' times as they were.
#include "kernel/routines/sampling.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "backends/cpu/routines.hpp"
#include "backends/cpu/targets.hpp"
#include "backends/cpu/threads.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/nn/sampling.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/contrib/sort/vqsort.h>
#include <hwy/highway.h>

#include "backends/cpu/fused/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using kernel::SamplingRow;

using Floats = hn::CappedTag<float, 16>;
using Words = hn::RebindToUnsigned<Floats>;
constexpr Floats d;
constexpr std::int64_t lanes = hn::MaxLanes(d);
constexpr float infinity = std::numeric_limits<float>::infinity();

// MurmurHash3's finalizer.
HWY_INLINE hn::Vec<Words> mixed(hn::Vec<Words> bits) {
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<16>(bits)), hn::Set(Words(), 0x85ebca6b));
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<13>(bits)), hn::Set(Words(), 0xc2b2ae35));
  return hn::Xor(bits, hn::ShiftRight<16>(bits));
}

struct Row {
  const float* logits;
  std::int64_t size;
  SamplingRow settings;
  float* scratch;  // With room for a vector past the row's size.
  float highest = -infinity;

  [[nodiscard]] std::int32_t choose() {
    if (!find_highest()) return -1;
    if (settings.scale == 0) return first_highest();
    const float lowest = settings.top_k > 0 && settings.top_k < size ? kth_highest() : -infinity;
    weigh(lowest);
    std::int32_t winner = race(lowest);
    if (settings.top_p > 1) return winner;
    const double allowed = settings.top_p * weight_above(-infinity);
    while (logits[winner] < highest && weight_above(logits[winner]) >= allowed)
      winner = race(std::nextafter(logits[winner], infinity));
    return winner;
  }

  [[nodiscard]] HWY_INLINE hn::Vec<Floats> at(std::int64_t i) const {
    return HWY_LIKELY(i + lanes <= size) ? hn::LoadU(d, logits + i)
                                         : hn::LoadNOr(hn::Set(d, -infinity), d, logits + i, size - i);
  }
  [[nodiscard]] HWY_INLINE hn::Vec<Floats> depth_of(hn::Vec<Floats> x) const {
    return hn::Mul(hn::Sub(hn::Set(d, highest), x), hn::Set(d, settings.scale));
  }

  // False if there is a NaN, or the highest is not finite.
  bool find_highest() {
    auto top = hn::Set(d, -infinity);
    auto unordered = hn::MaskFalse(d);
    for (std::int64_t i = 0; i < size; i += lanes) {
      const auto x = at(i);
      top = hn::Max(top, x);
      unordered = hn::Or(unordered, hn::IsNaN(x));
    }
    highest = hn::ReduceMax(d, top);
    return hn::AllFalse(d, unordered) && std::isfinite(highest);
  }

  [[nodiscard]] std::int32_t first_highest() const {
    for (std::int64_t i = 0;; i += lanes) {
      const std::intptr_t lane = hn::FindFirstTrue(d, hn::Eq(at(i), hn::Set(d, highest)));
      if (lane >= 0) return static_cast<std::int32_t>(i + lane);
    }
  }

  // Collects what lies above a bound, and raises the bound whenever it has a few more than k.
  [[nodiscard]] float kth_highest() const {
    const auto k = static_cast<std::size_t>(settings.top_k);
    float bound = -infinity;
    std::size_t count = 0;
    for (std::int64_t i = 0; i < size; i += lanes) {
      const auto x = at(i);
      const auto above = hn::Gt(x, hn::Set(d, bound));
      if (!hn::AllFalse(d, above)) count += hn::CompressStore(x, above, d, scratch + count);
      if (count >= (i + lanes < size ? 2 * k + 128 : k)) {
        hwy::VQSelect(scratch, count, k - 1, hwy::SortDescending());
        bound = scratch[k - 1];
        count = k;
      }
    }
    return bound;
  }

  // Leaves the weights in the scratch memory.
  void weigh(float lowest) const {
    const Row row = *this;  // No store can change a copy.
    const auto decay = hn::Set(d, static_cast<float>(-SamplingRow::depth_bits * std::numbers::ln2));
    for (std::int64_t i = 0; i < row.size; i += lanes) {
      const auto x = row.at(i);
      const auto depth = row.depth_of(x);
      const auto kept = hn::And(hn::Ge(x, hn::Set(d, lowest)), hn::Lt(depth, hn::Set(d, SamplingRow::deepest)));
      auto weights = hn::Zero(d);
      if (!hn::AllFalse(d, kept))
        weights = hn::IfThenElseZero(kept, math::exp(hn::IfThenElseZero(kept, hn::Mul(depth, decay))));
      hn::StoreU(weights, d, row.scratch + i);
    }
  }

  [[nodiscard]] double weight_above(float logit) const {
    constexpr std::int64_t block = 32 * lanes;  // So short a sum is accurate in floats.
    double total = 0;
    for (std::int64_t start = 0; start < size; start += block) {
      auto sum = hn::Zero(d);
      for (std::int64_t i = start; i < std::min(size, start + block); i += lanes)
        sum = hn::Add(sum, hn::IfThenElseZero(hn::Gt(at(i), hn::Set(d, logit)), hn::LoadU(d, scratch + i)));
      total += hn::ReduceSum(d, sum);
    }
    return total;
  }

  // A time is at least u / weight, so few tokens need the logarithm.
  [[nodiscard]] std::int32_t race(float lowest) const {
    float best = hwy::HighestValue<float>();
    std::int64_t winner = 0;
    for (std::int64_t i = 0; i < size; i += lanes) {
      const auto x = at(i);
      const auto runs = hn::And(hn::Ge(x, hn::Set(d, lowest)), hn::Le(depth_of(x), hn::Set(d, settings.most_depth)));
      if (hn::AllFalse(d, runs)) continue;
      const auto ids = hn::Add(hn::Iota(Words(), 0), hn::Set(Words(), static_cast<std::uint32_t>(i)));
      const auto once = mixed(hn::Xor(ids, hn::Set(Words(), settings.keys[0])));
      const auto bits = hn::ConvertTo(d, mixed(hn::Add(once, hn::Set(Words(), settings.keys[1]))));
      const auto u = hn::MulAdd(bits, hn::Set(d, 0x1p-32F), hn::Set(d, 0x1p-33F));
      const auto may_win = hn::And(runs, hn::Lt(u, hn::Mul(hn::LoadU(d, scratch + i), hn::Set(d, best))));
      if (HWY_LIKELY(hn::AllFalse(d, may_win))) continue;
      std::array<float, lanes> draws;
      hn::StoreU(hn::IfThenElseZero(may_win, u), d, draws.data());
      for (std::int64_t lane = 0; lane < lanes; ++lane) {
        if (draws[lane] == 0) continue;
        const float time = -std::log1p(-std::min(draws[lane], 1 - 0x1p-24F)) / scratch[i + lane];
        if (time < best) std::tie(best, winner) = std::pair(time, i + lane);
      }
    }
    return static_cast<std::int32_t>(winner);
  }
};

std::int32_t sample_row(const float* logits, std::int64_t size, const SamplingRow& settings, float* scratch) {
  return Row{logits, size, settings, scratch}.choose();
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(sample_row);

class SamplingKernel final : public HeavyKernel {
 public:
  SamplingKernel(const Shape& logits, int threads)
      : rows_(logits[0]),
        size_(logits[1]),
        pitch_(round_up(size_, 16) + 16),
        threads_(static_cast<int>(std::min<std::int64_t>(threads_for(2 * rows_ * size_, threads), rows_))) {}

  [[nodiscard]] std::int64_t workspace_bytes() const override { return 4 * pitch_ * threads_; }

  void run(const HeavyArgs& args) const override {
    const auto* logits = reinterpret_cast<const float*>(args.inputs[0]);
    const auto* settings = reinterpret_cast<const kernel::SamplingRow*>(args.inputs[1]);
    auto* tokens = reinterpret_cast<std::int32_t*>(args.results[0]);
    parallel_for(threads_, threads_, [&](std::int64_t member, std::int64_t end) {
      float* scratch = reinterpret_cast<float*>(args.workspace) + member * pitch_;
      for (std::int64_t row = rows_ * member / threads_; row < rows_ * end / threads_; ++row)
        tokens[row] = HWY_DYNAMIC_DISPATCH(sample_row)(logits + row * size_, size_, settings[row], scratch);
    });
  }

 private:
  std::int64_t rows_, size_, pitch_;
  int threads_;
};

}  // namespace

std::unique_ptr<HeavyKernel> make_sampling(const kernel::Routine& op, int threads) {
  return std::make_unique<SamplingKernel>(op.shapes[0], threads);
}

}  // namespace frit::cpu
#endif
