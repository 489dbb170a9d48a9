#include "linalg/systems.hpp"
#include "ops/recording/routine.hpp"

namespace frit::linalg {

using namespace factoring;

namespace {

// The gradient in the eigenvectors' basis.
Tensor in_eigenbasis(const Tensor& values, const Tensor& by_values, const Tensor& mixing) {
  if (!mixing.defined()) return diagonal_matrix(by_values);
  const Tensor on_diagonal = identity_for(mixing, bool_);
  const Tensor gaps = where(on_diagonal, 1, conj(as_row(values) - as_column(values)));
  return where(on_diagonal, as_row(by_values.defined() ? by_values : zeros_like(values)), mixing / gaps);
}

// It is Hermitian, as the matrix is taken to be.
Tensor eigh_gradient(std::span<const Tensor> saved, const Tensors& gradients) {
  const Tensor& v = saved[1];
  if (!gradients[1].defined()) return times(v * as_row(gradients[0]), adjoint(v));
  const Tensor inside = times(adjoint(v), gradients[1]);
  return times(times(v, in_eigenbasis(saved[0], gradients[0], 0.5 * (inside - adjoint(inside)))), adjoint(v));
}

Tensor eig_gradient(std::span<const Tensor> saved, const Tensors& gradients) {
  const Tensor& v = saved[1];
  Tensor mixing;
  if (gradients[1].defined()) {
    const Tensor stretching = as_row(sum(real(conj(v) * gradients[1]), -2));
    mixing = times(adjoint(v), gradients[1] - v * stretching);
  }
  return general_solve(adjoint(v), times(in_eigenbasis(saved[0], gradients[0], mixing), adjoint(v)));
}

Eig ordinary_eigh(const Tensor& a, bool lower, bool vectors, Checks& checks) {
  const Tensor read = checks.finite_or_zero(triangle_of(a.detach(), lower));
  const EigOutcome found = run_eigh(read, lower, vectors || autograd::is_recorded({a}));
  checks.expect_convergence(found.info);
  const Tensors results = with_joint_gradient("eigh", {found.eigenvalues, found.eigenvectors}, a, eigh_gradient);
  return {results[0], vectors ? results[1] : Tensor()};
}

// With b = l l^H, the eigenvalues are those of l^-1 a l^-H.
Eig generalized_eigh(std::string_view op, const Tensor& a, const EighOptions& options, bool vectors, Checks& checks) {
  const auto [left, right] = pencil(op, a, options.b);
  const Tensor whole = with_gradient_of(op, hermitian_from(left, options.lower), left);
  checks.expect_finite(whole);
  const Tensor factor = lower_cholesky(options.lower ? right : adjoint(right), checks, "the matrix b");
  const Tensor reduced = substitute_from_right(adjoint(factor), substitute(factor, whole, true), false);
  const Eig found = ordinary_eigh(reduced, true, vectors, checks);
  return {found.eigenvalues, vectors ? substitute(adjoint(factor), found.eigenvectors, false) : Tensor()};
}

Eig solve_hermitian(std::string_view op, const Tensor& a, const EighOptions& options, bool vectors) {
  Checks checks(op, options.check);
  const Eig found = options.b.defined() ? generalized_eigh(op, a, options, vectors, checks)
                                        : ordinary_eigh(square_matrices(op, a), options.lower, vectors, checks);
  return {checks.settled(found.eigenvalues, 1), checks.settled(found.eigenvectors)};
}

// One matrix, or with `b` a pair.
Tensors problem_of(std::string_view op, const Tensor& a, const Tensor& b) {
  if (!b.defined()) return {square_matrices(op, a)};
  const auto [left, right] = pencil(op, a, b);
  return {left, right};
}

Tensors finite_on_cpu(std::string_view op, const Tensors& problem, Checks& checks) {
  ops::count_cpu_fallback(op, problem[0].device());
  Tensors moved;
  for (const Tensor& matrix : problem)
    moved.push_back(checks.finite_or_zero(matrix, moved.empty() ? "the matrix" : "the matrix b").to(Device()));
  return moved;
}

// A pair has the eigenvectors of b^-1 a, and so its gradient.
Eig solve_general(std::string_view op, const Tensor& a, const EigOptions& options, bool vectors) {
  const Tensors problem = problem_of(op, a, options.b);
  const bool is_pair = problem.size() == 2;
  const bool is_recorded = autograd::is_recorded({problem.front(), problem.back()});
  Checks checks(op, options.check);
  const kernel::FactorizationSupport& support = kernel::capabilities(a.device()).factorizations;
  const bool has_routine = !is_pair && support.has_eig;
  const EigOutcome found =
      run_eig(has_routine ? Tensors{checks.finite_or_zero(problem[0])} : finite_on_cpu(op, problem, checks),
              vectors || is_recorded);
  checks.expect_convergence(found.info.to(a.device()));
  Tensors results{found.eigenvalues.to(a.device()), {}};
  if (const Tensor& v = found.eigenvectors; v.defined())
    results[1] = (is_pair ? v / vector_norm(v, -2, {.keepdims = true}) : v).to(a.device());
  if (is_recorded)
    results =
        with_joint_gradient(op, results, is_pair ? general_solve(problem[1], problem[0]) : problem[0], eig_gradient);
  return {checks.settled(results[0], 1), checks.settled(vectors ? results[1] : Tensor())};
}

// The results of `run_schur`, without the info.
Tensors schur_forms(std::string_view op, Tensors problem, const SchurOptions& options) {
  for (Tensor& matrix : problem) {
    if (options.output == SchurForm::Complex) matrix = matrix.to(complex_of(matrix.dtype()));
  }
  Checks checks(op, options.check);
  const Tensors found = run_schur(finite_on_cpu(op, problem, checks));
  checks.expect_convergence(found[0].to(problem[0].device()));
  const auto refuse = [op](const autograd::Backward&) -> Tensor {
    fail<AutogradError>("backward: ", op, " has no gradient; detach its input, or use eig");
  };
  Tensors forms;
  for (const Tensor& form : std::span(found).subspan(1)) {
    forms.push_back(checks.settled(
        autograd::differentiable(op, form.to(problem[0].device()), {problem.front(), problem.back()}, {}, refuse)));
  }
  return forms;
}

}  // namespace

Eig eigh(const Tensor& a, const EighOptions& options) { return solve_hermitian("eigh", a, options, true); }

Tensor eigvalsh(const Tensor& a, const EighOptions& options) {
  return solve_hermitian("eigvalsh", a, options, false).eigenvalues;
}

Eig eig(const Tensor& a, const EigOptions& options) { return solve_general("eig", a, options, true); }

Tensor eigvals(const Tensor& a, const EigOptions& options) {
  return solve_general("eigvals", a, options, false).eigenvalues;
}

Schur schur(const Tensor& a, const SchurOptions& options) {
  const Tensors forms = schur_forms("schur", {square_matrices("schur", a)}, options);
  return {forms[0], forms[1]};
}

Qz qz(const Tensor& a, const Tensor& b, const SchurOptions& options) {
  const auto [left, right] = pencil("qz", a, b);
  const Tensors forms = schur_forms("qz", {left, right}, options);
  return {.aa = forms[0], .bb = forms[2], .q = forms[3], .z = forms[1]};
}

}  // namespace frit::linalg
