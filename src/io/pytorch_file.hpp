#pragma once

#include <optional>

#include "frit/nested.hpp"
#include "io/file.hpp"

// The files of `torch.save`.
namespace frit::io {

// By its first bytes, so any zip archive counts.
bool is_pytorch_file(std::string_view op, const std::filesystem::path& path);
// By the members of a zip archive.
bool is_pytorch_archive(InputFile& file);

// Without a device, the data is not read, and the tensors have only their dtypes and shapes.
Nested read_pytorch_file(std::string_view op, const std::filesystem::path& path, std::optional<Device> device);

}  // namespace frit::io
