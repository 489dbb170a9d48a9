#pragma once

#include "special/function.hpp"

// The incomplete functions, whose derivatives also give those of their inverses.
namespace frit::special {

const Function& incomplete_gamma(bool is_upper);
const Function& incomplete_beta();

}  // namespace frit::special
