// Each group of activations becomes 16-bit integers with a scale of its own, since a processor multiplies and adds
// twice as many of those as of floats. The codes go from memory to the multiplier by way of a shift and a mask.
#define FRIT_WITH_VNNI
#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "backends/cpu/heavy.hpp"
#include "backends/cpu/matmul/quantized_panels.hpp"
#include "backends/cpu/targets.hpp"
#include "backends/cpu/threads.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/matmul/quantized_matmul.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "backends/cpu/matmul/quantized-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

using namespace quantized;

// As many rows as leave a few registers beside their sums.
constexpr std::int64_t strip_rows = vectors == 1 ? 12 : (HWY_ARCH_X86 ? 10 : 20) / vectors;
constexpr std::int64_t words_ahead = 128;  // How far along the rows their codes are prefetched.

// The product of a few rows with one tile of the weights.
struct Strip {
  const QuantizedMatmul& op;
  Activations x;
  Tile weights;
  float* result;
  std::int64_t columns;
};

// A strip's present 256 steps of one of GGUF's formats, in the form that the loop over them takes.
struct Decoded {
  HWY_ALIGN std::array<float, 16 * tile> scales;
  HWY_ALIGN std::array<float, strip_rows * tile> offset_totals;  // Of all steps so far.
  HWY_ALIGN std::array<std::int32_t, 64 * tile> bytes;           // For codes of 5 or 6 bits.
};

// Returns the number of groups in the block.
HWY_NOINLINE std::int64_t decode(const Strip& strip, std::int64_t block, std::int64_t rows, Decoded& decoded) {
  const QuantizedMatmul& op = strip.op;
  const std::int64_t first_unit = 8 * block, all_units = op.k / 32,
                     units = std::min<std::int64_t>(8, all_units - first_unit);
  if (op.has_offsets()) {  // A group then is a unit.
    const Floats floats;
    decode_factors(op, strip.weights.scales, block, units, 1, decoded.scales.data());
    HWY_UNROLL(1)
    for (std::int64_t i = 0; i < rows * tile; i += lanes) {
      const Group* groups = strip.x.groups + i / tile * all_units + first_unit;
      auto total = block == 0 ? hn::Zero(floats) : hn::Load(floats, &decoded.offset_totals[i]);
      for (std::int64_t unit = 0; unit < units; ++unit)
        total = hn::NegMulAdd(hn::Load(floats, &decoded.scales[unit * tile + i % tile]),
                              hn::Set(floats, groups[unit].negated_total), total);
      hn::Store(total, floats, &decoded.offset_totals[i]);
    }
  }
  const std::int64_t groups = op.group == 16 ? 2 * units : units;
  decode_factors(op, strip.weights.scales, block, groups, 0, decoded.scales.data());
  if (op.bits == op.wide_bits()) return groups;
  HWY_UNROLL(1)
  for (std::int64_t unit = 0; unit < units; ++unit) {
    const std::int32_t* packed = strip.weights.codes + (first_unit + unit) * op.bits * tile;
    for (std::int64_t word = 0; word < 6; ++word) hwy::Prefetch(packed + (words_ahead + word) * tile);
    op.bits == 5 ? widen<1>(packed, &decoded.bytes[unit * 8 * tile])
                 : widen<2>(packed, &decoded.bytes[unit * 8 * tile]);
  }
  return groups;
}

HWY_NOINLINE void finish_strip(const Strip& strip, std::int64_t rows, const float* totals, const float* offsets) {
  const Floats floats;
  HWY_UNROLL(1)
  for (std::int64_t i = 0; i < rows * tile; i += lanes) {
    auto total = hn::Load(floats, totals + i);
    if (offsets != nullptr) total = hn::Add(total, hn::Load(floats, offsets + i));
    store_columns(total, strip.result + i / tile * strip.op.n + i % tile, strip.columns - i % tile);
  }
}

// `bits` is 8 for codes of 5 and 6 bits too. One row has little work for each group, so it has a second copy for frit's
// own format, without the branches.
template <int bits, std::int64_t rows, bool is_surely_own = false>
HWY_NOINLINE void multiply_strip(const Strip& strip) {
  constexpr int pairs = 16 / bits;
  const Floats floats;
  const Words words;
  const hn::Repartition<std::int16_t, Words> shorts;
  const std::int64_t pitch = strip.op.k;
  const std::int64_t groups = strip.op.groups();
  const std::int64_t group_size = strip.op.group;
  const std::int32_t* codes = strip.weights.codes;
  const std::int16_t* levels = strip.x.levels;
  const bool is_own = is_surely_own || (rows > 1 && strip.op.format == Format::Frit);
  const int middle_code = is_surely_own ? 128 : strip.op.middle_code();
  Decoded decoded;
  std::array<hn::Vec<Floats>, rows * vectors> totals;
  for (auto& total : totals) total = hn::Zero(floats);
  // In frit's own format, all groups are one block. No call comes between them, so the totals stay in registers.
  for (std::int64_t group = 0, block = 0; group < groups; ++block) {
    const std::int64_t last = is_own ? groups : group + decode(strip, block, rows, decoded);
    if (!is_own && strip.op.bits != bits) codes = decoded.bytes.data();
    for (const float* scales = decoded.scales.data(); group < last; ++group) {
      std::array<hn::Vec<Words>, vectors> points;
      HWY_UNROLL(4)
      for (std::int64_t v = 0; v < vectors; ++v) {
        points[v] =
            bits == 4 && is_own ? strip.weights.zero_points_at(group * tile + v * lanes) : hn::Set(words, middle_code);
      }
      std::array<hn::Vec<Words>, rows * vectors> sums;
      HWY_UNROLL(20)
      for (std::int64_t i = 0; i < rows * vectors; ++i)
        sums[i] =
            hn::Mul(hn::Set(words, strip.x.groups[i / vectors * groups + group].negated_sum), points[i % vectors]);
      for (const std::int16_t* const end = levels + group_size; levels < end; levels += 2 * pairs, codes += tile) {
        hwy::Prefetch(codes + words_ahead * tile);
        HWY_UNROLL(4)
        for (int pair = 0; pair < pairs; ++pair) {
          HWY_UNROLL(12)
          for (std::int64_t row = 0; row < rows; ++row) {
            std::int32_t two = 0;
            std::memcpy(&two, levels + row * pitch + 2 * pair, sizeof(two));
            const auto factors = hn::BitCast(shorts, hn::Set(words, two));
            HWY_UNROLL(4)
            for (std::int64_t v = 0; v < vectors; ++v) {
              const auto weights = pair_of_codes<bits>(hn::LoadU(words, codes + v * lanes), pair);
              accumulate(sums[row * vectors + v], factors, weights);
            }
          }
        }
      }
      HWY_UNROLL(4)
      for (std::int64_t v = 0; v < vectors; ++v) {
        const auto scale =
            is_own ? strip.weights.scales_at(group * tile + v * lanes) : hn::Load(floats, scales + v * lanes);
        HWY_UNROLL(12)
        for (std::int64_t row = 0; row < rows; ++row) {
          const std::int64_t i = row * vectors + v;
          totals[i] = hn::MulAdd(hn::Mul(hn::ConvertTo(floats, sums[i]), scale),
                                 hn::Set(floats, strip.x.groups[row * groups + group].scale), totals[i]);
        }
      }
      if (!is_own) scales += tile;
    }
  }
  HWY_ALIGN std::array<float, rows * tile> results;
  HWY_UNROLL(20)
  for (std::int64_t i = 0; i < rows * vectors; ++i) hn::Store(totals[i], floats, &results[i * lanes]);
  finish_strip(strip, rows, results.data(), !is_own && strip.op.has_offsets() ? decoded.offset_totals.data() : nullptr);
}

template <int bits, std::int64_t rows = strip_rows>
void multiply_rows(Strip strip, std::int64_t count) {
  for (; count >= rows; count -= rows) {
    (strip.op.format == Format::Frit ? multiply_strip<bits, rows, rows == 1> : multiply_strip<bits, rows>)(strip);
    strip.x.levels += rows * strip.op.k;
    strip.x.groups += rows * strip.op.groups();
    strip.result += rows * strip.op.n;
  }
  if constexpr (rows > 1) multiply_rows<bits, (rows + 1) / 2>(strip, count);
}

void multiply_quantized(const QuantizedMatmul& op, const HeavyArgs& args, int threads) {
  constexpr std::int64_t cached_levels = 96 << 10;  // A band of rows stays in the second-level cache.
  constexpr std::int64_t turns = 8;
  const auto row_at = [&](std::int64_t row) {
    return Activations{reinterpret_cast<std::int16_t*>(args.workspace) + row * op.k,
                       reinterpret_cast<Group*>(args.workspace + 2 * op.m * op.k) + row * op.groups()};
  };
  parallel_for(op.m, threads_for(op.m * op.k * 4, threads), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row)
      round_row(op, reinterpret_cast<const float*>(args.inputs[QuantizedMatmul::Activations]) + row * op.k,
                row_at(row));
  });
  const std::int64_t band = round_up(ceil_div(op.m, ceil_div(op.m * op.k, cached_levels)), strip_rows);
  const std::int64_t items = ceil_div(op.m, band) * op.tiles();
  // Threads take runs of tiles as they get free, since they seldom get equal shares of the memory's bandwidth.
  const std::int64_t run = ceil_div(items, turns * threads);
  std::atomic<std::int64_t> next = 0;
  parallel_for(threads, threads, [&](std::int64_t, std::int64_t) {
    for (std::int64_t first = 0; (first = next.fetch_add(run, std::memory_order_relaxed)) < items;) {
      for (std::int64_t item = first; item < std::min(first + run, items); ++item) {
        const std::int64_t row = item / op.tiles() * band;
        const std::int64_t column = item % op.tiles() * tile;
        float* result = reinterpret_cast<float*>(args.results[0]) + row * op.n + column;
        const Strip strip{op, row_at(row), Tile(op, args, column), result, op.n - column};
        (op.bits == 4 ? multiply_rows<4> : multiply_rows<8>)(strip, std::min(band, op.m - row));
      }
    }
  });
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(multiply_quantized);

class QuantizedMatmulKernel final : public HeavyKernel {
 public:
  QuantizedMatmulKernel(const kernel::QuantizedMatmul& op, int threads)
      : op_(op), threads_(threads_for(op.m * op.n * op.k, threads)) {}

  [[nodiscard]] std::int64_t workspace_bytes() const override {
    return round_up(op_.m * (2 * op_.k + 12 * op_.groups()), 64);
  }
  void run(const HeavyArgs& args) const override { HWY_DYNAMIC_DISPATCH(multiply_quantized)(op_, args, threads_); }

 private:
  kernel::QuantizedMatmul op_;
  int threads_;
};

}  // namespace

std::unique_ptr<HeavyKernel> make_heavy(const kernel::QuantizedMatmul& op, const kernel::AnchorOp&, int threads) {
  if (std::unique_ptr<HeavyKernel> for_many_rows = make_quantized_panels(op, threads)) return for_many_rows;
  return std::make_unique<QuantizedMatmulKernel>(op, threads);
}

}  // namespace frit::cpu
#endif
