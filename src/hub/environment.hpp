#pragma once

#include <cstdlib>
#include <initializer_list>
#include <string>

namespace frit::hub {

// The first of the environment variables that is not empty, or an empty string.
inline std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return {};
}

}  // namespace frit::hub
