// The direct solvers' public side: tensors, devices and gradients.
#include <algorithm>

#include "frit/sparse/direct.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/routine.hpp"
#include "sparse/solvers/decomposition.hpp"
#include "sparse/solvers/gradient.hpp"

namespace frit::sparse {

using namespace solvers;

struct FactorizationState {
  DirectMethod method;
  Matrix matrix;
  std::shared_ptr<const Analysis> analysis;
  std::int64_t nnz;
  LinearOperator inverse;  // Off the tape.
};

struct FactorizationAccess {
  static Factorization make(FactorizationState state) {
    return Factorization(std::make_shared<const FactorizationState>(std::move(state)));
  }
};

namespace {

template <class T>
bool is_within(const std::vector<T>& values, double limit) {
  return std::ranges::all_of(
      values, [limit](T value) { return std::abs(std::real(value)) <= limit && std::abs(std::imag(value)) <= limit; });
}

// The solution has `rows` rows.
template <class T>
Tensor solve_columns(std::string_view op, const Decomposition<T>& factors, const Tensor& b, std::int64_t rows,
                     bool adjoint) {
  ops::count_cpu_fallback(op, b.device());
  const std::int64_t count = b.ndim() == 1 ? 1 : b.size(1);
  const Tensor given = b.detach().to(Device());
  const std::vector<T> sides = (b.ndim() == 1 ? given : frit::transpose(given)).template to_vector<T>();
  const double largest = finfo(b.dtype()).max;
  if (!is_within(sides, largest)) fail<LinAlgError>(op, ": the right-hand side holds NaN or infinity");
  std::vector<T> solutions(count * rows);
  for (std::int64_t i = 0; i < count; ++i) {
    factors.solve(std::span(sides).subspan(i * b.size(0), b.size(0)), std::span(solutions).subspan(i * rows, rows),
                  adjoint);
  }
  if (!is_within(solutions, largest)) fail<LinAlgError>(op, ": the solution is too large for ", b.dtype());
  const Tensor x = asarray(solutions, {count, rows}, {.device = Device()});
  return contiguous(b.ndim() == 1 ? x[0] : frit::transpose(x)).to(b.dtype()).to(b.device());
}

// A wide matrix has the factors of its adjoint.
template <class T>
Factorization factorize_as(DirectMethod method, const Matrix& a, const std::shared_ptr<const Analysis>& analysis) {
  const std::string_view op = name_of(method);
  const bool wide = a.shape()[0] < a.shape()[1];
  HostMatrix<T> matrix = HostMatrix<T>::download(op, a);
  if (wide) matrix = matrix.adjoint();
  const auto factors = std::make_shared<const Decomposition<T>>(method, matrix, analysis);
  const auto solver = [&](std::int64_t rows, bool adjoint) {
    return [=](const Tensor& b) { return solve_columns(op, *factors, b, rows, adjoint); };
  };
  return FactorizationAccess::make({method, a, factors->analysis(), factors->nnz(),
                                    inverse_like(a, solver(a.shape()[1], wide), solver(a.shape()[0], !wide), true)});
}

Factorization factorize(DirectMethod method, const Matrix& a, const std::shared_ptr<const Analysis>& analysis = {}) {
  const std::string_view op = name_of(method);
  if (method != DirectMethod::Qr) require_square(op, a.shape());
  ops::count_cpu_fallback(op, a.device());
  try {
    return with_host_type(a.dtype(), [&]<class T>(T) { return factorize_as<T>(method, a, analysis); });
  } catch (const std::bad_alloc&) {
    fail<OutOfMemory>(op, ": the factors do not fit in the host's memory; use an iterative solver");
  }
}

}  // namespace

Factorization::Factorization(std::shared_ptr<const FactorizationState> state) : state_(std::move(state)) {}

const Shape& Factorization::shape() const { return state_->matrix.shape(); }
std::int64_t Factorization::nnz() const { return state_->nnz; }

Tensor Factorization::solve(const Tensor& b, const DirectSolveOptions& options) const {
  const std::string_view op = name_of(state_->method);
  const bool transposed = options.trans != linalg::Transpose::None;
  require_columns(op, "b", b, shape()[transposed ? 1 : 0], state_->matrix.device());
  if (options.trans == linalg::Transpose::Plain)
    return frit::conj(solve(frit::conj(b), {linalg::Transpose::Conjugate}));
  const auto run = [inverse = state_->inverse](const LinearOperator&, const Tensor& side, bool adjoint) {
    return adjoint ? inverse.rmatvec(side) : inverse.matvec(side);
  };
  const LinearOperator a = state_->matrix;
  return solve_on_tape({.op = op, .solve = run, .adjoint = transposed}, transposed ? a.adjoint() : a, b);
}

LinearOperator Factorization::inverse() const {
  return inverse_like(
      state_->matrix, [self = *this](const Tensor& b) { return self.solve(b); },
      [self = *this](const Tensor& b) { return self.solve(b, {linalg::Transpose::Conjugate}); }, true);
}

Factorization Factorization::refactor(const Matrix& a) const {
  if (a.shape() != shape()) fail<ShapeError>("refactor: the matrix has shape ", a.shape(), ", not ", shape());
  return factorize(state_->method, a, state_->analysis);
}

Factorization splu(const Matrix& a) { return factorize(DirectMethod::Lu, a); }
Factorization cholesky(const Matrix& a) { return factorize(DirectMethod::Cholesky, a); }
Factorization qr(const Matrix& a) { return factorize(DirectMethod::Qr, a); }
Tensor spsolve(const Matrix& a, const Tensor& b) { return splu(a).solve(b); }

}  // namespace frit::sparse
