#pragma once

#include "special/expr.hpp"

// The gamma and beta distributions, for finite, positive parameters and a point strictly inside their range. A formula
// cannot loop until it converges, so each method keeps to a region where a fixed number of terms is enough.
namespace frit::special {

// One of the two tails is computed as `scale * exp(-exponent)`, whose logarithm is known even if it underflows.
struct Tails {
  Expr is_upper;
  Expr scale;
  Expr exponent;
  Expr other;  // The tail on the other side.
  Expr peak;   // The density of log(x), or of log(x / (1 - x)), is `peak * exp(-exponent)`.
  Expr drift;  // The slope of that density's logarithm.

  [[nodiscard]] Expr lower() const;
  [[nodiscard]] Expr upper() const;
  [[nodiscard]] Expr density() const { return peak * exp(-exponent); }
};

Tails gamma_tails(const Expr& a, const Expr& x);

// `y` is 1 - x. The smaller of the two counts as exact.
Tails beta_tails(const Expr& a, const Expr& b, const Expr& x, const Expr& y);

}  // namespace frit::special
