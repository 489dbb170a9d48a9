#include "core/mapped_file.hpp"

#include <cerrno>
#include <memory>

#include "core/os.hpp"
#include "core/os_files.hpp"
#include "core/text.hpp"

#ifdef _WIN32
#include <io.h>
#include <windows.h>
#else
#include <sys/mman.h>
#include <sys/stat.h>
#endif

namespace frit::os {

MappedFile::MappedFile(std::string_view context, const std::filesystem::path& path) {
  const auto refuse = [&](const std::error_code& error) { fail<FileError>(context, error.message()); };
  std::error_code error;
  const bool regular = std::filesystem::is_regular_file(path, error);  // Opening a pipe would wait.
  if (error) refuse(error);
  if (!regular) fail<FileError>(context, "it is not a regular file");
  const FileHandle file(open(path.c_str(), "rb"), std::fclose);
  if (!file) refuse({errno, std::generic_category()});
  // The size is that of the opened file, since the path may name another by now.
#ifdef _WIN32
  size_ = static_cast<std::size_t>(_filelengthi64(_fileno(file.get())));
  if (size_ == 0) return;
  const auto handle = reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(file.get())));
  const std::unique_ptr<void, decltype(&CloseHandle)> mapping(
      CreateFileMappingW(handle, nullptr, PAGE_READONLY, 0, 0, nullptr), CloseHandle);
  if (mapping) start_ = MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, 0);
  if (start_ == nullptr) refuse({static_cast<int>(GetLastError()), std::system_category()});
#else
  struct stat status{};
  if (fstat(fileno(file.get()), &status) != 0) refuse({errno, std::generic_category()});
  size_ = static_cast<std::size_t>(status.st_size);
  if (size_ == 0) return;
  start_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, fileno(file.get()), 0);
  if (start_ == MAP_FAILED) refuse({errno, std::generic_category()});
#endif
}

MappedFile::~MappedFile() {
  if (start_ == nullptr) return;
#ifdef _WIN32
  UnmapViewOfFile(start_);
#else
  munmap(start_, size_);
#endif
}

}  // namespace frit::os
