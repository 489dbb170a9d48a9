#include "llm/finetune/run_folder.hpp"

#include "llm/folder.hpp"
#include "llm/json_fields.hpp"

namespace frit::models {

namespace fs = std::filesystem;
using llm::Json;

RunFolder::RunFolder(fs::path path) : path_(std::move(path)), has_checkpoint_(llm::is_file(checkpoint())) {
  std::error_code error;
  if (path_.empty()) fail<ValueError>("finetune: it needs a folder for the result");
  if (!fs::exists(path_, error) || llm::is_file(settings_file())) return;
  if (!fs::is_directory(path_, error) || !fs::is_empty(path_, error))
    fail<FileError>("finetune: ", llm::quoted_path(path_), " holds something other than an unfinished run; name a new ",
                    "or empty folder");
}

Config RunFolder::resume(const Json& settings) const {
  Config stored(settings_file());
  const Json before = Json::parse(stored.json());
  for (const auto& [name, value] : settings.items()) {
    if (llm::member(before, name.c_str()) == value) continue;
    fail<ValueError>("finetune: ", llm::quoted_path(path_), " holds an unfinished run whose ", name, " was ",
                     llm::member(before, name.c_str()).dump(-1, ' ', true), ", not ", value.dump(-1, ' ', true),
                     "; repeat its settings to go on, or name another folder");
  }
  return stored;
}

void RunFolder::begin(const Json& settings) const { llm::write_json(settings_file(), settings); }

// The settings go first. Without them the folder counts as finished, so no run can write over the result.
void RunFolder::finish() const {
  std::error_code ignored;
  fs::remove(settings_file(), ignored);
  fs::remove(checkpoint(), ignored);
  fs::remove_all(checkpoint() += ".pieces", ignored);
}

}  // namespace frit::models
