#include "core/os_symbols.hpp"

#include "core/os.hpp"

#ifndef _WIN32
#include <dlfcn.h>
#endif

namespace frit::os {

// Only ELF has one namespace for all libraries. Binding deeply also bypasses a replaced malloc, and the sanitizers
// refuse it, so it is done only where there is a rival.
void* open_self_contained_library(const std::string& name, [[maybe_unused]] const char* contested, std::string& error) {
#ifdef RTLD_DEEPBIND
  const bool has_rival = dlsym(RTLD_DEFAULT, contested) != nullptr;
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | (has_rival ? RTLD_DEEPBIND : 0));
  if (library == nullptr) error = dlerror();
  return library;
#else
  return open_library(name, error);
#endif
}

}  // namespace frit::os
