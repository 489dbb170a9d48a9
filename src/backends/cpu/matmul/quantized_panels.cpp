// A panel of the weights is unpacked once to 16-bit integers, and stays in the first-level cache while all rows pass
// it.
//
// Zen 4 and later have two vector adders beside their two multipliers. Winograd's inner product keeps all four busy:
//   x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1,
// where the last two terms are worked out once for each row and each column. In integers that wrap around, it is exact.
#define FRIT_WITH_VNNI
#include "backends/cpu/matmul/quantized_panels.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "backends/cpu/targets.hpp"
#include "backends/cpu/threads.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/matmul/quantized_panels.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "backends/cpu/matmul/quantized-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

using namespace quantized;
using Shorts = hn::Repartition<std::int16_t, Words>;

// Sums stay integers for a unit of 32 steps, which are 16 pairs. A block is the units that a panel holds.
constexpr std::int64_t unit_steps = 32, unit_pairs = 16, block_units = QuantizedMatmul::block / unit_steps;
constexpr std::int64_t panel_columns = 3 * tile;
constexpr std::int64_t patch_rows = lanes == 16 ? 4 : 5;
constexpr std::int64_t patch_vectors = lanes == 16 ? 3 : (HWY_ARCH_X86 ? 2 : 4);
// So many pairs in the first half of a unit are crossed, by Winograd's rule, with their like in the second.
constexpr int zen_crossed = HWY_TARGET == HWY_AVX3_DL ? 5 : 0;

struct RowUnit {
  std::array<std::int32_t, unit_pairs> pairs;
  float scale, negated_total;
  std::int32_t crossed_sum;
};

struct PanelUnit {
  HWY_ALIGN std::array<std::int32_t, unit_pairs * panel_columns> pairs;
  std::array<float, panel_columns> scales, offsets;
  std::array<std::int32_t, panel_columns> negated_crossed_sums;
};

using RowBlock = std::array<RowUnit, block_units>;
using Panel = std::array<PanelUnit, block_units>;

HWY_INLINE hn::Vec<Shorts> pairs_at(const std::int32_t* pairs) {
  return hn::BitCast(Shorts(), hn::Load(Words(), pairs));
}
HWY_INLINE hn::Vec<Shorts> everywhere(std::int32_t pair) { return hn::BitCast(Shorts(), hn::Set(Words(), pair)); }

// Deals a rounded row out to its blocks, which are `pitch` apart.
template <int crossed>
void pack_row(const QuantizedMatmul& op, Activations row, RowBlock* blocks, std::int64_t pitch) {
  const Group* group = row.groups;
  for (std::int64_t unit = 0, left = op.group; unit < op.k / unit_steps; ++unit, row.levels += unit_steps) {
    RowUnit& packed = blocks[unit / block_units * pitch][unit % block_units];
    std::memcpy(packed.pairs.data(), row.levels, sizeof(packed.pairs));
    packed.scale = group->scale;
    packed.negated_total = group->negated_total;
    if constexpr (crossed > 0) {
      const hn::Half<Shorts> half;
      const hn::Half<Words> words;
      const auto first = hn::IfThenElseZero(hn::FirstN(half, 2 * crossed), hn::LoadU(half, row.levels));
      const auto second = hn::LoadU(half, row.levels + unit_steps / 2);
      packed.crossed_sum = hn::ReduceSum(words, hn::WidenMulPairwiseAdd(words, first, second));
    }
    left -= unit_steps;
    if (left == 0) std::tie(group, left) = std::pair(group + 1, op.group);
  }
}

template <int bits, int crossed>
HWY_INLINE void unpack_unit(const std::int32_t* codes, hn::Vec<Words> points, PanelUnit& unit, std::int64_t column) {
  const auto both = hn::BitCast(Shorts(), hn::Or(points, hn::ShiftLeft<16>(points)));
  std::array<hn::Vec<Shorts>, unit_pairs> pairs;
  HWY_UNROLL(16)
  for (int i = 0; i < unit_pairs; ++i) {
    pairs[i] = hn::Sub(pair_of_codes<bits>(hn::LoadU(Words(), codes + i * bits / 16 * tile), i % (16 / bits)), both);
    hn::Store(hn::BitCast(Words(), pairs[i]), Words(), &unit.pairs[i * panel_columns + column]);
  }
  auto sum = hn::Zero(Words());
  HWY_UNROLL(8)
  for (int i = 0; i < crossed; ++i) accumulate(sum, pairs[i], pairs[i + unit_pairs / 2]);
  hn::Store(hn::Neg(sum), Words(), &unit.negated_crossed_sums[column]);
}

// Writes one block of a tile to the panel, from `column`.
template <int crossed>
HWY_NOINLINE void unpack(const QuantizedMatmul& op, const Tile& weights, std::int64_t block, std::int64_t units,
                         Panel& panel, std::int64_t column) {
  HWY_ALIGN std::array<float, block_units * tile> scales, offsets;
  HWY_ALIGN std::array<std::int32_t, 8 * tile> bytes;
  if (op.format != Format::Frit) decode_factors(op, weights.scales, block, units, 0, scales.data());
  if (op.has_offsets()) decode_factors(op, weights.scales, block, units, 1, offsets.data());
  for (std::int64_t i = 0; i < units; ++i) {
    const std::int64_t unit = block * block_units + i;
    const std::int32_t* codes = weights.codes + unit * op.bits * tile;
    if (op.bits == 5) widen<1>(codes, bytes.data());
    if (op.bits == 6) widen<2>(codes, bytes.data());
    if (op.bits != op.wide_bits()) codes = bytes.data();
    HWY_UNROLL(1)
    for (std::int64_t lane = 0; lane < tile; lane += lanes) {
      const std::int64_t own = unit * unit_steps / op.group * tile + lane;
      hn::Store(op.format == Format::Frit ? weights.scales_at(own) : hn::Load(Floats(), &scales[i * tile + lane]),
                Floats(), &panel[i].scales[column + lane]);
      if (op.has_offsets())
        hn::Store(hn::Load(Floats(), &offsets[i * tile + lane]), Floats(), &panel[i].offsets[column + lane]);
      const auto points = op.has_zero_points() ? weights.zero_points_at(own) : hn::Set(Words(), op.middle_code());
      if (op.bits == 4) {
        unpack_unit<4, crossed>(codes + lane, points, panel[i], column + lane);
      } else {
        unpack_unit<8, crossed>(codes + lane, points, panel[i], column + lane);
      }
    }
  }
}

using Sums = std::array<hn::Vec<Words>, patch_rows * patch_vectors>;

// The same unit of a few rows, and of the panel's columns from `column`.
struct Patch {
  const RowBlock* rows;
  std::int64_t unit;
  const PanelUnit& weights;
  std::int64_t column;

  [[nodiscard]] HWY_INLINE const RowUnit& row(std::int64_t i) const { return rows[i][unit]; }
  [[nodiscard]] HWY_INLINE auto weights_of(int pair) const {
    std::array<hn::Vec<Shorts>, patch_vectors> loaded;
    HWY_UNROLL(4)
    for (std::int64_t v = 0; v < patch_vectors; ++v)
      loaded[v] = pairs_at(&weights.pairs[pair * panel_columns + column + v * lanes]);
    return loaded;
  }

  HWY_INLINE void add_plain(Sums& sums, int pair) const {
    const auto w = weights_of(pair);
    HWY_UNROLL(24)
    for (std::int64_t i = 0; i < patch_rows * patch_vectors; ++i)
      accumulate(sums[i], everywhere(row(i / patch_vectors).pairs[pair]), w[i % patch_vectors]);
  }

  // Two crossed pairs and a plain one, in turn, which is two additions for two multiplications.
  HWY_INLINE void add_mixed(Sums& sums, int first, int plain) const {
    const int second = first + unit_pairs / 2;
    const auto w0 = weights_of(first), w1 = weights_of(second), w = weights_of(plain);
    HWY_UNROLL(24)
    for (std::int64_t i = 0; i < patch_rows * patch_vectors; ++i) {
      const RowUnit& x = row(i / patch_vectors);
      const auto a = hn::Add(everywhere(x.pairs[first]), w1[i % patch_vectors]);
      const auto b = hn::Add(everywhere(x.pairs[second]), w0[i % patch_vectors]);
      accumulate(sums[i], everywhere(x.pairs[plain]), w[i % patch_vectors]);
      accumulate(sums[i], a, b);
    }
  }
};

template <int crossed>
HWY_NOINLINE void multiply_patch(const RowBlock* rows, const Panel& panel, std::int64_t units, std::int64_t column,
                                 float* HWY_RESTRICT totals) {
  constexpr int half = unit_pairs / 2;
  const Floats floats;
  for (std::int64_t unit = 0; unit < units; ++unit) {
    const Patch patch{rows, unit, panel[unit], column};
    Sums sums;
    HWY_UNROLL(24)
    for (std::int64_t i = 0; i < patch_rows * patch_vectors; ++i) {
      const auto* of_columns = &patch.weights.negated_crossed_sums[column + i % patch_vectors * lanes];
      sums[i] = crossed == 0 ? hn::Zero(Words())
                             : hn::Sub(hn::Load(Words(), of_columns),
                                       hn::Set(Words(), patch.row(i / patch_vectors).crossed_sum));
    }
    const auto plain_pair = [](int i) { return crossed + i / 2 + i % 2 * half; };
    HWY_UNROLL(8)
    for (int i = 0; i < crossed; ++i) patch.add_mixed(sums, i, plain_pair(i));
    HWY_UNROLL(4)
    for (int i = crossed; i < unit_pairs - 2 * crossed; ++i) patch.add_plain(sums, plain_pair(i));
    HWY_UNROLL(24)
    for (std::int64_t i = 0; i < patch_rows * patch_vectors; ++i) {
      const std::int64_t at = column + i % patch_vectors * lanes;
      float* total = totals + i / patch_vectors * panel_columns + at;
      const auto scaled = hn::Mul(hn::ConvertTo(floats, sums[i]), hn::Load(floats, &patch.weights.scales[at]));
      hn::Store(hn::MulAdd(scaled, hn::Set(floats, patch.row(i / patch_vectors).scale), hn::Load(floats, total)),
                floats, total);
    }
  }
}

// The formats with offsets have groups of one unit.
HWY_NOINLINE void add_offsets(const RowBlock* rows, const Panel& panel, std::int64_t units, float* totals) {
  const Floats floats;
  HWY_UNROLL(1)
  for (std::int64_t i = 0; i < patch_rows * panel_columns; i += lanes) {
    auto total = hn::Load(floats, totals + i);
    for (std::int64_t unit = 0; unit < units; ++unit) {
      total = hn::NegMulAdd(hn::Load(floats, &panel[unit].offsets[i % panel_columns]),
                            hn::Set(floats, rows[i / panel_columns][unit].negated_total), total);
    }
    hn::Store(total, floats, totals + i);
  }
}

template <int crossed>
class PanelsKernel final : public HeavyKernel {
 public:
  PanelsKernel(const QuantizedMatmul& op, int threads)
      : op_(op),
        threads_(threads_for(op.m * op.n * op.k / 8, threads)),
        rows_(round_up(op.m, patch_rows)),
        panels_(ceil_div(op.n, panel_columns)),
        blocks_(ceil_div(op.k, QuantizedMatmul::block)),
        band_(round_up(ceil_div(op.m, std::max(ceil_div(op.m, most_band), ceil_div(4 * (threads_ - 1), panels_))),
                       patch_rows)),
        packed_bytes_(round_up(rows_ * blocks_ * static_cast<std::int64_t>(sizeof(RowBlock)), 64)),
        scratch_bytes_(round_up(std::max(4 * band_ * panel_columns, 2 * op.k + 12 * op.groups()), 64)) {}

  [[nodiscard]] std::int64_t workspace_bytes() const override { return packed_bytes_ + threads_ * scratch_bytes_; }

  void run(const HeavyArgs& args) const override {
    const auto scratch_of = [&](std::int64_t thread) {
      return args.workspace + packed_bytes_ + thread * scratch_bytes_;
    };
    parallel_for(threads_, threads_, [&](std::int64_t thread, std::int64_t end) {
      pack(args, rows_ * thread / threads_, rows_ * end / threads_, scratch_of(thread));
    });
    std::atomic<std::int64_t> next = 0;
    parallel_for(threads_, threads_, [&](std::int64_t thread, std::int64_t) {
      for (std::int64_t item = 0;
           (item = next.fetch_add(1, std::memory_order_relaxed)) < ceil_div(op_.m, band_) * panels_;)
        multiply(args, item / panels_ * band_, item % panels_ * panel_columns,
                 reinterpret_cast<float*>(scratch_of(thread)));
    });
  }

 private:
  static constexpr std::int64_t most_band = 512;  // Its totals stay in the second-level cache.

  // The rows that fill the last patch repeat the last.
  void pack(const HeavyArgs& args, std::int64_t begin, std::int64_t end, std::byte* scratch) const {
    const auto* x = reinterpret_cast<const float*>(args.inputs[QuantizedMatmul::Activations]);
    const Activations rounded{reinterpret_cast<std::int16_t*>(scratch), reinterpret_cast<Group*>(scratch + 2 * op_.k)};
    for (std::int64_t row = begin; row < end; ++row) {
      round_row(op_, x + std::min(row, op_.m - 1) * op_.k, rounded);
      pack_row<crossed>(op_, rounded, reinterpret_cast<RowBlock*>(args.workspace) + row, rows_);
    }
  }

  void multiply(const HeavyArgs& args, std::int64_t first_row, std::int64_t column, float* totals) const {
    const std::int64_t rows = std::min(band_, op_.m - first_row);
    // Tiles past the edge repeat the last.
    const auto tile_at = [&](std::int64_t own) {
      return Tile(op_, args, std::min(column + own, (op_.tiles() - 1) * tile));
    };
    const std::int64_t block_words = block_units * op_.bits * tile;
    const std::int64_t words_per_patch = round_up(ceil_div(block_words, ceil_div(rows, patch_rows)), tile);
    std::fill_n(totals, band_ * panel_columns, 0.0F);
    Panel panel;
    for (std::int64_t block = 0; block < blocks_; ++block) {
      const std::int64_t units = std::min(block_units, op_.k / unit_steps - block * block_units);
      std::array<const std::int32_t*, panel_columns / tile> upcoming;
      for (std::int64_t own = 0; own < panel_columns; own += tile) {
        unpack<crossed>(op_, tile_at(own), block, units, panel, own);
        upcoming[own / tile] = block + 1 < blocks_ ? tile_at(own).codes + (block + 1) * block_words
                                                   : tile_at(own + threads_ * panel_columns).codes;
      }
      const RowBlock* x = reinterpret_cast<const RowBlock*>(args.workspace) + block * rows_ + first_row;
      for (std::int64_t row = 0, fetched = 0; row < rows; row += patch_rows) {
        for (const std::int64_t end = std::min(fetched + words_per_patch, block_words); fetched < end;
             fetched += tile) {
          for (const std::int32_t* codes : upcoming) hwy::Prefetch(codes + fetched);
        }
        for (std::int64_t own = 0; own < panel_columns; own += patch_vectors * lanes)
          multiply_patch<crossed>(x + row, panel, units, own, totals + row * panel_columns);
        if (op_.has_offsets()) add_offsets(x + row, panel, units, totals + row * panel_columns);
      }
    }
    float* result = reinterpret_cast<float*>(args.results[0]) + first_row * op_.n + column;
    for (std::int64_t i = 0; i < rows * panel_columns; i += lanes) {
      store_columns(hn::Load(Floats(), totals + i), result + i / panel_columns * op_.n + i % panel_columns,
                    op_.n - column - i % panel_columns);
    }
  }

  QuantizedMatmul op_;
  int threads_;
  std::int64_t rows_, panels_, blocks_, band_, packed_bytes_, scratch_bytes_;
};

std::unique_ptr<HeavyKernel> make_panels(const QuantizedMatmul& op, int threads) {
  static const bool is_zen = zen_crossed > 0 && (hwy::SupportedTargets() & HWY_AVX3_ZEN4) != 0;
  if (op.m < (is_zen ? many_rows : 96) || op.group % unit_steps != 0) return nullptr;
  if (is_zen) return std::make_unique<PanelsKernel<zen_crossed>>(op, threads);
  return std::make_unique<PanelsKernel<0>>(op, threads);
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(make_panels);

std::unique_ptr<HeavyKernel> make_quantized_panels(const kernel::QuantizedMatmul& op, int threads) {
  return HWY_DYNAMIC_DISPATCH(make_panels)(op, threads);
}

}  // namespace frit::cpu
#endif
