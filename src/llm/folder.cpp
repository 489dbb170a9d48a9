#include "llm/folder.hpp"

#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>

#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "core/utf8.hpp"
#include "frit/llm/model.hpp"
#include "llm/gguf/small_files.hpp"
#include "llm/models/decoders/load.hpp"

namespace frit::llm {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t largest_file = 256 << 20;

bool is_in_gguf(const fs::path& path) {
  const fs::path name = path.filename();
  return (name == "config.json" || name == "generation_config.json" || name == "tokenizer.json" ||
          name == "tokenizer_config.json") &&
         gguf::is_gguf(path.parent_path());
}

nlohmann::json read_from_gguf(const fs::path& path) {
  const fs::path name = path.filename();
  std::vector<gguf::File> parts = gguf::open_parts(path.parent_path());
  if (name == "config.json") return gguf::model_config(parts);
  if (name == "generation_config.json") return gguf::generation_config(parts.front());
  return name == "tokenizer.json" ? gguf::tokenizer(parts.front()) : gguf::tokenizer_config(parts.front());
}

std::set<std::string> shards_in(const fs::path& index) {
  const nlohmann::json contents = read_json_object(index);
  const auto map = contents.find("weight_map");
  if (map == contents.end() || !map->is_object()) fail<FileError>(quoted_path(index), " has no weight_map");
  std::set<std::string> names;
  for (const nlohmann::json& name : *map) {
    if (!name.is_string()) fail<FileError>(quoted_path(index), ": weight_map must hold the names of files");
    names.insert(name.get<std::string>());
  }
  return names;
}

// All the files of the commit that `folder` is named after.
void fetch_commit(const std::string& repository, const fs::path& folder, hub::DownloadOptions options,
                  const Preparation& prepare) {
  const bool shows_progress = std::exchange(options.progress, false);  // Only the weights take long.
  options.revision = utf8_name(folder.filename());
  const auto fetch_if_present = [&](const std::string& name) {
    try {
      hub::download(repository, name, options);
      return true;
    } catch (const hub::MissingFile&) {
      return false;
    }
  };
  prepare(folder, fetch_if_present);
  // The weights come last, so a cache that has them lacks none of the others.
  for (const char* name : small_files) fetch_if_present(name);
  options.progress = shows_progress;
  for (const std::string whole : {"model.safetensors", "pytorch_model.bin"}) {
    if (fetch_if_present(whole)) return;
    const std::string index = whole + ".index.json";
    if (!fetch_if_present(index)) continue;
    for (const std::string& shard : shards_in(folder / index)) hub::download(repository, shard, options);
    return;
  }
  fail<FileError>("load: found neither model.safetensors nor pytorch_model.bin of ", repository,
                  ", whole or in shards; offline, frit has only what is in the cache");
}

// The cache moves on to a new commit only once it has all of it.
fs::path fetch(const std::string& repository, const hub::DownloadOptions& options, const Preparation& prepare) {
  hub::DownloadOptions first = options;
  first.progress = false;
  first.on_found = [&](const fs::path& config) { fetch_commit(repository, config.parent_path(), options, prepare); };
  return hub::download(repository, "config.json", first).parent_path();
}

// The commit that the cache has, after an update has failed.
fs::path fetch_cached(const std::string& repository, const hub::DownloadOptions& options, const Preparation& prepare) {
  hub::DownloadOptions offline = options;
  offline.local_files_only = true;
  fs::path folder = fetch(repository, offline, prepare);
  try {
    // It asks only for files that are neither there nor known to be absent.
    fetch_commit(repository, folder, options, prepare);
  } catch (const hub::ServerError&) {
    throw;
  } catch (const FileError&) {
    return folder;  // Without the Hub, a cache with the weights counts as whole.
  }
  return folder;
}

}  // namespace

std::string quoted_path(const fs::path& path) { return text("'", without_controls(utf8_name(path)), "'"); }

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) || is_in_gguf(path);
}

std::string read_text_file(const fs::path& path) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error) fail<FileError>("cannot read ", quoted_path(path), ": ", error.message());
  if (size > largest_file) fail<FileError>(quoted_path(path), " is larger than ", largest_file >> 20, " MiB");
  std::string contents(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(contents.data(), std::ssize(contents)))
    fail<FileError>("cannot read ", quoted_path(path));
  if (contents.starts_with("\xef\xbb\xbf")) contents.erase(0, 3);
  return contents;
}

nlohmann::json read_json_object(const fs::path& path) {
  if (is_in_gguf(path)) return read_from_gguf(path);
  try {
    nlohmann::json contents = nlohmann::json::parse(read_text_file(path));
    if (!contents.is_object()) fail<FileError>(quoted_path(path), " must hold a JSON object");
    return contents;
  } catch (const nlohmann::json::exception& error) {
    const std::string_view reason = error.what();
    fail<FileError>(quoted_path(path), " is not JSON: ", without_controls(reason.substr(reason.find(' ') + 1, 200)));
  }
}

Tokens read_end_tokens(const fs::path& folder) {
  for (const fs::path& path : {folder / "generation_config.json", folder / "config.json"}) {
    if (!is_file(path)) continue;
    nlohmann::json config = read_json_object(path);
    if (path.filename() == "config.json" && !config.contains("eos_token_id")) {  // The defaults of transformers.
      if (config["model_type"] == "gpt2") return {50256};
      for (const char* type : {"llama", "mistral", "mixtral"}) {
        if (config["model_type"] == type) return {2};
      }
      if (config["model_type"] == "gemma2" || config["model_type"] == "gemma3_text") return {1};
      if (config["model_type"] == "phi3") return {32000};
    }
    const nlohmann::json& given = config["eos_token_id"];
    if (given.is_null()) continue;
    Tokens ids;
    for (const nlohmann::json& id : given) {  // A lone number is a range of one.
      if (!id.is_number_integer() || id > std::numeric_limits<Token>::max())
        fail<FileError>(quoted_path(path), ": eos_token_id must be a token id or a list of them");
      if (id >= 0) ids.push_back(id.get<Token>());
    }
    return ids;
  }
  return {};
}

fs::path resolve(const std::string& name, const hub::DownloadOptions& options) {
  return resolve(name, options,
                 [](const fs::path& folder, const FetchIfPresent&) { models::read_serving_layout(folder); });
}

fs::path resolve(const std::string& name, const hub::DownloadOptions& options, const Preparation& prepare) {
  fs::path path = utf8_path(name);
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    if (!is_file(path / "config.json"))
      fail<FileError>("load: the folder ", quoted_path(path), " has no config.json, so it holds no model");
    return path;
  }
  if (gguf::is_gguf(path)) return path;
  if (fs::exists(path, ignored))
    fail<FileError>("load: ", quoted_path(path),
                    " is a file, but no GGUF file; name the folder with config.json and the weights");
  const bool is_only_a_path = name.empty() || name.ends_with(".gguf") || name.starts_with('.') || name.ends_with('/') ||
                              path.has_root_path() || name.find_first_of("\\~ ") != std::string::npos ||
                              std::ranges::count(name, '/') > 1;
  if (is_only_a_path)
    fail<FileError>("load: there is no ", name.ends_with(".gguf") ? "file " : "folder ", quoted_path(path));
  try {
    return fetch(name, options, prepare);
  } catch (const FileError& error) {
    try {
      return fetch_cached(name, options, prepare);
    } catch (const FileError&) {
      fail<FileError>("load: ", quoted_path(path), " is not a folder, and fetching it failed: ", error.what());
    }
  }
}

}  // namespace frit::llm
