// Products of two sparse matrices, and triangular solves.
#include "backends/cpu/numerics/sparse.hpp"

#include <complex>

#include "backends/cpu/routines.hpp"

namespace frit::cpu {
namespace {

using kernel::SparseKind;

// Gustavson's method: each thread gathers a row of the product in a dense vector.
template <class T>
class MaskedKernel final : public HeavyKernel {
 public:
  MaskedKernel(const kernel::Routine& op, int threads)
      : sizes_(kernel::MaskedSizes::from(op.options)), threads_(threads_for(8 * numel(op.shapes.back()), threads)) {}

  [[nodiscard]] std::int64_t workspace_bytes() const override {
    return threads_ * sizes_.columns * std::int64_t{sizeof(T)};
  }

  void run(const HeavyArgs& args) const override {
    const Rows left(args.inputs[0], sizes_.rows);
    const Rows right(args.inputs[2], sizes_.right_rows);
    const Rows wanted(args.inputs[4], sizes_.rows);
    const auto* const left_values = reinterpret_cast<const T*>(args.inputs[1]);
    const auto* const right_values = reinterpret_cast<const T*>(args.inputs[3]);
    auto* const result = reinterpret_cast<T*>(args.results[0]);
    for_balanced_rows(wanted.starts, sizes_.rows, threads_,
                      [&](std::int64_t row, std::int64_t end, std::int64_t thread) {
                        T* const sums = reinterpret_cast<T*>(args.workspace) + thread * sizes_.columns;
                        for (; row < end; ++row) {
                          if (wanted.starts[row] == wanted.starts[row + 1]) continue;
                          for (std::int32_t k = wanted.starts[row]; k < wanted.starts[row + 1]; ++k)
                            sums[wanted.indices[k]] = 0;
                          for (std::int32_t k = left.starts[row]; k < left.starts[row + 1]; ++k) {
                            const T factor = left_values[k];
                            const std::int32_t inner = left.indices[k];
                            for (std::int32_t j = right.starts[inner]; j < right.starts[inner + 1]; ++j)
                              sums[right.indices[j]] += factor * right_values[j];
                          }
                          for (std::int32_t k = wanted.starts[row]; k < wanted.starts[row + 1]; ++k)
                            result[k] = sums[wanted.indices[k]];
                        }
                      });
  }

 private:
  struct Rows {
    Rows(const std::byte* structure, std::int64_t rows)
        : starts(reinterpret_cast<const std::int32_t*>(structure)), indices(starts + rows + 1) {}

    const std::int32_t* starts;
    const std::int32_t* indices;
  };

  kernel::MaskedSizes sizes_;
  int threads_;
};

// Substitution goes row by row, so threads and vectors share out the right-hand sides.
template <class T>
class TriangularKernel final : public HeavyKernel {
 public:
  TriangularKernel(const kernel::Routine& op, int threads)
      : problem_(kernel::TriangularProblem::from(op.options)),
        columns_(numel(op.shapes[2]) / problem_.rows / (problem_.complex_values ? 2 : 1)),
        threads_(threads_for(numel(op.shapes[1]) * columns_, threads)) {}

  void run(const HeavyArgs& args) const override {
    if (columns_ == 1) return problem_.lower ? substitute<1, true>(args, 0, 1) : substitute<-1, true>(args, 0, 1);
    parallel_for(ceil_div(columns_, band), threads_, [&](std::int64_t begin, std::int64_t end) {
      const std::int64_t width = std::min(end * band, columns_) - begin * band;
      problem_.lower ? substitute<1, false>(args, begin * band, width)
                     : substitute<-1, false>(args, begin * band, width);
    });
  }

 private:
  static constexpr std::int64_t band = 16;

  // A row is walked towards its diagonal, so that the unknown that was found last is needed last.
  template <int direction, bool is_vector>
  void substitute(const HeavyArgs& args, std::int64_t first_column, std::int64_t width) const {
    const std::int64_t rows = problem_.rows;
    const auto* const starts = reinterpret_cast<const std::int32_t*>(args.inputs[0]);
    const std::int32_t* const indices = starts + rows + 1;
    const auto* const values = reinterpret_cast<const T*>(args.inputs[1]);
    const T* const b = reinterpret_cast<const T*>(args.inputs[2]) + first_column;
    T* const x = reinterpret_cast<T*>(args.results[0]) + first_column;
    for (std::int64_t row = direction > 0 ? 0 : rows - 1; row >= 0 && row < rows; row += direction) {
      std::int64_t k = direction > 0 ? starts[row] : starts[row + 1] - 1;
      const std::int64_t end = direction > 0 ? starts[row + 1] : starts[row] - 1;
      const auto goes_on = [&] { return k != end && (direction > 0 ? indices[k] < row : indices[k] > row); };
      if constexpr (is_vector) {
        T rest = b[row];
        for (; goes_on(); k += direction) rest -= values[k] * x[indices[k]];
        x[row] = problem_.unit_diagonal ? rest : rest / values[k];
      } else {
        T* const rest = x + row * columns_;
        std::copy_n(b + row * columns_, width, rest);
        for (; goes_on(); k += direction) subtract(rest, values[k], x + indices[k] * columns_, width);
        if (!problem_.unit_diagonal) divide(rest, values[k], width);
      }
    }
  }

  static void subtract(T* rest, T factor, const T* known, std::int64_t width) {
#pragma omp simd
    for (std::int64_t i = 0; i < width; ++i) rest[i] -= factor * known[i];
  }

  static void divide(T* rest, T divisor, std::int64_t width) {
#pragma omp simd
    for (std::int64_t i = 0; i < width; ++i) rest[i] /= divisor;
  }

  kernel::TriangularProblem problem_;
  std::int64_t columns_;
  int threads_;
};

template <class T>
std::unique_ptr<HeavyKernel> make_for(const kernel::Routine& op, int threads) {
  if (static_cast<SparseKind>(op.kind) == SparseKind::Masked) return std::make_unique<MaskedKernel<T>>(op, threads);
  if (kernel::TriangularProblem::from(op.options).complex_values)
    return std::make_unique<TriangularKernel<std::complex<T>>>(op, threads);
  return std::make_unique<TriangularKernel<T>>(op, threads);
}

}  // namespace

std::unique_ptr<HeavyKernel> make_sparse(const kernel::Routine& op, const kernel::AnchorOp& anchor, int threads) {
  const auto kind = static_cast<SparseKind>(op.kind);
  if (kind != SparseKind::Masked && kind != SparseKind::Triangular)
    return make_sparse_product(op, anchor.inputs[2].dtype, threads);
  return anchor.inputs[1].dtype == float64 ? make_for<double>(op, threads) : make_for<float>(op, threads);
}

}  // namespace frit::cpu
