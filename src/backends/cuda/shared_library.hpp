#pragma once

#include <string>

#include "core/nvidia_library.hpp"
#include "core/os.hpp"
#include "core/text.hpp"

namespace frit::cuda {

// One of NVIDIA's libraries, opened at run time.
class SharedLibrary {
 public:
  SharedLibrary(std::string_view title, const std::string& file, const std::string& windows_file) : title_(title) {
#ifdef _WIN32
    constexpr bool on_windows = true;
#else
    constexpr bool on_windows = false;
#endif
    std::string reason;
    handle_ = open_nvidia_library(on_windows ? windows_file : file, reason);
    if (handle_ == nullptr) fail<DeviceError>(title, " is missing (", reason, ")");
  }

  [[nodiscard]] void* find_if_present(const char* name) const { return os::find_symbol(handle_, name); }

  [[nodiscard]] void* find(const char* name) const {
    void* symbol = find_if_present(name);
    if (symbol == nullptr) fail<DeviceError>(title_, " is too old: it has no ", name);
    return symbol;
  }

 private:
  std::string_view title_;
  void* handle_ = nullptr;
};

}  // namespace frit::cuda

// Declares a member for a function of the member `library`. The headers' macros pick the function's version.
#define FRIT_FUNCTION(name) FRIT_VERSIONED_FUNCTION(name)
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FRIT_VERSIONED_FUNCTION(name) decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.find(#name))
