// GMRES and LGMRES. They precondition from the right, so the residual that they minimize is the true one.
#include <algorithm>
#include <deque>

#include "ops/recording/axes.hpp"
#include "sparse/solvers/basis.hpp"
#include "sparse/solvers/iteration.hpp"
#include "sparse/solvers/vectors.hpp"

namespace frit::sparse {
namespace {

using namespace solvers;
using End = Pass::End;

// Minimizes |e1 - H y| for a Hessenberg matrix H, which Givens rotations make triangular as its columns come.
class LeastSquares {
 public:
  explicit LeastSquares(double eps) : eps_(eps) {}

  // Leaves out a column that depends on the others, and then returns false.
  bool add(Coefficients column) {
    const double size = length_of(column);
    const std::size_t last = triangle_.size();
    for (std::size_t i = 0; i < last; ++i) rotations_[i].apply(column[i], column[i + 1]);
    const double pivot = std::hypot(std::abs(column[last]), std::abs(column[last + 1]));
    if (pivot <= eps_ * size) return false;
    const Rotation& rotation = rotations_.emplace_back(Rotation{column[last] / pivot, column[last + 1] / pivot});
    column[last] = pivot;
    triangle_.push_back(std::move(column));
    side_.emplace_back();
    rotation.apply(side_[last], side_[last + 1]);
    return true;
  }

  [[nodiscard]] double residual() const { return std::abs(side_.back()); }

  [[nodiscard]] Coefficients solution() const {
    Coefficients y(side_.begin(), side_.end() - 1);
    for (std::size_t j = y.size(); j-- > 0;) {
      y[j] /= triangle_[j][j];
      for (std::size_t i = 0; i < j; ++i) y[i] -= triangle_[j][i] * y[j];
    }
    return y;
  }

 private:
  // Takes the unit vector (a, b) to (1, 0).
  struct Rotation {
    Complex a, b;

    void apply(Complex& x, Complex& y) const {
      const Complex top = std::conj(a) * x + std::conj(b) * y;
      y = a * y - b * x;
      x = top;
    }
  };

  double eps_;
  std::vector<Rotation> rotations_;
  std::vector<Coefficients> triangle_;  // By columns.
  Coefficients side_{1};
};

class Cycle {
 public:
  Cycle(std::int64_t krylov_steps, std::int64_t remembered) : krylov_steps_(krylov_steps), remembered_(remembered) {}

  Pass operator()(const System& system, const Tensor& r, Goal goal) {
    const std::int64_t steps = krylov_steps_ + std::ssize(corrections_);
    Basis basis(steps + 1, r.numel(), r.dtype(), r.device());
    basis.append(r);
    LeastSquares problem(finfo(r.dtype()).eps);
    Pass pass;
    while (pass.steps < steps && pass.end == End::OutOfSteps) {
      // A step costs a pass over the whole basis, so few are risked past the end.
      const std::int64_t stop = std::min(pass.steps + std::min<std::int64_t>(system.steps_per_read, 5), steps);
      for (std::int64_t j = pass.steps; j < stop; ++j) {
        basis.append(
            system.a.matvec(j < krylov_steps_ ? system.precondition(basis.last()) : corrections_[j - krylov_steps_]));
      }
      for (Coefficients& column : basis.coefficients(pass.steps + 1)) {
        if (pass.end == End::OutOfSteps) take(std::move(column), goal, problem, pass);
      }
    }
    pass.correction = correction(system, basis, problem.solution(), r);
    if (remembered_ > 0 && pass.residual < 1) corrections_.push_front(pass.correction / length(pass.correction));
    if (std::ssize(corrections_) > remembered_) corrections_.pop_back();
    return pass;
  }

 private:
  static void take(Coefficients column, Goal goal, LeastSquares& problem, Pass& pass) {
    if (!std::isfinite(length_of(column))) {
      pass.end = End::NotFinite;
    } else if (!problem.add(std::move(column))) {
      pass.end = End::BrokeDown;
    } else {
      ++pass.steps;
      pass.residual = problem.residual();
      if (pass.residual <= goal.tolerance) pass.end = End::Reached;
    }
  }

  [[nodiscard]] Tensor correction(const System& system, const Basis& basis, const Coefficients& y,
                                  const Tensor& r) const {
    const std::int64_t count = std::min(std::ssize(y), krylov_steps_);
    if (count == 0) return zeros_like(r);
    Tensor total = system.precondition(basis.combine(on_host({y.begin(), y.begin() + count}, {count}, r.dtype())));
    for (std::int64_t j = count; j < std::ssize(y); ++j)
      total = total + (is_complex(r.dtype()) ? Scalar(y[j]) : Scalar(y[j].real())) * corrections_[j - count];
    return total;
  }

  std::int64_t krylov_steps_;
  std::int64_t remembered_;
  std::deque<Tensor> corrections_;  // Of length 1, the latest first.
};

Method restarted(std::string_view op, const LinearOperator& a, std::int64_t krylov_steps, std::int64_t remembered) {
  const std::int64_t unknowns = std::max<std::int64_t>(a.shape()[0], 1);
  krylov_steps = std::min(krylov_steps, unknowns);
  remembered = std::min(remembered, unknowns - krylov_steps);
  return {.name = op,
          .pass = Cycle(krylov_steps, remembered),
          .needs = "a matrix that is not singular, and cycles that are long enough",
          .counts_passes = true};
}

}  // namespace

Solution gmres(const LinearOperator& a, const Tensor& b, const GmresOptions& options) {
  if (options.restart < 1) fail<ValueError>("gmres: restart must be at least 1, not ", options.restart);
  return solve(restarted("gmres", a, options.restart, 0), a, b, common_options(options, options.preconditioner));
}

Solution lgmres(const LinearOperator& a, const Tensor& b, const LgmresOptions& options) {
  if (options.inner_m < 1 || options.outer_k < 0) {
    fail<ValueError>("lgmres: inner_m must be at least 1 and outer_k at least 0, not ", options.inner_m, " and ",
                     options.outer_k);
  }
  return solve(restarted("lgmres", a, options.inner_m, options.outer_k), a, b,
               common_options(options, options.preconditioner));
}

}  // namespace frit::sparse
