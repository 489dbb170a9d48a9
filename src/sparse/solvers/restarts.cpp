#include "sparse/solvers/restarts.hpp"

#include <algorithm>
#include <numeric>

#include "ops/recording/axes.hpp"
#include "sparse/solvers/gradient.hpp"
#include "sparse/solvers/vectors.hpp"

namespace frit::sparse::solvers {

Search::Search(std::string_view name, const SvdsOptions& options, std::int64_t dimension, DType dtype, Device device)
    : op(name),
      wanted(options.k),
      which(options.which),
      first_vector(options.v0),
      dimension(dimension),
      most_restarts(options.maxiter.value_or(10 * dimension)),
      tolerance(options.tol),
      dtype(dtype),
      eps(finfo(dtype).eps) {
  if (wanted < 1 || wanted > dimension)
    fail<ValueError>(op, ": k must lie between 1 and ", dimension, ", not ", wanted);
  if (options.ncv && *options.ncv <= wanted)
    fail<ValueError>(op, ": ncv must be above k = ", wanted, ", not ", *options.ncv);
  if (most_restarts < 1) fail<ValueError>(op, ": maxiter must be at least 1, not ", most_restarts);
  if (!(tolerance >= 0)) fail<ValueError>(op, ": tol must be at least 0, not ", tolerance);
  // A restart needs room for the next best value, for conjugate partners, and to grow.
  capacity =
      std::min(std::max(options.ncv.value_or(std::max<std::int64_t>(2 * wanted + 1, 20)), wanted + 6), dimension);
  if (!first_vector.defined()) return;
  require_columns(op, "v0", first_vector, dimension, device);
  if (first_vector.ndim() != 1) fail<ShapeError>(op, ": v0 must be a vector, not of shape ", first_vector.shape());
  first_vector = first_vector.detach().to(dtype);
  if (const double size = number(length(first_vector)); size == 0 || !std::isfinite(size))
    fail<ValueError>(op, ": v0 is zero, or holds NaN or infinity");
}

double Search::merit(Complex value) const {
  const double height = is_complex(dtype) ? value.imag() : std::abs(value.imag());
  switch (which) {
    case Which::LargestMagnitude: return std::abs(value);
    case Which::SmallestMagnitude: return -std::abs(value);
    case Which::LargestReal: return value.real();
    case Which::SmallestReal: return -value.real();
    case Which::LargestImaginary: return height;
    case Which::SmallestImaginary: break;
  }
  return -height;
}

std::vector<std::int64_t> Search::ranking(const Coefficients& values) const {
  std::vector<std::int64_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::int64_t i) { return merit(values[i]); });
  return order;
}

void Search::start(Basis& basis) const {
  if (first_vector.defined()) {
    basis.append(first_vector);
  } else {
    basis.append_random();
  }
}

bool Process::has_converged(const RitzValue& ritz) const {
  return ritz.residual <= std::max(search_.tolerance * std::abs(ritz.value), 2 * search_.eps * scale_);
}

double Process::allowed_residual(Complex value) const {
  const double rounding = 50 * std::sqrt(static_cast<double>(search_.capacity + restarts_));
  return 2 * search_.tolerance * std::abs(value) + rounding * search_.eps * scale_;
}

// A Krylov space holds only one vector of each eigenspace. So converged values are locked, and the search goes on from
// a random vector, until the best of the rest is clearly no better than they are.
Coefficients Process::converge() {
  const std::int64_t wanted = search_.wanted;
  std::int64_t locked = 0;
  double locked_merit = 0;
  for (;; ++restarts_) {
    const std::vector<RitzValue> ritz = grow();
    Coefficients values;
    double merit = 0;
    double slack = 0;
    double worst = 0;
    std::int64_t converged = 0;
    for (const RitzValue& each : std::span(ritz).first(wanted)) {
      values.push_back(each.value);
      merit += search_.merit(each.value);
      slack = std::max(slack, allowed_residual(each.value));
      worst = std::max(worst, each.residual);
      converged += has_converged(each) ? 1 : 0;
    }
    if (search_.capacity == search_.dimension) return values;
    const auto is_behind = [&](const RitzValue& next) {
      return has_converged(next) || next.residual <= 0.01 * (search_.merit(values.back()) - search_.merit(next.value));
    };
    const bool is_new = converged == wanted && (locked == 0 || merit > locked_merit + slack);
    if (converged == wanted && !is_new && std::all_of(ritz.begin() + wanted, ritz.begin() + locked + 1, is_behind))
      return values;
    if (restarts_ == search_.most_restarts) {
      fail<LinAlgError>(search_.op, ": did not converge by restart ", restarts_, ": ", converged, " of ", wanted,
                        " values have, ", converged == wanted ? "but better ones are not ruled out, " : "",
                        "and the largest residual is ", rounded(worst), "; raise ncv, maxiter or tol");
    }
    if (is_new) {
      locked = shrink(wanted, true);
      locked_merit = merit;
    } else {
      shrink((wanted + search_.capacity) / 2, false);
    }
  }
}

void Process::verify(const Tensor& residuals, const std::vector<double>& limits) const {
  const std::vector<double> found = residuals.to_vector<double>();
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (found[i] <= limits[i]) continue;
    fail<LinAlgError>(search_.op, ": a true residual after restart ", restarts_, " is ", rounded(found[i]), ", where ",
                      rounded(limits[i]),
                      " is allowed; the operator must be linear, exact, and agree with its adjoint");
  }
}

bool Process::is_exhausted(const Coefficients& coefficients) {
  const double size = length_of(coefficients);
  if (!std::isfinite(size)) fail<LinAlgError>(search_.op, ": met NaN or infinity after restart ", restarts_);
  scale_ = std::max(scale_, size);
  return std::abs(coefficients.back()) <= search_.eps * size;
}

Tensor chosen_columns(const Tensor& a, const std::vector<std::int64_t>& positions, std::int64_t count) {
  return take(a, asarray(std::span(positions).first(count), ops::beside(a)), 1);
}

Tensor unit_columns(const Basis& basis, const Tensor& weights) {
  const Tensor columns = frit::transpose(basis.combine(frit::transpose(weights)));
  return columns / sqrt(squared_length(columns));
}

Tensor rayleigh_quotients(std::string_view op, const Tensor& left, const Tensor& images) {
  const Tensor quotients = real_dot(left, images);
  const Tensor values = quotients.detach();
  return autograd::differentiable(op, values, {quotients}, {values}, [op](const autograd::Backward& backward) {
    return without_gradient_by(op, backward.grad, backward.saved[0], "the values' gradient");
  });
}

}  // namespace frit::sparse::solvers
