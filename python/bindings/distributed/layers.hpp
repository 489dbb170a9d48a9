#pragma once

#include <nanobind/nanobind.h>

void bind_parallel_layers(nanobind::module_& m);
