// Any function of a triangular matrix. Parlett's recurrence joins clusters of eigenvalues, but divides by their
// distances. So made-up rounding errors go through it too, and where they grow, a Taylor series takes its place.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "linalg/functions/triangular.hpp"

namespace frit::linalg::host {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double good_error = 256 * epsilon;
constexpr double worst_error = 1e-8;

// Orders the eigenvalues so that each is the nearest to those before it, which keeps every cluster together at every
// scale. Returns those distances.
std::vector<double> order_by_distance(Form& form) {
  const Int n = form.t.size();
  std::vector<double> gaps(static_cast<std::size_t>(n), infinity);
  for (Int next = 1; next < n; ++next) {
    for (Int i = next; i < n; ++i) gaps[i] = std::min(gaps[i], size_of(form.t(i, i) - form.t(next - 1, next - 1)));
    for (Int k = std::min_element(gaps.begin() + next, gaps.end()) - gaps.begin(); k > next; --k) {
      form.swap(k - 1);
      std::swap(gaps[k - 1], gaps[k]);
    }
  }
  return gaps;
}

class Recurrence {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): results have to repeat.
  Recurrence(Form& form, const Sampler& function)
      : gaps_(order_by_distance(form)),
        t_(form.t),
        function_(function),
        rounding_(form.rounding()),
        value_(t_.size()),
        error_(t_.size()) {
    std::vector<Complex> eigenvalues(gaps_.size());
    for (Int i = 0; i < t_.size(); ++i) eigenvalues[i] = t_(i, i);
    values_ = function(eigenvalues);
    if (!std::ranges::all_of(values_, [](Complex value) { return std::isfinite(size_of(value)); }))
      throw Undefined{"has an eigenvalue at which the function is not finite"};
  }

  Square run() {
    const double error = evaluate(0, t_.size());
    if (std::isfinite(error) && (error <= worst_error * value_.norm() || error <= rounding_of_zero())) return value_;
    throw Undefined{"has close or defective eigenvalues, and the function is not analytic around them"};
  }

 private:
  // A result that is zero has no relative error.
  [[nodiscard]] double rounding_of_zero() const {
    return epsilon * std::min(1.0, size_of(function_({t_(0, 0) + t_.norm()})[0]));
  }

  Complex random_of_size(double size) {
    return size * std::polar(1.0, 2 * std::numbers::pi * static_cast<double>(random_()) / std::minstd_rand::max());
  }

  double store(Int begin, const Estimate& estimate) {
    value_.set_block(begin, begin, estimate.value);
    for (Int i = 0; i < estimate.error.size(); ++i) {
      for (Int j = i; j < estimate.error.size(); ++j)
        error_(begin + i, begin + j) = random_of_size(estimate.error(i, j).real());
    }
    return estimate.error.norm();
  }

  [[nodiscard]] Estimate diagonal(Int begin, Int size) const {
    Estimate result{Square(size), Square(size)};
    for (Int i = 0; i < size; ++i) {
      result.value(i, i) = values_[begin + i];
      result.error(i, i) = epsilon * size_of(values_[begin + i]);
    }
    return result;
  }

  // Fills row `i` of `f` in the columns [known, end) from f t = t f.
  void extend_row(Square& f, Int i, Int known, Int end, bool is_error) {
    for (Int j = known; j < end; ++j) f(i, j) = 0;
    for (Int k = i + 1; k < end; ++k) add_row(f.row(i), t_(i, k), f.row(k), std::max(k, known), end);
    for (Int j = i; j < end; ++j) {
      if (j >= known) f(i, j) /= t_(j, j) - t_(i, i);
      if (j >= known && is_error) f(i, j) += random_of_size(epsilon * size_of(value_(i, j)));
      add_row(f.row(i), -f(i, j), t_.row(j), std::max(j + 1, known), end);
    }
  }

  // Cuts at the widest gaps, evaluates the clusters and joins them. Returns the error.
  double join_clusters(Int begin, Int end) {
    const double widest = *std::max_element(gaps_.begin() + begin + 1, gaps_.begin() + end);
    if (widest == 0) return infinity;
    for (Int last = end, first = end - 1; first >= begin; --first) {
      if (first > begin && 2 * gaps_[first] < widest) continue;
      if (evaluate(first, last) == infinity) return infinity;
      for (Int i = last - 1; i >= first; --i) {
        extend_row(value_, i, last, end, false);
        extend_row(error_, i, last, end, true);
      }
      last = first;
    }
    const double error = error_.block(begin, begin, end - begin).norm();
    return std::isfinite(error) ? error : infinity;
  }

  double evaluate(Int begin, Int end) {
    const Int size = end - begin;
    const Square block = t_.block(begin, begin, size);
    const double coupling = block.coupling();
    if (coupling == 0) return store(begin, diagonal(begin, size));
    const double error = join_clusters(begin, end);
    if (error < infinity && error <= good_error * value_.block(begin, begin, size).norm()) return error;
    if (const auto series = taylor_series(block, std::span(values_).subspan(begin, size), function_, error)) {
      if (series->error.norm() <= worst_error * series->value.norm() || coupling > rounding_)
        return store(begin, *series);
    }
    // A normal matrix needs no derivatives.
    return coupling <= rounding_ ? store(begin, diagonal(begin, size)) : error;
  }

  std::vector<double> gaps_;
  const Square& t_;
  const Sampler& function_;
  double rounding_;
  std::vector<Complex> values_;
  Square value_;
  Square error_;
  std::minstd_rand random_;
};

}  // namespace

Square any_function(Form& form, const Sampler& function) { return Recurrence(form, function).run(); }

}  // namespace frit::linalg::host
