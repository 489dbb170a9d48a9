#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>

#include "core/os_files.hpp"
#include "core/text.hpp"

namespace frit::io {

using os::FileHandle;

std::string quoted(const std::filesystem::path& path);

// Raises unless `name` is valid UTF-8. The message starts with `what`.
void require_utf8(std::string_view what, std::string_view name);

// Makes the folder and those above it, if they are missing.
void make_folder(std::string_view op, const std::filesystem::path& folder);

// A regular file that is read.
class InputFile {
 public:
  InputFile(std::string_view op, const std::filesystem::path& path);

  [[nodiscard]] std::int64_t remaining() const { return remaining_; }
  [[nodiscard]] std::int64_t size() const { return size_; }
  // Raises if the file has no such place.
  void seek(std::uint64_t position);
  // Raises if the file ends first.
  void read(void* target, std::int64_t bytes);
  // Likewise, from any place. Threads may do this side by side.
  void read_at(std::uint64_t position, void* target, std::int64_t bytes) const;
  // The next byte, which is not consumed, or -1.
  int peek();

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail<FileError>(context_, parts...);
  }

 private:
  std::string context_;
  FileHandle file_;
  std::int64_t size_ = 0;
  std::int64_t remaining_ = 0;
};

// Writes beside the target and renames at the end, so that the target is always either the old file or the new one.
class ReplacedFile {
 public:
  ReplacedFile(std::string_view op, const std::filesystem::path& path);

  // Further writes replace the first bytes.
  void rewind();
  void write(const void* source, std::int64_t bytes);
  void commit();

 private:
  [[noreturn]] void refuse(std::string_view reason) const;
  [[nodiscard]] std::filesystem::path target_of(const std::filesystem::path& path) const;

  std::string context_;
  os::Draft draft_;
};

}  // namespace frit::io
