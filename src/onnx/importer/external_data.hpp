#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "core/mapped_file.hpp"

namespace frit::onnx::importer {

// The files beside a model that hold its tensors' values.
class ExternalData {
 public:
  // An empty `folder` refuses every file. `model` is the model's own file, if it has one.
  ExternalData(std::filesystem::path folder, std::filesystem::path model)
      : folder_(std::move(folder)), model_(std::move(model)) {}

  // The `length` bytes that a tensor's keys "location", "offset" and "length" name, until the next call.
  std::span<const std::byte> find(const std::map<std::string, std::string>& keys, std::uint64_t length);

 private:
  [[nodiscard]] std::filesystem::path checked_path(const std::string& location) const;

  std::filesystem::path folder_;
  std::filesystem::path model_;
  std::string open_location_;
  std::optional<os::MappedFile> open_file_;
};

}  // namespace frit::onnx::importer
