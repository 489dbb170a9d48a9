// Incomplete factorizations.
#include <queue>

#include "core/text.hpp"
#include "frit/sparse/preconditioners.hpp"
#include "sparse/solvers/host_matrix.hpp"
#include "sparse/solvers/operator.hpp"
#include "sparse/solvers/vectors.hpp"

namespace frit::sparse {
namespace {

using namespace solvers;

// Eliminates row by row. An entry of the matrix has level 0, and the fill from two entries has the sum of theirs
// plus 1.
template <class T>
class IncompleteLu {
 public:
  IncompleteLu(const HostMatrix<T>& a, std::int64_t level)
      : lower{a.columns}, upper{a.columns}, most_(level), levels_(a.columns, absent), row_(a.columns) {
    for (int i = 0; i < a.rows(); ++i) {
      find_pattern(a, i);
      for (int k = a.starts[i]; k < a.starts[i + 1]; ++k) row_[a.indices[k]] = a.values[k];
      eliminate(i);
    }
  }

  HostMatrix<T> lower;  // Without its diagonal of ones.
  HostMatrix<T> upper;

 private:
  static constexpr int absent = -1;

  void find_pattern(const HostMatrix<T>& a, int i) {
    const auto reach = [&](int column, int level) {
      if (levels_[column] == absent) waiting_.push(column);
      if (levels_[column] == absent || level < levels_[column]) levels_[column] = level;
    };
    reach(i, 0);
    for (int k = a.starts[i]; k < a.starts[i + 1]; ++k) reach(a.indices[k], 0);
    pattern_.clear();
    while (!waiting_.empty()) {
      const int j = pattern_.emplace_back(waiting_.top());
      waiting_.pop();
      if (j >= i || levels_[j] >= most_) continue;
      for (int k = upper.starts[j] + 1; k < upper.starts[j + 1]; ++k) {
        const std::int64_t level = std::int64_t{levels_[j]} + upper_levels_[k] + 1;
        if (level <= most_) reach(upper.indices[k], static_cast<int>(level));
      }
    }
  }

  void eliminate(int i) {
    for (const int j : pattern_) {
      const T value = std::exchange(row_[j], T{});
      const int level = std::exchange(levels_[j], absent);
      if (j == i && (value == T{} || !std::isfinite(std::abs(value)))) {
        fail<LinAlgError>("ilu: the pivot of row ", i, " is zero or not finite; the matrix is singular, or needs ",
                          "the pivoting of splu");
      }
      if (j >= i) {
        upper.push(j, value);
        upper_levels_.push_back(level);
        continue;
      }
      const T factor = value / upper.values[upper.starts[j]];
      lower.push(j, factor);
      for (int k = upper.starts[j] + 1; k < upper.starts[j + 1]; ++k) {
        if (levels_[upper.indices[k]] != absent) row_[upper.indices[k]] -= factor * upper.values[k];
      }
    }
    lower.end_row();
    upper.end_row();
  }

  std::int64_t most_;
  std::vector<int> upper_levels_;
  // Of the current row.
  std::vector<int> levels_;
  std::vector<T> row_;
  std::vector<int> pattern_;
  std::priority_queue<int, std::vector<int>, std::greater<>> waiting_;
};

template <class T>
HostMatrix<T> incomplete_cholesky(const HostMatrix<T>& a, double shift) {
  const std::vector<T> diagonal = a.diagonal();
  HostMatrix<T> lower{a.columns};
  std::vector<T> row(a.columns);
  for (int i = 0; i < a.rows(); ++i) {
    double pivot = std::real(diagonal[i]) * (1 + shift);
    for (int k = a.starts[i]; k < a.starts[i + 1] && a.indices[k] < i; ++k) {
      const int j = a.indices[k];
      const int last = lower.starts[j + 1] - 1;
      T value = a.values[k];
      for (int l = lower.starts[j]; l < last; ++l) value -= row[lower.indices[l]] * conjugate(lower.values[l]);
      row[j] = value / lower.values[last];
      lower.push(j, row[j]);
      pivot -= std::norm(row[j]);
    }
    if (!(pivot > 0)) {
      fail<LinAlgError>("ichol: the pivot of row ", i, " is ", rounded(pivot),
                        "; the matrix is not positive definite, or needs a shift");
    }
    lower.push(i, std::sqrt(pivot));
    lower.end_row();
    for (int k = lower.starts[i]; k < lower.starts[i + 1]; ++k) row[lower.indices[k]] = T{};
  }
  return lower;
}

Tensor substitute(const Matrix& triangle, const Tensor& b, bool lower, bool unit_diagonal = false) {
  return solve_triangular(triangle, b, {.lower = lower, .unit_diagonal = unit_diagonal, .check = false});
}

}  // namespace

LinearOperator ilu(const Matrix& a, const IluOptions& options) {
  require_square("ilu", a.shape());
  if (options.level < 0) fail<ValueError>("ilu: the level must be at least 0, not ", options.level);
  return with_host_type(a.dtype(), [&]<class T>(T) {
    const IncompleteLu<T> factors(HostMatrix<T>::download("ilu", a), options.level);
    const Matrix lower = factors.lower.upload(a);
    const Matrix upper = factors.upper.upload(a);
    return inverse_like(
        a, [=](const Tensor& r) { return substitute(upper, substitute(lower, r, true, true), false); },
        [=](const Tensor& r) {
          return substitute(conj(transpose(lower)), substitute(conj(transpose(upper)), r, true), false, true);
        },
        true);
  });
}

LinearOperator ichol(const Matrix& a, const IcholOptions& options) {
  require_square("ichol", a.shape());
  if (!(options.shift >= 0) || std::isinf(options.shift))
    fail<ValueError>("ichol: the shift must be finite and at least 0, not ", options.shift);
  return with_host_type(a.dtype(), [&]<class T>(T) {
    const HostMatrix<T> factor = incomplete_cholesky(HostMatrix<T>::download("ichol", a), options.shift);
    const LinearFunction apply = [lower = factor.upload(a), upper = factor.adjoint().upload(a)](const Tensor& r) {
      return substitute(upper, substitute(lower, r, true), false);
    };
    return inverse_like(a, apply, apply, true);
  });
}

}  // namespace frit::sparse
