// Products of a sparse matrix with dense ones. The order of each sum follows from the pattern alone, so the number of
// threads changes no result.
#include <array>
#include <cmath>

#include "backends/cpu/numerics/sparse.hpp"
#include "backends/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/numerics/sparse_product.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using kernel::SparseKind;
using kernel::SparseLayout;

constexpr std::int64_t band = 64;  // The columns whose state a plain loop keeps on the stack.

template <class T>
bool beats(T term, T best) {
  return (term > best) | (std::isnan(term) > std::isnan(best));
}

// The terms values[k] * x[indices[k]] of a range of entries.
template <class T>
struct Terms {
  using D = hn::ScalableTag<T>;
  static constexpr std::int64_t lanes = hn::MaxLanes(D());

  const std::int32_t* indices;
  const T* values;
  const T* x;
  std::int64_t columns;
  std::int64_t entries;

  [[nodiscard]] HWY_INLINE hn::Vec<D> gather(std::int64_t k) const {
    const auto places = hn::LoadU(hn::Rebind<std::int32_t, D>(), indices + k);
    if constexpr (sizeof(T) == 4) {
      return hn::GatherIndex(D(), x, places);
    } else {
      return hn::GatherIndex(D(), x, hn::PromoteTo(hn::RebindToSigned<D>(), places));
    }
  }

  [[nodiscard]] HWY_INLINE T dot(std::int64_t k, std::int64_t end) const {
    constexpr std::int64_t worth_gathering = 32;
    T total = 0;
    if (HWY_UNLIKELY(end - k >= worth_gathering)) {
      const D d;
      auto sums = hn::Zero(d);
      for (; k + lanes <= end; k += lanes) sums = hn::MulAdd(hn::LoadU(d, values + k), gather(k), sums);
      total = hn::ReduceSum(d, sums);
    }
    for (; k < end; ++k) total += values[k] * x[indices[k]];
    return total;
  }

  template <std::int64_t vectors>
  HWY_INLINE void sum_vectors(std::int64_t k, std::int64_t end, std::int64_t column, T* to) const {
    constexpr std::int64_t ahead = 8;
    constexpr std::int64_t line = 64 / sizeof(T);
    const D d;
    std::array<hn::Vec<D>, vectors> sums;
    HWY_UNROLL(8)
    for (std::int64_t i = 0; i < vectors; ++i) sums[i] = hn::Zero(d);
    for (; k < end; ++k) {
      const T* const later = x + indices[std::min(k + ahead, entries - 1)] * columns + column;
      HWY_UNROLL(8)
      for (std::int64_t i = 0; i < vectors * lanes; i += line) hwy::Prefetch(later + i);
      const auto factor = hn::Set(d, values[k]);
      const T* const row = x + indices[k] * columns + column;
      HWY_UNROLL(8)
      for (std::int64_t i = 0; i < vectors; ++i) sums[i] = hn::MulAdd(factor, hn::LoadU(d, row + i * lanes), sums[i]);
    }
    HWY_UNROLL(8)
    for (std::int64_t i = 0; i < vectors; ++i) hn::StoreU(sums[i], d, to + column + i * lanes);
  }

  HWY_NOINLINE void sum(std::int64_t begin, std::int64_t end, T* to) const {
    std::int64_t column = 0;
    for (; column + 8 * lanes <= columns; column += 8 * lanes) sum_vectors<8>(begin, end, column, to);
    for (; column + 4 * lanes <= columns; column += 4 * lanes) sum_vectors<4>(begin, end, column, to);
    for (; column + lanes <= columns; column += lanes) sum_vectors<1>(begin, end, column, to);
    if (column == columns) return;
    const D d;
    const auto rest = static_cast<std::size_t>(columns - column);
    auto sums = hn::Zero(d);
    for (std::int64_t k = begin; k < end; ++k)
      sums = hn::MulAdd(hn::Set(d, values[k]), hn::LoadN(d, x + indices[k] * columns + column, rest), sums);
    hn::StoreN(sums, d, to + column, rest);
  }

  // `largest` may be null.
  HWY_NOINLINE void find_winners(std::int32_t begin, std::int32_t end, std::int32_t* winners, T* largest) const {
    std::fill_n(winners, columns, begin < end ? begin : -1);
    for (std::int64_t column = 0; column < columns && begin < end; column += band) {
      const std::int64_t width = std::min(band, columns - column);
      std::array<T, band> best;
      for (std::int64_t i = 0; i < width; ++i) best[i] = values[begin] * x[indices[begin] * columns + column + i];
      for (std::int32_t k = begin + 1; k < end; ++k) {
        const T factor = values[k];
        const T* const row = x + indices[k] * columns + column;
#pragma omp simd
        for (std::int64_t i = 0; i < width; ++i) {
          const T term = factor * row[i];
          const bool wins = beats(term, best[i]);
          best[i] = wins ? term : best[i];
          winners[column + i] = wins ? k : winners[column + i];
        }
      }
      if (largest != nullptr) std::copy_n(best.begin(), width, largest + column);
    }
  }
};

template <class T>
class ProductKernel final : public HeavyKernel {
 public:
  ProductKernel(const kernel::Routine& op, int threads)
      : layout_(SparseLayout::from(op.options)),
        finds_winners_(static_cast<SparseKind>(op.kind) == SparseKind::Winners),
        columns_(numel(op.shapes[3]) / layout_.rows),
        threads_(threads_for((layout_.entries + layout_.rows) * ceil_div(columns_, 4), threads)) {}

  void run(const HeavyArgs& args) const override {
    const auto* const structure = reinterpret_cast<const std::int32_t*>(args.inputs[0]);
    const Terms<T> terms{structure + layout_.indices_at(), reinterpret_cast<const T*>(args.inputs[1]),
                         reinterpret_cast<const T*>(args.inputs[2]), columns_, layout_.entries};
    for_balanced_rows(structure, layout_.rows, threads_, [&](std::int64_t begin, std::int64_t end, std::int64_t) {
      do_short_rows(terms, structure, begin, end, args.results[0]);
    });
    if (layout_.pieces == 0) return;
    parallel_for(layout_.pieces, threads_, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) do_piece(terms, structure + layout_.pieces_at() + 2 * i, i, args);
    });
    parallel_for(
        layout_.long_rows, threads_for(layout_.pieces * columns_, threads_), [&](std::int64_t begin, std::int64_t end) {
          for (std::int64_t i = begin; i < end; ++i) {
            const std::int32_t* const row = structure + layout_.long_rows_at() + 3 * i;
            finds_winners_ ? join_winners(row[0], row[1], row[2], args) : join_sums(row[0], row[1], row[2], args);
          }
        });
  }

 private:
  HWY_NOINLINE void do_short_rows(const Terms<T> terms, const std::int32_t* starts, std::int64_t row, std::int64_t end,
                                  std::byte* result) const {
    const std::int64_t longest = layout_.piece_length;
    if (columns_ == 1 && !finds_winners_) {
      for (; row < end; ++row) {
        if (starts[row + 1] - starts[row] <= longest)
          reinterpret_cast<T*>(result)[row] = terms.dot(starts[row], starts[row + 1]);
      }
    }
    for (; row < end; ++row) {
      if (starts[row + 1] - starts[row] > longest) continue;
      if (finds_winners_) {
        terms.find_winners(starts[row], starts[row + 1], reinterpret_cast<std::int32_t*>(result) + row * columns_,
                           nullptr);
      } else {
        terms.sum(starts[row], starts[row + 1], reinterpret_cast<T*>(result) + row * columns_);
      }
    }
  }

  void do_piece(const Terms<T>& terms, const std::int32_t* bounds, std::int64_t piece, const HeavyArgs& args) const {
    T* const to = reinterpret_cast<T*>(args.results[1]) + piece * columns_;
    if (finds_winners_) {
      terms.find_winners(bounds[0], bounds[1], reinterpret_cast<std::int32_t*>(args.results[2]) + piece * columns_, to);
    } else if (columns_ == 1) {
      *to = terms.dot(bounds[0], bounds[1]);
    } else {
      terms.sum(bounds[0], bounds[1], to);
    }
  }

  void join_sums(std::int64_t row, std::int64_t first, std::int64_t end, const HeavyArgs& args) const {
    const auto* const sums = reinterpret_cast<const T*>(args.results[1]);
    for (std::int64_t column = 0; column < columns_; column += band) {
      const std::int64_t width = std::min(band, columns_ - column);
      std::array<double, band> totals{};
      for (std::int64_t piece = first; piece < end; ++piece) {
#pragma omp simd
        for (std::int64_t i = 0; i < width; ++i) totals[i] += sums[piece * columns_ + column + i];
      }
      std::copy_n(totals.begin(), width, reinterpret_cast<T*>(args.results[0]) + row * columns_ + column);
    }
  }

  // The row's first piece collects the largest terms.
  void join_winners(std::int64_t row, std::int64_t first, std::int64_t end, const HeavyArgs& args) const {
    auto* const largest = reinterpret_cast<T*>(args.results[1]);
    const auto* const entries = reinterpret_cast<const std::int32_t*>(args.results[2]);
    T* const best = largest + first * columns_;
    std::int32_t* const winners = reinterpret_cast<std::int32_t*>(args.results[0]) + row * columns_;
    std::copy_n(entries + first * columns_, columns_, winners);
    for (std::int64_t at = (first + 1) * columns_; at < end * columns_; at += columns_) {
      for (std::int64_t i = 0; i < columns_; ++i) {
        if (!beats(largest[at + i], best[i])) continue;
        best[i] = largest[at + i];
        winners[i] = entries[at + i];
      }
    }
  }

  SparseLayout layout_;
  bool finds_winners_;
  std::int64_t columns_;
  int threads_;
};

template <class T>
class SampledKernel final : public HeavyKernel {
 public:
  SampledKernel(const kernel::Routine& op, int threads)
      : layout_(SparseLayout::from(op.options)),
        depth_(numel(op.shapes[2]) / layout_.rows),
        threads_(threads_for(layout_.entries * ceil_div(depth_, 4), threads)) {}

  void run(const HeavyArgs& args) const override {
    parallel_for(layout_.entries, threads_,
                 [&](std::int64_t begin, std::int64_t end) { do_entries(args, begin, end); });
  }

 private:
  HWY_NOINLINE void do_entries(const HeavyArgs& args, std::int64_t k, std::int64_t end) const {
    const hn::ScalableTag<T> d;
    constexpr std::int64_t lanes = Terms<T>::lanes;
    const std::int32_t* const columns = reinterpret_cast<const std::int32_t*>(args.inputs[0]) + layout_.indices_at();
    const auto* const rows = reinterpret_cast<const std::int32_t*>(args.inputs[1]);
    const std::int64_t depth = depth_;
    for (; k < end; ++k) {
      const T* const u = reinterpret_cast<const T*>(args.inputs[2]) + rows[k] * depth;
      const T* const v = reinterpret_cast<const T*>(args.inputs[3]) + columns[k] * depth;
      auto sums = hn::Zero(d);
      std::int64_t i = 0;
      for (; i + lanes <= depth; i += lanes) sums = hn::MulAdd(hn::LoadU(d, u + i), hn::LoadU(d, v + i), sums);
      T total = i == 0 ? 0 : hn::ReduceSum(d, sums);
      for (; i < depth; ++i) total += u[i] * v[i];
      reinterpret_cast<T*>(args.results[0])[k] = total;
    }
  }

  SparseLayout layout_;
  std::int64_t depth_;
  int threads_;
};

template <class T>
std::unique_ptr<HeavyKernel> make_for(const kernel::Routine& op, int threads) {
  if (static_cast<SparseKind>(op.kind) == SparseKind::Sampled) return std::make_unique<SampledKernel<T>>(op, threads);
  return std::make_unique<ProductKernel<T>>(op, threads);
}

std::unique_ptr<HeavyKernel> make_sparse_kernel(const kernel::Routine& op, DType dtype, int threads) {
  return dtype == float64 ? make_for<double>(op, threads) : make_for<float>(op, threads);
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(make_sparse_kernel);

std::unique_ptr<HeavyKernel> make_sparse_product(const kernel::Routine& op, DType dtype, int threads) {
  return HWY_DYNAMIC_DISPATCH(make_sparse_kernel)(op, dtype, threads);
}

}  // namespace frit::cpu
#endif
