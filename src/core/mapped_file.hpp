#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

namespace frit::os {

// A regular file, mapped for reading at the start of a page. Another file may be renamed over it meanwhile, but
// shortening it in place makes reads beyond its new end fault.
class MappedFile {
 public:
  // Raises a `FileError` whose message starts with `context`, such as "load: 'net.safetensors': ".
  MappedFile(std::string_view context, const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  [[nodiscard]] std::span<const std::byte> bytes() const { return {static_cast<const std::byte*>(start_), size_}; }

 private:
  void* start_ = nullptr;  // Null for an empty file.
  std::size_t size_ = 0;
};

}  // namespace frit::os
