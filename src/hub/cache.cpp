#include "hub/cache.hpp"

#include <openssl/evp.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <sstream>
#include <thread>
#include <vector>

#include "core/os.hpp"
#include "core/utf8.hpp"

namespace frit::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t commit_digits = 40;
constexpr std::string_view hex_digits = "0123456789abcdef";

[[noreturn]] void refuse(const fs::path& path) {
  const int code = errno;
  throw std::system_error(code, std::generic_category(), "'" + utf8_name(path) + "'");
}

void replace_file(const fs::path& path, std::istream& source) {
  os::Draft draft(path);
  if (draft.file() == nullptr) refuse(path);
  std::vector<char> buffer(1 << 16);
  while (source.read(buffer.data(), std::ssize(buffer)).gcount() > 0) {
    if (std::fwrite(buffer.data(), source.gcount(), 1, draft.file()) != 1) refuse(path);
  }
  if (!source.eof() || !draft.publish()) refuse(path);
}

}  // namespace

bool is_hash(std::string_view name, std::size_t digits) {
  return name.size() == digits && name.find_first_not_of(hex_digits) == std::string_view::npos;
}

RepositoryCache::RepositoryCache(const fs::path& cache, const std::string& repo_id) {
  std::string name = "models--" + repo_id;
  if (const std::size_t slash = name.find('/'); slash != std::string::npos) name.replace(slash, 1, "--");
  folder_ = fs::absolute(cache) / name;
  locks_ = folder_.parent_path() / ".locks" / name;
}

std::string RepositoryCache::commit_of(const std::string& revision) const {
  if (is_hash(revision, commit_digits)) return revision;
  std::string commit;
  std::ifstream(folder_ / "refs" / utf8_path(revision)) >> commit;
  return commit;
}

std::optional<fs::path> RepositoryCache::find(const std::string& revision, const std::string& filename) const {
  const std::string commit = commit_of(revision);
  if (!is_hash(commit, commit_digits)) return std::nullopt;
  const fs::path path = folder_ / "snapshots" / commit / utf8_path(filename);
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) ? std::optional(path) : std::nullopt;
}

os::FileHandle RepositoryCache::lock(const std::string& etag, const std::function<void()>& pulse) const {
  fs::create_directories(locks_);
  const fs::path path = locks_ / (etag + ".lock");
  os::FileHandle file(os::open(path.c_str(), "ab"), std::fclose);
  if (!file) refuse(path);
  while (!os::try_lock(file.get())) {
    pulse();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return file;
}

fs::path RepositoryCache::link(const std::string& commit, const std::string& filename, const std::string& etag) const {
  fs::path path = folder_ / "snapshots" / commit / utf8_path(filename);
  fs::create_directories(path.parent_path());
  if (fs::is_regular_file(path)) return path;
  fs::remove(path);  // A link whose blob has been deleted.
  std::error_code no_links;
  fs::create_symlink(blob(etag).lexically_relative(path.parent_path()), path, no_links);
  if (no_links) {
    std::ifstream source(blob(etag), std::ios::binary);
    replace_file(path, source);
  }
  return path;
}

void RepositoryCache::set_ref(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) == commit) return;
  const fs::path path = folder_ / "refs" / utf8_path(revision);
  fs::create_directories(path.parent_path());
  std::istringstream source(commit);
  replace_file(path, source);
}

PartialBlob::PartialBlob(fs::path blob) : blob_(std::move(blob)), path_(fs::path(blob_) += ".incomplete") {
  fs::create_directories(blob_.parent_path());
  open("ab");
}

void PartialBlob::open(const char* mode) {
  file_.reset();
  file_.reset(os::open(path_.c_str(), mode));
  if (!file_) refuse(path_);
  size_ = static_cast<std::int64_t>(fs::file_size(path_));
}

void PartialBlob::restart() { open("wb"); }

void PartialBlob::append(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size() || std::fflush(file_.get()) != 0)
    refuse(path_);
  size_ += std::ssize(bytes);
}

std::string PartialBlob::sha256() const {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  bool works = context && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr) == 1;
  std::ifstream source(path_, std::ios::binary);
  std::vector<char> buffer(1 << 16);
  while (works && source.read(buffer.data(), std::ssize(buffer)).gcount() > 0)
    works = EVP_DigestUpdate(context.get(), buffer.data(), source.gcount()) == 1;
  std::array<unsigned char, 32> digest{};
  if (!works || !source.eof() || EVP_DigestFinal_ex(context.get(), digest.data(), nullptr) != 1) refuse(path_);
  std::string spelled;
  for (const unsigned char byte : digest) spelled += {hex_digits[byte >> 4], hex_digits[byte & 15]};
  return spelled;
}

void PartialBlob::finish() {
  if (!os::sync(file_.get())) refuse(path_);
  file_.reset();
  fs::rename(path_, blob_);
  os::sync_folder(blob_.parent_path());
}

}  // namespace frit::hub
