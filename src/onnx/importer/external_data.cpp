#include "onnx/importer/external_data.hpp"

#include <algorithm>
#include <charconv>

#include "core/text.hpp"
#include "core/utf8.hpp"
#include "onnx/importer/names.hpp"

namespace frit::onnx::importer {
namespace {

namespace fs = std::filesystem;

std::uint64_t number_at(const std::map<std::string, std::string>& keys, const std::string& key, std::uint64_t usual) {
  const auto found = keys.find(key);
  if (found == keys.end()) return usual;
  const std::string& digits = found->second;
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size())
    fail<FileError>("its external data has the ", key, " ", in_quotes(digits));
  return number;
}

bool is_inside(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
}

}  // namespace

fs::path ExternalData::checked_path(const std::string& location) const {
  const auto refuse = [&](std::string_view why) { fail<FileError>("its external data ", in_quotes(location), why); };
  if (folder_.empty()) refuse(" has no folder, since the model is in memory; give data_folder");
  if (location.empty() || location.find('\0') != std::string::npos || !is_utf8(location)) refuse(" is no file's name");
  const fs::path relative = utf8_path(location).lexically_normal();
  if (relative.has_root_path() || *relative.begin() == "..") refuse(" is outside the model's folder");
  std::error_code error;
  fs::path real = fs::canonical(folder_ / relative, error);
  if (error) refuse(": " + error.message());
  // In Hugging Face's cache, the model and its data are links into one other folder.
  const bool is_beside_model = !model_.empty() && real.parent_path() == fs::canonical(model_, error).parent_path();
  if (!is_beside_model && !is_inside(real, fs::canonical(folder_, error)))
    refuse(" is a link to a file outside the model's folder");
  return real;
}

std::span<const std::byte> ExternalData::find(const std::map<std::string, std::string>& keys, std::uint64_t length) {
  const std::string location = keys.contains("location") ? keys.at("location") : "";
  if (!open_file_ || location != open_location_) {
    open_file_.emplace(text("its external data ", in_quotes(location), ": "), checked_path(location));
    open_location_ = location;
  }
  const std::span<const std::byte> bytes = open_file_->bytes();
  const std::uint64_t offset = number_at(keys, "offset", 0);
  if (number_at(keys, "length", length) != length)
    fail<FileError>("it needs ", length, " bytes, but its external data has the length ", shown(keys.at("length")));
  if (offset > bytes.size() || length > bytes.size() - offset) {
    fail<FileError>("it needs ", length, " bytes from byte ", std::to_string(offset), " of ", in_quotes(location),
                    ", which has only ", bytes.size());
  }
  return bytes.subspan(offset, length);
}

}  // namespace frit::onnx::importer
