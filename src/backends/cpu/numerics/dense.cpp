// Threads share out a batch of matrices, or else OpenBLAS shares out each one.
#include <algorithm>
#include <limits>
#include <numeric>

#include "backends/cpu/matmul/spaced_matrix.hpp"
#include "backends/cpu/numerics/lapack.hpp"
#include "backends/cpu/routines.hpp"
#include "backends/cpu/threads.hpp"
#include "core/text.hpp"
#include "kernel/routines/dense.hpp"

namespace frit::cpu {
namespace {

using kernel::DenseKind;
using kernel::DenseProblem;

constexpr int by_columns = LAPACK_COL_MAJOR;

int checked(int info) {
  if (info == LAPACK_WORK_MEMORY_ERROR) throw std::bad_alloc();
  return info;
}

// One thread's view of the operands, which moves from matrix to matrix.
template <class T>
class Solver {
  using Real = typename Lapack<T>::Real;
  using Complex = std::complex<Real>;
  using Matrix = SpacedMatrix<T>;
  static constexpr bool is_complex = Lapack<T>::is_complex;

 public:
  Solver(const DenseProblem& problem, std::span<const std::int64_t> bytes, std::size_t inputs, const HeavyArgs& args)
      : problem_(problem), bytes_(bytes), inputs_(inputs), args_(args) {}

  void solve(DenseKind kind, std::int64_t matrix) {
    matrix_ = matrix;
    switch (kind) {
      case DenseKind::Lu: lapack_.getrf_work(by_columns, m_, n_, copied(0, result(0)), m_, result<int>(1)); break;
      case DenseKind::RowOrder: row_order(); break;
      case DenseKind::Triangular: triangular(); break;
      case DenseKind::Cholesky: cholesky(); break;
      case DenseKind::Reflectors: reflectors(); break;
      case DenseKind::Orthogonal: orthogonal(); break;
      case DenseKind::Eigh:
        *result<int>(1) =
            checked(lapack_.syevd(by_columns, job('V'), triangle(), m_, copied(0, result(2)), m_, result<Real>(0)));
        break;
      case DenseKind::Svd: svd(); break;
      case DenseKind::Eig: eig(); break;
      case DenseKind::Schur: *result<int>(0) = checked(inputs_ == 1 ? schur() : qz()); break;
      case DenseKind::Banded: banded(); break;
      case DenseKind::Jacobi: fail<DeviceError>("the CPU has no Jacobi routine");
    }
  }

 private:
  template <class Element = T>
  [[nodiscard]] const Element* input(std::size_t i) const {
    return reinterpret_cast<const Element*>(args_.inputs[i] + matrix_ * bytes_[i]);
  }
  template <class Element = T>
  [[nodiscard]] Element* result(std::size_t i) const {
    return reinterpret_cast<Element*>(args_.results[i] + matrix_ * bytes_[inputs_ + i]);
  }
  [[nodiscard]] std::int64_t input_size(std::size_t i) const { return bytes_[i] / std::int64_t{sizeof(T)}; }
  T* copied(std::size_t i, T* target) const {
    std::copy_n(input(i), input_size(i), target);
    return target;
  }
  [[nodiscard]] Matrix working_copy(std::size_t i, T* home = nullptr) const {
    return {m_, n_, home, std::span(input(i), input_size(i))};
  }
  [[nodiscard]] Matrix vectors_in(std::size_t i, int rows) const {
    return {rows, bytes_[inputs_ + i] / std::int64_t{sizeof(T)} / rows, result(i)};
  }
  [[nodiscard]] static Matrix unused() { return {1, 0}; }
  T* scratch(std::int64_t size) {
    scratch_.resize(size);
    return scratch_.data();
  }
  [[nodiscard]] int panel_size() const { return static_cast<int>(std::min<std::int64_t>(64LL * n_, INT32_MAX)); }
  [[nodiscard]] char triangle() const { return problem_.lower ? 'L' : 'U'; }
  [[nodiscard]] char job(char with_vectors) const { return problem_.vectors ? with_vectors : 'N'; }

  void row_order() {
    pivots_.resize(m_);
    int* order = problem_.transposed ? pivots_.data() : result<int>(0);
    std::iota(order, order + m_, 0);
    for (int i = 0; i < n_; ++i) {
      if (const int pivot = input<int>(0)[i]; pivot >= 1 && pivot <= m_) std::swap(order[i], order[pivot - 1]);
    }
    for (int i = 0; problem_.transposed && i < m_; ++i) result<int>(0)[order[i]] = i;
  }

  void triangular() {
    const CBLAS_UPLO part = problem_.lower ? CblasLower : CblasUpper;
    const CBLAS_TRANSPOSE turn = problem_.transposed ? CblasTrans : CblasNoTrans;
    const CBLAS_DIAG diagonal = problem_.unit_diagonal ? CblasUnit : CblasNonUnit;
    T* x = copied(1, result(0));
    const T one = 1;
    if (n_ == 1) {
      lapack_.trsv(CblasRowMajor, part, turn, diagonal, m_, input(0), m_, x, 1);
    } else if constexpr (is_complex) {
      lapack_.trsm(CblasRowMajor, CblasLeft, part, turn, diagonal, m_, n_, &one, input(0), m_, x, n_);
    } else {
      lapack_.trsm(CblasRowMajor, CblasLeft, part, turn, diagonal, m_, n_, one, input(0), m_, x, n_);
    }
  }

  void cholesky() {
    for (std::int64_t j = 0; j < m_; ++j) {
      const std::int64_t begin = problem_.lower ? j : 0;
      const std::int64_t end = problem_.lower ? m_ : j + 1;
      T* column = result(0) + j * m_;
      std::fill(column, column + begin, T(0));
      std::copy(input(0) + j * m_ + begin, input(0) + j * m_ + end, column + begin);
      std::fill(column + end, column + m_, T(0));
    }
    *result<int>(1) = lapack_.potrf_work(by_columns, triangle(), m_, result(0), m_);
  }

  void reflectors() {
    const Matrix a = working_copy(0, result(0));
    lapack_.geqrf_work(by_columns, m_, n_, a.data(), a.pitch(), result(1), scratch(panel_size()), panel_size());
  }

  void orthogonal() {
    const Matrix a = working_copy(0, result(0));
    lapack_.orgqr_work(by_columns, m_, n_, depth_, a.data(), a.pitch(), input(1), scratch(panel_size()), panel_size());
  }

  void svd() {
    {
      const Matrix a = working_copy(0);
      const Matrix left = problem_.vectors ? vectors_in(2, m_) : unused();
      const Matrix right = problem_.vectors ? vectors_in(3, n_) : unused();
      *result<int>(1) = checked(lapack_.gesdd(by_columns, job(depth_ > n_ ? 'A' : 'S'), m_, n_, a.data(), a.pitch(),
                                              result<Real>(0), left.data(), left.pitch(), right.data(), right.pitch()));
    }
    if (problem_.vectors) make_adjoint(result(3), n_);  // LAPACK gives V^H.
  }

  static void make_adjoint(T* square, std::int64_t size) {
    for (std::int64_t i = 0; i < size; ++i) {
      for (std::int64_t j = 0; j < i; ++j) std::swap(square[i * size + j], square[j * size + i]);
    }
    if constexpr (is_complex) std::transform(square, square + size * size, square, [](T z) { return std::conj(z); });
  }

  // An eigenvalue is `alpha / beta`. In a real problem, `alpha` is two arrays.
  void eig() {
    T* alpha = scratch(3LL * m_);
    T* imaginary = alpha + m_;
    T* beta = imaginary + m_;
    const bool is_pencil = inputs_ == 2;
    const Matrix a = working_copy(0);
    const Matrix b = is_pencil ? working_copy(1) : unused();
    const Matrix vectors = problem_.vectors ? Matrix(m_, m_, result(2)) : unused();
    const auto run = [&](auto*... values) {
      if (is_pencil) {
        return lapack_.ggev(by_columns, 'N', job('V'), m_, a.data(), a.pitch(), b.data(), b.pitch(), values..., beta,
                            nullptr, 1, vectors.data(), vectors.pitch());
      }
      return lapack_.geev(by_columns, 'N', job('V'), m_, a.data(), a.pitch(), values..., nullptr, 1, vectors.data(),
                          vectors.pitch());
    };
    if constexpr (is_complex) {
      *result<int>(1) = checked(run(alpha));
    } else {
      *result<int>(1) = checked(run(alpha, imaginary));
    }
    for (int j = 0; j < m_; ++j) {
      const Complex top = is_complex ? Complex(alpha[j]) : Complex(std::real(alpha[j]), std::real(imaginary[j]));
      result<Complex>(0)[j] = is_pencil ? quotient(top, beta[j]) : top;
    }
  }

  static Complex quotient(Complex top, T bottom) {
    using Limits = std::numeric_limits<Real>;
    if (bottom != T(0)) return top / bottom;
    return top == Complex(0) ? Limits::quiet_NaN() : Limits::infinity();
  }

  int schur() {
    T* values = scratch(2LL * m_);
    const Matrix a = working_copy(0, result(1));
    const Matrix z = vectors_in(2, m_);
    int selected = 0;
    const auto run = [&](auto*... parts) {
      return lapack_.gees(by_columns, 'V', 'N', nullptr, m_, a.data(), a.pitch(), &selected, parts..., z.data(),
                          z.pitch());
    };
    if constexpr (is_complex) {
      return run(values);
    } else {
      return run(values, values + m_);
    }
  }

  int qz() {
    T* values = scratch(3LL * m_);
    const Matrix a = working_copy(0, result(1));
    const Matrix b = working_copy(1, result(3));
    const Matrix q = vectors_in(4, m_);
    const Matrix z = vectors_in(2, m_);
    int selected = 0;
    const auto run = [&](auto*... parts) {
      return lapack_.gges(by_columns, 'V', 'V', 'N', nullptr, m_, a.data(), a.pitch(), b.data(), b.pitch(), &selected,
                          parts..., q.data(), q.pitch(), z.data(), z.pitch());
    };
    if constexpr (is_complex) {
      return run(values, values + m_);
    } else {
      return run(values, values + m_, values + 2 * m_);
    }
  }

  void banded() {
    const auto height = static_cast<int>(input_size(0) / m_);
    pivots_.resize(m_);
    *result<int>(1) =
        lapack_.gbsv_work(by_columns, m_, depth_, height - 2 * depth_ - 1, n_, copied(0, scratch(input_size(0))),
                          height, pivots_.data(), copied(1, result(0)), m_);
  }

  const Lapack<T>& lapack_ = Lapack<T>::get();
  const DenseProblem& problem_;
  std::span<const std::int64_t> bytes_;
  std::size_t inputs_;
  const HeavyArgs& args_;
  int m_ = static_cast<int>(problem_.rows);
  int n_ = static_cast<int>(problem_.columns);
  int depth_ = static_cast<int>(problem_.depth);
  std::int64_t matrix_ = 0;
  std::vector<T> scratch_;
  std::vector<int> pivots_;
};

template <class T>
class DenseKernel final : public HeavyKernel {
 public:
  DenseKernel(const kernel::Routine& op, const kernel::AnchorOp& anchor, int threads)
      : kind_(static_cast<DenseKind>(op.kind)), problem_(DenseProblem::of(op)), inputs_(anchor.inputs.size()) {
    Lapack<T>::get();  // A missing library is reported before the plan writes anything.
    for (std::size_t i = 0; i < op.shapes.size(); ++i) {
      const DType dtype = (i < inputs_ ? anchor.inputs[i] : anchor.outputs[i - inputs_]).dtype;
      bytes_.push_back(numel(op.shapes[i]) / problem_.batch * static_cast<std::int64_t>(item_size(dtype)));
    }
    constexpr std::int64_t call_overhead = 1000;
    constexpr std::int64_t worth_sharing = 1 << 19;
    const std::int64_t work = work_per_matrix();
    if (work < worth_sharing || problem_.batch >= 2LL * threads || problem_.batch == threads) {
      batch_threads_ = threads_for(problem_.batch * (std::min(work, worth_sharing) + call_overhead), threads);
    } else {
      matrix_threads_ = threads;
    }
  }

  void run(const HeavyArgs& args) const override {
    const BlasThreads scope(matrix_threads_);
    parallel_for(problem_.batch, batch_threads_, [&](std::int64_t begin, std::int64_t end) {
      try {
        solve(args, begin, end);
      } catch (...) {
        args.keep_exception();
      }
    });
  }

 private:
  [[nodiscard]] std::int64_t work_per_matrix() const {
    if (kind_ == DenseKind::RowOrder) return problem_.rows;
    if (kind_ == DenseKind::Banded) return problem_.rows * (problem_.depth + 1) * (problem_.depth + problem_.columns);
    return problem_.rows * problem_.columns * (kind_ == DenseKind::Triangular ? problem_.rows : problem_.shorter());
  }

  void solve(const HeavyArgs& args, std::int64_t begin, std::int64_t end) const {
    try {
      Solver<T> solver(problem_, bytes_, inputs_, args);
      for (std::int64_t matrix = begin; matrix < end; ++matrix) solver.solve(kind_, matrix);
    } catch (const std::bad_alloc&) {
      fail<OutOfMemory>("linalg: out of memory on cpu for the workspace of a ", problem_.rows, " x ", problem_.columns,
                        " matrix");
    }
  }

  DenseKind kind_;
  DenseProblem problem_;
  std::size_t inputs_;
  std::vector<std::int64_t> bytes_;  // Of one matrix's part of each operand.
  int batch_threads_ = 1;
  int matrix_threads_ = 1;
};

template <class Real>
std::unique_ptr<HeavyKernel> make_for(const kernel::Routine& op, const kernel::AnchorOp& anchor, int threads) {
  if (DenseProblem::of(op).is_complex) return std::make_unique<DenseKernel<std::complex<Real>>>(op, anchor, threads);
  return std::make_unique<DenseKernel<Real>>(op, anchor, threads);
}

}  // namespace

std::unique_ptr<HeavyKernel> make_dense(const kernel::Routine& op, const kernel::AnchorOp& anchor, int threads) {
  return anchor.inputs[0].dtype == float64 ? make_for<double>(op, anchor, threads)
                                           : make_for<float>(op, anchor, threads);
}

}  // namespace frit::cpu
