#include "core/os_files.hpp"

#include <cerrno>

#include "core/os.hpp"
#include "core/text.hpp"

#ifdef _WIN32
#include <io.h>
#include <windows.h>
#else
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

namespace frit::os {
namespace {

namespace fs = std::filesystem;

#ifdef _WIN32

std::FILE* open_unnamed(const fs::path&) { return nullptr; }
bool give_name(std::FILE*, const fs::path&) { return false; }
bool claim(std::FILE*, const fs::path&) { return true; }
// An open file can be neither removed nor renamed, which does the work of a lock.
void remove_if_abandoned(const fs::path& name) { DeleteFileW(name.c_str()); }
constexpr bool renames_open_files = false;

#else

std::string descriptor_path(int descriptor) { return text("/proc/self/fd/", descriptor); }

std::FILE* open_unnamed([[maybe_unused]] const fs::path& folder) {
#ifdef O_TMPFILE
  const int descriptor = ::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor < 0) return nullptr;
  const bool can_be_named = access(descriptor_path(descriptor).c_str(), F_OK) == 0;
  if (std::FILE* file = can_be_named ? fdopen(descriptor, "wb") : nullptr) return file;
  close(descriptor);
#endif
  return nullptr;
}

bool give_name(std::FILE* file, const fs::path& name) {
  return linkat(AT_FDCWD, descriptor_path(fileno(file)).c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

bool has_name(int descriptor, const fs::path& name) {
  struct stat opened{};
  struct stat named{};
  return fstat(descriptor, &opened) == 0 && lstat(name.c_str(), &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

// Another writer may have taken a new file for an abandoned one before it was locked.
bool claim(std::FILE* file, const fs::path& name) { return try_lock(file) && has_name(fileno(file), name); }

void remove_if_abandoned(const fs::path& name) {
  const int descriptor = ::open(name.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return;
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 && has_name(descriptor, name)) unlink(name.c_str());
  close(descriptor);
}

constexpr bool renames_open_files = true;

#endif

}  // namespace

template <class Create>
bool Draft::take_name(Create create) {
  // A hash, since the target's own name may already be as long as names can be.
  const auto hash = static_cast<std::uint32_t>(hash_value(target_.filename()));
  for (int attempt = 0;; ++attempt) {
    const fs::path name = target_.parent_path() / text(".frit-", hash, "-", attempt, ".partial");
    remove_if_abandoned(name);
    if (create(name)) {
      name_ = name;
      return true;
    }
    if (errno != EEXIST) return false;
  }
}

Draft::Draft(fs::path target) : target_(std::move(target)) {
  file_.reset(open_unnamed(target_.parent_path()));
  [[maybe_unused]] const bool is_open = (file_ && try_lock(file())) || take_name([&](const fs::path& name) {
                                          file_.reset();
                                          file_.reset(open(name.c_str(), "wbx"));
                                          if (!file_) return false;
                                          if (claim(file(), name)) return true;
                                          errno = EEXIST;
                                          return false;
                                        });
#ifndef _WIN32
  // Before anything is written, so that a private file's contents never show.
  if (struct stat old{}; is_open && stat(target_.c_str(), &old) == 0) fchmod(fileno(file()), old.st_mode & 07777);
#endif
}

Draft::~Draft() {
  if (!renames_open_files) file_.reset();
  std::error_code ignored;
  if (!name_.empty()) fs::remove(name_, ignored);
}

bool Draft::publish() {
  std::error_code error;
  if (!sync(file())) return false;
  if (name_.empty() && !take_name([&](const fs::path& name) { return give_name(file(), name); })) return false;
  if (!renames_open_files) file_.reset();
  fs::rename(name_, target_, error);
  if (error) {
    errno = error.default_error_condition().value();
    return false;
  }
  name_.clear();
  sync_folder(target_.parent_path());
  return true;
}

#ifdef _WIN32

bool try_lock(std::FILE* file) {
  OVERLAPPED start{};
  return LockFileEx(reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(file))),
                    LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &start) != 0;
}

void sync_folder(const fs::path&) {}
bool is_terminal(std::FILE* file) { return _isatty(_fileno(file)) != 0; }

#else

// A file system without locks has nobody who holds one.
bool try_lock(std::FILE* file) { return flock(fileno(file), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

void sync_folder(const fs::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

bool is_terminal(std::FILE* file) { return isatty(fileno(file)) != 0; }

#endif

}  // namespace frit::os
