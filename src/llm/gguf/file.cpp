#include "llm/gguf/file.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "core/control_characters.hpp"
#include "core/utf8.hpp"

namespace frit::llm::gguf {
namespace {

static_assert(std::endian::native == std::endian::little);

enum Type : std::uint8_t { U8, I8, U16, I16, U32, I32, F32, Bool, String, Array, U64, I64, F64 };
constexpr std::array<std::uint64_t, 13> least_sizes{1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};

constexpr std::uint32_t magic = 0x46554747;  // "GGUF"
constexpr std::uint64_t most_entries = 1 << 16, longest_list = 1 << 24, longest_string = 1 << 26;

}  // namespace

bool is_gguf(const std::filesystem::path& path) {
  std::error_code ignored;
  std::uint32_t start = 0;
  if (std::filesystem::is_regular_file(path, ignored))
    std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(&start), sizeof(start));
  return start == magic;
}

File::File(const std::filesystem::path& path)
    : source_(text("'", without_controls(utf8_name(path)), "'")), stream_(path, std::ios::binary) {
  std::error_code error;
  size_ = std::filesystem::file_size(path, error);
  if (error) refuse(error.message());
  if (read<std::uint32_t>() != magic) refuse("it is not a GGUF file");
  const auto version = read<std::uint32_t>();
  if (version > 0xffff) refuse("it is for big-endian machines");
  if (version != 2 && version != 3) refuse("it has version ", version, " of GGUF, and frit reads 2 and 3");
  const auto tensors = read<std::uint64_t>();
  const auto keys = read<std::uint64_t>();
  if (std::max(tensors, keys) > most_entries) refuse("it has more than ", most_entries, " tensors or keys");
  for (std::uint64_t i = 0; i < keys; ++i) {
    const std::string key = read_string();
    if (!metadata_.emplace(key, read_value(read<std::uint32_t>())).second)
      refuse("it has the key ", without_controls(key.substr(0, 80)), " twice");
  }
  for (std::uint64_t i = 0; i < tensors; ++i) read_tensor_entry();
  const auto alignment = static_cast<std::uint64_t>(integer("general.alignment").value_or(32));
  if (!std::has_single_bit(alignment) || alignment > INT32_MAX) refuse("general.alignment must be a power of two");
  data_start_ = (position_ + alignment - 1) / alignment * alignment;
}

void File::seek(std::uint64_t position) {
  position_ = position;
  stream_.seekg(static_cast<std::streamoff>(position));
}

void File::advance(std::uint64_t count, std::uint64_t size) {
  if (count > (size_ - position_) / size) refuse("it ends too early; was its download cut short?");
  position_ += count * size;
}

void File::read(void* target, std::uint64_t bytes) {
  advance(bytes);
  const auto count = static_cast<std::streamsize>(bytes);
  if (stream_.rdbuf()->sgetn(static_cast<char*>(target), count) != count) refuse("it cannot be read");
}

template <class T>
T File::read() {
  T value{};
  read(&value, sizeof(value));
  return value;
}

std::string File::read_string() {
  const auto length = read<std::uint64_t>();
  if (length > std::min(size_ - position_, longest_string)) refuse("it ends too early, or a string is too long");
  std::string value(length, '\0');
  read(value.data(), length);
  return value;
}

File::Value File::read_value(std::uint32_t type) {
  switch (type) {
    case U8:
    case Bool: return std::int64_t{read<std::uint8_t>()};
    case I8: return std::int64_t{read<std::int8_t>()};
    case U16: return std::int64_t{read<std::uint16_t>()};
    case I16: return std::int64_t{read<std::int16_t>()};
    case U32: return std::int64_t{read<std::uint32_t>()};
    case I32: return std::int64_t{read<std::int32_t>()};
    case U64:
    case I64: return read<std::int64_t>();
    case F32: return double{read<float>()};
    case F64: return read<double>();
    case String: return read_string();
    case Array: return skip_list();
    default: refuse("a value has the unknown type ", type);
  }
}

File::List File::skip_list() {
  const auto type = read<std::uint32_t>();
  const auto count = read<std::uint64_t>();
  if (type == Array || type >= least_sizes.size()) refuse("a list has items of type ", type);
  if (count > longest_list) refuse("a list has more than ", longest_list, " items");
  const List list{type, count, position_};
  if (type == String) {
    for (std::uint64_t i = 0; i < count; ++i) read_string();
  } else {
    advance(count, least_sizes[type]);
    seek(position_);
  }
  return list;
}

void File::read_tensor_entry() {
  constexpr std::int64_t longest_axis = 1 << 24, most_elements = std::int64_t{1} << 38;
  const std::string name = read_string();
  const auto damaged = [&](const char* reason) { refuse("the tensor ", without_controls(name.substr(0, 80)), reason); };
  const auto rank = read<std::uint32_t>();
  if (rank < 1 || rank > 4) damaged(" does not have 1 to 4 axes");
  TensorEntry entry;
  for (std::int64_t elements = 1; entry.shape.size() < rank;) {
    const auto size = read<std::int64_t>();
    if (size < 1 || size > longest_axis || elements * size > most_elements) damaged(" is empty or too large");
    elements *= size;
    entry.shape.insert(entry.shape.begin(), size);
  }
  entry.type = read<std::uint32_t>();
  entry.offset = read<std::uint64_t>();
  if (!tensors_.emplace(name, std::move(entry)).second) damaged(" comes twice");
}

std::vector<std::string> File::keys() const {
  std::vector<std::string> found;
  found.reserve(metadata_.size());
  for (const auto& [key, value] : metadata_) found.push_back(key);
  return found;
}

template <class T>
const T* File::find(const std::string& key, const char* kind) const {
  const auto found = metadata_.find(key);
  if (found == metadata_.end()) return nullptr;
  if (!std::holds_alternative<T>(found->second)) refuse(key, " must be ", kind);
  return &std::get<T>(found->second);
}

std::optional<std::int64_t> File::integer(const std::string& key) const {
  const auto* const value = find<std::int64_t>(key, "one whole number");
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

std::optional<double> File::number(const std::string& key) const {
  const auto* const value = find<double>(key, "one float");
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

std::optional<std::string> File::string(const std::string& key) const {
  const auto* const value = find<std::string>(key, "a string");
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

std::vector<std::string> File::strings(const std::string& key) {
  const List* const list = find<List>(key, "a list");
  if (list == nullptr) return {};
  if (list->type != String) refuse(key, " must be a list of strings");
  seek(list->position);
  std::vector<std::string> items(list->count);
  for (std::string& item : items) item = read_string();
  return items;
}

std::vector<double> File::numbers(const std::string& key) {
  const List* const list = find<List>(key, "a list");
  if (list == nullptr) return {};
  if (list->type == String) refuse(key, " must be a list of numbers");
  seek(list->position);
  std::vector<double> items(list->count);
  for (double& item : items) {
    const Value value = read_value(list->type);
    item = std::holds_alternative<double>(value) ? std::get<double>(value)
                                                 : static_cast<double>(std::get<std::int64_t>(value));
  }
  return items;
}

void File::check_data(std::uint64_t offset, std::uint64_t bytes) const {
  const std::uint64_t available = size_ - std::min(size_, data_start_);
  if (offset > available || bytes > available - offset) refuse("it ends too early; was its download cut short?");
}

void File::read_data(std::uint64_t offset, std::span<std::uint8_t> bytes) {
  check_data(offset, bytes.size());
  seek(data_start_ + offset);
  read(bytes.data(), bytes.size());
}

}  // namespace frit::llm::gguf
