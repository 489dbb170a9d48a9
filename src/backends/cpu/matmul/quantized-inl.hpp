// What the quantized matmuls share: rounding the activations, and decoding the weights.
#if defined(FRIT_QUANTIZED_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_QUANTIZED_INL
#undef FRIT_QUANTIZED_INL
#else
#define FRIT_QUANTIZED_INL
#endif

#include <hwy/highway.h>

#include <bit>

#include "backends/cpu/heavy.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE::quantized {

namespace hn = hwy::HWY_NAMESPACE;
using kernel::QuantizedMatmul;
using Format = QuantizedMatmul::Format;

inline constexpr std::int64_t tile = QuantizedMatmul::tile;
using Floats = hn::CappedTag<float, tile>;
using Words = hn::RebindToSigned<Floats>;
inline constexpr std::int64_t lanes = hn::MaxLanes(Floats());
inline constexpr std::int64_t vectors = tile / lanes;

// From so many rows on, the levels leave room to add a weight, for Winograd's inner product. They do so on every
// processor, so that all round alike.
inline constexpr std::int64_t many_rows = 20;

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
inline void round_row(const QuantizedMatmul& op, const float* x, Activations row) {
  const float top_level = op.m >= many_rows ? 32767 - 128 : 32767;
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

// The weights of 16 columns of the result.
struct Tile {
  Tile(const QuantizedMatmul& op, const HeavyArgs& args, std::int64_t column)
      : codes(reinterpret_cast<const std::int32_t*>(args.inputs[QuantizedMatmul::Codes]) + column * op.words()),
        scales(args.inputs[QuantizedMatmul::Scales] + column * op.scales() * (op.packs_scales() ? 4 : 2)),
        zero_points(reinterpret_cast<const std::uint8_t*>(args.inputs[QuantizedMatmul::ZeroPoints]) +
                    (op.has_zero_points() ? column * op.groups() : 0)) {}

  // These two are for frit's own format.
  [[nodiscard]] HWY_INLINE hn::Vec<Floats> scales_at(std::int64_t index) const {
    const auto* own = reinterpret_cast<const hwy::bfloat16_t*>(scales) + index;
    return hn::PromoteTo(Floats(), hn::LoadU(hn::Rebind<hwy::bfloat16_t, Floats>(), own));
  }
  [[nodiscard]] HWY_INLINE hn::Vec<Words> zero_points_at(std::int64_t index) const {
    return hn::PromoteTo(Words(), hn::LoadU(hn::Rebind<std::uint8_t, Words>(), zero_points + index));
  }

  const std::int32_t* codes;
  const std::byte* scales;
  const std::uint8_t* zero_points;
};

// The float16 numbers in the low or the high half of some words.
HWY_INLINE hn::Vec<Floats> half_in(const std::int32_t* words, int half) {
  const auto bits =
      hn::ShiftRightSame(hn::BitCast(hn::RebindToUnsigned<Words>(), hn::LoadU(Words(), words)), 16 * half);
  const auto narrow = hn::TruncateTo(hn::Rebind<std::uint16_t, Floats>(), bits);
  return hn::PromoteTo(Floats(), hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), narrow));
}

// Writes the scales of `count` groups, or with `kind` 1 their offsets.
HWY_NOINLINE inline void decode_factors(const QuantizedMatmul& op, const std::byte* scales, std::int64_t block,
                                        std::int64_t count, int kind, float* factors) {
  const Floats floats;
  const auto* words = reinterpret_cast<const std::int32_t*>(scales);
  if (op.format == Format::KQuant) {
    words += block * QuantizedMatmul::block_words * tile;
    HWY_UNROLL(1)
    for (std::int64_t lane = 0; lane < tile; lane += lanes) {
      const auto common = half_in(words + lane, kind);
      for (std::int64_t group = 0; group < count; group += 4) {
        auto bytes = hn::LoadU(Words(), words + (1 + 2 * kind + group / 4) * tile + lane);
        for (std::int64_t i = 3; i >= 0; --i, bytes = hn::ShiftLeft<8>(bytes))
          hn::Store(hn::Mul(hn::ConvertTo(floats, hn::ShiftRight<24>(bytes)), common), floats,
                    factors + (group + i) * tile + lane);
      }
    }
    return;
  }
  const auto* halves = reinterpret_cast<const hwy::float16_t*>(scales) + block * 8 * tile;
  const bool is_packed = op.format == Format::Offset;
  HWY_UNROLL(1)
  for (std::int64_t i = 0; i < count * tile; i += lanes) {
    hn::Store(is_packed ? half_in(words + block * 8 * tile + i, kind)
                        : hn::PromoteTo(floats, hn::LoadU(hn::Rebind<hwy::float16_t, Floats>(), halves + i)),
              floats, factors + i);
  }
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

// Stores as many of a vector's lanes as there are columns left. Masked stores are slow on some processors.
HWY_INLINE void store_columns(hn::Vec<Floats> totals, float* target, std::int64_t columns) {
  if (columns >= lanes) {
    hn::StoreU(totals, Floats(), target);
  } else if (columns > 0) {
    hn::StoreN(totals, Floats(), target, columns);
  }
}

}  // namespace frit::cpu::HWY_NAMESPACE::quantized
HWY_AFTER_NAMESPACE();

#endif
