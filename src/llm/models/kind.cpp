#include "core/utf8.hpp"
#include "frit/models/text.hpp"
#include "llm/models/architectures.hpp"

namespace frit::models {
namespace {

std::filesystem::path config_of(const std::string& name, const hub::DownloadOptions& options) {
  if (std::error_code ignored; std::filesystem::exists(utf8_path(name), ignored))
    return utf8_path(name) / "config.json";
  hub::DownloadOptions quiet = options;
  quiet.progress = false;
  // The cache is asked first, since it must not move on to a commit whose weights it lacks.
  quiet.local_files_only = true;
  try {
    return hub::download(name, "config.json", quiet);
  } catch (const hub::NotCached&) {
    quiet.local_files_only = options.local_files_only;
    return hub::download(name, "config.json", quiet);
  }
}

const Family* family_of(const std::string& name, const hub::DownloadOptions& options) try {
  return find_family(Config(config_of(name, options)));
} catch (const Error&) {
  return nullptr;  // Loading it says what is wrong.
}

}  // namespace

Kind kind_of(const std::string& name, const hub::DownloadOptions& options) {
  const Family* const family = family_of(name, options);
  return family != nullptr ? family->kind : Kind::Text;
}

bool is_text_encoder(const std::string& name, const hub::DownloadOptions& options) {
  const Family* const family = family_of(name, options);
  return family != nullptr && family->kind == Kind::Text && family->decoder_layout == nullptr;
}

}  // namespace frit::models
