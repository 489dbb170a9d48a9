// Weights of 16 bits are widened in registers, so a product with a few rows reads half as much memory. Nothing is
// packed: each result is a sum across a vector's lanes.
#include "backends/cpu/narrow_product.hpp"

#include <array>
#include <atomic>

#include "backends/cpu/targets.hpp"
#include "backends/cpu/threads.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/narrow_product.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using D = hn::ScalableTag<float>;

constexpr std::int64_t lanes = hn::MaxLanes(D());
constexpr std::int64_t patch_columns = 4;
constexpr std::int64_t patch_rows = lanes == 16 ? 6 : 2;

template <class Narrow>
struct Patch {
  const float* rows;
  std::int64_t row_pitch;
  std::array<const Narrow*, patch_columns> columns;  // Those past the edge repeat the last.
  std::int64_t ahead;                                // From a column to that of the next patch.
  std::int64_t depth;
  float* result;
  std::int64_t result_pitch, results;
};

template <std::int64_t rows, class Narrow>
HWY_NOINLINE void multiply_patch(const Patch<Narrow>& patch) {
  const D d;
  const hn::Rebind<Narrow, D> narrow;
  std::array<hn::Vec<D>, rows * patch_columns> sums;
  HWY_UNROLL(24)
  for (std::int64_t i = 0; i < rows * patch_columns; ++i) sums[i] = hn::Zero(d);
  std::int64_t k = 0;
  for (; k + lanes <= patch.depth; k += lanes) {
    std::array<hn::Vec<D>, patch_columns> weights;
    HWY_UNROLL(4)
    for (std::int64_t j = 0; j < patch_columns; ++j) {
      if constexpr (rows < patch_rows) hwy::Prefetch(patch.columns[j] + patch.ahead + k);
      weights[j] = hn::PromoteTo(d, hn::LoadU(narrow, patch.columns[j] + k));
    }
    HWY_UNROLL(24)
    for (std::int64_t i = 0; i < rows * patch_columns; ++i) {
      const auto x = hn::LoadU(d, patch.rows + i / patch_columns * patch.row_pitch + k);
      sums[i] = hn::MulAdd(x, weights[i % patch_columns], sums[i]);
    }
  }
  std::array<float, rows * patch_columns> totals;
  HWY_UNROLL(24)
  for (std::int64_t i = 0; i < rows * patch_columns; ++i) totals[i] = hn::ReduceSum(d, sums[i]);
  for (std::int64_t i = 0; i < rows; ++i) {
    for (std::int64_t j = 0; j < patch.results; ++j) {
      float total = totals[i * patch_columns + j];
      for (std::int64_t rest = k; rest < patch.depth; ++rest)
        total += patch.rows[i * patch.row_pitch + rest] * hwy::ConvertScalarTo<float>(patch.columns[j][rest]);
      patch.result[i * patch.result_pitch + j] = total;
    }
  }
}

template <std::int64_t rows = patch_rows, class Narrow>
void multiply_rows(Patch<Narrow> patch, std::int64_t count) {
  for (; count >= rows; count -= rows, patch.rows += rows * patch.row_pitch, patch.result += rows * patch.result_pitch)
    multiply_patch<rows>(patch);
  if constexpr (rows > 1) multiply_rows<(rows + 1) / 2>(patch, count);
}

template <class Narrow>
class NarrowProductKernel final : public HeavyKernel {
 public:
  NarrowProductKernel(const kernel::Matmul& op, const kernel::Head& head, int threads)
      : op_(op),
        row_pitch_(head.inputs[0].strides[op.batch.size()]),
        column_pitch_(head.inputs[1].strides.back()),
        threads_(threads_for(op.m * op.n * op.k, threads)) {}

  [[nodiscard]] std::int64_t workspace_bytes() const override { return 0; }

  // A few rows stay in the first-level cache while a block of columns, in the second, passes them.
  void run(const HeavyArgs& args) const override {
    constexpr std::int64_t block_weights = 64 << 10;
    const std::int64_t block = round_up(std::min(block_weights / op_.k, op_.n / threads_) + 1, patch_columns);
    std::atomic<std::int64_t> next = 0;
    parallel_for(threads_, threads_, [&](std::int64_t, std::int64_t) {
      for (std::int64_t first = 0; (first = next.fetch_add(block, std::memory_order_relaxed)) < op_.n;) {
        for (std::int64_t row = 0; row < op_.m; row += patch_rows) {
          for (std::int64_t column = first; column < std::min(first + block, op_.n); column += patch_columns)
            multiply_rows(patch_at(args, row, column), std::min(patch_rows, op_.m - row));
        }
      }
    });
  }

 private:
  [[nodiscard]] Patch<Narrow> patch_at(const HeavyArgs& args, std::int64_t row, std::int64_t column) const {
    Patch<Narrow> patch{.rows = reinterpret_cast<const float*>(args.inputs[0]) + row * row_pitch_,
                        .row_pitch = row_pitch_,
                        .columns = {},
                        .ahead = column + 2 * patch_columns <= op_.n ? patch_columns * column_pitch_ : 0,
                        .depth = op_.k,
                        .result = reinterpret_cast<float*>(args.results[0]) + row * op_.n + column,
                        .result_pitch = op_.n,
                        .results = std::min(patch_columns, op_.n - column)};
    for (std::int64_t j = 0; j < patch_columns; ++j)
      patch.columns[j] =
          reinterpret_cast<const Narrow*>(args.inputs[1]) + std::min(column + j, op_.n - 1) * column_pitch_;
    return patch;
  }

  kernel::Matmul op_;
  std::int64_t row_pitch_, column_pitch_;
  int threads_;
};

std::unique_ptr<HeavyKernel> make_narrow(const kernel::Matmul& op, const kernel::Head& head, int threads) {
  if (head.inputs[1].dtype == float16) return std::make_unique<NarrowProductKernel<hwy::float16_t>>(op, head, threads);
  return std::make_unique<NarrowProductKernel<hwy::bfloat16_t>>(op, head, threads);
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(make_narrow);

std::unique_ptr<HeavyKernel> make_narrow_product(const kernel::Matmul& op, const kernel::Head& head, int threads) {
  return HWY_DYNAMIC_DISPATCH(make_narrow)(op, head, threads);
}

}  // namespace frit::cpu
#endif
