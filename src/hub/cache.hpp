#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/os_files.hpp"

namespace frit::hub {

// Whether `name` is so many hexadecimal digits in lower case.
bool is_hash(std::string_view name, std::size_t digits);

// One repository in Hugging Face's cache. `blobs/ETAG` has a file's bytes, `snapshots/COMMIT/NAME` links to them, and
// `refs/BRANCH` names a commit. Failures raise `std::system_error`.
class RepositoryCache {
 public:
  RepositoryCache(const std::filesystem::path& cache, const std::string& repo_id);

  [[nodiscard]] std::optional<std::filesystem::path> find(const std::string& revision,
                                                          const std::string& filename) const;
  [[nodiscard]] std::filesystem::path blob(const std::string& etag) const { return folder_ / "blobs" / etag; }
  // Waits, calling `pulse`, until no other program writes the blob, and keeps them out until the handle is closed.
  [[nodiscard]] os::FileHandle lock(const std::string& etag, const std::function<void()>& pulse) const;
  // Makes the blob a file of the commit, and returns its path.
  [[nodiscard]] std::filesystem::path link(const std::string& commit, const std::string& filename,
                                           const std::string& etag) const;
  // What the Hub has said that a commit lacks.
  [[nodiscard]] bool is_absent(const std::string& commit, const std::string& filename) const;
  void mark_absent(const std::string& commit, const std::string& filename) const;
  void set_ref(const std::string& revision, const std::string& commit) const;

 private:
  [[nodiscard]] std::string commit_of(const std::string& revision) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

// A blob that is being downloaded, into a file of this attempt's own: on some network file systems, locks do not keep
// other machines out. It starts with what an earlier attempt has left.
class PartialBlob {
 public:
  explicit PartialBlob(std::filesystem::path blob);

  [[nodiscard]] std::int64_t size() const { return size_; }
  void append(std::string_view bytes);
  void restart();
  // Whether the bytes have the hash that names the blob. A name that is no hash proves nothing, and passes.
  [[nodiscard]] bool is_sound() const;
  // Both remove what other attempts have left.
  void finish();
  void discard();

 private:
  void open(const char* mode);
  [[nodiscard]] std::vector<std::filesystem::directory_entry> attempts() const;

  std::filesystem::path blob_;
  std::filesystem::path path_;
  os::FileHandle file_{nullptr, std::fclose};
  std::int64_t size_ = 0;
};

}  // namespace frit::hub
