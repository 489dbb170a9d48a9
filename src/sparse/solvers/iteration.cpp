#include "sparse/solvers/iteration.hpp"

#include <algorithm>
#include <cmath>

#include "kernel/backend.hpp"
#include "ops/recording/axes.hpp"
#include "sparse/solvers/gradient.hpp"
#include "sparse/solvers/vectors.hpp"

namespace frit::sparse::solvers {
namespace {

using End = Pass::End;

// A read makes a GPU wait for the host. Steps past the end are wasted, so costly ones are read more often.
std::int64_t steps_per_read(Device device, bool preconditioned) {
  if (kernel::capabilities(device).is_synchronous) return 1;
  return preconditioned ? 4 : 16;
}

// The preconditioner with results in `dtype`, which may be narrower than its own.
LinearOperator narrowed(const LinearOperator& preconditioner, DType dtype) {
  LinearOperator m = prepared(preconditioner, dtype);
  if (result_type(m.dtype(), dtype) == dtype) return m;
  return {m.shape(),
          [m](const Tensor& r) { return m.matvec(r); },
          {[m](const Tensor& r) { return m.rmatvec(r); }, dtype, m.device()}};
}

// The solve for one right-hand side.
class Refinement {
 public:
  Refinement(Method method, const System& system, const KrylovOptions& options, std::string label)
      : method_(std::move(method)), system_(system), options_(options), label_(std::move(label)) {}

  Solution run(const Tensor& b, const Tensor& x0) {
    size_ = number(length(b));
    if (!std::isfinite(size_)) fail<LinAlgError>(label_, ": the right-hand side holds NaN or infinity");
    if (size_ == 0) return {zeros_like(b)};
    tolerance_ = std::max(options_.rtol * size_, options_.atol);
    Tensor x = x0.defined() ? x0 : zeros_like(b);
    Tensor r = x0.defined() ? b - system_.a.matvec(x) : b;
    residual_ = best_ = x0.defined() ? number(length(r)) : size_;
    if (!std::isfinite(residual_)) fail<LinAlgError>(label_, ": x0 or the matrix holds NaN or infinity");
    std::int64_t left = options_.maxiter.value_or(std::max<std::int64_t>(10 * b.numel(), 1000));
    while (residual_ > tolerance_ && left > 0 && stalls_ < most_stalls) {
      // Later passes aim lower, or rounding could leave each just short of the goal.
      const double aim = (stalls_ > 0 || drifted_ ? 0.5 : 1) * tolerance_ / residual_;
      const Goal goal{std::max(aim, finfo(b.dtype()).eps), std::min<std::int64_t>(left, INT32_MAX)};
      Pass pass = method_.pass(system_, std::exchange(r, {}) / residual_, goal);
      x = x + residual_ * std::exchange(pass.correction, {});
      r = b - system_.a.matvec(x);
      judge(pass, number(length(r)));
      left -= method_.counts_passes ? 1 : pass.steps;
    }
    const bool converged = residual_ <= tolerance_;
    if (!converged && options_.check) {
      if (stalls_ < most_stalls) refuse("did not converge", "raise maxiter, or use a preconditioner. It needs ");
      refuse("stalled", text("the tolerance may be beyond ", b.dtype(), " for this matrix. It also needs "));
    }
    return {x, iterations_, residual_ / size_, converged};
  }

 private:
  static constexpr int most_stalls = 3;

  void judge(const Pass& pass, double residual) {
    iterations_ += pass.steps;
    if (pass.end == End::NotFinite || !std::isfinite(residual)) {
      residual_ *= pass.residual;
      refuse("met NaN or infinity", "an operator holds one, or the iteration diverged. It needs ");
    }
    residual_ = residual;
    if (residual <= tolerance_) return;
    if (pass.end == End::BrokeDown && (method_.hermitian || pass.steps == 0)) refuse("broke down", "it needs ");
    drifted_ = pass.end == End::Reached;
    stalls_ = residual < best_ * (1 - 1e-6) ? 0 : stalls_ + 1;
    if (drifted_ && residual > 0.5 * best_ && residual > 10 * tolerance_) stalls_ = most_stalls;
    best_ = std::min(best_, residual);
  }

  [[noreturn]] void refuse(std::string_view what, std::string_view remedy) const {
    fail<LinAlgError>(label_, ": ", what, " at iteration ", iterations_, ", with a relative residual of ",
                      rounded(residual_ / size_), " where ", rounded(tolerance_ / size_), " is wanted; ", remedy,
                      method_.needs);
  }

  Method method_;
  const System& system_;
  const KrylovOptions& options_;
  std::string label_;
  double size_ = 0;
  double tolerance_ = 0;
  double residual_ = 0;
  double best_ = 0;
  std::int64_t iterations_ = 0;
  int stalls_ = 0;        // Passes in a row without progress.
  bool drifted_ = false;  // The last pass's estimate reached the goal, and the true residual did not.
};

Solution solve_off_tape(const Method& method, const std::string& label, const LinearOperator& a, const Tensor& b,
                        const KrylovOptions& options) {
  const PlainArithmetic guard;
  const DType dtype = working_dtype(a.dtype(), b.dtype());
  if (b.numel() == 0) return {zeros_like(b, {dtype})};
  System system{prepared(a, dtype), {}, steps_per_read(a.device(), options.preconditioner.has_value())};
  if (options.preconditioner) system.preconditioner = narrowed(*options.preconditioner, dtype);
  const Tensor sides = b.detach().to(dtype);
  const Tensor guesses = options.x0.defined() ? options.x0.detach().to(dtype) : Tensor();
  if (b.ndim() == 1) return Refinement(method, system, options, label).run(contiguous(sides), guesses);
  Solution all;
  Tensors columns;
  for (std::int64_t i = 0; i < b.size(1); ++i) {
    const auto column = [i](const Tensor& x) { return x.defined() ? contiguous(x[{Slice{}, i}]) : x; };
    const Solution one =
        Refinement(method, system, options, text(label, ", column ", i)).run(column(sides), column(guesses));
    columns.push_back(one.x);
    all = {{},
           std::max(all.iterations, one.iterations),
           std::max(all.residual, one.residual),
           all.converged && one.converged};
  }
  all.x = stack(columns, 1);
  return all;
}

void check_arguments(std::string_view op, const LinearOperator& a, const Tensor& b, const KrylovOptions& options) {
  require_square(op, a.shape());
  require_columns(op, "b", b, a.shape()[0], a.device());
  if (!(options.rtol >= 0) || !(options.atol >= 0))
    fail<ValueError>(op, ": rtol and atol must be at least 0, not ", options.rtol, " and ", options.atol);
  if (options.maxiter && *options.maxiter < 1)
    fail<ValueError>(op, ": maxiter must be at least 1, not ", *options.maxiter);
  const bool real_system = !is_complex(a.dtype()) && !is_complex(b.dtype());
  if (options.x0.defined()) {
    require_columns(op, "x0", options.x0, a.shape()[0], a.device());
    if (options.x0.shape() != b.shape())
      fail<ShapeError>(op, ": x0 has shape ", options.x0.shape(), ", and b ", b.shape());
    if (real_system && is_complex(options.x0.dtype())) fail<DTypeError>(op, ": x0 is complex, and the system real");
  }
  if (!options.preconditioner) return;
  const LinearOperator& m = *options.preconditioner;
  if (m.shape() != a.shape())
    fail<ShapeError>(op, ": the preconditioner has shape ", m.shape(), ", and the matrix ", a.shape());
  if (m.device() != a.device())
    fail<DeviceError>(op, ": the preconditioner is on ", m.device(), ", and the matrix on ", a.device());
  if (real_system && is_complex(m.dtype()))
    fail<DTypeError>(op, ": the preconditioner is complex, and the system real");
}

// A gradient has a scale of its own, so its solve has only a relative tolerance.
Inverse inverse_for_gradients(const Method& method, const Tensor& b, KrylovOptions options) {
  options.x0 = {};
  const auto run = [method, options, first = options.rtol == 0 ? b.detach() : Tensor()](
                       const LinearOperator& a, const Tensor& sides, bool adjoint) {
    KrylovOptions own = options;
    if (first.defined() && first.numel() > 0 && options.atol > 0)
      own.rtol = std::min(options.atol / number(length(flatten(first.to(sides.dtype())))), KrylovOptions().rtol);
    own.atol = 0;
    if (adjoint && !method.hermitian && own.preconditioner)
      own.preconditioner = known_adjoint(*own.preconditioner).value_or(*own.preconditioner);
    return solve_off_tape(method, text("the gradient of ", method.name), a, sides, own).x;
  };
  return {.op = method.name, .solve = run, .hermitian = method.hermitian};
}

}  // namespace

Solution solve(const Method& method, const LinearOperator& a, const Tensor& b, const KrylovOptions& options) {
  check_arguments(method.name, a, b, options);
  Solution solution = solve_off_tape(method, std::string(method.name), a, b, options);
  solution.x = as_solution(inverse_for_gradients(method, b, options), a, b, solution.x);
  return solution;
}

// The device itself stops at the right step: after it, neither the solution nor the count changes.
Pass iterate(const System& system, const Tensor& r, Goal goal, const std::function<SolverStep()>& next) {
  constexpr double broken = -1;
  const DType part = component(r.dtype());
  const double square = goal.tolerance * goal.tolerance;
  const double enough = part == float32 ? static_cast<float>(square) : square;
  Pass pass{zeros_like(r)};
  Tensor progress = ones({}, ops::beside(r, part));  // The squared residual, or `broken`.
  Tensor taken = zeros({}, ops::beside(r, int32));
  for (std::int64_t recorded = 0; recorded < goal.most_steps && pass.end == End::OutOfSteps;) {
    for (const std::int64_t stop = std::min(recorded + system.steps_per_read, goal.most_steps); recorded < stop;
         ++recorded) {
      const SolverStep step = next();
      const Tensor active = progress > enough;
      const Tensor moves = where(step.broken, false, active);
      pass.correction = where(moves, pass.correction + step.update, pass.correction);
      progress = where(active, where(step.broken, broken, step.squared_residual), progress);
      taken = taken + moves;
    }
    const double now = number(progress);
    if (!std::isfinite(now)) {
      pass.end = End::NotFinite;
    } else if (now == broken) {
      pass.end = End::BrokeDown;
    } else {
      pass.residual = std::sqrt(now);
      if (now <= enough) pass.end = End::Reached;
    }
  }
  pass.steps = taken.item<std::int32_t>();
  return pass;
}

}  // namespace frit::sparse::solvers
