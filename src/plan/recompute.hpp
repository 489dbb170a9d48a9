#pragma once

#include "plan/steps.hpp"

namespace frit::plan {

// Rematerialization: a value that would wait in memory for a much later reader, as an activation waits for the backward
// pass, is computed again there if that reads no more than the value itself. It renumbers the steps.
void recompute(Steps& lowered);

}  // namespace frit::plan
