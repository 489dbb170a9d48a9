#pragma once

#include "frit/dtype.hpp"

namespace frit {

constexpr bool is_float8(DType dtype) { return is_floating(dtype) && item_size(dtype) == 1; }

}  // namespace frit
