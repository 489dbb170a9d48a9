#pragma once

#include <numbers>
#include <span>

#include "special/expr.hpp"

// What the special functions' expressions are built from.
namespace frit::special {

using std::numbers::pi;

// A polynomial fit on an interval, in powers of the position in it from -1 to 1.
struct Fit {
  double low;
  double high;
  std::span<const double> single;
  std::span<const double> twice;

  Expr operator()(const Expr& x) const;
  // The slope of the chord from `x` to `y`, however close they are.
  [[nodiscard]] Expr chord(const Expr& x, const Expr& y) const;

  [[nodiscard]] Expr position(const Expr& x) const { return x * (2 / (high - low)) - (high + low) / (high - low); }
};

// Lowest power first.
Expr horner(const Expr& x, std::span<const double> coefficients);

// The series whose first coefficient is 1, and whose k-th is `ratio(k)` times the one before. It has as many terms as
// |x| up to `reach` needs.
Expr power_series(const Expr& x, double reach, const std::function<double(double)>& ratio);

// `x` as it is rounded: a compiler can neither contract nor cancel what is inside with what is outside. It does not
// keep minus infinity.
Expr rounded(const Expr& x);

// The leading half of the bits of `x`. Products of two such halves, or of the rests, are exact.
Expr leading_half(const Expr& x);

// `x` less the nearest integer.
inline Expr fraction(const Expr& x) { return x - round(x); }

// -1 to the power of the nearest integer.
inline Expr parity(const Expr& x) { return 1 - 4 * abs(fraction(0.5 * round(x))); }

// sin(pi x), which vanishes at the integers.
inline Expr sin_pi(const Expr& x) { return parity(x) * sin(pi * fraction(x)); }

// A complex number as two expressions.
struct Pair {
  Expr real;
  Expr imag;

  Pair operator*(const Pair& other) const {
    return {real * other.real - imag * other.imag, real * other.imag + imag * other.real};
  }
};

// exp(i angle).
inline Pair turn(const Expr& angle) { return {cos(angle), sin(angle)}; }

}  // namespace frit::special
