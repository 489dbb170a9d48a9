#include "llm/models/model_files.hpp"

#include "core/utf8.hpp"
#include "llm/folder.hpp"
#include "llm/json_fields.hpp"
#include "llm/models/architectures.hpp"
#include "llm/models/load.hpp"
#include "llm/models/merge.hpp"

namespace frit::models {
namespace {

// An adapter for a classifier holds its output layer, and its rows are the labels.
std::optional<std::int64_t> label_count(const StoredAdapter& adapter) {
  for (const char* name : {"classifier.out_proj.weight", "classifier.weight", "score.weight"}) {
    const auto found = adapter.whole.find(name);
    if (found != adapter.whole.end() && found->second.ndim() == 2) return found->second.size(0);
  }
  return std::nullopt;
}

}  // namespace

ModelFiles::ModelFiles(const std::string& name, const LoadOptions& options)
    : base_name(name), download(options.download) {
  if (!is_adapter(utf8_path(name))) {
    tokenizer = base = folder_of(name, options);
    return;
  }
  const Config& settings = adapter.emplace(utf8_path(name)).config;
  base_name = settings.string("base_model_name_or_path");
  if (base_name.empty()) settings.refuse("base_model_name_or_path", "it must name the base model");
  download.revision = settings.string("revision", download.revision);
  LoadOptions of_base{.architecture = options.architecture, .download = download};
  if (const std::string own = architecture_for(settings); !own.empty()) of_base.architecture = own;
  try {
    base = folder_of(base_name, of_base);
  } catch (const FileError& error) {
    settings.refuse("base_model_name_or_path", error.what());
  }
  tokenizer = llm::is_file(utf8_path(name) / "tokenizer.json") ? utf8_path(name) : base;
}

Config ModelFiles::config() const {
  Config stored(base / "config.json");
  if (!adapter) return stored;
  const std::string own = architecture_for(adapter->config);
  const LoadOptions options{.architecture = own.empty() ? std::nullopt : std::optional(own),
                            .num_labels = label_count(*adapter)};
  return with_options(stored, options, adapter->labels);
}

std::unique_ptr<Model> ModelFiles::load_base(LoadOptions options, const Labels& labels) const {
  if (!adapter) return load_folder(base, options, labels);
  const Config own = config();
  if (!options.architecture) options.architecture = own.architecture();
  const bool keeps_labels = labels.empty() && options.architecture->ends_with("Classification") &&
                            options.num_labels.value_or(own.labels().size()) == std::ssize(own.labels());
  return load_folder(base, options, keeps_labels ? own.labels() : labels);
}

std::unique_ptr<Model> ModelFiles::load(const LoadOptions& options, const Labels& labels) const {
  std::unique_ptr<Model> model = load_base(options, labels);
  if (adapter) merge(*adapter, config(), Config(base / "config.json"), *model);
  return model;
}

std::unique_ptr<Model> load(const std::string& name, const LoadOptions& options) {
  return ModelFiles(name, options).load(options);
}

}  // namespace frit::models
