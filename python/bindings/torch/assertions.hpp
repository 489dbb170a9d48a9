#pragma once

#include "table.hpp"

namespace frit::aten {

// Raises for a `torch._assert_async` that has failed since the last call. It needs the shared pending list.
void raise_failed_assertion();

}  // namespace frit::aten
