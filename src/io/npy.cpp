// A .npy file is a magic word, a version, the length of a header, the header as a Python dictionary, and the elements.
// An .npz file is a zip archive of those.
#include <algorithm>
#include <bit>
#include <charconv>

#include "core/dtype.hpp"
#include "frit/io.hpp"
#include "io/headers.hpp"
#include "io/zip.hpp"
#include "ops/recording/axes.hpp"

namespace frit {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::string_view suffix = ".npy";
constexpr std::int64_t max_header_bytes = 1 << 20;

// NumPy's code without the byte order, or nothing if it lacks the dtype.
std::string code_of(DType dtype) {
  if (dtype == bfloat16 || is_float8(dtype)) return {};
  constexpr std::array<std::string_view, 4> kinds{"b", "i", "f", "c"};
  return text(is_unsigned(dtype) ? "u" : kinds[kind_rank(dtype)], item_size(dtype));
}

// The array is sound, but holds something other than numbers.
struct NoNumbers : FileError {
  using FileError::FileError;
};

class ArrayReader {
 public:
  // `label` starts each message.
  ArrayReader(const io::InputFile& file, std::string label, io::ReadBytes read, std::int64_t bytes)
      : file_(file), label_(std::move(label)), read_(std::move(read)), left_(bytes) {}

  StoredTensor describe(std::string name = {}) {
    read_header();
    if (data_bytes() > left_)
      refuse("shape ", shape_, " in ", dtype_, " takes ", data_bytes(), " bytes, but there are ", left_,
             "; the file may be truncated");
    return {std::move(name), dtype_, shape_};
  }

  Tensor read(Device device) {
    ops::check_placement("load", device, describe().dtype);
    const std::int64_t bytes = data_bytes();
    kernel::BufferRef buffer = kernel::backend(Device()).memory().allocate(bytes);
    auto* const data = static_cast<std::byte*>(buffer->block().handle);
    read_(data, bytes);
    const auto width = static_cast<std::int64_t>(item_size(component(dtype_)));
    for (std::int64_t at = 0; big_endian_ && at < bytes; at += width) std::reverse(data + at, data + at + width);
    Shape order;
    for (std::int64_t i = 0; i < std::ssize(shape_); ++i)
      order.push_back(fortran_order_ ? std::ssize(shape_) - 1 - i : i);
    return permute_dims(
        ops::wrap(graph::make_ready(permuted(shape_, order), dtype_, Device(), std::move(buffer))).to(device), order);
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    file_.refuse(label_, parts...);
  }

  template <class... Parts>
  [[noreturn]] void pass_over(const Parts&... parts) const try {
    refuse(parts...);
  } catch (const FileError& error) {
    throw NoNumbers(error.what());
  }

  [[nodiscard]] std::int64_t data_bytes() const { return numel(shape_) * static_cast<std::int64_t>(item_size(dtype_)); }

  std::string take(std::int64_t bytes) {
    if (bytes > left_) refuse("it is not a .npy file, or its header is truncated");
    std::string out(bytes, '\0');
    read_(out.data(), bytes);
    left_ -= bytes;
    return out;
  }

  void read_header() {
    const std::string start = take(8);
    if (start.starts_with("PK")) refuse("it is a zip archive; read it with load_npz");
    if (!start.starts_with(magic)) refuse("it is not a .npy file");
    if (start[6] < 1 || start[6] > 3)
      refuse("it has format version ", static_cast<unsigned char>(start[6]), "; frit reads 1 to 3");
    std::int64_t length = 0;
    take(start[6] == 1 ? 2 : 4).copy(reinterpret_cast<char*>(&length), 4);
    if (length > max_header_bytes) refuse("its header has ", length, " bytes; the most is ", max_header_bytes);
    std::string header = take(length);
    std::erase_if(header, [](char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; });
    std::ranges::replace(header, '"', '\'');
    read_dtype(field(header, "descr"));
    const std::string_view order = field(header, "fortran_order");
    fortran_order_ = order.starts_with("True");
    if (!fortran_order_ && !order.starts_with("False")) refuse("its header has no valid fortran_order");
    read_shape(field(header, "shape"));
  }

  // The header from the value of `key` on.
  [[nodiscard]] std::string_view field(std::string_view header, std::string_view key) const {
    const std::size_t at = header.find(text("'", key, "':"));
    if (at == std::string_view::npos) refuse("its header has no ", key);
    return header.substr(at + key.size() + 3);
  }

  void read_dtype(std::string_view rest) {
    if (!rest.starts_with('\'')) pass_over("it holds records; save each field as an array of its own");
    const std::string_view spelled = rest.substr(1, std::min<std::size_t>(rest.find('\'', 1) - 1, 16));
    big_endian_ = spelled.starts_with('>');
    const std::string_view code = spelled.substr(std::min(spelled.find_first_not_of("<>|="), spelled.size()));
    if (code.starts_with('O'))
      pass_over("it holds Python objects, which only pickle could read; save an array of numbers");
    if (const std::optional<DType> known = io::numpy_dtype(code)) {
      dtype_ = *known;
      return;
    }
    if (code.find_first_of("USMm") == 0) pass_over("it has the dtype '", spelled, "', which frit does not have");
    refuse("it has the dtype '", spelled, "', which frit does not have");
  }

  void read_shape(std::string_view rest) {
    if (!rest.starts_with('(')) refuse("its header has no valid shape");
    for (rest.remove_prefix(1); !rest.starts_with(')') && shape_.size() <= max_rank;) {
      std::int64_t size = 0;
      const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), size);
      if (error != std::errc()) refuse("its header has no valid shape");
      shape_.push_back(size);
      rest.remove_prefix(end - rest.data());
      if (rest.starts_with('L')) rest.remove_prefix(1);  // Python 2 wrote that.
      if (rest.starts_with(',')) rest.remove_prefix(1);
    }
    try {
      check_shape("its header", shape_);
    } catch (const ShapeError& error) {
      refuse(error.what());
    }
  }

  const io::InputFile& file_;
  std::string label_;
  io::ReadBytes read_;
  std::int64_t left_;
  DType dtype_ = float32;
  Shape shape_;
  bool big_endian_ = false;
  bool fortran_order_ = false;
};

std::string header_for(std::string_view op, const Tensor& tensor) {
  const std::string code = code_of(ops::node_of(tensor, op)->dtype);
  if (code.empty()) fail<DTypeError>(op, ": NumPy has no ", tensor.dtype(), "; convert to float32, or use save");
  std::string header =
      text("{'descr': '", item_size(tensor.dtype()) == 1 ? "|" : "<", code, "', 'fortran_order': False, 'shape': (");
  for (const std::int64_t size : tensor.shape()) header += text(size, ", ");
  header += "), }";
  constexpr std::int64_t preamble = 10;
  const std::int64_t length = round_up(preamble + std::ssize(header) + 1, 64) - preamble;
  header.resize(length - 1, ' ');
  return text(magic, std::string{1, 0, static_cast<char>(length), static_cast<char>(length >> 8)}, header, "\n");
}

// What archivers and file managers add.
bool is_stray(std::string_view name) {
  return name.ends_with('/') || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store");
}

ArrayReader reader_of(io::InputFile& file) {
  return {file, "", [&file](void* target, std::int64_t bytes) { file.read(target, bytes); }, file.size()};
}

// Calls `visit(name, reader)` for each array, and with `verifies` checks its member. Returns why the others were left
// out.
template <class Visit>
std::map<std::string, std::string> for_each_array(io::InputFile& file, bool verifies, const Visit& visit) {
  std::map<std::string, std::string> left_out;
  bool has_numbers = false;
  io::ZipReader archive(file);
  for (const io::ZipMember& member : archive.members()) {
    if (!member.name.ends_with(suffix) ? is_stray(member.name) : member.name.starts_with("__MACOSX/")) continue;
    const std::string name =
        member.name.substr(0, member.name.size() - (member.name.ends_with(suffix) ? suffix.size() : 0));
    try {
      archive.read(member, verifies, [&](const io::ReadBytes& read) {
        visit(name, ArrayReader(file, text("'", member.name, "': "), read, static_cast<std::int64_t>(member.bytes)));
      });
      has_numbers = true;
    } catch (const NoNumbers& reason) {
      left_out[name] = reason.what();
    }
  }
  if (!has_numbers && !left_out.empty()) throw FileError(left_out.begin()->second);
  return left_out;
}

}  // namespace

std::optional<DType> io::numpy_dtype(std::string_view code) {
  return find_dtype([&](DType dtype) { return !code.empty() && code == code_of(dtype); });
}

StoredTensor io::describe_npy(InputFile& file) { return reader_of(file).describe(); }

std::vector<StoredTensor> io::describe_npz(InputFile& file) {
  std::vector<StoredTensor> arrays;
  for_each_array(file, false,
                 [&](const std::string& name, ArrayReader reader) { arrays.push_back(reader.describe(name)); });
  return arrays;
}

void save_npy(const Tensor& tensor, const std::filesystem::path& path) {
  const std::string header = header_for("save_npy", tensor);
  io::ReplacedFile file("save_npy", path);
  file.write(header.data(), std::ssize(header));
  file.write(tensor.host_data().get(), ops::node_of(tensor)->bytes());
  file.commit();
}

Tensor load_npy(const std::filesystem::path& path, Device device) {
  io::InputFile file("load_npy", path);
  return reader_of(file).read(device);
}

void save_npz(const StateDict& tensors, const std::filesystem::path& path, const NpzOptions& options) {
  io::ZipWriter archive("save_npz", path, options.compressed);
  for (const auto& [name, tensor] : tensors) {
    if (name.size() > 65000 || name.find('\0') != std::string::npos)
      fail<ValueError>("save_npz: a name has a zero byte, or over 65,000 bytes");
    const std::string header = header_for(text("save_npz: tensor '", name, "'"), tensor);
    const std::shared_ptr<const void> data = tensor.host_data();
    archive.add(text(name, suffix), header,
                {static_cast<const char*>(data.get()), static_cast<std::size_t>(ops::node_of(tensor)->bytes())});
  }
  archive.commit();
}

StateDict load_npz(const std::filesystem::path& path, Device device) {
  std::map<std::string, std::string> left_out;
  return load_npz(path, device, left_out);
}

StateDict load_npz(const std::filesystem::path& path, Device device, std::map<std::string, std::string>& left_out) {
  io::InputFile file("load_npz", path);
  if (file.peek() == static_cast<unsigned char>(magic[0])) file.refuse("it is a single array; read it with load_npy");
  StateDict tensors;
  left_out = for_each_array(file, true,
                            [&](const std::string& name, ArrayReader reader) { tensors[name] = reader.read(device); });
  return tensors;
}

}  // namespace frit
