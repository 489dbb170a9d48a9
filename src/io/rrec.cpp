#include "io/rrec.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/shape.hpp"

namespace frit::io {
namespace {

static_assert(std::endian::native == std::endian::little);

struct Header {
  std::array<char, 4> magic{'R', 'R', 'E', 'C'};
  std::uint32_t version = record_version;
  std::uint64_t count = 0;
  std::uint64_t index_start = 0;
  std::array<std::uint64_t, 5> reserved{};
};
static_assert(sizeof(Header) == 64);

struct IndexEntry {
  std::uint64_t start;
  std::uint64_t length;
};

struct Tag {
  std::uint32_t number;
  DType dtype;
};

// 0 and 1 are rumus's, which keeps the numbers below 16.
constexpr std::array<Tag, 17> tags{{{0, float32},
                                    {1, float16},
                                    {16, bool_},
                                    {17, int8},
                                    {18, int16},
                                    {19, int32},
                                    {20, int64},
                                    {21, uint8},
                                    {22, uint16},
                                    {23, uint32},
                                    {24, uint64},
                                    {25, float8_e4m3fn},
                                    {26, float8_e5m2},
                                    {27, bfloat16},
                                    {28, float64},
                                    {29, complex64},
                                    {30, complex128}}};
static_assert(tags.size() == static_cast<std::size_t>(complex128) + 1);

template <class Value>
Value read_at(std::span<const std::byte> bytes, std::uint64_t start) {
  Value value;
  std::memcpy(&value, bytes.subspan(start, sizeof value).data(), sizeof value);
  return value;
}

}  // namespace

RecordFile::RecordFile(std::string_view op, const std::filesystem::path& path) : file_(op, path) {
  const auto refuse = [&](const auto&... parts) { file_.refuse(parts...); };
  const auto size = static_cast<std::uint64_t>(file_.size());
  std::array<char, sizeof(Header)> start{};
  file_.read_at(0, start.data(), std::min(file_.size(), std::ssize(start)));
  if (!std::string_view(start.data(), start.size()).starts_with(record_magic)) refuse("it is not a record file");
  if (size < sizeof(Header)) refuse("the header ends too early; the file may be truncated");
  const auto header = std::bit_cast<Header>(start);
  if (header.version != record_version)
    refuse("it has format version ", header.version, "; frit reads ", record_version);
  if (header.index_start < sizeof(Header)) refuse("it has no index; its writer may not have finished");
  if (header.index_start > size || header.count > (size - header.index_start) / sizeof(IndexEntry))
    refuse("the index of ", std::to_string(header.count), " records lies beyond the file's end; it may be truncated");
  if (const std::uint64_t rest = size - header.index_start - header.count * sizeof(IndexEntry); rest > 0)
    refuse(rest, " bytes follow the index of ", header.count, " records; the header may be damaged");
  count_ = header.count;
  index_start_ = header.index_start;
}

RecordParts RecordFile::record(std::int64_t index, std::vector<std::byte>& bytes) const {
  IndexEntry entry{};
  file_.read_at(index_start_ + index * sizeof(entry), &entry, sizeof(entry));
  const auto [start, length] = entry;
  if (start < sizeof(Header) || start > index_start_ || length > index_start_ - start)
    file_.refuse("record ", index, " is damaged: the index puts it outside the data");
  bytes.resize(length);
  file_.read_at(start, bytes.data(), std::ssize(bytes));
  std::span<const std::byte> rest = bytes;
  RecordParts found{take_tensor(rest, index, "input"), take_tensor(rest, index, "target")};
  if (!rest.empty()) file_.refuse("record ", index, " is damaged: ", rest.size(), " bytes follow its target");
  return found;
}

RecordPart RecordFile::take_tensor(std::span<const std::byte>& rest, std::int64_t index, std::string_view role) const {
  const auto refuse = [&](const auto&... parts) {
    file_.refuse("record ", index, " is damaged: its ", role, " ", parts...);
  };
  const auto take_number = [&] {
    if (rest.size() < 4) refuse("ends too early");
    return read_at<std::uint32_t>(std::exchange(rest, rest.subspan(4)), 0);
  };
  RecordPart tensor;
  const std::uint32_t rank = take_number();
  if (rank > max_rank) refuse("has ", rank, " dimensions; the most is ", max_rank);
  while (tensor.shape.size() < rank) tensor.shape.push_back(take_number());
  const std::uint32_t number = take_number();
  const auto* const tag = std::ranges::find(tags, number, &Tag::number);
  if (tag == tags.end()) refuse("has the unknown dtype tag ", number);
  tensor.dtype = tag->dtype;
  try {
    check_shape("", tensor.shape);
  } catch (const ShapeError&) {
    refuse("has the impossible shape ", tensor.shape);
  }
  const std::int64_t bytes = numel(tensor.shape) * static_cast<std::int64_t>(item_size(tensor.dtype));
  if (round_up(bytes, 4) > std::ssize(rest))
    refuse("of shape ", tensor.shape, " in ", tensor.dtype, " takes ", bytes, " bytes, but there are ", rest.size());
  tensor.bytes = rest.first(bytes);
  rest = rest.subspan(round_up(bytes, 4));
  return tensor;
}

RecordFileWriter::RecordFileWriter(std::string_view op, const std::filesystem::path& path) : op_(op), file_(op, path) {
  const Header unfinished;
  write(&unfinished, sizeof unfinished);
}

void RecordFileWriter::write(const void* source, std::uint64_t bytes) {
  file_.write(source, static_cast<std::int64_t>(bytes));
  written_ += bytes;
}

void RecordFileWriter::append(const RecordParts& record) {
  for (const RecordPart& tensor : record) {
    if (std::ranges::any_of(tensor.shape, [](std::int64_t size) { return size > UINT32_MAX; }))
      fail<ShapeError>(op_, ": shape ", tensor.shape, " has a size that does not fit 32 bits");
  }
  const std::uint64_t start = written_;
  for (const RecordPart& tensor : record) {
    std::vector<std::uint32_t> numbers{static_cast<std::uint32_t>(tensor.shape.size())};
    for (const std::int64_t size : tensor.shape) numbers.push_back(size);
    numbers.push_back(std::ranges::find(tags, tensor.dtype, &Tag::dtype)->number);
    write(numbers.data(), 4 * numbers.size());
    write(tensor.bytes.data(), tensor.bytes.size());
    const std::uint32_t padding = 0;
    write(&padding, (4 - tensor.bytes.size() % 4) % 4);
  }
  index_.insert(index_.end(), {start, written_ - start});
}

void RecordFileWriter::commit() {
  const Header header{.count = index_.size() / 2, .index_start = written_};
  write(index_.data(), 8 * index_.size());
  file_.rewind();
  file_.write(&header, sizeof header);
  file_.commit();
}

}  // namespace frit::io
