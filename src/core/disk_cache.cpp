// An entry is a file named after its key's hash. It holds the value's checksum, the whole key and the value, so neither
// a collision nor a damaged file can yield a wrong kernel.
#include "core/disk_cache.hpp"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <vector>

#include "core/os.hpp"
#include "core/settings.hpp"
#include "core/stable_hash.hpp"
#include "core/text.hpp"
#include "core/utf8.hpp"

namespace frit::disk_cache {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view extension = ".kernel";
constexpr std::size_t digest_length = 16;
constexpr std::uintmax_t most_bytes = 256 << 20;

// In hexadecimal.
std::string digest(std::string_view bytes) {
  std::uint64_t hash = stable_hash(bytes);
  std::string digits;
  for (; digits.size() < digest_length; hash >>= 4) digits += "0123456789abcdef"[hash & 15];
  return digits;
}

fs::path path_of(std::string_view key) {
  const std::string folder = kernel_cache();
  if (folder.empty()) return {};
  return utf8_path(folder) / text(digest(key), extension);
}

void evict(const fs::path& folder) {
  struct Entry {
    fs::file_time_type used;
    std::uintmax_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code failure;
  for (fs::directory_iterator file(folder, failure); !failure && file != fs::directory_iterator();
       file.increment(failure)) {
    std::error_code gone;
    Entry entry{file->last_write_time(gone), file->file_size(gone), file->path()};
    if (!gone && entry.path.extension() == extension) entries.push_back(std::move(entry));
  }
  std::ranges::sort(entries, std::ranges::greater(), &Entry::used);
  std::uintmax_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > most_bytes) fs::remove(entry.path, failure);
  }
}

}  // namespace

std::optional<std::string> find(std::string_view key) {
  const fs::path path = path_of(key);
  const std::size_t header = digest_length + key.size() + 1;
  std::error_code failure;
  const std::uintmax_t bytes = fs::file_size(path, failure);
  if (failure || bytes < header || bytes > most_bytes) return std::nullopt;
  std::string contents(bytes, '\0');
  std::ifstream(path, std::ios::binary).read(contents.data(), std::ssize(contents));
  std::string value = contents.substr(header);
  if (!contents.starts_with(text(digest(value), key, "\n"))) return std::nullopt;
  fs::last_write_time(path, fs::file_time_type::clock::now(), failure);
  return value;
}

void insert(std::string_view key, std::string_view value) {
  constexpr std::int64_t inserts_between_evictions = 256;
  static std::atomic<std::int64_t> inserts = 0;
  const fs::path path = path_of(key);
  if (path.empty()) return;
  const std::int64_t number = inserts++;
  std::error_code failure;
  fs::create_directories(path.parent_path(), failure);
  const fs::path temporary = fs::path(path).replace_extension(text(os::process_id(), "-", number, extension));
  std::ofstream file(temporary, std::ios::binary);
  file << digest(value) << key << '\n' << value;
  file.close();
  if (file) fs::rename(temporary, path, failure);
  if (!file || failure) fs::remove(temporary, failure);
  if (number % inserts_between_evictions == 0) evict(path.parent_path());
}

}  // namespace frit::disk_cache
