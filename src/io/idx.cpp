// An IDX file is two zero bytes, a type code, a rank, one size for each axis, and the elements, all big-endian.
#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "frit/io.hpp"
#include "io/headers.hpp"
#include "ops/creation.hpp"

namespace frit {
namespace {

// The bytes of a file, unpacked if it is gzip.
class Source {
 public:
  explicit Source(io::InputFile& file) : file_(file), packed_(file.peek() == 0x1F) {
    constexpr int gzip_window = 16 + MAX_WBITS;
    if (packed_ && inflateInit2(&stream_, gzip_window) != Z_OK) fail<OutOfMemory>("read_idx: out of memory");
  }
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source() { inflateEnd(&stream_); }

  // Up to `bytes` more. Memory grows only with what is really there, whatever a header claims.
  std::vector<std::uint8_t> read(std::int64_t bytes) {
    std::vector<std::uint8_t> out;
    for (bool more = true; more && std::ssize(out) < bytes;) {
      const std::int64_t start = std::ssize(out);
      const std::int64_t wanted = std::min(bytes - start, chunk);
      out.resize(start + wanted);
      const std::int64_t got = packed_ ? unpack(out.data() + start, wanted) : copy(out.data() + start, wanted);
      out.resize(start + got);
      more = got == wanted;
    }
    return out;
  }

  // The most that can still come. Deflate packs at best 1,032 bytes into one.
  [[nodiscard]] std::int64_t most_remaining() const {
    return packed_ ? (file_.remaining() + chunk) * 1032 : file_.remaining();
  }

 private:
  static constexpr std::int64_t chunk = 1 << 16;

  std::int64_t copy(std::uint8_t* target, std::int64_t bytes) {
    bytes = std::min(bytes, file_.remaining());
    file_.read(target, bytes);
    return bytes;
  }

  std::int64_t unpack(std::uint8_t* target, std::int64_t bytes) {
    stream_.next_out = target;
    stream_.avail_out = static_cast<uInt>(bytes);
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) {
        stream_.next_in = input_.data();
        stream_.avail_in = static_cast<uInt>(copy(input_.data(), chunk));
      }
      if (at_member_end_ && (stream_.avail_in == 0 || *stream_.next_in == 0)) break;  // Archivers may pad with zeros.
      if (at_member_end_) inflateReset(&stream_);
      const int status = inflate(&stream_, Z_NO_FLUSH);
      at_member_end_ = status == Z_STREAM_END;
      if (status == Z_BUF_ERROR) file_.refuse("the gzip data ends too early; the file may be truncated");
      if (status != Z_OK && !at_member_end_)
        file_.refuse("the gzip data is damaged: ", stream_.msg != nullptr ? stream_.msg : zError(status));
    }
    return bytes - stream_.avail_out;
  }

  io::InputFile& file_;
  bool packed_;
  bool at_member_end_ = false;
  z_stream stream_{};
  std::vector<std::uint8_t> input_ = std::vector<std::uint8_t>(chunk);
};

struct ElementType {
  std::uint8_t code;
  DType dtype;
};

constexpr std::array<ElementType, 6> element_types{
    {{0x08, uint8}, {0x09, int8}, {0x0B, int16}, {0x0C, int32}, {0x0D, float32}, {0x0E, float64}}};

std::uint32_t big_endian(const std::uint8_t* bytes, std::int64_t size) {
  std::uint32_t value = 0;
  for (std::int64_t i = 0; i < size; ++i) value = value << 8 | bytes[i];
  return value;
}

[[noreturn]] void refuse_short(const io::InputFile& file, const Shape& shape) {
  file.refuse("there is too little data for shape ", shape, "; the file may be truncated");
}

StoredTensor read_header(const io::InputFile& file, Source& source) {
  const std::vector<std::uint8_t> magic = source.read(4);
  const auto* const type =
      magic.size() < 4 ? element_types.end() : std::ranges::find(element_types, magic[2], &ElementType::code);
  if (type == element_types.end() || magic[0] != 0 || magic[1] != 0) file.refuse("it is not an IDX file");
  if (magic[3] > max_rank) file.refuse("it has ", magic[3], " dimensions; the most is ", max_rank);
  Shape shape;
  auto claimed = static_cast<double>(item_size(type->dtype));
  while (shape.size() < magic[3]) {
    const std::vector<std::uint8_t> size = source.read(4);
    if (size.size() < 4) file.refuse("the header ends too early; the file may be truncated");
    shape.push_back(big_endian(size.data(), 4));
    claimed *= static_cast<double>(shape.back());
  }
  if (claimed > static_cast<double>(source.most_remaining())) refuse_short(file, shape);
  try {
    check_shape("its header", shape);
  } catch (const ShapeError& error) {
    file.refuse(error.what());
  }
  return {"", type->dtype, shape};
}

}  // namespace

StoredTensor io::describe_idx(InputFile& file) {
  Source source(file);
  return read_header(file, source);
}

Tensor read_idx(const std::filesystem::path& path) {
  io::InputFile file("read_idx", path);
  Source source(file);
  const auto [name, dtype, shape] = read_header(file, source);
  const auto width = static_cast<std::int64_t>(item_size(dtype));
  std::vector<std::uint8_t> data = source.read(numel(shape) * width);
  if (std::ssize(data) < numel(shape) * width) refuse_short(file, shape);
  if (!source.read(1).empty()) file.refuse("there is more data than shape ", shape, " holds");

  for (auto item = data.begin(); width > 1 && item != data.end(); item += width) std::reverse(item, item + width);
  return ops::upload(data.data(), shape, dtype, Device());
}

}  // namespace frit
