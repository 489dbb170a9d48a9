#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "io/file.hpp"

// Zip archives, through miniz.
namespace frit::io {

struct ZipMember {
  std::string name;
  std::uint32_t index = 0;
  std::uint64_t bytes = 0;
  std::uint32_t checksum = 0;
};

// Fills its target with the next bytes, or raises.
using ReadBytes = std::function<void(void* target, std::int64_t bytes)>;

class ZipReader {
 public:
  // Unless it `compares_headers`, it does not check that a member's own header agrees with the directory.
  explicit ZipReader(InputFile& file, bool compares_headers = true);
  ZipReader(const ZipReader&) = delete;
  ZipReader& operator=(const ZipReader&) = delete;
  ~ZipReader();

  [[nodiscard]] std::vector<ZipMember> members();
  // Lets `consume` read a member from its start. If it `verifies`, it then reads the rest and compares the checksum.
  void read(const ZipMember& member, bool verifies, const std::function<void(const ReadBytes&)>& consume);

 private:
  struct Archive;

  InputFile& file_;
  bool compares_headers_;
  std::unique_ptr<Archive> archive_;
};

class ZipWriter {
 public:
  ZipWriter(std::string_view op, const std::filesystem::path& path, bool deflates);
  ZipWriter(const ZipWriter&) = delete;
  ZipWriter& operator=(const ZipWriter&) = delete;
  ~ZipWriter();

  // The member is `header` followed by `data`.
  void add(const std::string& name, std::string_view header, std::string_view data);
  void commit();

 private:
  struct Archive;

  void check(bool has_succeeded);

  std::string op_;
  ReplacedFile file_;
  bool deflates_;
  std::unique_ptr<Archive> archive_;
};

}  // namespace frit::io
