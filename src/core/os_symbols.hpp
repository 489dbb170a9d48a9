#pragma once

#include <string>

namespace frit::os {

// `open_library` for one whose calls of its own functions must stay inside it, even if the process already has another
// library that exports `contested`.
void* open_self_contained_library(const std::string& name, const char* contested, std::string& error);

}  // namespace frit::os
