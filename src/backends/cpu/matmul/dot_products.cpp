// For matmuls that are bound by reading their weights. Nothing is packed: each result is a sum across a vector's
// lanes. Weights of 16 bits are widened in registers.
#include "backends/cpu/matmul/dot_products.hpp"

#include <array>
#include <atomic>

#include "backends/cpu/targets.hpp"
#include "backends/cpu/threads.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/matmul/dot_products.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using D = hn::ScalableTag<float>;
using Quad = hn::CappedTag<float, 4>;

constexpr std::int64_t lanes = hn::MaxLanes(D());
constexpr std::int64_t patch_columns = 4;
constexpr std::int64_t streamed_columns = patch_columns * patch_columns;
constexpr std::int64_t patch_rows = lanes == 16 ? 6 : 2;

// A few rows, and the range of columns that they meet.
template <class Weight>
struct Strip {
  const float* rows;
  std::int64_t row_pitch;
  const Weight* weights;
  std::int64_t column_pitch;
  std::int64_t depth, columns;
  std::int64_t begin, end;
  std::int64_t place;  // Of the first row in the result.
  float* result;
  Epilogue epilogue;
};

template <class Weight>
HWY_INLINE hn::Vec<D> widened(hn::Vec<hn::Rebind<Weight, D>> weights) {
  if constexpr (std::is_same_v<Weight, float>) {
    return weights;
  } else {
    return hn::PromoteTo(D(), weights);
  }
}

template <class Tag>
HWY_INLINE hn::Vec<Quad> sum_of_quads(Tag, hn::Vec<Tag> x) {
  if constexpr (hn::MaxLanes(Tag()) <= 4) {
    return x;
  } else {
    const hn::Half<Tag> half;
    return sum_of_quads(half, hn::Add(hn::LowerHalf(half, x), hn::UpperHalf(half, x)));
  }
}

// The sums of the lanes of four vectors, which share their shuffles.
HWY_INLINE std::array<float, patch_columns> totals_of(const hn::Vec<D>* sums) {
  const D d;
  std::array<float, patch_columns> totals;
#if HWY_TARGET == HWY_SCALAR
  for (std::int64_t j = 0; j < patch_columns; ++j) totals[j] = hn::ReduceSum(d, sums[j]);
#else
  const auto zipped = [&](hn::Vec<D> a, hn::Vec<D> b)
                          HWY_ATTR { return hn::Add(hn::InterleaveLower(d, a, b), hn::InterleaveUpper(d, a, b)); };
  hn::StoreU(sum_of_quads(d, zipped(zipped(sums[0], sums[2]), zipped(sums[1], sums[3]))), Quad(), totals.data());
#endif
  return totals;
}

template <class Tag, class Weight>
HWY_INLINE void finish(Tag d, const float* totals, const Strip<Weight>& strip, std::int64_t place,
                       std::int64_t column) {
  const Epilogue& epilogue = strip.epilogue;
  auto sum = hn::LoadU(d, totals);
  if (epilogue.bias != nullptr) sum = hn::Add(sum, hn::LoadU(d, epilogue.bias + column));
  if (epilogue.addend != nullptr) sum = hn::Add(sum, hn::LoadU(d, epilogue.addend + place));
  if (epilogue.rectifies) sum = hn::IfThenZeroElse(hn::Le(sum, hn::Zero(d)), sum);  // It keeps NaN.
  hn::StoreU(sum, d, strip.result + place);
}

// Each of the rows times each of the columns, not yet summed across the lanes. It fetches weights `ahead` meanwhile.
template <std::int64_t rows, class Weight>
HWY_INLINE void sum_patch(const Strip<Weight>& strip, const std::array<const Weight*, patch_columns>& columns,
                          std::int64_t ahead, std::array<hn::Vec<D>, rows * patch_columns>& sums) {
  const D d;
  const hn::Rebind<Weight, D> stored;
  HWY_UNROLL(24)
  for (std::int64_t i = 0; i < rows * patch_columns; ++i) sums[i] = hn::Zero(d);
  const auto add_step = [&](std::int64_t k, const auto& load) HWY_ATTR {
    std::array<hn::Vec<D>, patch_columns> weights;
    HWY_UNROLL(4)
    for (std::int64_t j = 0; j < patch_columns; ++j) {
      if constexpr (rows < patch_rows && sizeof(Weight) == 2) hwy::Prefetch(columns[j] + ahead + k);
      weights[j] = widened<Weight>(load(stored, columns[j] + k));
    }
    HWY_UNROLL(24)
    for (std::int64_t i = 0; i < rows * patch_columns; ++i) {
      const auto x = load(d, strip.rows + i / patch_columns * strip.row_pitch + k);
      sums[i] = hn::MulAdd(x, weights[i % patch_columns], sums[i]);
    }
  };
  std::int64_t k = 0;
  for (; k + lanes <= strip.depth; k += lanes)
    add_step(k, [](auto tag, const auto* from) HWY_ATTR { return hn::LoadU(tag, from); });
  if (k < strip.depth)
    add_step(k, [&](auto tag, const auto* from) HWY_ATTR { return hn::LoadN(tag, from, strip.depth - k); });
}

// Stores the results of a row for neighbouring columns.
template <class Weight>
HWY_INLINE void finish_patch(const hn::Vec<D>* sums, const Strip<Weight>& strip, std::int64_t row,
                             std::int64_t column) {
  const std::array<float, patch_columns> totals = totals_of(sums);
  const std::int64_t place = strip.place + row * strip.columns + column;
  if (hn::MaxLanes(Quad()) == patch_columns && column + patch_columns <= strip.columns) {
    finish(Quad(), totals.data(), strip, place, column);
    return;
  }
  for (std::int64_t j = 0; j < std::min(patch_columns, strip.columns - column); ++j)
    finish(hn::CappedTag<float, 1>(), totals.data() + j, strip, place + j, column + j);
}

// One row only waits for its weights. Floats come faster in several long streams, each of which the processor
// prefetches, than from neighbouring columns. Returns the first column that is left over.
template <class Weight>
HWY_INLINE std::int64_t multiply_in_streams(const Strip<Weight>& strip) {
  constexpr std::int64_t streams = patch_columns;
  const std::int64_t length = std::max<std::int64_t>(strip.end - strip.begin, 0) / streamed_columns * patch_columns;
  for (std::int64_t column = strip.begin; column < strip.begin + length; column += patch_columns) {
    std::array<hn::Vec<D>, streamed_columns> by_stream;
    HWY_UNROLL(4)
    for (std::int64_t i = 0; i < patch_columns; ++i) {
      std::array<const Weight*, streams> columns;
      HWY_UNROLL(4)
      for (std::int64_t j = 0; j < streams; ++j)
        columns[j] = strip.weights + (column + j * length + i) * strip.column_pitch;
      std::array<hn::Vec<D>, streams> sums;
      sum_patch<1>(strip, columns, 0, sums);
      HWY_UNROLL(4)
      for (std::int64_t j = 0; j < streams; ++j) by_stream[j * patch_columns + i] = sums[j];
    }
    HWY_UNROLL(4)
    for (std::int64_t j = 0; j < streams; ++j)
      finish_patch(by_stream.data() + j * patch_columns, strip, 0, column + j * length);
  }
  return strip.begin + streams * length;
}

// Weights of 16 bits take more instructions, so the processor looks less far ahead. They come fastest as one stream,
// which is prefetched here. Returns the first column that is left over.
template <class Weight>
HWY_INLINE std::int64_t multiply_in_order(const Strip<Weight>& strip) {
  constexpr std::int64_t ahead = 2048, line = 32, chains = 4;
  const D d;
  const hn::Rebind<Weight, D> stored;
  std::int64_t column = strip.begin;
  for (; column + patch_columns <= strip.end; column += patch_columns) {
    std::array<hn::Vec<D>, patch_columns> by_column;
    HWY_UNROLL(1)
    for (std::int64_t j = 0; j < patch_columns; ++j) {
      const Weight* weights = strip.weights + (column + j) * strip.column_pitch;
      std::array<hn::Vec<D>, chains> sums{hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
      std::int64_t k = 0;
      for (; k + chains * lanes <= strip.depth; k += chains * lanes) {
        HWY_UNROLL(4)
        for (std::int64_t i = 0; i < chains; ++i) {
          const std::int64_t at = k + i * lanes;
          if (i * lanes % line == 0) hwy::Prefetch(weights + at + ahead);
          sums[i] =
              hn::MulAdd(hn::LoadU(d, strip.rows + at), widened<Weight>(hn::LoadU(stored, weights + at)), sums[i]);
        }
      }
      for (; k < strip.depth; k += lanes) {
        const std::int64_t left = strip.depth - k;
        sums[0] = hn::MulAdd(hn::LoadN(d, strip.rows + k, left), widened<Weight>(hn::LoadN(stored, weights + k, left)),
                             sums[0]);
      }
      by_column[j] = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
    }
    finish_patch(by_column.data(), strip, 0, column);
  }
  return column;
}

// Page-aligned, since on Zen 5 its speed otherwise moves by a fifth with the address that the linker gives it.
template <std::int64_t rows, class Weight>
[[gnu::aligned(4096)]] HWY_NOINLINE void multiply_strip(const Strip<Weight>& given) {
  const Strip<Weight> strip = given;  // Stores might change the original, for all that the compiler knows.
  std::int64_t column = strip.begin;
  if constexpr (rows == 1 && sizeof(Weight) == 2) {
    column = multiply_in_order(strip);
  } else if constexpr (rows == 1) {
    column = multiply_in_streams(strip);
  }
  for (; column < strip.end; column += patch_columns) {
    std::array<const Weight*, patch_columns> columns;  // Those past the edge repeat the last.
    HWY_UNROLL(4)
    for (std::int64_t j = 0; j < patch_columns; ++j)
      columns[j] = strip.weights + std::min(column + j, strip.columns - 1) * strip.column_pitch;
    const std::int64_t ahead = column + 2 * patch_columns <= strip.columns ? patch_columns * strip.column_pitch : 0;
    std::array<hn::Vec<D>, rows * patch_columns> sums;
    sum_patch<rows>(strip, columns, ahead, sums);
    HWY_UNROLL(6)
    for (std::int64_t i = 0; i < rows; ++i) finish_patch(sums.data() + i * patch_columns, strip, i, column);
  }
}

template <std::int64_t rows = patch_rows, class Weight>
HWY_INLINE void multiply_rows(Strip<Weight>& strip, std::int64_t count) {
  for (; count >= rows; count -= rows, strip.rows += rows * strip.row_pitch, strip.place += rows * strip.columns)
    multiply_strip<rows>(strip);
  if constexpr (rows > 1) multiply_rows<(rows + 1) / 2>(strip, count);
}

template <class Weight>
class DotProductsKernel final : public HeavyKernel {
 public:
  DotProductsKernel(const kernel::Matmul& op, const kernel::AnchorOp& anchor, int threads)
      : op_(op),
        row_pitch_(anchor.inputs[0].strides[op.batch.size()]),
        column_pitch_(anchor.inputs[1].strides.back()),
        threads_(threads_for(op.m * op.n * op.k, threads)),
        block_(std::min(round_up(block_weights(op) / op.k + 1, op.m == 1 ? streamed_columns : patch_columns),
                        round_up(op.n / threads_ + 1, patch_columns))) {}

  [[nodiscard]] std::int64_t epilogue_columns() const override { return op_.n; }

  // A few rows stay in the first-level cache while a block of columns, in the second, passes them.
  void run(const HeavyArgs& args) const override {
    std::atomic<std::int64_t> next = threads_ * block_;
    parallel_for(threads_, threads_, [&](std::int64_t first_thread, std::int64_t end_thread) {
      multiply(args, first_thread * block_, end_thread * block_);
      while (next.load(std::memory_order_relaxed) < op_.n) {
        const std::int64_t begin = next.fetch_add(block_, std::memory_order_relaxed);
        multiply(args, begin, begin + block_);
      }
    });
  }

 private:
  // A stream that is prefetched starts cold in each block.
  static std::int64_t block_weights(const kernel::Matmul& op) {
    return (op.m == 1 && sizeof(Weight) == 2 ? 512 << 10 : 128 << 10) / std::int64_t{sizeof(Weight)};
  }

  void multiply(const HeavyArgs& args, std::int64_t begin, std::int64_t end) const {
    Strip<Weight> strip{.rows = reinterpret_cast<const float*>(args.inputs[0]),
                        .row_pitch = row_pitch_,
                        .weights = reinterpret_cast<const Weight*>(args.inputs[1]),
                        .column_pitch = column_pitch_,
                        .depth = op_.k,
                        .columns = op_.n,
                        .begin = begin,
                        .end = std::min(end, op_.n),
                        .place = 0,
                        .result = reinterpret_cast<float*>(args.results[0]),
                        .epilogue = args.epilogue};
    multiply_rows(strip, op_.m);
  }

  kernel::Matmul op_;
  std::int64_t row_pitch_, column_pitch_;
  int threads_;
  std::int64_t block_;
};

std::unique_ptr<HeavyKernel> make_dots(const kernel::Matmul& op, const kernel::AnchorOp& anchor, int threads) {
  const DType dtype = anchor.inputs[1].dtype;
  if (dtype == float32) return std::make_unique<DotProductsKernel<float>>(op, anchor, threads);
  if (dtype == float16) return std::make_unique<DotProductsKernel<hwy::float16_t>>(op, anchor, threads);
  return std::make_unique<DotProductsKernel<hwy::bfloat16_t>>(op, anchor, threads);
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(make_dots);

std::unique_ptr<HeavyKernel> make_dot_products(const kernel::Matmul& op, const kernel::AnchorOp& anchor, int threads) {
  return HWY_DYNAMIC_DISPATCH(make_dots)(op, anchor, threads);
}

}  // namespace frit::cpu
#endif
