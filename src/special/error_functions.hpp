#pragma once

#include "special/expr.hpp"

namespace frit::special {

// exp(x^2) erfc(x), for x from 0 on.
Expr scaled_erfc(const Expr& x);

}  // namespace frit::special
