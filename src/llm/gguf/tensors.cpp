#include "llm/gguf/tensors.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "core/control_characters.hpp"
#include "core/shape.hpp"
#include "frit/ops/creation.hpp"

namespace frit::llm::gguf {
namespace {

using quant::Format;
using Bytes = const std::uint8_t*;

constexpr std::int64_t tile = 16, unit = 32, k_block = 256;

struct Type {
  std::uint32_t number;
  std::int64_t block_bytes;
  std::optional<DType> dtype;
  quant::Scheme scheme = {};

  [[nodiscard]] std::int64_t block_size() const { return dtype ? 1 : scheme.format == Format::KQuant ? k_block : unit; }
};

constexpr std::array types{Type{0, 4, float32},
                           Type{1, 2, float16},
                           Type{30, 2, bfloat16},
                           Type{2, 18, {}, {4, 32, Format::Symmetric}},
                           Type{3, 20, {}, {4, 32, Format::Offset}},
                           Type{6, 22, {}, {5, 32, Format::Symmetric}},
                           Type{7, 24, {}, {5, 32, Format::Offset}},
                           Type{8, 34, {}, {8, 32, Format::Symmetric}},
                           Type{12, 144, {}, {4, 32, Format::KQuant}},
                           Type{13, 176, {}, {5, 32, Format::KQuant}},
                           Type{14, 210, {}, {6, 16, Format::KQuant}}};

// Those of the types from 9 on that frit lacks.
std::string name_of(std::uint32_t type) {
  constexpr std::array<std::string_view, 15> names{"Q8_1",  "Q2_K",   "Q3_K",    "",       "",
                                                   "",      "Q8_K",   "IQ2_XXS", "IQ2_XS", "IQ3_XXS",
                                                   "IQ1_S", "IQ4_NL", "IQ3_S",   "IQ2_S",  "IQ4_XS"};
  return type >= 9 && type - 9 < names.size() ? std::string(names[type - 9]) : text(type);
}

const Type& type_of(const File& file, const std::string& name) {
  const TensorEntry& entry = file.tensors().at(name);
  const std::string shown = without_controls(name.substr(0, 80));
  const auto* const type = std::ranges::find(types, entry.type, &Type::number);
  if (type == types.end()) {
    file.refuse("the tensor ", shown, " has the type ", name_of(entry.type),
                "; frit reads F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K and Q6_K");
  }
  if (entry.shape.back() % type->block_size() != 0 || (!type->dtype && entry.shape.size() == 1))
    file.refuse("the tensor ", shown, " is no matrix of whole blocks");
  const std::int64_t elements = std::reduce(entry.shape.begin(), entry.shape.end(), std::int64_t{1}, std::multiplies());
  file.check_data(entry.offset, elements / type->block_size() * type->block_bytes);
  return *type;
}

template <class T>
T load(Bytes bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(value));
  return value;
}

// A block with a byte for each code, and with its scales as frit keeps them.
struct Block {
  std::array<std::uint8_t, k_block> codes;
  std::array<std::uint32_t, 5> scales;
};

// The scale and perhaps the offset, perhaps a word of fifth bits, and the codes.
void unpack_small(Bytes bytes, const quant::Scheme& scheme, Block& block) {
  const bool has_offset = scheme.format == Format::Offset;
  block.scales[0] = has_offset ? load<std::uint32_t>(bytes) : load<std::uint16_t>(bytes);
  bytes += has_offset ? 4 : 2;
  if (scheme.bits == 8) {
    for (int i = 0; i < unit; ++i) block.codes[i] = bytes[i] ^ 0x80;
    return;
  }
  const auto low = load<std::array<std::uint8_t, 16>>(bytes + (scheme.bits == 5 ? 4 : 0));
  for (int i = 0; i < 16; ++i) {
    block.codes[i] = low[i] & 15;
    block.codes[i + 16] = low[i] >> 4;
  }
  if (scheme.bits == 4) return;
  const auto high = load<std::uint32_t>(bytes);
  for (int i = 0; i < unit; ++i) block.codes[i] |= (high >> i & 1) << 4;
}

// Two factors, eight scales and eight minima of 6 bits, perhaps the fifth bits, and the codes.
void unpack_k(Bytes __restrict bytes, bool has_fifth_bits, Block& block) {
  block.scales[0] = load<std::uint32_t>(bytes) ^ 0x80000000;  // An offset is minus the minimum.
  const auto small = load<std::array<std::uint32_t, 3>>(bytes + 4);
  for (int kind = 0; kind < 2; ++kind) {
    block.scales[1 + 2 * kind] = small[kind] & 0x3f3f3f3f;
    block.scales[2 + 2 * kind] = (small[2] >> 4 * kind & 0x0f0f0f0f) | (small[kind] >> 2 & 0x30303030);
  }
  const Bytes high = bytes + 16;
  const Bytes low = high + (has_fifth_bits ? unit : 0);
  for (int group = 0; group < 8; ++group) {
    for (int i = 0; i < unit; ++i) {
      block.codes[group * unit + i] =
          (low[group / 2 * unit + i] >> group % 2 * 4 & 15) | (high[i] >> group & (has_fifth_bits ? 1 : 0)) << 4;
    }
  }
}

// The low four bits, the high two, sixteen scales of 8 bits, and their factor.
void unpack_q6(Bytes __restrict bytes, Block& block) {
  block.scales[0] = load<std::uint16_t>(bytes + 208);
  std::memcpy(&block.scales[1], bytes + 192, 16);
  for (int part = 0; part < 8; ++part) {
    const Bytes low = bytes + (part / 4 * 2 + part % 2) * unit;
    const Bytes high = bytes + 128 + part / 4 * unit;
    for (int i = 0; i < unit; ++i)
      block.codes[part * unit + i] = (low[i] >> part % 4 / 2 * 4 & 15) | (high[i] >> part % 4 * 2 & 3) << 4;
  }
}

// Writes 32 codes as `bits` words of one row of a tile.
template <int bits>
void pack(Bytes codes, std::uint32_t* words) {
  std::array<std::uint32_t, bits> packed{};
  for (std::size_t j = 0; j < 8; ++j) {
    const auto four = load<std::uint32_t>(codes + 4 * j);
    const std::uint32_t bytes = (four & 0xff0000ff) | (four << 8 & 0xff0000) | (four >> 8 & 0xff00);
    if constexpr (bits == 8) {
      packed[j] = bytes;
    } else if constexpr (bits == 4) {
      packed[j / 2] |= ((bytes | bytes >> 4) & 0x00ff00ff) << j % 2 * 8;
    } else {
      packed[j / 2] |= (bytes & 0x0f0f0f0f) << j % 2 * 4;
      packed[4 + j * (bits - 4) / 8] |= (bytes >> 4 & 0x03030303) << j * (bits - 4) % 8;
    }
  }
  for (std::size_t j = 0; j < bits; ++j) words[j * tile] = packed[j];
}

// A tensor's memory while it is being filled.
class Storage {
 public:
  Storage(const Shape& shape, DType dtype) : shape_(shape), dtype_(dtype), bytes_(numel(shape) * item_size(dtype)) {}

  template <class T>
  T* data() {
    return reinterpret_cast<T*>(bytes_.data());
  }
  [[nodiscard]] Tensor finish() const { return from_bytes(bytes_, shape_, dtype_, {.device = Device()}); }

 private:
  Shape shape_;
  DType dtype_;
  std::vector<std::byte> bytes_;
};

class RowReader {
 public:
  RowReader(File& file, const TensorEntry& entry, const Type& type, const Rows& rows)
      : columns(entry.shape.size() == 1 ? 1 : entry.shape.back()),
        row_bytes(columns / type.block_size() * type.block_bytes),
        file_(file),
        rows_(rows),
        offset_(entry.offset + rows.first * row_bytes),
        run_(rows.head_size > 0 ? rows.head_size : 256) {}

  // Rows must be asked for in order.
  Bytes row(std::int64_t number) {
    if (number % run_ == 0) {
      buffer_.resize(std::min(run_, rows_.count - number) * row_bytes);
      file_.read_data(offset_ + number * row_bytes, buffer_);
    }
    std::int64_t stored = number % run_;
    if (const std::int64_t size = rows_.head_size; size > 0)
      stored = stored / size * size + stored % (size / 2) * 2 + stored % size / (size / 2);
    return buffer_.data() + stored * row_bytes;
  }

  const std::int64_t columns, row_bytes;

 private:
  File& file_;
  Rows rows_;
  std::uint64_t offset_;
  std::int64_t run_;  // The rows that are read at a time, which are whole heads.
  std::vector<std::uint8_t> buffer_;
};

// Nothing if a scale is not finite.
std::optional<quant::QuantizedMatrix> repack(RowReader& reader, std::int64_t rows, const Type& type) {
  const quant::Scheme& scheme = type.scheme;
  const std::int64_t tiles = (rows + tile - 1) / tile, blocks = reader.columns / type.block_size();
  const std::int64_t units = type.block_size() / unit, scale_words = scheme.format == Format::KQuant ? 5 : 1;
  const bool has_half_scales = scheme.format == Format::Symmetric;
  const auto pack_unit = scheme.bits == 4 ? pack<4> : scheme.bits == 5 ? pack<5> : scheme.bits == 6 ? pack<6> : pack<8>;
  Storage codes({tiles, blocks * units * scheme.bits, tile}, int32);
  Storage scales({tiles, blocks * scale_words, tile}, has_half_scales ? float16 : int32);
  Block block{};
  for (std::int64_t row = 0; row < rows; ++row) {
    Bytes bytes = reader.row(row);
    for (std::int64_t at = row / tile * blocks; at < (row / tile + 1) * blocks; ++at, bytes += type.block_bytes) {
      if (scheme.format != Format::KQuant) {
        unpack_small(bytes, scheme, block);
      } else {
        scheme.bits == 6 ? unpack_q6(bytes, block) : unpack_k(bytes, scheme.bits == 5, block);
      }
      if ((~block.scales[0] & 0x7c00) == 0 || (~block.scales[0] & 0x7c000000) == 0) return std::nullopt;
      for (std::int64_t i = 0; i < units; ++i)
        pack_unit(&block.codes[i * unit],
                  codes.data<std::uint32_t>() + (at * units + i) * scheme.bits * tile + row % tile);
      if (has_half_scales) {
        scales.data<std::uint16_t>()[at * tile + row % tile] = static_cast<std::uint16_t>(block.scales[0]);
        continue;
      }
      for (std::int64_t i = 0; i < scale_words; ++i)
        scales.data<std::uint32_t>()[(at * scale_words + i) * tile + row % tile] = block.scales[i];
    }
  }
  return quant::QuantizedMatrix({rows, reader.columns}, scheme, codes.finish(), scales.finish());
}

}  // namespace

std::optional<DType> check_tensor(const File& file, const std::string& name) { return type_of(file, name).dtype; }

std::variant<Tensor, quant::QuantizedMatrix> read_tensor(File& file, const std::string& name, const Rows& rows) {
  const Type& type = type_of(file, name);
  const TensorEntry& entry = file.tensors().at(name);
  if (rows.head_size % 2 != 0 || (rows.head_size > 0 && rows.count % rows.head_size != 0))
    file.refuse("the tensor ", without_controls(name), " does not hold whole heads of size ", rows.head_size);
  RowReader reader(file, entry, type, rows);
  if (!type.dtype) {
    std::optional<quant::QuantizedMatrix> matrix = repack(reader, rows.count, type);
    if (!matrix) file.refuse("the tensor ", without_controls(name), " has a scale that is not finite");
    return std::move(*matrix);
  }
  Storage floats(entry.shape.size() == 1 ? Shape{rows.count} : Shape{rows.count, reader.columns}, *type.dtype);
  for (std::int64_t row = 0; row < rows.count; ++row)
    std::memcpy(floats.data<std::uint8_t>() + row * reader.row_bytes, reader.row(row), reader.row_bytes);
  return floats.finish();
}

}  // namespace frit::llm::gguf
