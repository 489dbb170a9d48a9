// Lanczos's and Arnoldi's methods, as one process: A V = V H + v r, for a basis V, its next vector v, and a row r. Both
// orthogonalize against the whole basis, and differ only in how they take H apart.
#include <algorithm>

#include "frit/sparse/direct.hpp"
#include "ops/recording/axes.hpp"
#include "sparse/solvers/gradient.hpp"
#include "sparse/solvers/invariant_subspace.hpp"
#include "sparse/solvers/vectors.hpp"

namespace frit::sparse {
namespace {

using namespace solvers;

class Arnoldi final : public Process {
 public:
  Arnoldi(const Search& search, const LinearOperator& a, bool hermitian)
      : Process(search),
        a_(prepared(a, search.dtype)),
        hermitian_(hermitian),
        size_(search.capacity),
        basis_(size_ + 1, search.dimension, search.dtype, a.device()),
        projected_((size_ + 1) * size_) {
    search.start(basis_);
  }

  // The eigenvectors for these places in the order of merit.
  [[nodiscard]] Tensor vectors(std::vector<std::int64_t> places) const {
    for (std::int64_t& place : places) place = order_[place];
    return unit_columns(basis_, chosen_columns(vectors_, places, std::ssize(places)));
  }

 private:
  Complex& at(std::int64_t row, std::int64_t column) { return projected_[row * size_ + column]; }
  [[nodiscard]] Tensor square_part() const {
    return on_host(projected_, {size_ + 1, size_}, search_.dtype)[Slice{0, size_}];
  }

  // All steps are recorded before any is read. Those after an invariant subspace are taken again from a new vector.
  void fill() {
    while (basis_.size() <= size_) {
      std::int64_t j = basis_.size();
      while (basis_.size() <= size_) basis_.append(a_.matvec(basis_.last()));
      for (const Coefficients& column : basis_.coefficients(j)) {
        for (std::int64_t i = 0; i <= j; ++i) at(i, j - 1) = column[i];
        if (is_exhausted(column)) {
          at(j, j - 1) = 0;
          basis_.truncate(j);
          basis_.append_random();
          break;
        }
        ++j;
      }
    }
  }

  std::vector<RitzValue> grow() override {
    fill();
    const Tensor h = square_part();
    if (hermitian_ && restarts_ == 0 && number(frit::max(frit::abs(h - linalg::adjoint(h)))) > 1e-3 * scale_)
      fail<LinAlgError>(search_.op, ": the matrix is not Hermitian; use eigs");
    const linalg::Eig found = hermitian_ ? linalg::eigh(h) : linalg::eig(h);
    vectors_ = found.eigenvectors;
    values_ = found.eigenvalues.to_vector<Complex>();
    order_ = search_.ranking(values_);
    const Coefficients last_row = vectors_[size_ - 1].to_vector<Complex>();
    std::vector<RitzValue> ritz;
    ritz.reserve(order_.size());
    for (const std::int64_t i : order_) ritz.push_back({values_[i], std::abs(at(size_, size_ - 1) * last_row[i])});
    return ritz;
  }

  std::int64_t shrink(std::int64_t count, bool lock) override {
    const Tensor h = square_part();
    const Tensor q = hermitian_ ? chosen_columns(vectors_, order_, count) : invariant_subspace(h, search_, count);
    count = q.size(1);
    const Complex coupling = lock ? 0 : at(size_, size_ - 1);
    const Coefficients last_row = q[size_ - 1].to_vector<Complex>();
    std::ranges::fill(projected_, 0);
    if (hermitian_) {
      for (std::int64_t i = 0; i < count; ++i) at(i, i) = values_[order_[i]];
    } else {
      const Coefficients block = frit::matmul(linalg::adjoint(q), frit::matmul(h, q)).to_vector<Complex>();
      for (std::int64_t i = 0; i < count; ++i) std::copy_n(block.begin() + i * count, count, &at(i, 0));
    }
    for (std::int64_t i = 0; i < count; ++i) at(count, i) = coupling * last_row[i];
    const Tensor next = basis_.last();
    basis_.rotate(frit::transpose(q));
    if (lock) {
      basis_.append_random();
    } else {
      basis_.append(next);
    }
    return count;
  }

  LinearOperator a_;
  bool hermitian_;
  std::int64_t size_;
  Basis basis_;
  Coefficients projected_;  // H above r.
  Coefficients values_;     // Of H, as are the vectors.
  Tensor vectors_;
  std::vector<std::int64_t> order_;
};

Matrix shifted(std::string_view op, const LinearOperator& a, Complex sigma) {
  const OperatorState& state = OperatorAccess::state(a);
  if (state.forward) fail<ValueError>(op, ": sigma needs a matrix to factorize, not a function");
  const Matrix matrix = state.sparse ? *state.sparse : from_dense(state.dense);
  const DType dtype = sigma.imag() == 0 ? widened(a.dtype()) : complex_of(a.dtype());
  const Tensor shift = full({1}, sigma.imag() == 0 ? Scalar(sigma.real()) : Scalar(sigma), {dtype, a.device()});
  return matrix.to(dtype) - diags({shift}, {0}, a.shape());
}

linalg::Eig find_eigenpairs(std::string_view op, const LinearOperator& a, const EigsOptions& options, bool hermitian) {
  require_square(op, a.shape());
  const PlainArithmetic guard;
  const Complex sigma = options.sigma ? Complex(options.sigma->as<double>(), options.sigma->imag()) : 0;
  if (hermitian && (sigma.imag() != 0 || options.which >= Which::LargestImaginary))
    fail<ValueError>(op, ": the eigenvalues are real, so neither sigma nor which can be about imaginary parts");
  const Search search(op, {options.k, options.which, options.v0, options.ncv, options.maxiter, options.tol},
                      a.shape()[0], sigma.imag() == 0 ? widened(a.dtype()) : complex_of(a.dtype()), a.device());
  const Matrix difference = options.sigma ? shifted(op, a, sigma) : Matrix();
  Arnoldi process(search, options.sigma ? splu(difference).inverse() : a, hermitian);
  const Coefficients found = process.converge();

  const auto value_at = [&](std::int64_t place) { return options.sigma ? sigma + 1.0 / found[place] : found[place]; };
  std::vector<std::int64_t> places(found.size());
  std::ranges::generate(places, [next = 0]() mutable { return next++; });
  if (hermitian) std::ranges::stable_sort(places, {}, [&](std::int64_t place) { return value_at(place).real(); });
  const double spread =
      options.sigma ? number(norm(difference, Norm::One)) + number(norm(difference, Norm::Infinity)) : 0;
  Coefficients values;
  std::vector<double> limits;
  for (const std::int64_t place : places) {
    values.push_back(value_at(place));
    limits.push_back(process.allowed_residual(found[place]) * (options.sigma ? spread / std::abs(found[place]) : 1));
  }
  const DType dtype = hermitian ? component(search.dtype) : complex_of(search.dtype);
  const linalg::Eig result{on_host(values, {options.k}, dtype).to(dtype).to(a.device()), process.vectors(places)};
  process.verify(length(a.matvec(result.eigenvectors) - result.eigenvectors * result.eigenvalues), limits);
  return result;
}

}  // namespace

linalg::Eig eigsh(const LinearOperator& a, const EigsOptions& options) {
  const Tensor vectors = find_eigenpairs("eigsh", a, options, true).eigenvectors;
  const Autocast in_full(std::nullopt);
  const Tensor images = a.matvec(vectors);
  return {rayleigh_quotients("eigsh", vectors, images), without_gradient_by("eigsh", vectors, images, "eigenvectors")};
}

linalg::Eig eigs(const LinearOperator& a, const EigsOptions& options) {
  const linalg::Eig found = find_eigenpairs("eigs", a, options, false);
  const Tensor image = is_grad_enabled() ? a.matvec(found.eigenvectors[{Slice{}, 0}]) : Tensor();
  return {without_gradient_by("eigs", found.eigenvalues, image, "eigenvalues"),
          without_gradient_by("eigs", found.eigenvectors, image, "eigenvectors")};
}

}  // namespace frit::sparse
