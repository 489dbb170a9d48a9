#pragma once

#include <nanobind/nanobind.h>

void bind_compile(nanobind::module_& m);
