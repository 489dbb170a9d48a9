#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>

// The operating system's means of writing files so that a crash harms nothing.
namespace frit::os {

using FileHandle = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

// A file that is written, and then takes another one's place. It has no name until then, where the file system allows.
// Elsewhere a killed process leaves a hidden file, which the next draft for the same target removes.
class Draft {
 public:
  // On failure `file()` is null, with `errno` set.
  explicit Draft(std::filesystem::path target);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  [[nodiscard]] std::FILE* file() const { return file_.get(); }
  // Returns once the contents and the name are on the disk. False on failure, with `errno` set.
  bool publish();

 private:
  // Gives the file the first free one of the target's hidden names; `create` fails with EEXIST for one that is taken.
  template <class Create>
  bool take_name(Create create);

  std::filesystem::path target_;
  std::filesystem::path name_;
  FileHandle file_{nullptr, std::fclose};
};

// Takes the lock that lasts until `file` is closed or its process ends. False if someone else has it.
bool try_lock(std::FILE* file);

// Waits until the folder's list of names is on the disk, where the system can do that.
void sync_folder(const std::filesystem::path& folder);

bool is_terminal(std::FILE* file);

}  // namespace frit::os
