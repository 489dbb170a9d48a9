#pragma once

#include <nanobind/nanobind.h>

namespace frit::aten {

void bind_compiled(nanobind::module_& m);

}  // namespace frit::aten
