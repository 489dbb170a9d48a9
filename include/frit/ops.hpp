#pragma once

#include "frit/ops/attention.hpp"
#include "frit/ops/complex.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/ops/functional.hpp"
#include "frit/ops/indexing.hpp"
#include "frit/ops/manipulation.hpp"
#include "frit/ops/matmul.hpp"
#include "frit/ops/reduction.hpp"
#include "frit/ops/sorting.hpp"
#include "frit/ops/statistics.hpp"
