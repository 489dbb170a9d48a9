#include "io/zip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

namespace frit::io {
namespace {

constexpr std::string_view member_mark = "PK\3\4";
constexpr std::string_view entry_mark = "PK\1\2";
constexpr std::string_view end_mark = "PK\5\6";
constexpr std::string_view long_end_mark = "PK\6\6";
constexpr std::string_view locator_mark = "PK\6\7";
constexpr std::uint64_t see_extra = 0xFFFFFFFF;  // The true number is in the 64-bit record.
constexpr std::int64_t chunk = 1 << 16;
constexpr std::int64_t most_per_call = 1 << 30;  // zlib counts in 32 bits.

std::uint64_t number_at(std::string_view bytes, std::size_t start, std::size_t size) {
  std::uint64_t value = 0;
  for (std::size_t i = size; i-- > 0;) value = value << 8 | static_cast<unsigned char>(bytes[start + i]);
  return value;
}

// Little-endian numbers, each with its size.
std::string numbers(std::initializer_list<std::pair<std::uint64_t, int>> fields) {
  std::string out;
  for (const auto& [value, size] : fields) {
    for (int i = 0; i < size; ++i) out += static_cast<char>(value >> 8 * i);
  }
  return out;
}

std::string take(InputFile& file, std::uint64_t bytes, std::string_view mark = "") {
  std::string out(bytes, '\0');
  file.read(out.data(), std::ssize(out));
  if (!out.starts_with(mark)) file.refuse("the zip archive is damaged");
  return out;
}

// Goes to the directory, and returns the number of its entries.
std::uint64_t find_directory(InputFile& file) {
  constexpr std::int64_t end_bytes = 22;
  constexpr std::size_t locator_bytes = 20;
  file.seek(std::max<std::int64_t>(file.size() - end_bytes - 0xFFFF - std::int64_t{locator_bytes}, 0));
  const std::string tail = take(file, file.remaining());
  const std::size_t end =
      std::ssize(tail) < end_bytes ? std::string::npos : tail.rfind(end_mark, tail.size() - end_bytes);
  if (end == std::string::npos) file.refuse("it is not a zip archive, or is truncated");
  if (end < locator_bytes || !std::string_view(tail).substr(end - locator_bytes).starts_with(locator_mark)) {
    file.seek(number_at(tail, end + 16, 4));
    return number_at(tail, end + 10, 2);
  }
  file.seek(number_at(tail, end - locator_bytes + 8, 8));
  const std::string record = take(file, 56, long_end_mark);
  file.seek(number_at(record, 48, 8));
  return number_at(record, 32, 8);
}

void read_long_sizes(std::string_view extra, ZipMember& member) {
  while (extra.size() >= 4) {
    std::string_view field = extra.substr(4, number_at(extra, 2, 2));
    const bool has_sizes = number_at(extra, 0, 2) == 1;
    extra.remove_prefix(4 + field.size());
    for (std::uint64_t* size : {&member.bytes, &member.packed_bytes, &member.start}) {
      if (!has_sizes || *size != see_extra || field.size() < 8) continue;
      *size = number_at(field, 0, 8);
      field.remove_prefix(8);
    }
  }
}

class Inflater {
 public:
  Inflater(InputFile& file, const ZipMember& member)
      : file_(file), member_(member), unread_(static_cast<std::int64_t>(member.packed_bytes)) {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) fail<OutOfMemory>("out of memory while unpacking");
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  void read(Bytef* target, std::int64_t bytes) {
    for (stream_.next_out = target; stream_.next_out != target + bytes;) {
      if (stream_.avail_in == 0) {
        input_ = take(file_, std::min(unread_, chunk));
        unread_ -= std::ssize(input_);
        stream_.next_in = reinterpret_cast<const Bytef*>(input_.data());
        stream_.avail_in = static_cast<uInt>(input_.size());
      }
      stream_.avail_out = static_cast<uInt>(std::min(target + bytes - stream_.next_out, most_per_call));
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status != Z_OK && (status != Z_STREAM_END || stream_.next_out != target + bytes))
        file_.refuse("'", member_.name, "' is damaged");
    }
  }

 private:
  InputFile& file_;
  const ZipMember& member_;
  std::int64_t unread_;
  std::string input_;
  z_stream stream_{};
};

std::string deflated(std::initializer_list<std::string_view> pieces) {
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
    fail<OutOfMemory>("out of memory while packing");
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ended(&stream, deflateEnd);
  std::string out;
  const auto feed = [&](std::string_view input, int flush) {
    stream.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream.avail_in = static_cast<uInt>(input.size());
    do {
      out.resize(out.size() + chunk);
      stream.next_out = reinterpret_cast<Bytef*>(out.data() + out.size() - chunk);
      stream.avail_out = chunk;
      deflate(&stream, flush);
      out.erase(out.size() - stream.avail_out);
    } while (stream.avail_out == 0);
  };
  for (const std::string_view piece : pieces) {
    for (std::size_t start = 0; start < piece.size(); start += most_per_call)
      feed(piece.substr(start, most_per_call), Z_NO_FLUSH);
  }
  feed({}, Z_FINISH);
  return out;
}

// What a member's header and its entry in the directory share. Sizes always take 64 bits, and the date is fixed.
std::string shared_fields(const ZipMember& member, std::uint64_t extra_bytes) {
  constexpr std::uint64_t utf8_names = 1 << 11;
  return numbers({{45, 2},
                  {utf8_names, 2},
                  {member.deflated ? Z_DEFLATED : 0, 2},
                  {0, 2},
                  {0x21, 2},
                  {member.checksum, 4},
                  {see_extra, 4},
                  {see_extra, 4},
                  {member.name.size(), 2},
                  {extra_bytes, 2}});
}

}  // namespace

std::vector<ZipMember> read_zip_directory(InputFile& file) {
  std::vector<ZipMember> members;
  std::uint64_t packed = 0;
  for (std::uint64_t left = find_directory(file); left > 0; --left) {
    const std::string entry = take(file, 46, entry_mark);
    const std::uint64_t method = number_at(entry, 10, 2);
    ZipMember& member =
        members.emplace_back(take(file, number_at(entry, 28, 2)), method == Z_DEFLATED, number_at(entry, 16, 4),
                             number_at(entry, 20, 4), number_at(entry, 24, 4), number_at(entry, 42, 4));
    read_long_sizes(take(file, number_at(entry, 30, 2)), member);
    take(file, number_at(entry, 32, 2));
    if ((number_at(entry, 8, 2) & 1) != 0 || (method != 0 && !member.deflated))
      file.refuse("'", member.name, "' is encrypted, or packed by a method other than deflate");
    // Members share no bytes, and deflate packs at best 1,032 into one.
    if (member.packed_bytes > file.size() - packed || member.bytes > member.packed_bytes * (member.deflated ? 1032 : 1))
      file.refuse("'", member.name, "' claims more data than the file can hold; it may be truncated");
    packed += member.packed_bytes;
  }
  return members;
}

void peek_zip_member(InputFile& file, const ZipMember& member, const std::function<void(const ReadBytes&)>& consume) {
  file.seek(member.start);
  const std::string header = take(file, 30, member_mark);
  if (take(file, number_at(header, 26, 2)) != member.name)
    file.refuse("'", member.name, "' is damaged: the archive has another name for it too");
  take(file, number_at(header, 28, 2));
  Inflater inflater(file, member);
  consume([&](void* target, std::int64_t bytes) {
    member.deflated ? inflater.read(static_cast<Bytef*>(target), bytes) : file.read(target, bytes);
  });
}

void read_zip_member(InputFile& file, const ZipMember& member, const std::function<void(const ReadBytes&)>& consume) {
  auto left = static_cast<std::int64_t>(member.bytes);
  uLong checksum = 0;
  peek_zip_member(file, member, [&](const ReadBytes& unverified) {
    const ReadBytes read = [&](void* target, std::int64_t bytes) {
      if (bytes == 0) return;
      left -= bytes;
      if (left < 0) file.refuse("'", member.name, "' ends too early");
      unverified(target, bytes);
      checksum = crc32_z(checksum, static_cast<const Bytef*>(target), bytes);
    };
    consume(read);
    for (std::string rest(std::min(left, chunk), '\0'); left > 0;) read(rest.data(), std::min(left, chunk));
  });
  if (checksum != member.checksum) file.refuse("'", member.name, "' is damaged: its checksum differs");
}

void ZipWriter::write(std::string_view bytes) {
  file_.write(bytes.data(), std::ssize(bytes));
  written_ += bytes.size();
}

void ZipWriter::add(std::string name, std::initializer_list<std::string_view> pieces) {
  ZipMember& member =
      members_.emplace_back(ZipMember{.name = std::move(name), .deflated = deflates_, .start = written_});
  for (const std::string_view piece : pieces) {
    if (!piece.empty())
      member.checksum = crc32_z(member.checksum, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
    member.bytes += piece.size();
  }
  const std::string packed = deflates_ ? deflated(pieces) : "";
  member.packed_bytes = deflates_ ? packed.size() : member.bytes;
  write(text(member_mark, shared_fields(member, 20), member.name,
             numbers({{1, 2}, {16, 2}, {member.bytes, 8}, {member.packed_bytes, 8}})));
  write(packed);
  for (const std::string_view piece : pieces) write(deflates_ ? "" : piece);
}

void ZipWriter::commit() {
  const std::uint64_t start = written_;
  for (const ZipMember& member : members_) {
    write(text(entry_mark, numbers({{45, 2}}), shared_fields(member, 28),
               numbers({{0, 2}, {0, 2}, {0, 2}, {0, 4}, {see_extra, 4}}), member.name,
               numbers({{1, 2}, {24, 2}, {member.bytes, 8}, {member.packed_bytes, 8}, {member.start, 8}})));
  }
  const std::uint64_t end = written_;
  const std::uint64_t count = members_.size();
  // NumPy knows an empty archive by its first bytes, which must be the short record.
  if (count > 0) {
    write(text(long_end_mark,
               numbers({{44, 8}, {45, 2}, {45, 2}, {0, 8}, {count, 8}, {count, 8}, {end - start, 8}, {start, 8}})));
    write(text(locator_mark, numbers({{0, 4}, {end, 8}, {1, 4}})));
  }
  const std::uint64_t short_count = std::min<std::uint64_t>(count, 0xFFFF);
  write(text(end_mark, numbers({{0, 4},
                                {short_count, 2},
                                {short_count, 2},
                                {std::min(end - start, see_extra), 4},
                                {std::min(start, see_extra), 4},
                                {0, 2}})));
  file_.commit();
}

}  // namespace frit::io
