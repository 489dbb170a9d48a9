#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "frit/error.hpp"

#if !defined(_WIN32)
#define FRIT_HUB_API FRIT_API
#elif defined(FRIT_BUILDING_HUB)
#define FRIT_HUB_API __declspec(dllexport)
#else
#define FRIT_HUB_API __declspec(dllimport)
#endif

// Files from the Hugging Face Hub. This is a component of its own: link the CMake target `frit::hub`.
namespace frit::hub {

/// The repository has no such file or, offline, the cache has none.
struct FRIT_HUB_API MissingFile : FileError {
  using FileError::FileError;
};

/// Offline, the cache has neither the file nor a note that the repository lacks it.
struct FRIT_HUB_API NotCached : MissingFile {
  using MissingFile::MissingFile;
};

/// The Hub kept answering with an error of its own (5xx or 429), which says nothing about the file.
struct FRIT_HUB_API ServerError : FileError {
  using FileError::FileError;
};

/// What is left out comes from Hugging Face's environment variables.
struct DownloadOptions {
  std::string revision = "main";         ///< A branch, tag or commit.
  std::filesystem::path cache_dir = {};  ///< `HF_HUB_CACHE`, or `hub` under `HF_HOME`.
  std::string endpoint = {};             ///< `HF_ENDPOINT`, or the Hub itself.
  /// `HF_TOKEN`, or the one that a login has stored. An empty one sends none. Only the endpoint ever gets it.
  std::optional<std::string> token = {};
  bool local_files_only = false;  ///< Makes no connection, as with `HF_HUB_OFFLINE=1`.
  bool progress = true;           ///< Draws a `ProgressBar`.
  /// Is told the bytes so far, and the total or -1. What it throws ends the download, which a later one resumes.
  std::function<void(std::int64_t done, std::int64_t total)> on_progress = {};
  /// Gets the file's path before the cache takes its commit as the revision's latest. Fetch the files that belong with
  /// it here: if that fails, the revision still names the commit that the cache had.
  std::function<void(const std::filesystem::path&)> on_found = {};
};

/// Fetches a file of a model repository, such as "timm/resnet18.a1_in1k", into the cache that Hugging Face's libraries
/// share, and returns its path. If the Hub cannot be reached, a cached copy serves. Failures raise `FileError`.
FRIT_HUB_API std::filesystem::path download(const std::string& repo_id, const std::string& filename,
                                            const DownloadOptions& options = {});

}  // namespace frit::hub
