#pragma once

#include "frit/sparse/solvers.hpp"
#include "sparse/solvers/operator.hpp"

// What the iterative solvers share. A solve is a series of passes, each of which approaches the correction for the true
// residual, scaled to length 1. So no method squares a number near the ends of the dtype's range, and one that drifts
// from the true residual or breaks down simply starts again.
namespace frit::sparse::solvers {

struct System {
  LinearOperator a;
  std::optional<LinearOperator> preconditioner;
  std::int64_t steps_per_read = 1;  // How many steps are recorded before the host looks at the residual.

  [[nodiscard]] Tensor precondition(const Tensor& r) const { return preconditioner ? preconditioner->matvec(r) : r; }
};

struct Goal {
  double tolerance;         // Of the residual's length.
  std::int64_t most_steps;  // Unless the method counts passes.
};

struct Pass {
  enum class End : std::uint8_t { Reached, OutOfSteps, BrokeDown, NotFinite };

  Tensor correction;
  std::int64_t steps = 0;
  End end = End::OutOfSteps;
  double residual = 1;  // The last finite estimate.
};

struct Method {
  std::string_view name;
  // Each right-hand side gets a copy, which may keep something from pass to pass.
  std::function<Pass(const System& system, const Tensor& r, Goal goal)> pass;
  std::string_view needs;      // What may be amiss if it fails.
  bool hermitian = false;      // A breakdown is then the matrix's fault, and no new start helps.
  bool counts_passes = false;  // Towards `maxiter`, and not steps.
};

Solution solve(const Method& method, const LinearOperator& a, const Tensor& b, const KrylovOptions& options);

template <class Options>
KrylovOptions common_options(const Options& options, const std::optional<LinearOperator>& preconditioner) {
  return {options.x0, options.rtol, options.atol, options.maxiter, preconditioner, options.check};
}

// One step of a recurrence, with its scalars on the device.
struct SolverStep {
  Tensor update;  // Of the solution.
  Tensor squared_residual;
  Tensor broken;  // Whether the step is invalid. False after NaN, which is reported as such.
};

// The pass that takes the steps of `next`.
Pass iterate(const System& system, const Tensor& r, Goal goal, const std::function<SolverStep()>& next);

}  // namespace frit::sparse::solvers
