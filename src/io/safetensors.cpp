// A safetensors file is an 8-byte length, a JSON header of that length, and the tensors' bytes, all little-endian.
#include "io/safetensors.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "frit/nn/module.hpp"
#include "frit/ops/creation.hpp"
#include "io/file.hpp"
#include "kernel/backend.hpp"
#include "ops/array/creation.hpp"

namespace frit {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little);

constexpr std::uint64_t max_header_bytes = 100'000'000;
constexpr int max_header_depth = 8;
constexpr std::string_view metadata_key = "__metadata__";
constexpr std::array<std::pair<DType, std::string_view>, 16> dtype_names{{{bool_, "BOOL"},
                                                                          {int8, "I8"},
                                                                          {int16, "I16"},
                                                                          {int32, "I32"},
                                                                          {int64, "I64"},
                                                                          {uint8, "U8"},
                                                                          {uint16, "U16"},
                                                                          {uint32, "U32"},
                                                                          {uint64, "U64"},
                                                                          {float8_e4m3fn, "F8_E4M3"},
                                                                          {float8_e5m2, "F8_E5M2"},
                                                                          {float16, "F16"},
                                                                          {bfloat16, "BF16"},
                                                                          {float32, "F32"},
                                                                          {float64, "F64"},
                                                                          {complex64, "C64"}}};

// Found before parsing, which takes a hundred bytes for each bracket.
bool is_too_deep(std::string_view source) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < source.size() && depth <= max_header_depth; ++i) {
    const char letter = source[i];
    if (letter == '\\') ++i;
    if (letter == '"') in_string = !in_string;
    if (!in_string) depth += int{letter == '[' || letter == '{'} - int{letter == ']' || letter == '}'};
  }
  return depth > max_header_depth;
}

}  // namespace

namespace io {

json parse_json_object(const MappedInput& file, std::string_view what, std::span<const std::byte> source) {
  const std::string_view letters(reinterpret_cast<const char*>(source.data()), source.size());
  if (letters.size() > max_header_bytes) file.refuse(what, " is over 100 MB");
  if (is_too_deep(letters)) file.refuse(what, " is nested more than ", max_header_depth, " deep");
  json parsed = json::parse(letters, nullptr, false);
  if (!parsed.is_object()) file.refuse(what, " is not a valid JSON object");
  return parsed;
}

SafetensorsFile::SafetensorsFile(std::string_view op, const std::filesystem::path& path)
    : file_(std::make_shared<const MappedInput>(op, path)) {
  const json header = read_header();
  for (const auto& [name, fields] : header.items()) {
    if (name == metadata_key) {
      read_metadata(fields);
    } else {
      entries_.push_back(read_entry(name, fields));
    }
  }
  std::ranges::sort(entries_, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  std::int64_t covered = 0;
  for (const Entry& entry : entries_) {
    if (entry.begin != covered)
      file_->refuse("tensor '", without_controls(entry.name), "' starts at byte ", entry.begin,
                    ", but the one before it ends at ", covered);
    covered = entry.end;
  }
  if (covered != std::ssize(data_)) file_->refuse(std::ssize(data_) - covered, " bytes at the end belong to no tensor");
}

json SafetensorsFile::read_header() {
  const std::span<const std::byte> bytes = file_->bytes();
  std::uint64_t length = 0;
  if (bytes.size() < 10) file_->refuse("it is too short to be a safetensors file");
  std::memcpy(&length, bytes.data(), sizeof length);
  const std::span<const std::byte> rest = bytes.subspan(sizeof length);
  if ((length & 0xFFFFFFFF) == 0x04034B50)
    file_->refuse("it is a zip archive, such as torch.save writes, not a safetensors file");
  if (std::memcmp(&length, "version ", sizeof length) == 0)
    file_->refuse("it is a pointer of Git LFS, not a safetensors file; fetch the file with 'git lfs pull'");
  if (length > max_header_bytes ||
      std::string_view("{ \t\r\n").find(static_cast<char>(rest[0])) == std::string_view::npos) {
    file_->refuse("it is not a safetensors file, or its header is over 100 MB");
  }
  if (length > rest.size()) file_->refuse("the header is longer than the file; it may be truncated");
  data_ = rest.subspan(length);
  return parse_json_object(*file_, "the header", rest.first(length));
}

void SafetensorsFile::read_metadata(const json& fields) {
  if (fields.is_null()) return;
  if (!fields.is_object()) file_->refuse("the metadata is not a JSON object");
  // The format asks for strings, but some writers put numbers there.
  for (const auto& [key, value] : fields.items())
    metadata_[key] = value.is_string() ? value.get<std::string>() : value.dump();
}

SafetensorsFile::Entry SafetensorsFile::read_entry(const std::string& name, const json& fields) const {
  const auto refuse = [&](const auto&... parts) { file_->refuse("tensor '", without_controls(name), "' ", parts...); };
  const auto sizes = [&](const char* key) {
    if (!fields.contains(key) || !fields[key].is_array() || fields[key].size() > max_rank) refuse("has no valid ", key);
    Shape values;
    for (const json& value : fields[key]) {
      if (!value.is_number_unsigned() || value.get<std::uint64_t>() > INT64_MAX) refuse("has no valid ", key);
      values.push_back(value.get<std::int64_t>());
    }
    return values;
  };
  if (!fields.contains("dtype") || !fields["dtype"].is_string()) refuse("has no valid dtype");
  const auto& spelled = fields["dtype"].get_ref<const std::string&>();
  const auto* const known = std::ranges::find(dtype_names, spelled, &std::pair<DType, std::string_view>::second);
  if (known == dtype_names.end()) refuse("has the dtype ", without_controls(spelled), ", which frit does not have");
  const Shape range = sizes("data_offsets");
  if (range.size() != 2) refuse("has no valid data_offsets");
  const Entry entry{{name, known->first, sizes("shape")}, range[0], range[1]};
  try {
    check_shape("load", entry.shape);
  } catch (const ShapeError&) {
    refuse("has the impossible shape ", entry.shape);
  }
  const std::int64_t bytes = numel(entry.shape) * static_cast<std::int64_t>(item_size(entry.dtype));
  if (entry.end - entry.begin != bytes)
    refuse("of shape ", entry.shape, " in ", entry.dtype, " takes ", bytes, " bytes, but its range is ", entry.begin,
           " to ", entry.end);
  if (entry.end > std::ssize(data_))
    refuse("ends at byte ", entry.end, " of ", data_.size(), "; the file may be truncated");
  return entry;
}

Tensor SafetensorsFile::read(const Entry& entry, const ReadOptions& options) const {
  const std::span<const std::byte> bytes = data_.subspan(entry.begin, entry.end - entry.begin);
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(bytes.data()) % item_size(entry.dtype) == 0;
  if (options.mmap && kernel::is_in_host_memory(options.device) && is_aligned && !bytes.empty())
    return borrow(bytes, entry.shape, entry.dtype, [mapping = file_] {});
  return ops::upload(bytes.data(), entry.shape, entry.dtype, options.device);
}

}  // namespace io

void save(const StateDict& tensors, const std::filesystem::path& path, const SaveOptions& options) {
  std::vector<std::pair<std::string, Tensor>> ordered(tensors.begin(), tensors.end());
  for (const auto& [name, tensor] : ordered) {
    if (name == metadata_key) fail<ValueError>("save: the name ", metadata_key, " is reserved");
    if (!tensor.defined()) fail<ValueError>("save: tensor '", name, "' is undefined");
    if (tensor.dtype() == complex128)
      fail<DTypeError>("save: tensor '", name, "' is complex128, which safetensors lacks; use save_npz");
  }
  // Widest first, so that every tensor is aligned.
  std::ranges::stable_sort(ordered, std::ranges::greater(),
                           [](const auto& item) { return item_size(item.second.dtype()); });
  json header = json::object();
  if (!options.metadata.empty()) header[metadata_key] = options.metadata;
  std::int64_t offset = 0;
  for (const auto& [name, tensor] : ordered) {
    const std::int64_t begin = std::exchange(offset, offset + ops::node_of(tensor)->bytes());
    header[name] = {
        {"dtype", std::ranges::find(dtype_names, tensor.dtype(), &std::pair<DType, std::string_view>::first)->second},
        {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
        {"data_offsets", {begin, offset}}};
  }
  std::string source;
  try {
    source = header.dump();
  } catch (const json::exception&) {
    fail<ValueError>("save: a tensor's name or the metadata is not valid UTF-8");
  }
  if (source.size() > max_header_bytes) fail<ValueError>("save: the names, shapes and metadata take more than 100 MB");
  const std::int64_t length = round_up(std::ssize(source), 8);
  source.resize(length, ' ');

  io::ReplacedFile file("save", path);
  file.write(&length, sizeof length);
  file.write(source.data(), length);
  for (const auto& [name, tensor] : ordered) file.write(tensor.host_data().get(), ops::node_of(tensor)->bytes());
  file.commit();
}

void save_model(const nn::Module& module, const std::filesystem::path& path, const SaveOptions& options) {
  NamedParameters variables = module.named_parameters();
  for (const auto& buffer : module.named_buffers()) variables.push_back(buffer);
  save(state_dict(variables), path, options);
}

}  // namespace frit
