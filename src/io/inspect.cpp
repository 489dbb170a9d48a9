#include "frit/inspect.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

#include "core/control_characters.hpp"
#include "core/mapped_file.hpp"
#include "core/shape.hpp"
#include "core/utf8.hpp"
#include "io/headers.hpp"
#include "io/image.hpp"
#include "io/nested.hpp"
#include "io/pytorch_file.hpp"
#include "io/rrec.hpp"

namespace frit {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view op = "inspect";

std::string counted(std::int64_t count, std::string_view noun) { return text(count, " ", noun, count == 1 ? "" : "s"); }

std::string amount(double bytes) {
  constexpr std::array<const char*, 4> units{"kB", "MB", "GB", "TB"};
  if (bytes < 1000) return counted(static_cast<std::int64_t>(bytes), "byte");
  std::size_t unit = 0;
  for (; bytes >= 999'950 && unit + 1 < units.size(); ++unit) bytes /= 1000;
  std::array<char, 32> digits{};
  std::snprintf(digits.data(), digits.size(), "%.1f %s", bytes / 1000, units[unit]);
  return digits.data();
}

// Text from a file, as one line of bounded length.
std::string shown(std::string_view words) {
  std::size_t length = 200;
  if (words.size() <= length) return without_controls(words);
  while (length > 0 && !starts_character(words[length])) --length;
  return text(without_controls(words.substr(0, length)), "... (", words.size(), " bytes)");
}

std::string kind_of(DType dtype, const Shape& shape) { return text(dtype, " ", shape); }

std::string array_line(std::string_view format, const StoredTensor& array) {
  const auto bytes = static_cast<double>(numel(array.shape) * item_size(array.dtype));
  return text(format, ": ", kind_of(array.dtype, array.shape), ", ", amount(bytes), "\n");
}

std::string tensor_table(const std::vector<StoredTensor>& tensors) {
  const auto width_of = [](const std::string& name) { return std::ranges::count_if(name, starts_character); };
  std::int64_t elements = 0;
  std::int64_t width = 0;
  double bytes = 0;
  for (const StoredTensor& tensor : tensors) {
    elements += numel(tensor.shape);
    bytes += static_cast<double>(numel(tensor.shape) * item_size(tensor.dtype));
    width = std::max<std::int64_t>(width, width_of(shown(tensor.name)));
  }
  std::string table =
      text(counted(std::ssize(tensors), "tensor"), ", ", counted(elements, "element"), ", ", amount(bytes), "\n");
  for (const StoredTensor& tensor : tensors) {
    const std::string name = shown(tensor.name);
    table += text("  ", name, std::string(width + 2 - width_of(name), ' '), kind_of(tensor.dtype, tensor.shape), "\n");
  }
  return table;
}

std::string describe_safetensors(const fs::path& path) {
  const SafetensorsInfo info = safetensors_info(path);
  std::string lines =
      info.metadata.contains("frit_checkpoint_version") ? "training checkpoint in safetensors" : "safetensors";
  lines += info.files.size() == 1 ? "\n" : text(", ", counted(std::ssize(info.files), "shard"), "\n");
  for (const fs::path& file : info.files) {
    if (file != path) lines += text("  ", shown(io::quoted(file.filename())), "\n");
  }
  if (!info.metadata.empty()) lines += "metadata\n";
  for (const auto& [key, value] : info.metadata) lines += text("  ", shown(key), ": ", shown(value), "\n");
  return lines + tensor_table(info.tensors);
}

std::string describe_pytorch_file(const fs::path& path) {
  std::vector<StoredTensor> tensors;
  for (const auto& [name, tensor] : io::tensors_of(io::read_pytorch_file(op, path, std::nullopt), op, path))
    tensors.push_back({name, tensor.dtype(), tensor.shape()});
  return "PyTorch file\n" + tensor_table(tensors);
}

std::string describe_records(const fs::path& path) {
  const io::RecordFile records(op, path);
  std::string lines = text("record file, version ", io::record_version, ": ", counted(records.size(), "record"), "\n");
  const auto add = [&](std::int64_t index) {
    std::vector<std::byte> bytes;
    const auto [input, target] = records.record(index, bytes);
    lines += text("  record ", index, ": input ", kind_of(input.dtype, input.shape), ", target ",
                  kind_of(target.dtype, target.shape), "\n");
  };
  if (records.size() > 0) add(0);
  if (records.size() > 1) add(records.size() - 1);
  return lines;
}

std::string describe_image(const io::InputFile& file, const fs::path& path) {
  const os::MappedFile mapping(text(op, ": ", io::quoted(path), ": "), path);
  const std::string_view bytes(reinterpret_cast<const char*>(mapping.bytes().data()), mapping.bytes().size());
  const io::ImageHeader header = io::image_decoder(file, bytes)->read_header();
  std::string lines = text(header.kind, ": ", header.width, " x ", header.height, " pixels\n");
  if (header.orientation == 1) return lines;
  const bool turned = header.orientation > 4;
  return text(lines, "  EXIF orientation ", header.orientation, ": upright, it is ",
              turned ? header.height : header.width, " x ", turned ? header.width : header.height, "\n");
}

std::string describe(const fs::path& path) {
  if (std::error_code ignored; fs::is_directory(path, ignored)) return describe_safetensors(path);
  io::InputFile file(op, path);
  const std::string start = io::read_signature(file);
  // A safetensors file has no mark: it starts with a length under 2^32, which may spell "PK", and then JSON.
  const bool has_json_header = start.size() > 8 && start.compare(4, 4, std::string(4, '\0')) == 0 &&
                               std::string_view("{ \t\r\n").find(start[8]) != std::string_view::npos;
  const bool is_idx = start.size() >= 4 && start[0] == 0 && start[1] == 0 && start[2] >= 0x08 && start[2] <= 0x0E;
  const bool is_gzip = start.starts_with("\x1F\x8B\x08");
  if (path.extension() == ".json" || (has_json_header && !is_idx && !is_gzip)) return describe_safetensors(path);
  if (start.starts_with("\x93NUMPY")) return array_line("NumPy array", io::describe_npy(file));
  if (io::is_pytorch_file(op, path) && (!start.starts_with("PK") || io::is_pytorch_archive(file)))
    return describe_pytorch_file(path);
  if (start.starts_with("PK")) return "NumPy archive\n" + tensor_table(io::describe_npz(file));
  if (start.starts_with(io::record_magic)) return describe_records(path);
  if (io::is_image(start)) return describe_image(file, path);
  if (is_idx || is_gzip) return array_line(is_gzip ? "IDX array, gzip" : "IDX array", io::describe_idx(file));
  if (path.extension() == ".safetensors") return describe_safetensors(path);  // It says best what is wrong.
  file.refuse(
      "it is none of the formats that frit reads: safetensors and their index, PyTorch's, npy, npz, IDX, rrec, JPEG, "
      "PNG and WebP");
}

}  // namespace

std::string inspect_file(const fs::path& path) try { return describe(path); } catch (const FileError& error) {
  throw FileError(without_controls(error.what()));
}

}  // namespace frit
