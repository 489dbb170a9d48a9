#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>

#include "core/control_characters.hpp"
#include "core/mapped_file.hpp"
#include "frit/io.hpp"
#include "io/file.hpp"

namespace frit::io {

// A mapped file that names itself in errors.
class MappedInput {
 public:
  MappedInput(std::string_view op, const std::filesystem::path& path)
      : context_(text(op, ": ", quoted(path), ": ")), file_(context_, path) {}

  [[nodiscard]] std::span<const std::byte> bytes() const { return file_.bytes(); }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail<FileError>(context_, parts...);
  }

 private:
  std::string context_;
  os::MappedFile file_;
};

// One safetensors file, mapped, with its header checked.
class SafetensorsFile {
 public:
  struct Entry : StoredTensor {
    std::int64_t begin;
    std::int64_t end;
  };

  SafetensorsFile(std::string_view op, const std::filesystem::path& path);

  // In the order of their bytes, which have no gap and no overlap.
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] const Metadata& metadata() const { return metadata_; }
  [[nodiscard]] Tensor read(const Entry& entry, const ReadOptions& options) const;

 private:
  nlohmann::json read_header();
  [[nodiscard]] Entry read_entry(const std::string& name, const nlohmann::json& fields) const;
  void read_metadata(const nlohmann::json& fields);

  std::shared_ptr<const MappedInput> file_;
  std::span<const std::byte> data_;
  std::vector<Entry> entries_;
  Metadata metadata_;
};

// Raises, for `file`, unless `source` is a JSON object of a sane size and depth.
nlohmann::json parse_json_object(const MappedInput& file, std::string_view what, std::span<const std::byte> source);

}  // namespace frit::io
