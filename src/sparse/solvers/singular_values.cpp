// Golub and Kahan's process for an operator that is not wide: A V = U B and A^H U = V B^H + v r. It never forms A^H A,
// which would lose half the digits of the small values.
#include <algorithm>

#include "ops/recording/axes.hpp"
#include "sparse/solvers/gradient.hpp"
#include "sparse/solvers/restarts.hpp"
#include "sparse/solvers/vectors.hpp"

namespace frit::sparse {
namespace {

using namespace solvers;

struct SingularVectors {
  Tensor left, right;
};

class Bidiagonalization final : public Process {
 public:
  Bidiagonalization(const Search& search, const LinearOperator& a)
      : Process(search),
        a_(prepared(a, search.dtype)),
        adjoint_(prepared(a_.adjoint(), search.dtype)),
        size_(search.capacity),
        left_(size_, a.shape()[0], search.dtype, a.device()),
        right_(size_ + 1, a.shape()[1], search.dtype, a.device()),
        projected_(size_ * size_) {
    search.start(right_);
  }

  // By ascending values.
  SingularVectors run() {
    converge();
    std::vector<std::int64_t> places(order_.begin(), order_.begin() + search_.wanted);
    std::ranges::sort(places, std::greater());
    Coefficients values;
    std::vector<double> limits;
    limits.reserve(places.size());
    for (const std::int64_t place : places) limits.push_back(allowed_residual(values.emplace_back(values_[place])));
    const Tensor u = unit_columns(left_, chosen_columns(left_vectors_, places, search_.wanted));
    const Tensor v = unit_columns(right_, chosen_columns(right_vectors_, places, search_.wanted));
    const Tensor s = on_host(values, {search_.wanted}, float64).to(component(search_.dtype)).to(a_.device());
    verify(frit::maximum(length(a_.matvec(v) - u * s), length(adjoint_.matvec(u) - v * s)), limits);
    return {u, v};
  }

 private:
  // Takes in the steps from the sizes `j` and `next` on. Those after an invariant subspace are dropped.
  void read_steps(std::int64_t j, std::int64_t next) {
    const std::vector<Coefficients> columns = left_.coefficients(j);
    const std::vector<Coefficients> rows = right_.coefficients(next);
    auto column = columns.begin();
    for (const Coefficients& row : rows) {
      if (j < next) {
        for (std::int64_t i = 0; i <= j; ++i) projected_[i * size_ + j] = (*column)[i];
        if (is_exhausted(*column++)) {
          projected_[j * size_ + j] = 0;
          return renew(left_, j, right_, next);
        }
        ++j;
      }
      const bool exhausted = is_exhausted(row);
      coupling_ = exhausted ? 0 : std::abs(row.back());
      if (exhausted) return renew(right_, next, left_, j);
      ++next;
    }
  }

  static void renew(Basis& exhausted, std::int64_t size, Basis& other, std::int64_t other_size) {
    other.truncate(other_size);
    exhausted.truncate(size);
    exhausted.append_random();
  }

  std::vector<RitzValue> grow() override {
    while (right_.size() <= size_) {
      const std::int64_t known_left = left_.size();
      const std::int64_t known_right = right_.size();
      while (right_.size() <= size_) {
        if (left_.size() < right_.size()) left_.append(a_.matvec(right_.last()));
        right_.append(adjoint_.matvec(left_.last()));
      }
      read_steps(known_left, known_right);
    }
    const linalg::Svd found = linalg::svd(on_host(projected_, {size_, size_}, search_.dtype));
    left_vectors_ = found.u;
    right_vectors_ = linalg::adjoint(found.vh);
    values_ = found.s.to_vector<Complex>();
    order_ = search_.ranking(values_);
    const Coefficients last_row = found.u[size_ - 1].to_vector<Complex>();
    std::vector<RitzValue> ritz;
    ritz.reserve(order_.size());
    for (const std::int64_t i : order_) ritz.push_back({values_[i], coupling_ * std::abs(last_row[i])});
    return ritz;
  }

  std::int64_t shrink(std::int64_t count, bool lock) override {
    const Tensor next = right_.last();
    left_.rotate(frit::transpose(chosen_columns(left_vectors_, order_, count)));
    right_.rotate(frit::transpose(chosen_columns(right_vectors_, order_, count)));
    if (lock) {
      right_.append_random();
    } else {
      right_.append(next);
    }
    std::ranges::fill(projected_, 0);
    for (std::int64_t i = 0; i < count; ++i) projected_[i * size_ + i] = values_[order_[i]];
    return count;
  }

  LinearOperator a_;
  LinearOperator adjoint_;
  std::int64_t size_;
  Basis left_;
  Basis right_;
  Coefficients projected_;  // B.
  double coupling_ = 0;     // The last element of r, whose others are zero.
  Coefficients values_;     // Of B, as are the vectors.
  Tensor left_vectors_;
  Tensor right_vectors_;
  std::vector<std::int64_t> order_;
};

SingularVectors find_vectors(const LinearOperator& a, const SvdsOptions& options) {
  const PlainArithmetic guard;
  if (options.which > Which::SmallestMagnitude)
    fail<ValueError>("svds: which must ask for the largest or the smallest magnitudes");
  const bool wide = a.shape()[0] < a.shape()[1];
  const Search search("svds", options, a.shape()[wide ? 0 : 1], widened(a.dtype()), a.device());
  SingularVectors found = Bidiagonalization(search, wide ? a.adjoint() : a).run();
  if (wide) std::swap(found.left, found.right);
  return found;
}

}  // namespace

linalg::Svd svds(const LinearOperator& a, const SvdsOptions& options) {
  const auto [u, v] = find_vectors(a, options);
  const Autocast in_full(std::nullopt);
  const Tensor images = a.matvec(v);
  // Rounding can leave a zero just below.
  return {without_gradient_by("svds", u, images, "singular vectors"), frit::abs(rayleigh_quotients("svds", u, images)),
          without_gradient_by("svds", linalg::adjoint(v), images, "singular vectors")};
}

}  // namespace frit::sparse
