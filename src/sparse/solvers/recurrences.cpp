// The methods that keep a fixed number of vectors. Every step records the same operations, so its plan repeats.
#include "ops/recording/axes.hpp"
#include "sparse/solvers/diagonal.hpp"
#include "sparse/solvers/iteration.hpp"
#include "sparse/solvers/vectors.hpp"

namespace frit::sparse {
namespace {

using namespace solvers;

constexpr std::string_view general_matrix = "a matrix that is not singular, and gmres is more robust";

Tensor real_scalar(const Tensor& like, double value) {
  return full({}, value, ops::beside(like, component(like.dtype())));
}

Tensor one_like(const Tensor& like) { return ones({}, ops::beside(like, like.dtype())); }

// Whether the product of the residual and its shadow, which starts at 1, is lost in rounding.
Tensor vanishes(const Tensor& rho) {
  const double eps = finfo(rho.dtype()).eps;
  return abs(rho) < eps * eps;
}

Pass cg_pass(const System& system, const Tensor& start, Goal goal) {
  Tensor r = start;
  Tensor p = zeros_like(r);
  Tensor rho = real_scalar(r, 1);
  Tensor squared = squared_length(r);
  return iterate(system, start, goal, [&]() -> SolverStep {
    const Tensor z = system.precondition(r);
    const Tensor last_rho = std::exchange(rho, system.preconditioner ? real_dot(r, z) : squared);
    p = z + (rho / last_rho) * p;
    const Tensor q = system.a.matvec(p);
    const Tensor curvature = real_dot(p, q);
    const Tensor alpha = rho / curvature;
    const Tensor broken = minimum(curvature, rho) <= 0;
    r = r - alpha * q;
    squared = squared_length(r);
    return {alpha * p, squared, broken};
  });
}

// Paige and Saunders' method: Lanczos vectors, and one more rotation of their tridiagonal matrix in each step.
Pass minres_pass(const System& system, const Tensor& start, Goal goal) {
  Tensor previous = zeros_like(start);
  Tensor current = start;
  Tensor z = system.precondition(start);
  Tensor squared_beta = real_dot(start, z);
  Tensor beta = sqrt(squared_beta);
  Tensor last_beta = real_scalar(start, 1);
  Tensor cosine = real_scalar(start, -1);
  Tensor sine = real_scalar(start, 0);
  Tensor above = sine;      // The next column's element above the diagonal, before the last rotation.
  Tensor far_above = sine;  // The one above that.
  Tensor remaining = beta;  // The residual's length in the preconditioner's norm.
  Tensor direction = previous;
  Tensor last_direction = previous;
  Tensor r = start;
  return iterate(system, start, goal, [&]() -> SolverStep {
    const Tensor v = z / beta;
    const Tensor image = system.a.matvec(v) - (beta / last_beta) * previous;
    const Tensor alpha = real_dot(v, image);
    previous = std::exchange(current, image - (alpha / beta) * current);
    z = system.precondition(current);
    const Tensor last_squared_beta = std::exchange(squared_beta, real_dot(current, z));
    last_beta = std::exchange(beta, sqrt(squared_beta));

    const Tensor delta = cosine * above + sine * alpha;
    const Tensor unrotated = sine * above - cosine * alpha;
    const Tensor gamma = hypot(unrotated, beta);
    const Tensor epsilon = std::exchange(far_above, sine * beta);
    above = -cosine * beta;
    cosine = unrotated / gamma;
    sine = beta / gamma;
    const Tensor phi = cosine * remaining;
    remaining = sine * remaining;
    const Tensor broken = (last_squared_beta <= 0) | (squared_beta < 0) | (gamma == 0);

    last_direction = std::exchange(direction, (v - epsilon * last_direction - delta * direction) / gamma);
    if (!system.preconditioner) return {phi * direction, square(remaining), broken};
    r = square(sine) * r - (phi / gamma) * current;
    return {phi * direction, squared_length(r), broken};
  });
}

Pass bicgstab_pass(const System& system, const Tensor& shadow, Goal goal) {
  Tensor r = shadow;
  Tensor p = zeros_like(r);
  Tensor v = p;
  Tensor rho = one_like(r);
  Tensor alpha = rho;
  Tensor omega = rho;
  return iterate(system, shadow, goal, [&]() -> SolverStep {
    const Tensor last_rho = std::exchange(rho, vecdot(shadow, r));
    p = r + ((rho / last_rho) * (alpha / omega)) * (p - omega * v);
    const Tensor first = system.precondition(p);
    v = system.a.matvec(first);
    const Tensor pivot = vecdot(shadow, v);
    const Tensor broken = vanishes(rho) | (pivot == 0) | (omega == 0);
    alpha = rho / pivot;
    const Tensor s = r - alpha * v;
    const Tensor second = system.precondition(s);
    const Tensor t = system.a.matvec(second);
    const Tensor squared = squared_length(t);
    omega = vecdot(t, s) / where(squared == 0, 1, squared);  // The first half may have ended at the solution.
    r = s - omega * t;
    return {alpha * first + omega * second, squared_length(r), broken};
  });
}

Pass cgs_pass(const System& system, const Tensor& shadow, Goal goal) {
  Tensor r = shadow;
  Tensor p = zeros_like(r);
  Tensor q = p;
  Tensor rho = one_like(r);
  return iterate(system, shadow, goal, [&]() -> SolverStep {
    const Tensor last_rho = std::exchange(rho, vecdot(shadow, r));
    const Tensor beta = rho / last_rho;
    const Tensor u = r + beta * q;
    p = u + beta * (q + beta * p);
    const Tensor v = system.a.matvec(system.precondition(p));
    const Tensor pivot = vecdot(shadow, v);
    const Tensor alpha = rho / pivot;
    const Tensor broken = vanishes(rho) | (pivot == 0);
    q = u - alpha * v;
    const Tensor direction = system.precondition(u + q);
    r = r - alpha * system.a.matvec(direction);
    return {alpha * direction, squared_length(r), broken};
  });
}

// Without look-ahead, QMR's iterates are running means of BiCG's, weighted by their inverse squared residuals.
Pass qmr_pass(const System& system, const Tensor& start, Goal goal) {
  System adjoint{prepared(system.a.adjoint(), start.dtype()), {}};
  if (system.preconditioner) adjoint.preconditioner = prepared(system.preconditioner->adjoint(), start.dtype());
  Tensor r = start;
  Tensor shadow = start;
  Tensor p = zeros_like(r);
  Tensor shadow_p = p;
  Tensor lead = p;  // Of BiCG's iterate over the mean.
  Tensor mean_residual = start;
  Tensor rho = one_like(r);
  Tensor squared_tau = real_scalar(r, 1);
  return iterate(system, start, goal, [&]() -> SolverStep {
    const Tensor z = system.precondition(r);
    const Tensor last_rho = std::exchange(rho, vecdot(shadow, z));
    const Tensor noise = finfo(r.dtype()).eps * sqrt(squared_length(shadow)) * sqrt(squared_length(z));
    const Tensor beta = rho / last_rho;
    p = z + beta * p;
    shadow_p = adjoint.precondition(shadow) + conj(beta) * shadow_p;
    const Tensor q = system.a.matvec(p);
    const Tensor shadow_q = adjoint.a.matvec(shadow_p);
    const Tensor pivot = vecdot(shadow_p, q);
    const Tensor alpha = rho / pivot;
    const Tensor broken = (abs(rho) <= noise) | (pivot == 0);
    r = r - alpha * q;
    shadow = shadow - conj(alpha) * shadow_q;

    const Tensor squared = squared_length(r);
    const Tensor weight = squared_tau / (squared_tau + squared);
    squared_tau = weight * squared;
    const Tensor gap = lead + alpha * p;
    lead = (1 - weight) * gap;
    mean_residual = mean_residual + weight * (r - mean_residual);
    return {weight * gap, squared_length(mean_residual), broken};
  });
}

// Jacobi and SOR differ only in the part of the matrix that they invert, which is the preconditioner.
Pass relaxation_pass(const System& system, const Tensor& start, Goal goal) {
  Tensor r = start;
  const Tensor never = zeros({}, ops::beside(r, bool_));
  return iterate(system, start, goal, [&]() -> SolverStep {
    const Tensor update = system.precondition(r);
    r = r - system.a.matvec(update);
    return {update, squared_length(r), never};
  });
}

// The diagonal divided by omega.
Tensor relaxed_diagonal(std::string_view op, const Matrix& a, double omega) {
  if (!(omega > 0) || omega >= 2) fail<ValueError>(op, ": omega must lie between 0 and 2, not ", omega);
  const PlainArithmetic guard;
  return invertible_diagonal(op, a) / omega;
}

}  // namespace

Solution cg(const LinearOperator& a, const Tensor& b, const KrylovOptions& options) {
  return solve({"cg", cg_pass, "a matrix and a preconditioner that are Hermitian and positive definite", true}, a, b,
               options);
}

Solution minres(const LinearOperator& a, const Tensor& b, const KrylovOptions& options) {
  constexpr std::string_view needs = "a Hermitian matrix that is not singular, and a positive definite preconditioner";
  return solve({"minres", minres_pass, needs, true}, a, b, options);
}

Solution bicgstab(const LinearOperator& a, const Tensor& b, const KrylovOptions& options) {
  return solve({"bicgstab", bicgstab_pass, general_matrix}, a, b, options);
}

Solution cgs(const LinearOperator& a, const Tensor& b, const KrylovOptions& options) {
  return solve({"cgs", cgs_pass, general_matrix}, a, b, options);
}

Solution qmr(const LinearOperator& a, const Tensor& b, const KrylovOptions& options) {
  return solve({"qmr", qmr_pass, general_matrix}, a, b, options);
}

Solution jacobi(const Matrix& a, const Tensor& b, const RelaxationOptions& options) {
  const LinearOperator splitting = divided_by(a, relaxed_diagonal("jacobi", a, options.omega));
  return solve({"jacobi", relaxation_pass, "a diagonally dominant matrix"}, a, b, common_options(options, splitting));
}

Solution sor(const Matrix& a, const Tensor& b, const RelaxationOptions& options) {
  const Tensor relaxed = relaxed_diagonal("sor", a, options.omega);
  const Matrix lower =
      (tril(a.with_values(a.values().detach()), -1) + diags({relaxed}, {0}, a.shape())).to(Format::Csr);
  const LinearOperator splitting = inverse_like(
      a, [lower](const Tensor& r) { return solve_triangular(lower, r, {.check = false}); },
      [lower](const Tensor& r) {
        return solve_triangular(conj(transpose(lower)), r, {.lower = false, .check = false});
      },
      true);
  return solve({"sor", relaxation_pass, "a positive definite or diagonally dominant matrix"}, a, b,
               common_options(options, splitting));
}

}  // namespace frit::sparse
