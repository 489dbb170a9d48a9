// The Taylor coefficients of a function that is known only by its values are the Fourier coefficients of those on a
// circle. Each is taken from the circle on which it is most accurate.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "linalg/functions/triangular.hpp"

namespace frit::linalg::host {
namespace {

constexpr int points = 256;
constexpr int terms = points / 2;

const std::array<Complex, points>& unit_circle() {
  static const auto circle = [] {
    std::array<Complex, points> result;
    for (int k = 0; k < points; ++k) {
      result[k] =
          k < points / 4 ? std::polar(1.0, 2 * std::numbers::pi * k / points) : Complex(0, 1) * result[k - points / 4];
    }
    return result;
  }();
  return circle;
}

// The Fourier coefficients of the `count` samples that divide the circle evenly.
void transform(const Complex* samples, Complex* result, int count) {
  if (count == 1) {
    *result = *samples / double{points};
    return;
  }
  const int half = count / 2;
  const int stride = points / count;
  transform(samples, result, half);
  transform(samples + stride, result + half, half);
  for (int k = 0; k < half; ++k) {
    const Complex odd = times(std::conj(unit_circle()[k * stride]), result[half + k]);
    result[half + k] = result[k] - odd;
    result[k] += odd;
  }
}

Complex shifted(Complex z, int bits) { return {std::ldexp(z.real(), bits), std::ldexp(z.imag(), bits)}; }

// Coefficient k times the k-th power of a radius: the first one, doubled so many times.
struct Coefficient {
  Complex value;
  double error;
  int doublings;
};

class Coefficients {
 public:
  // Widens the circle up to `widest`, or until the function is not analytic within it.
  Coefficients(const Sampler& function, Complex centre, double radius, double widest) {
    constexpr int circles_at_once = 8;
    const int circles = std::max(std::ilogb(widest / radius), 0) + 2;
    for (int first = 0; first < circles; first += circles_at_once) {
      const int count = std::min(circles_at_once, circles - first);
      std::vector<Complex> places;
      for (int i = 0; i < count; ++i) {
        for (const Complex direction : unit_circle())
          places.push_back(centre + std::ldexp(radius, first + i) * direction);
      }
      const std::vector<Complex> samples = function(places);
      for (int i = 0; i < count; ++i) {
        if (!take(samples.data() + i * points, first + i) && !best.empty()) return;
      }
    }
  }

  std::vector<Coefficient> best;

 private:
  // An analytic function has nothing in the upper half of the frequencies, so what is there measures the error.
  bool take(const Complex* samples, int doublings) {
    std::array<Complex, points> found;
    transform(samples, found.data(), points);
    if (!std::isfinite(size_of(found[0]))) return false;
    const auto largest = [](auto first, auto last) {
      return size_of(*std::ranges::max_element(first, last, {}, size_of));
    };
    const double scale = largest(samples, samples + points) + std::numeric_limits<double>::min() / epsilon;
    const double error = std::max(largest(found.begin() + terms, found.end()), epsilon * scale);
    if (error > (best.empty() ? 1e-9 : 1e-6) * scale) return false;
    const auto shift = [&](int k) { return (best[k].doublings - doublings) * k; };
    // A weak pole within the circle shows only against the smaller ones.
    for (int k = 0; k < std::ssize(best); ++k) {
      const double allowed = 16 * (best[k].error + std::ldexp(error, shift(k)));
      if (size_of(shifted(found[k], shift(k)) - best[k].value) > allowed) return false;
    }
    for (int k = 0; k < terms; ++k) {
      if (k == std::ssize(best)) best.push_back({found[k], error, doublings});
      if (std::ldexp(error, shift(k)) < best[k].error) best[k] = {found[k], error, doublings};
    }
    return true;
  }
};

Complex middle_of_eigenvalues(const Square& t) {
  Complex low = t(0, 0);
  Complex high = low;
  for (Int i = 1; i < t.size(); ++i) {
    low = {std::min(low.real(), t(i, i).real()), std::min(low.imag(), t(i, i).imag())};
    high = {std::max(high.real(), t(i, i).real()), std::max(high.imag(), t(i, i).imag())};
  }
  return low + (high - low) / 2.0;
}

// Whether no term from `first` on matters, if its power's norm is 2^bits and each further one adds `growth` bits.
bool is_negligible(const std::vector<Coefficient>& series, int first, double bits, double growth, double sum) {
  const double limit = std::log2(epsilon * sum / terms);
  for (int k = first; k < terms; ++k, bits += growth) {
    if (std::log2(size_of(series[k].value) + series[k].error) + bits - series[k].doublings * k > limit) return false;
  }
  return true;
}

}  // namespace

std::optional<Estimate> taylor_series(const Square& t, std::span<const Complex> values, const Sampler& function,
                                      double error_limit) {
  const Int n = t.size();
  const Complex centre = middle_of_eigenvalues(t);
  const Square offset = t.plus_identity(-centre);
  double radius = std::max({0x1p-40 * std::abs(centre), 0x1p-100 * offset.norm(), std::numeric_limits<double>::min()});
  for (Int i = 0; i < n; ++i) radius = std::max(radius, 1.125 * std::abs(offset(i, i)));
  const std::vector<Coefficient> series = Coefficients(function, centre, radius, 2 * offset.norm()).best;
  if (series.empty()) return {};

  const Square step = offset.scaled(1 / radius);
  const double growth = std::log2(step.norm());
  Estimate sum{Square(n), Square(n)};
  Square power = Square(n).plus_identity();
  int bits = 0;  // The power's exponent, kept apart so that nothing overflows.
  for (int k = 0; k < terms; ++k) {
    const auto [value, error, doublings] = series[k];
    if (size_of(value) > error) sum.value.add(shifted(value, bits - doublings * k), power);
    const double error_weight = std::ldexp(error, bits - doublings * k);
    for (Int i = 0; i < n; ++i) {
      for (Int j = i; j < n; ++j) sum.error(i, j) += error_weight * size_of(power(i, j));
    }
    if (!std::isfinite(error_weight) || sum.error.norm() >= error_limit) return {};
    power = product(power, step);
    const double norm = power.norm();
    if (norm < std::numeric_limits<double>::min()) break;
    power = power.scaled(std::ldexp(1.0, -std::ilogb(norm)));
    bits += std::ilogb(norm);
    if (is_negligible(series, k + 1, bits + 1, growth, sum.value.norm())) break;
  }
  for (Int i = 0; i < n; ++i) {
    const double error = sum.error(i, i).real() + epsilon * size_of(values[i]);
    if (size_of(sum.value(i, i) - values[i]) > 1000 * error) return {};
    sum.value(i, i) = values[i];
  }
  return sum;
}

}  // namespace frit::linalg::host
