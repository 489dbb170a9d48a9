#pragma once

#include <functional>

namespace frit::plan {

// Does the rest of an interrupted run on a thread of its own. If the program ends first, the run is interrupted again.
void finish_in_background(std::function<void()> rest);

}  // namespace frit::plan
