#pragma once

#include <functional>
#include <span>
#include <vector>

#include "io/file.hpp"

// As much of the zip format as NumPy's archives use: stored and deflated members, and 64-bit sizes.
namespace frit::io {

struct ZipMember {
  std::string name;
  bool deflated = false;
  std::uint32_t checksum = 0;
  std::uint64_t packed_bytes = 0;
  std::uint64_t bytes = 0;
  std::uint64_t start = 0;
};

// Fills its target with the next bytes, or raises.
using ReadBytes = std::function<void(void* target, std::int64_t bytes)>;

std::vector<ZipMember> read_zip_directory(InputFile& file);

// Lets `consume` read the start of a member, unverified.
void peek_zip_member(InputFile& file, const ZipMember& member, const std::function<void(const ReadBytes&)>& consume);

// Lets `consume` read a member from its start, and then verifies all of it.
void read_zip_member(InputFile& file, const ZipMember& member, const std::function<void(const ReadBytes&)>& consume);

class ZipWriter {
 public:
  ZipWriter(std::string_view op, const std::filesystem::path& path, bool deflates)
      : file_(op, path), deflates_(deflates) {}

  // The member is the pieces, one after the other.
  void add(std::string name, std::initializer_list<std::string_view> pieces);
  void commit();

 private:
  void write(std::string_view bytes);

  ReplacedFile file_;
  bool deflates_;
  std::uint64_t written_ = 0;
  std::vector<ZipMember> members_;
};

}  // namespace frit::io
