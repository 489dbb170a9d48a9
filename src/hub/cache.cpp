#include "hub/cache.hpp"

#include <openssl/evp.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <random>
#include <sstream>
#include <thread>
#include <vector>

#include "core/os.hpp"
#include "core/text.hpp"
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

std::string hash_of(const fs::path& path, const EVP_MD* method, std::string_view prefix = {}) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  bool works = context && EVP_DigestInit_ex(context.get(), method, nullptr) == 1 &&
               EVP_DigestUpdate(context.get(), prefix.data(), prefix.size()) == 1;
  std::ifstream source(path, std::ios::binary);
  std::vector<char> buffer(1 << 16);
  while (works && source.read(buffer.data(), std::ssize(buffer)).gcount() > 0)
    works = EVP_DigestUpdate(context.get(), buffer.data(), source.gcount()) == 1;
  std::vector<unsigned char> digest(EVP_MD_size(method));
  if (!works || !source.eof() || EVP_DigestFinal_ex(context.get(), digest.data(), nullptr) != 1) refuse(path);
  std::string spelled;
  for (const unsigned char byte : digest) spelled += {hex_digits[byte >> 4], hex_digits[byte & 15]};
  return spelled;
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

bool RepositoryCache::is_absent(const std::string& commit, const std::string& filename) const {
  std::error_code ignored;
  return fs::is_regular_file(folder_ / ".no_exist" / commit / utf8_path(filename), ignored);
}

void RepositoryCache::mark_absent(const std::string& commit, const std::string& filename) const {
  const fs::path path = folder_ / ".no_exist" / commit / utf8_path(filename);
  std::error_code ignored;  // A cache that is read-only can do without the mark.
  fs::create_directories(path.parent_path(), ignored);
  const std::ofstream mark(path);
}

void RepositoryCache::set_ref(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) == commit) return;
  const fs::path path = folder_ / "refs" / utf8_path(revision);
  fs::create_directories(path.parent_path());
  std::istringstream source(commit);
  replace_file(path, source);
}

PartialBlob::PartialBlob(fs::path blob) : blob_(std::move(blob)) {
  std::random_device entropy;
  path_ = fs::path(blob_) += text(".", entropy(), "-", entropy(), ".incomplete");
  fs::create_directories(blob_.parent_path());
  std::error_code is_gone;
  const std::vector<fs::directory_entry> earlier = attempts();
  const auto longest = std::ranges::max_element(earlier, {}, [&](const auto& each) { return each.file_size(is_gone); });
  if (longest != earlier.end()) {
    // The writer of a recent one may still be at work.
    if (longest->last_write_time(is_gone) < fs::file_time_type::clock::now() - std::chrono::minutes(1)) {
      fs::rename(*longest, path_, is_gone);
    } else {
      fs::copy_file(*longest, path_, is_gone);
    }
  }
  open(fs::exists(path_) ? "r+b" : "wb");
}

std::vector<fs::directory_entry> PartialBlob::attempts() const {
  std::vector<fs::directory_entry> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(blob_.parent_path())) {
    const std::string name = utf8_name(entry.path().filename());
    if (name.starts_with(utf8_name(blob_.filename()) + ".") && name.ends_with(".incomplete")) found.push_back(entry);
  }
  return found;
}

// Not for appending: a writer that wakes up after its file was taken over then puts each byte where it belongs.
void PartialBlob::open(const char* mode) {
  file_.reset();
  file_.reset(os::open(path_.c_str(), mode));
  if (!file_ || std::fseek(file_.get(), 0, SEEK_END) != 0) refuse(path_);
  size_ = static_cast<std::int64_t>(fs::file_size(path_));
}

void PartialBlob::restart() { open("wb"); }

void PartialBlob::append(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size() || std::fflush(file_.get()) != 0)
    refuse(path_);
  size_ += std::ssize(bytes);
}

bool PartialBlob::is_sound() const {
  const std::string name = utf8_name(blob_.filename());
  if (is_hash(name, 64)) return hash_of(path_, EVP_sha256()) == name;
  if (!is_hash(name, 40)) return true;
  // The Hub names small files as git does, and some mirrors by their plain SHA-1.
  return hash_of(path_, EVP_sha1(), text("blob ", size_) + '\0') == name || hash_of(path_, EVP_sha1()) == name;
}

void PartialBlob::discard() {
  file_.reset();
  std::error_code is_gone;
  for (const fs::directory_entry& attempt : attempts()) fs::remove(attempt, is_gone);
}

void PartialBlob::finish() {
  if (!os::sync(file_.get())) refuse(path_);
  file_.reset();
  fs::rename(path_, blob_);
  os::sync_folder(blob_.parent_path());
  discard();
}

}  // namespace frit::hub
