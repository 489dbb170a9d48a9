// An IDX file is two zero bytes, a type code, a rank, one size for each axis, and the elements, all big-endian.
#include <algorithm>
#include <array>
#include <vector>

#include "frit/io.hpp"
#include "io/headers.hpp"
#include "io/unpacked_file.hpp"
#include "ops/array/creation.hpp"

namespace frit {
namespace {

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

StoredTensor read_header(const io::InputFile& file, io::UnpackedFile& source) {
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
  io::UnpackedFile source(file);
  return read_header(file, source);
}

Tensor read_idx(const std::filesystem::path& path) {
  io::InputFile file("read_idx", path);
  io::UnpackedFile source(file);
  const auto [name, dtype, shape] = read_header(file, source);
  const auto width = static_cast<std::int64_t>(item_size(dtype));
  std::vector<std::uint8_t> data = source.read(numel(shape) * width);
  if (std::ssize(data) < numel(shape) * width) refuse_short(file, shape);
  if (!source.read(1).empty()) file.refuse("there is more data than shape ", shape, " holds");

  for (auto item = data.begin(); width > 1 && item != data.end(); item += width) std::reverse(item, item + width);
  return ops::upload(data.data(), shape, dtype, Device());
}

}  // namespace frit
