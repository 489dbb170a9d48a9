#pragma once

#include <array>
#include <span>
#include <vector>

#include "io/file.hpp"

// Version 1 of the rumus framework's record files. All numbers are little-endian.
//   header   "RREC", u32 version, u64 count, u64 offset of the index, and zeros up to 64 bytes
//   records  two tensors each: u32 rank, a u32 for each size, u32 dtype tag, and the elements, padded to 4 bytes
//   index    u64 offset and u64 length of each record
namespace frit::io {

inline constexpr std::string_view record_magic = "RREC";
inline constexpr std::uint32_t record_version = 1;

struct RecordPart {
  Shape shape;
  DType dtype = float32;
  std::span<const std::byte> bytes;
};

// The input, then the target.
using RecordParts = std::array<RecordPart, 2>;

class RecordFile {
 public:
  RecordFile(std::string_view op, const std::filesystem::path& path);

  [[nodiscard]] std::int64_t size() const { return static_cast<std::int64_t>(count_); }
  // Reads the record into `bytes`, checks it, and points into them.
  [[nodiscard]] RecordParts record(std::int64_t index, std::vector<std::byte>& bytes) const;

 private:
  RecordPart take_tensor(std::span<const std::byte>& rest, std::int64_t index, std::string_view role) const;

  InputFile file_;  // Not mapped: a program that shortens the file would crash this one.
  std::uint64_t count_ = 0;
  std::uint64_t index_start_ = 0;
};

class RecordFileWriter {
 public:
  RecordFileWriter(std::string_view op, const std::filesystem::path& path);

  // Raises `ShapeError`, and writes nothing, if the format cannot hold a shape.
  void append(const RecordParts& record);
  void commit();

 private:
  void write(const void* source, std::uint64_t bytes);

  std::string op_;
  ReplacedFile file_;
  std::uint64_t written_ = 0;
  std::vector<std::uint64_t> index_;
};

}  // namespace frit::io
