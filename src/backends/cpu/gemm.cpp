#include "backends/cpu/gemm.hpp"

#include <algorithm>
#include <vector>

#include "backends/cpu/targets.hpp"
#include "backends/cpu/threads.hpp"
#include "core/shape.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gemm.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using D = hn::ScalableTag<double>;

// A patch of C fills the vector registers; a panel of B fills the second-level cache.
constexpr std::int64_t lanes = hn::MaxLanes(D());
constexpr std::int64_t patch_rows = 6;
constexpr std::int64_t patch_vectors = lanes == 8 ? 4 : 2;
constexpr std::int64_t patch_columns = patch_vectors * lanes;
constexpr std::int64_t panel_depth = 192;
constexpr std::int64_t panel_columns = 256;

HWY_INLINE void multiply_patch(const GemmArgs& args, std::int64_t row, std::int64_t column, std::int64_t k0,
                               std::int64_t depth, const double* panel) {
  const D d;
  std::array<const double*, patch_rows> a;
  std::array<hn::Vec<D>, patch_rows * patch_vectors> sums;
  sums.fill(hn::Zero(d));
  for (std::int64_t i = 0; i < patch_rows; ++i)
    a[i] = args.a + std::min(row + i, args.m - 1) * args.a_pitch.row + k0 * args.a_pitch.column;
  for (std::int64_t k = 0; k < depth; ++k) {
    HWY_UNROLL(6)
    for (std::int64_t i = 0; i < patch_rows; ++i) {
      const auto factor = hn::Set(d, a[i][k * args.a_pitch.column]);
      HWY_UNROLL(4)
      for (std::int64_t j = 0; j < patch_vectors; ++j) {
        sums[i * patch_vectors + j] =
            hn::MulAdd(factor, hn::LoadU(d, panel + k * patch_columns + j * lanes), sums[i * patch_vectors + j]);
      }
    }
  }
  HWY_UNROLL(24)
  for (std::int64_t at = 0; at < patch_rows * patch_vectors; ++at) {
    const std::int64_t i = row + at / patch_vectors;
    const std::int64_t j = column + at % patch_vectors * lanes;
    if (i >= args.m || j >= args.n) continue;
    double* c = args.c + i * args.n + j;
    hn::StoreN(k0 == 0 ? sums[at] : hn::Add(sums[at], hn::LoadN(d, c, args.n - j)), d, c, args.n - j);
  }
}

void multiply_block(const GemmArgs& args, std::int64_t first_row, std::int64_t end_row, std::int64_t first_column) {
  thread_local std::vector<double> storage(panel_depth * panel_columns + 8);
  double* panel = storage.data() + (-reinterpret_cast<std::uintptr_t>(storage.data()) % 64) / sizeof(double);
  const CopyFunction copy = copy_function(sizeof(double));
  const std::int64_t columns = std::min(panel_columns, args.n - first_column);
  for (std::int64_t k0 = 0; k0 < args.k; k0 += panel_depth) {
    const std::int64_t depth = std::min(panel_depth, args.k - k0);
    for (std::int64_t j = 0; j < columns; j += patch_columns) {
      const double* b = args.b + k0 * args.b_pitch.row + (first_column + j) * args.b_pitch.column;
      copy({panel + j * depth, {patch_columns, 1}, b, args.b_pitch, depth, std::min(patch_columns, columns - j)});
    }
    for (std::int64_t row = first_row; row < end_row; row += patch_rows) {
      for (std::int64_t j = 0; j < columns; j += patch_columns)
        multiply_patch(args, row, first_column + j, k0, depth, panel + j * depth);
    }
  }
}

void multiply(const GemmArgs& args, int threads) {
  const std::int64_t panels = ceil_div(args.n, panel_columns);
  const std::int64_t band_rows = round_up(ceil_div(args.m, threads), patch_rows);
  parallel_for(ceil_div(args.m, band_rows) * panels, threads, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t item = begin; item < end; ++item) {
      const std::int64_t row = item / panels * band_rows;
      multiply_block(args, row, std::min(row + band_rows, args.m), item % panels * panel_columns);
    }
  });
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(multiply);

void gemm(const GemmArgs& args, int threads) { HWY_DYNAMIC_DISPATCH(multiply)(args, threads); }

}  // namespace frit::cpu
#endif
