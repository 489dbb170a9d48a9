#include "io/file.hpp"

#include <cerrno>

#include "core/os.hpp"
#include "core/utf8.hpp"

namespace frit::io {

namespace fs = std::filesystem;

namespace {

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

std::string quoted(const fs::path& path) { return "'" + utf8_name(path) + "'"; }

void require_utf8(std::string_view what, std::string_view name) {
  if (!is_utf8(name)) fail<ValueError>(what, " is not valid UTF-8");
}

void make_folder(std::string_view op, const fs::path& folder) {
  std::error_code error;
  if (!folder.empty()) fs::create_directories(folder, error);
  if (error) fail<FileError>(op, ": cannot make the folder ", quoted(folder), ": ", error.message());
}

InputFile::InputFile(std::string_view op, const fs::path& path)
    : context_(text(op, ": ", quoted(path), ": ")), file_(nullptr, std::fclose) {
  std::error_code error;
  remaining_ = size_ = static_cast<std::int64_t>(fs::file_size(path, error));
  if (error) refuse(error.message());
  file_.reset(os::open(path.c_str(), "rb"));
  if (!file_) refuse(last_error());
}

void InputFile::read(void* target, std::int64_t bytes) {
  if (bytes == 0) return;
  if (bytes > remaining_ || std::fread(target, bytes, 1, file_.get()) != 1) {
    refuse(std::ferror(file_.get()) != 0 ? last_error() : "the file ends too early; it may be truncated");
  }
  remaining_ -= bytes;
}

void InputFile::read_at(std::uint64_t position, void* target, std::int64_t bytes) const {
  for (std::int64_t done = 0; done < bytes;) {
    const std::int64_t count = os::read_at(file_.get(), static_cast<std::int64_t>(position) + done,
                                           static_cast<char*>(target) + done, bytes - done);
    if (count < 1) refuse(count < 0 ? last_error() : "the file ends too early; it may be truncated");
    done += count;
  }
}

void InputFile::seek(std::uint64_t position) {
  if (position > static_cast<std::uint64_t>(size_)) refuse("the file ends too early; it may be truncated");
  if (!os::seek(file_.get(), static_cast<std::int64_t>(position))) refuse(last_error());
  remaining_ = size_ - static_cast<std::int64_t>(position);
}

int InputFile::peek() { return std::ungetc(std::fgetc(file_.get()), file_.get()); }

ReplacedFile::ReplacedFile(std::string_view op, const fs::path& path)
    : context_(text(op, ": ", quoted(path), ": ")), draft_(target_of(path)) {
  if (draft_.file() == nullptr) refuse(last_error());
}

fs::path ReplacedFile::target_of(const fs::path& path) const {
  std::error_code error;
  fs::path target = fs::absolute(path, error);
  if (!error) target = fs::weakly_canonical(target, error);  // A link is followed, not replaced.
  if (error) refuse(error.message());
  const fs::file_status old = fs::status(target, error);
  if (fs::exists(old) && !fs::is_regular_file(old)) refuse("it is not a regular file");
  return target;
}

void ReplacedFile::refuse(std::string_view reason) const { fail<FileError>(context_, reason); }

void ReplacedFile::rewind() {
  if (!os::seek(draft_.file(), 0)) refuse(last_error());
}

void ReplacedFile::write(const void* source, std::int64_t bytes) {
  if (bytes > 0 && std::fwrite(source, bytes, 1, draft_.file()) != 1) refuse(last_error());
}

void ReplacedFile::commit() {
  if (!draft_.publish()) refuse(last_error());
}

}  // namespace frit::io
