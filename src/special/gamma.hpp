#pragma once

#include "special/expr.hpp"

namespace frit::special {

// 1 / gamma(1 + t) - 1, for t from 0 to 2, to full relative precision.
Expr reciprocal_gamma_excess(const Expr& t);

// a^a exp(-a) / gamma(a), for positive a. It goes from a to sqrt(a / (2 pi)), so it never overflows.
Expr peak_density(const Expr& a);

Expr log_gamma(const Expr& x);

// log(x^p gamma(q + p) / (gamma(q) gamma(1 + p))), for p up to 1. Its error shrinks with p.
Expr log_leading_term(const Expr& p, const Expr& q, const Expr& x);

// For positive a and b.
Expr log_beta(const Expr& a, const Expr& b);

}  // namespace frit::special
