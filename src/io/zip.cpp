#include "io/zip.hpp"

#define MINIZ_NO_ZLIB_COMPATIBLE_NAMES
#include <miniz.h>
#include <zlib.h>

#include <algorithm>
#include <exception>

namespace frit::io {
namespace {

struct OpenArchive : mz_zip_archive {
  OpenArchive() : mz_zip_archive{} { m_pIO_opaque = this; }
  OpenArchive(const OpenArchive&) = delete;
  OpenArchive& operator=(const OpenArchive&) = delete;
  ~OpenArchive() { mz_zip_end(this); }

  // miniz is C, so an exception waits here until its call has returned.
  template <class Transfer>
  std::size_t attempt(std::size_t bytes, const Transfer& transfer) {
    try {
      transfer();
      return bytes;
    } catch (...) {
      thrown = std::current_exception();
      return 0;
    }
  }

  const char* failure() {
    if (thrown) std::rethrow_exception(std::exchange(thrown, nullptr));
    return mz_zip_get_error_string(mz_zip_get_last_error(this));
  }

  std::exception_ptr thrown;
};

}  // namespace

struct ZipReader::Archive : OpenArchive {
  InputFile* file = nullptr;
};

ZipReader::ZipReader(InputFile& file, bool compares_headers)
    : file_(file), compares_headers_(compares_headers), archive_(std::make_unique<Archive>()) {
  archive_->file = &file;
  archive_->m_pRead = [](void* opaque, mz_uint64 position, void* target, std::size_t bytes) {
    auto& self = *static_cast<Archive*>(opaque);
    return self.attempt(bytes, [&] { self.file->read_at(position, target, static_cast<std::int64_t>(bytes)); });
  };
  if (mz_zip_reader_init(archive_.get(), file.size(), MZ_ZIP_FLAG_DO_NOT_SORT_CENTRAL_DIRECTORY) == MZ_FALSE)
    file.refuse("it is not a zip archive, or is truncated or damaged: ", archive_->failure());
}

ZipReader::~ZipReader() = default;

std::vector<ZipMember> ZipReader::members() {
  constexpr std::uint64_t best_ratio = 1032;  // Of deflate.
  std::vector<ZipMember> found;
  auto unclaimed = static_cast<std::uint64_t>(file_.size());
  for (mz_uint index = 0; index < mz_zip_reader_get_num_files(archive_.get()); ++index) {
    mz_zip_archive_file_stat entry;
    if (mz_zip_reader_file_stat(archive_.get(), index, &entry) == MZ_FALSE)
      file_.refuse("the zip archive is damaged: ", archive_->failure());
    std::string name(mz_zip_reader_get_filename(archive_.get(), index, nullptr, 0), '\0');
    name.resize(mz_zip_reader_get_filename(archive_.get(), index, name.data(), name.size()) - 1);
    if (entry.m_is_supported == MZ_FALSE)
      file_.refuse("'", name, "' is encrypted, or packed by a method other than deflate");
    // Members share no bytes, so a small file cannot ask for much memory.
    if (entry.m_comp_size > unclaimed ||
        entry.m_uncomp_size > entry.m_comp_size * (entry.m_method != 0 ? best_ratio : 1))
      file_.refuse("'", name, "' claims more data than the file can hold; it may be truncated");
    unclaimed -= entry.m_comp_size;
    found.push_back({std::move(name), index, entry.m_uncomp_size, entry.m_crc32});
  }
  return found;
}

// zlib's checksum is several times as fast as miniz's, which is skipped for a stored member that is read as it lies.
void ZipReader::read(const ZipMember& member, bool verifies, const std::function<void(const ReadBytes&)>& consume) {
  constexpr std::int64_t chunk = 1 << 16;
  const auto refuse = [&](std::string_view reason) { file_.refuse("'", member.name, "' is damaged: ", reason); };
  mz_zip_archive_file_stat entry;
  if (mz_zip_reader_file_stat(archive_.get(), member.index, &entry) == MZ_FALSE ||
      (compares_headers_ &&
       mz_zip_validate_file(archive_.get(), member.index, MZ_ZIP_FLAG_VALIDATE_HEADERS_ONLY) == MZ_FALSE))
    refuse(archive_->failure());
  const std::unique_ptr<mz_zip_reader_extract_iter_state, decltype(&mz_zip_reader_extract_iter_free)> stream(
      mz_zip_reader_extract_iter_new(archive_.get(), member.index,
                                     entry.m_method == 0 ? MZ_ZIP_FLAG_COMPRESSED_DATA : 0),
      mz_zip_reader_extract_iter_free);
  if (!stream) refuse(archive_->failure());
  auto left = static_cast<std::int64_t>(member.bytes);
  uLong checksum = 0;
  const ReadBytes read_next = [&](void* target, std::int64_t bytes) {
    if (bytes == 0) return;
    left -= bytes;
    if (left < 0) file_.refuse("'", member.name, "' ends too early");
    if (std::cmp_not_equal(mz_zip_reader_extract_iter_read(stream.get(), target, bytes), bytes))
      refuse("it cannot be unpacked");
    checksum = crc32_z(checksum, static_cast<const Bytef*>(target), bytes);
  };
  consume(read_next);
  if (!verifies) return;
  for (std::string rest(std::min(left, chunk), '\0'); left > 0;) read_next(rest.data(), std::min(left, chunk));
  if (checksum != entry.m_crc32) refuse("its checksum differs");
}

struct ZipWriter::Archive : OpenArchive {
  ReplacedFile* file = nullptr;
};

ZipWriter::ZipWriter(std::string_view op, const std::filesystem::path& path, bool deflates)
    : op_(op), file_(op, path), deflates_(deflates), archive_(std::make_unique<Archive>()) {
  archive_->file = &file_;
  // Sizes and checksums follow their member, so miniz only ever appends.
  archive_->m_pWrite = [](void* opaque, mz_uint64, const void* source, std::size_t bytes) {
    auto& self = *static_cast<Archive*>(opaque);
    return self.attempt(bytes, [&] { self.file->write(source, static_cast<std::int64_t>(bytes)); });
  };
  check(mz_zip_writer_init(archive_.get(), 0) == MZ_TRUE);
}

ZipWriter::~ZipWriter() = default;

void ZipWriter::check(bool has_succeeded) {
  if (!has_succeeded) fail<FileError>(op_, ": the zip archive cannot be written: ", archive_->failure());
}

void ZipWriter::add(const std::string& name, std::string_view header, std::string_view data) {
  std::array pieces{header, data};
  const auto next = [](void* opaque, mz_uint64, void* target, std::size_t most) {
    auto& [first, second] = *static_cast<decltype(pieces)*>(opaque);
    std::string_view& piece = first.empty() ? second : first;
    const std::size_t bytes = piece.copy(static_cast<char*>(target), most);
    piece.remove_prefix(bytes);
    return bytes;
  };
  // Without a date, equal tensors give equal files.
  check(mz_zip_writer_add_read_buf_callback(archive_.get(), name.c_str(), next, &pieces, header.size() + data.size(),
                                            nullptr, nullptr, 0, deflates_ ? MZ_DEFAULT_LEVEL : MZ_NO_COMPRESSION,
                                            nullptr, 0, nullptr, 0) == MZ_TRUE);
}

void ZipWriter::commit() {
  check(mz_zip_writer_finalize_archive(archive_.get()) == MZ_TRUE);
  file_.commit();
}

}  // namespace frit::io
