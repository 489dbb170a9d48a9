// Each group of activations becomes 16-bit integers with a scale of its own, since a processor multiplies and adds
// twice as many of those as of floats. The codes go from memory to the multiplier by way of a shift and a mask.
#define FRIT_WITH_VNNI
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>

#include "backends/cpu/heavy.hpp"
#include "backends/cpu/targets.hpp"
#include "backends/cpu/threads.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/matmul/quantized_matmul.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using kernel::QuantizedMatmul;

constexpr std::int64_t tile = QuantizedMatmul::tile;
using Floats = hn::CappedTag<float, tile>;
using Words = hn::RebindToSigned<Floats>;
constexpr std::int64_t lanes = hn::MaxLanes(Floats());
constexpr std::int64_t vectors = tile / lanes;
// As many rows as leave a few registers beside their sums.
constexpr std::int64_t strip_rows = vectors == 1 ? 12 : (HWY_ARCH_X86 ? 10 : 20) / vectors;

struct Group {
  float scale;
  std::int32_t negated_sum;  // Times a zero point, it corrects a sum over unsigned codes.
  float negated_total;       // The same times the scale, for the offsets.
};

struct Activations {
  std::int16_t* levels;
  Group* groups;
};

// A group with a NaN or an infinity gets a scale that makes its products NaN.
void round_row(const QuantizedMatmul& op, const float* x, Activations row) {
  constexpr float top_level = 32767;
  constexpr float least_range = 1e-30F;
  const Floats floats;
  const Words words;
  const hn::Rebind<std::int16_t, Floats> shorts;
  for (std::int64_t first = 0; first < op.k; first += op.group) {
    auto largest = hn::Set(words, std::bit_cast<std::int32_t>(least_range));
    for (std::int64_t k = first; k < first + op.group; k += lanes)
      largest = hn::Max(largest, hn::BitCast(words, hn::Abs(hn::LoadU(floats, x + k))));
    const auto range = std::bit_cast<float>(hn::ReduceMax(words, largest));
    const auto factor = hn::Set(floats, top_level / range);
    auto sum = hn::Zero(words);
    for (std::int64_t k = first; k < first + op.group; k += lanes) {
      const auto levels = hn::NearestInt(hn::Mul(hn::LoadU(floats, x + k), factor));
      sum = hn::Sub(sum, levels);
      hn::StoreU(hn::DemoteTo(shorts, levels), shorts, row.levels + k);
    }
    const float scale = range / top_level + range * 0;
    const std::int32_t negated_sum = hn::ReduceSum(words, sum);
    *row.groups++ = {scale, negated_sum, scale * static_cast<float>(negated_sum)};
  }
}

// The product of a few rows with one tile of the weights.
struct Strip {
  const QuantizedMatmul& op;
  Activations x;
  const std::int32_t* codes;
  const std::byte* scales;
  const std::uint8_t* zero_points;
  float* result;
  std::int64_t columns;
};

using Format = QuantizedMatmul::Format;

// The scales of a group for the rows from `lane`, or with `kind` 1 its offsets.
HWY_INLINE hn::Vec<Floats> factors_of(const Strip& strip, Format format, std::int64_t group, std::int64_t lane,
                                      int kind) {
  const Floats floats;
  const Words words;
  const hn::Rebind<hwy::float16_t, Floats> halves;
  const std::int64_t at = group * tile + lane;
  if (format == Format::Frit) {
    const hn::Rebind<hwy::bfloat16_t, Floats> narrow;
    return hn::PromoteTo(floats, hn::LoadU(narrow, reinterpret_cast<const hwy::bfloat16_t*>(strip.scales) + at));
  }
  if (format == Format::Symmetric)
    return hn::PromoteTo(floats, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(strip.scales) + at));
  const auto* packed = reinterpret_cast<const std::int32_t*>(strip.scales) + at;
  auto factors = hn::Set(floats, 1);
  if (format == Format::KQuant) {
    const std::int64_t block = strip.op.group == 16 ? group >> 4 : group >> 3;
    const int byte = static_cast<int>(strip.op.group == 16 ? group & 15 : group & 7) + 8 * kind;
    packed += (block * QuantizedMatmul::block_words - group) * tile;
    const auto bytes = hn::LoadU(words, packed + (1 + (byte >> 2)) * tile);
    factors = hn::ConvertTo(floats, hn::ShiftRight<24>(hn::ShiftLeftSame(bytes, 24 - 8 * (byte & 3))));
  }
  const auto half = hn::BitCast(hn::RebindToUnsigned<Words>(), hn::ShiftRightSame(hn::LoadU(words, packed), 16 * kind));
  return hn::Mul(hn::PromoteTo(floats, hn::BitCast(halves, hn::TruncateTo(hn::Rebind<std::uint16_t, Floats>(), half))),
                 factors);
}

// Turns 32 steps of codes with 5 or 6 bits into bytes.
template <int high_bits>
HWY_INLINE void widen(const std::int32_t* packed, std::int32_t* bytes) {
  const Words words;
  const auto low_mask = hn::Set(words, 0x0f0f0f0f);
  const auto high_mask = hn::Set(words, 0x10101010 * ((1 << high_bits) - 1));
  HWY_UNROLL(1)
  for (std::int64_t lane = 0; lane < tile; lane += lanes) {
    HWY_UNROLL(8)
    for (int word = 0; word < 8; ++word) {
      const auto low = hn::ShiftRightSame(hn::LoadU(words, packed + word / 2 * tile + lane), word % 2 * 4);
      const auto high = hn::LoadU(words, packed + (4 + word * high_bits / 8) * tile + lane);
      const int shift = word * high_bits % 8 - 4;
      const auto top = shift < 0 ? hn::ShiftLeftSame(high, -shift) : hn::ShiftRightSame(high, shift);
      hn::StoreU(hn::OrAnd(hn::And(low, low_mask), top, high_mask), words, bytes + word * tile + lane);
    }
  }
}

template <int bits>
HWY_INLINE auto pair_of_codes(hn::Vec<Words> word, int pair) {
  const hn::Repartition<std::uint16_t, Words> halves;
  const auto shifted =
      pair == 0 ? hn::BitCast(halves, word) : hn::ShiftRightSame(hn::BitCast(halves, word), pair * bits);
  const auto codes = (pair + 1) * bits == 16 ? shifted : hn::And(shifted, hn::Set(halves, (1 << bits) - 1));
  return hn::BitCast(hn::Repartition<std::int16_t, Words>(), codes);
}

template <class Shorts>
HWY_INLINE void accumulate(hn::Vec<Words>& sum, Shorts a, Shorts b) {
#if HWY_ARCH_X86 && HWY_COMPILER_GCC
  auto unused = sum;
  sum = hn::ReorderWidenMulAccumulate(Words(), a, b, sum, unused);
  asm("" : "+v"(sum.raw));  // Or the compiler regroups the sums, and runs out of registers.
#else
  sum = hn::Add(sum, hn::WidenMulPairwiseAdd(Words(), a, b));
#endif
}

// `bits` is 8 for codes of 5 and 6 bits too.
template <int bits, std::int64_t rows>
HWY_NOINLINE void multiply_strip(const Strip& strip) {
  constexpr int pairs = 16 / bits;
  constexpr std::int64_t words_ahead = 64;
  const Floats floats;
  const Words words;
  const hn::Repartition<std::int16_t, Words> shorts;
  const std::int64_t pitch = strip.op.k;
  const std::int64_t groups = strip.op.groups();
  const std::int64_t group_size = strip.op.group;
  const std::int32_t* codes = strip.codes;
  const std::int32_t* packed = strip.codes;
  const std::int16_t* levels = strip.x.levels;
  const Format format = strip.op.format;
  const std::int64_t stored_bits = strip.op.bits;
  const bool has_offsets = strip.op.has_offsets();
  const int middle_code = strip.op.middle_code();
  HWY_ALIGN std::array<std::int32_t, 8 * tile> bytes;
  std::array<hn::Vec<Floats>, rows * vectors> totals;
  for (auto& total : totals) total = hn::Zero(floats);
  for (std::int64_t group = 0; group < groups; ++group) {
    if (bits == 8 && stored_bits != 8 && group * group_size % 32 == 0) {
      for (std::int64_t word = 0; word < stored_bits; ++word) hwy::Prefetch(packed + (words_ahead + word) * tile);
      stored_bits == 5 ? widen<1>(packed, bytes.data()) : widen<2>(packed, bytes.data());
      packed += stored_bits * tile;
      codes = bytes.data();
    }
    std::array<hn::Vec<Words>, vectors> points;
    HWY_UNROLL(4)
    for (std::int64_t v = 0; v < vectors; ++v) {
      const hn::Rebind<std::uint8_t, Words> small;
      points[v] = bits == 4 && format == Format::Frit
                      ? hn::PromoteTo(words, hn::LoadU(small, strip.zero_points + group * tile + v * lanes))
                      : hn::Set(words, middle_code);
    }
    std::array<hn::Vec<Words>, rows * vectors> sums;
    HWY_UNROLL(20)
    for (std::int64_t i = 0; i < rows * vectors; ++i)
      sums[i] = hn::Mul(hn::Set(words, strip.x.groups[i / vectors * groups + group].negated_sum), points[i % vectors]);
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
      const auto scale = factors_of(strip, format, group, v * lanes, 0);
      HWY_UNROLL(12)
      for (std::int64_t row = 0; row < rows; ++row) {
        const std::int64_t i = row * vectors + v;
        totals[i] = hn::MulAdd(hn::Mul(hn::ConvertTo(floats, sums[i]), scale),
                               hn::Set(floats, strip.x.groups[row * groups + group].scale), totals[i]);
      }
    }
    if (!has_offsets) continue;
    HWY_UNROLL(4)
    for (std::int64_t v = 0; v < vectors; ++v) {
      const auto offset =
          factors_of(strip, format == Format::KQuant ? Format::KQuant : Format::Offset, group, v * lanes, 1);
      HWY_UNROLL(12)
      for (std::int64_t row = 0; row < rows; ++row) {
        const auto negated_total = hn::Set(floats, strip.x.groups[row * groups + group].negated_total);
        totals[row * vectors + v] = hn::NegMulAdd(offset, negated_total, totals[row * vectors + v]);
      }
    }
  }
  for (std::int64_t i = 0; i < rows * vectors; ++i) {
    float* target = strip.result + i / vectors * strip.op.n + i % vectors * lanes;
    const std::int64_t count = strip.columns - i % vectors * lanes;
    if (count >= lanes) {
      hn::StoreU(totals[i], floats, target);
    } else if (count > 0) {
      hn::StoreN(totals[i], floats, target, count);
    }
  }
}

template <int bits, std::int64_t rows = strip_rows>
void multiply_rows(Strip strip, std::int64_t count) {
  for (; count >= rows; count -= rows) {
    multiply_strip<bits, rows>(strip);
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
        const std::byte* points = args.inputs[QuantizedMatmul::ZeroPoints];
        const Strip strip{
            op,
            row_at(row),
            reinterpret_cast<const std::int32_t*>(args.inputs[QuantizedMatmul::Codes]) + column * op.words(),
            args.inputs[QuantizedMatmul::Scales] + column * op.scales() * (op.packs_scales() ? 4 : 2),
            points == nullptr ? nullptr : reinterpret_cast<const std::uint8_t*>(points) + column * op.groups(),
            reinterpret_cast<float*>(args.results[0]) + row * op.n + column,
            op.n - column};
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
  return std::make_unique<QuantizedMatmulKernel>(op, threads);
}

}  // namespace frit::cpu
#endif
