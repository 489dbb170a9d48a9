// A safetensors file is an 8-byte length, a JSON header of that length, and the tensors' bytes, all little-endian.
#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>

#include "frit/io.hpp"
#include "frit/runtime.hpp"
#include "io/file.hpp"
#include "ops/creation.hpp"
#include "ops/runtime.hpp"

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

struct Entry {
  std::string name;
  DType dtype;
  Shape shape;
  std::int64_t begin;
  std::int64_t end;
};

Entry read_entry(const io::InputFile& file, const std::string& name, const json& fields) {
  const auto refuse = [&](const auto&... parts) { file.refuse("tensor '", name, "' ", parts...); };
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
  if (known == dtype_names.end()) refuse("has the dtype ", spelled, ", which frit does not have");
  const Shape range = sizes("data_offsets");
  if (range.size() != 2) refuse("has no valid data_offsets");
  const Entry entry{name, known->first, sizes("shape"), range[0], range[1]};
  try {
    check_shape("load", entry.shape);
  } catch (const ShapeError&) {
    refuse("has the impossible shape ", entry.shape);
  }
  const std::int64_t bytes = numel(entry.shape) * static_cast<std::int64_t>(item_size(entry.dtype));
  if (entry.end - entry.begin != bytes)
    refuse("of shape ", entry.shape, " in ", entry.dtype, " takes ", bytes, " bytes, but its range is ", entry.begin,
           " to ", entry.end);
  if (entry.end > file.remaining())
    refuse("ends at byte ", entry.end, " of ", file.remaining(), "; the file may be truncated");
  return entry;
}

json read_header(io::InputFile& file) {
  std::uint64_t length = 0;
  if (file.remaining() < 10) file.refuse("it is too short to be a safetensors file");
  file.read(&length, sizeof length);
  if ((length & 0xFFFFFFFF) == 0x04034B50)
    file.refuse("it is a zip archive, such as torch.save writes, not a safetensors file");
  if (length > max_header_bytes ||
      std::string_view("{ \t\r\n").find(static_cast<char>(file.peek())) == std::string_view::npos) {
    file.refuse("it is not a safetensors file, or its header is over 100 MB");
  }
  if (length > static_cast<std::uint64_t>(file.remaining()))
    file.refuse("the header is longer than the file; it may be truncated");
  std::string source(length, ' ');
  file.read(source.data(), std::ssize(source));
  const auto limit_depth = [&](int depth, json::parse_event_t, json&) {
    if (depth > max_header_depth) file.refuse("the header is nested more than ", max_header_depth, " deep");
    return true;
  };
  json header = json::parse(source, limit_depth, false);
  if (!header.is_object()) file.refuse("the header is not a valid JSON object");
  return header;
}

// In the order of their bytes, which have no gap and no overlap.
std::vector<Entry> read_entries(io::InputFile& file) {
  const json header = read_header(file);
  std::vector<Entry> entries;
  for (const auto& [name, fields] : header.items()) {
    if (name != metadata_key) entries.push_back(read_entry(file, name, fields));
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  std::int64_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != covered)
      file.refuse("tensor '", entry.name, "' starts at byte ", entry.begin, ", but the one before it ends at ",
                  covered);
    covered = entry.end;
  }
  if (covered != file.remaining()) file.refuse(file.remaining() - covered, " bytes at the end belong to no tensor");
  return entries;
}

}  // namespace

void save(const StateDict& tensors, const std::filesystem::path& path) {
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
    fail<ValueError>("save: a tensor's name is not valid UTF-8");
  }
  if (source.size() > max_header_bytes) fail<ValueError>("save: the names and shapes take more than 100 MB");
  const std::int64_t length = round_up(std::ssize(source), 8);
  source.resize(length, ' ');

  io::ReplacedFile file("save", path);
  file.write(&length, sizeof length);
  file.write(source.data(), length);
  for (const auto& [name, tensor] : ordered) file.write(tensor.host_data().get(), ops::node_of(tensor)->bytes());
  file.commit();
}

StateDict load(const std::filesystem::path& path, Device device) {
  io::InputFile file("load", path);
  const std::vector<Entry> entries = read_entries(file);
  for (const Entry& entry : entries) ops::check_placement(text("load: tensor '", entry.name, "'"), device, entry.dtype);
  StateDict tensors;
  for (const Entry& entry : entries) {
    kernel::BufferRef buffer = kernel::backend(Device()).memory().allocate(entry.end - entry.begin);
    file.read(buffer->block().handle, entry.end - entry.begin);
    tensors[entry.name] =
        ops::wrap(graph::make_ready(entry.shape, entry.dtype, Device(), std::move(buffer))).to(device);
  }
  return tensors;
}

}  // namespace frit
