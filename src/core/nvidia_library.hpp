#pragma once

#include <string>

#include "frit/export.hpp"

namespace frit {

// Opens one of NVIDIA's shared libraries from the library path, or else from NVIDIA's Python wheels. Null if it is in
// neither, with the reason in `error`.
FRIT_API void* open_nvidia_library(const std::string& name, std::string& error);

}  // namespace frit
