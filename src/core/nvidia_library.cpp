#include "core/nvidia_library.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <vector>

#include "core/os.hpp"
#include "core/utf8.hpp"
#include "frit/settings.hpp"

namespace frit {
namespace {

namespace fs = std::filesystem;

std::mutex folders_mutex;
std::vector<std::string> given_folders;

// Sorted, and empty if the folder cannot be read.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code ignored;
  std::vector<fs::path> entries(fs::directory_iterator(folder, ignored), {});
  std::ranges::sort(entries);
  return entries;
}

// Those that were given, and then those of the active Python environment.
std::vector<fs::path> package_folders() {
  std::vector<fs::path> folders;
  const std::scoped_lock lock(folders_mutex);
  std::ranges::transform(given_folders, std::back_inserter(folders),
                         [](const std::string& name) { return utf8_path(name); });
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const char* const prefix = std::getenv(variable);
    if (prefix == nullptr) continue;
    for (const fs::path& entry : entries_of(fs::path(prefix) / "lib")) {
      if (utf8_name(entry.filename()).starts_with("python3")) folders.push_back(entry / "site-packages");
    }
  }
  return folders;
}

}  // namespace

void set_python_path(std::vector<std::string> folders) {
  const std::scoped_lock lock(folders_mutex);
  given_folders = std::move(folders);
}

void* open_nvidia_library(const std::string& name, std::string& error) {
  if (void* const library = os::open_library(name, error)) return library;
  for (const fs::path& packages : package_folders()) {
    for (const fs::path& wheel : entries_of(packages / "nvidia")) {
      const std::vector<fs::path> files = entries_of(wheel / "lib");
      if (std::ranges::count(files, wheel / "lib" / name) == 0) continue;
      // NVRTC asks for this one by its bare name.
      for (const fs::path& file : files) {
        if (name.starts_with("libnvrtc") && utf8_name(file.filename()).starts_with("libnvrtc-builtins.so"))
          os::open_library(file.string(), error);
      }
      if (void* const library = os::open_library((wheel / "lib" / name).string(), error)) return library;
    }
  }
  return nullptr;
}

}  // namespace frit
