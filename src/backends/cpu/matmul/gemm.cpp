#include "backends/cpu/matmul/gemm.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <numeric>

#include "backends/cpu/targets.hpp"
#include "backends/cpu/threads.hpp"
#include "core/shape.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/matmul/gemm.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// A patch of C fills the vector registers, a strip of A the first-level cache, and a panel of B the second.
template <class T>
class Gemm {
 public:
  static void run(const GemmArgs& args, int threads, std::byte* scratch) {
    const std::int64_t wanted = ceil_div(args.n, panel_columns);
    const std::int64_t columns =
        round_up(ceil_div(args.n, args.n > args.m ? round_up(wanted, threads) : wanted), patch_columns);
    const std::int64_t panels = ceil_div(args.n, columns);
    const std::int64_t rows = round_up(ceil_div(args.m, threads / std::gcd<std::int64_t>(panels, threads)), patch_rows);
    std::atomic<std::int64_t> next_scratch = 0;
    parallel_for(ceil_div(args.m, rows) * panels, threads, [&](std::int64_t begin, std::int64_t end) {
      T* own = reinterpret_cast<T*>(scratch + gemm_scratch_bytes * next_scratch++);
      for (std::int64_t item = begin; item < end; ++item) {
        const std::int64_t row = item / panels * rows;
        const std::int64_t column = item % panels * columns;
        multiply_block(args, own, row, std::min(row + rows, args.m), column, std::min(columns, args.n - column));
      }
    });
  }

 private:
  using D = hn::ScalableTag<T>;
  static constexpr std::int64_t lanes = hn::MaxLanes(D());
  static constexpr std::int64_t line = std::is_same_v<T, float> ? 16 : 8;  // Of the cache.
  static constexpr std::int64_t patch_rows = 6;
  static constexpr std::int64_t patch_vectors = lanes == line ? 4 : 2;
  static constexpr std::int64_t patch_columns = patch_vectors * lanes;
  static constexpr std::int64_t most_depth = 16 * line;
  static constexpr std::int64_t strip_pitch = most_depth + line;
  static constexpr std::int64_t panel_columns = lanes == line ? 512 : 256;
  static constexpr std::int64_t most_band = 8 * patch_rows;
  static_assert((most_depth * panel_columns + most_band * strip_pitch) * sizeof(T) <= gemm_scratch_bytes);

  struct Patch {
    T* c;
    std::int64_t pitch, rows, columns;
    bool accumulates;
  };

  using Sums = std::array<hn::Vec<D>, patch_rows * patch_vectors>;

  // The rows of A that a patch takes: where they are in a row-major A, or else packed column by column.
  struct RowMajorStrip {
    const T* data;
    std::int64_t pitch;
    [[nodiscard]] HWY_INLINE T at(std::int64_t row, std::int64_t k) const { return data[row * pitch + k]; }
  };

  struct ColumnMajorStrip {
    const T* data;
    [[nodiscard]] HWY_INLINE T at(std::int64_t row, std::int64_t k) const { return data[k * patch_rows + row]; }
  };

  template <class Strip>
  static HWY_INLINE void add_step(Sums& sums, Strip strip, std::int64_t k, const T* panel) {
    const D d;
    panel += k * patch_columns;
    HWY_UNROLL(6)
    for (std::int64_t i = 0; i < patch_rows; ++i) {
      const auto factor = hn::Set(d, strip.at(i, k));
      HWY_UNROLL(4)
      for (std::int64_t j = 0; j < patch_vectors; ++j) {
        sums[i * patch_vectors + j] = hn::MulAdd(factor, hn::Load(d, panel + j * lanes), sums[i * patch_vectors + j]);
      }
    }
  }

  // `upcoming`, a part of the next strip, is fetched into the cache meanwhile.
  template <class Strip>
  static HWY_NOINLINE void multiply_patch(Strip strip, const T* panel, std::int64_t depth, Patch patch,
                                          const T* upcoming, std::int64_t upcoming_pitch) {
    const D d;
    Sums sums;
    HWY_UNROLL(24)
    for (std::int64_t i = 0; i < patch_rows * patch_vectors; ++i) {
      sums[i] = hn::Zero(d);
      hwy::Prefetch(patch.c + std::min(i / patch_vectors, patch.rows - 1) * patch.pitch +
                    std::min(i % patch_vectors * lanes, patch.columns - 1));
    }
    std::int64_t k = 0;
    for (; k + 4 <= depth; k += 4, upcoming += upcoming_pitch) {
      hwy::Prefetch(upcoming);
      HWY_UNROLL(4)
      for (std::int64_t step = 0; step < 4; ++step) add_step(sums, strip, k + step, panel);
    }
    for (; k < depth; ++k) add_step(sums, strip, k, panel);
    // Masked stores are slow on some processors.
    if (patch.rows == patch_rows && patch.columns >= patch_columns) {
      HWY_UNROLL(24)
      for (std::int64_t i = 0; i < patch_rows * patch_vectors; ++i) {
        T* c = patch.c + i / patch_vectors * patch.pitch + i % patch_vectors * lanes;
        hn::StoreU(patch.accumulates ? hn::Add(sums[i], hn::LoadU(d, c)) : sums[i], d, c);
      }
      return;
    }
    HWY_UNROLL(24)
    for (std::int64_t i = 0; i < patch_rows * patch_vectors; ++i) {
      const std::int64_t count = patch.columns - i % patch_vectors * lanes;
      if (i / patch_vectors >= patch.rows || count <= 0) continue;
      T* c = patch.c + i / patch_vectors * patch.pitch + i % patch_vectors * lanes;
      hn::StoreN(patch.accumulates ? hn::Add(sums[i], hn::LoadN(d, c, count)) : sums[i], d, c, count);
    }
  }

  static void pack_panel(T* panel, const T* b, Pitch pitch, std::int64_t depth, std::int64_t columns) {
    constexpr std::int64_t rows_ahead = 4;
    const std::int64_t whole = columns / patch_columns * patch_columns;
    // Lanes past the edge are computed too, and leftover subnormals in them would be slow.
    std::fill(panel + whole * depth, panel + round_up(columns, patch_columns) * depth, T{0});
    const std::int64_t by_rows = pitch.column == 1 ? whole : 0;
    for (std::int64_t k = 0; k < depth; ++k) {
      for (std::int64_t j = 0; j < by_rows; j += patch_columns) {
        HWY_UNROLL(4)
        for (std::int64_t i = 0; i < patch_columns; i += lanes) {
          if (i % line == 0) hwy::Prefetch(b + std::min(k + rows_ahead, depth - 1) * pitch.row + j + i);
          hn::Store(hn::LoadU(D(), b + k * pitch.row + j + i), D(), panel + j * depth + k * patch_columns + i);
        }
      }
    }
    for (std::int64_t j = by_rows; j < columns; j += patch_columns) {
      copy_function(sizeof(T))({panel + j * depth,
                                {patch_columns, 1},
                                b + j * pitch.column,
                                pitch,
                                depth,
                                std::min(patch_columns, columns - j)});
    }
  }

  static void pack_band(T* strips, const T* a, std::int64_t pitch, std::int64_t rows, std::int64_t depth) {
    const std::int64_t whole = rows / patch_rows * patch_rows;
    std::fill(strips + whole * depth, strips + round_up(rows, patch_rows) * depth, T{0});
    for (std::int64_t k = 0; k < depth; ++k, a += pitch, strips += patch_rows) {
      for (std::int64_t row = 0; row < whole; row += patch_rows)
        std::memcpy(strips + row * depth, a + row, patch_rows * sizeof(T));
      for (std::int64_t row = whole; row < rows; ++row) strips[whole * depth + row - whole] = a[row];
    }
  }

  static void multiply_block(const GemmArgs& args, T* scratch, std::int64_t first_row, std::int64_t end_row,
                             std::int64_t column, std::int64_t columns) {
    T* panel = scratch;
    T* strip = scratch + most_depth * panel_columns;
    const std::int64_t step = ceil_div(args.k, ceil_div(args.k, most_depth));
    for (std::int64_t k = 0; k < args.k; k += step) {
      const std::int64_t depth = std::min(step, args.k - k);
      const T* b = static_cast<const T*>(args.b) + k * args.b_pitch.row + column * args.b_pitch.column;
      pack_panel(panel, b, args.b_pitch, depth, columns);
      const T* a = static_cast<const T*>(args.a) + k * args.a_pitch.column;
      for (std::int64_t row = first_row; row < end_row; row += patch_rows) {
        const std::int64_t rows = std::min(patch_rows, end_row - row);
        const T* source = a + row * args.a_pitch.row;
        const auto sweep = [&](auto factors, std::int64_t upcoming_pitch, auto upcoming) {
          for (std::int64_t j = 0; j < columns; j += patch_columns) {
            const Patch patch{static_cast<T*>(args.c) + row * args.n + column + j, args.n, rows, columns - j, k > 0};
            multiply_patch(factors, panel + j * depth, depth, patch, upcoming(j / patch_columns), upcoming_pitch);
          }
        };
        if (args.a_pitch.column != 1) {
          // Several strips are packed at once, so that whole cache lines are used.
          const std::int64_t in_band = (row - first_row) % most_band;
          if (in_band == 0) pack_band(strip, source, args.a_pitch.column, std::min(most_band, end_row - row), depth);
          const T* next = a + std::min(row + most_band, end_row - 1) * args.a_pitch.row;
          sweep(ColumnMajorStrip{strip + in_band * depth}, 4 * args.a_pitch.column,
                [&](std::int64_t patch) { return next + (patch < 4 ? patch : 0) * args.a_pitch.column; });
          continue;
        }
        if (rows < patch_rows) {
          std::fill_n(strip, patch_rows * strip_pitch, T{0});
          copy_function(sizeof(T))({strip, {strip_pitch, 1}, source, args.a_pitch, rows, depth});
        }
        sweep(rows < patch_rows ? RowMajorStrip{strip, strip_pitch} : RowMajorStrip{source, args.a_pitch.row}, 4,
              [&](std::int64_t patch) {
                return a + std::min(row + patch_rows + patch % patch_rows, end_row - 1) * args.a_pitch.row;
              });
      }
    }
  }
};

void multiply(const GemmArgs& args, int threads, std::byte* scratch) {
  (args.dtype == float64 ? Gemm<double>::run : Gemm<float>::run)(args, threads, scratch);
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(multiply);

void gemm(const GemmArgs& args, int threads, std::byte* scratch) {
  HWY_DYNAMIC_DISPATCH(multiply)(args, threads, scratch);
}

}  // namespace frit::cpu
#endif
