#pragma once

#include <filesystem>
#include <string>

#include "frit/export.hpp"

namespace frit {

/// Describes any file that frit reads, from its headers alone, as text for people. Control characters are escaped.
FRIT_API std::string inspect_file(const std::filesystem::path& path);

}  // namespace frit
