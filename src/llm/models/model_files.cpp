#include "llm/models/model_files.hpp"

#include "core/text.hpp"
#include "core/utf8.hpp"
#include "frit/llm/model.hpp"
#include "llm/folder.hpp"
#include "llm/models/architectures.hpp"
#include "llm/models/load.hpp"
#include "llm/models/merge.hpp"

namespace frit::models {
namespace {

// The small files that are not the tokenizer's.
constexpr std::array<std::string_view, 2> own_files{"config.json", "generation_config.json"};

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
  find([&] {
    LoadOptions of_base = options;
    of_base.download = download;
    if (adapter && !architecture_for(adapter->config).empty()) of_base.architecture = architecture_for(adapter->config);
    return folder_of(base_name, of_base);
  });
  if (llm::is_file(base / adapter_config_file))
    fail<FileError>(llm::quoted_path(base),
                    " has both weights and an adapter; move the adapter to a folder of its own");
}

ModelFiles::ModelFiles(const std::string& name, const hub::DownloadOptions& options)
    : base_name(name), download(options) {
  find([&] { return llm::resolve(base_name, download); });
}

void ModelFiles::find(const std::function<std::filesystem::path()>& find_base) {
  const std::filesystem::path folder = utf8_path(base_name);
  if (!is_adapter(folder)) {
    tokenizer = base = find_base();
    return;
  }
  const Config& settings = adapter.emplace(folder).config;
  base_name = settings.string("base_model_name_or_path");
  if (base_name.empty()) settings.refuse("base_model_name_or_path", "it must name the base model");
  download.revision = settings.string("revision", download.revision);
  try {
    base = find_base();
  } catch (const FileError& error) {
    settings.refuse("base_model_name_or_path", error.what());
  }
  tokenizer = llm::is_file(folder / "tokenizer.json") ? folder : base;
}

void ModelFiles::copy_tokenizer(const std::filesystem::path& target) const {
  for (const char* name : llm::small_files) {
    if (std::ranges::count(own_files, name) == 0) llm::copy_small_file(tokenizer, target, name);
  }
  llm::copy_small_file(tokenizer, target, "vocab.txt");
}

void ModelFiles::copy_small_files(const std::filesystem::path& target) const {
  copy_tokenizer(target);
  for (const std::string_view name : own_files) llm::copy_small_file(base, target, std::string(name));
}

Config ModelFiles::config() const {
  Config stored(base / "config.json");
  if (!adapter) return stored;
  const std::string own = architecture_for(adapter->config);
  const LoadOptions options{.architecture = own.empty() ? std::nullopt : std::optional(own),
                            .num_labels = label_count(*adapter)};
  return with_options(stored, options, options.num_labels == std::ssize(adapter->labels) ? adapter->labels : Labels());
}

std::unique_ptr<Model> ModelFiles::load_base(LoadOptions options, const Labels& labels) const {
  if (!adapter) return load_folder(base, options, labels);
  const Config own = config();
  if (!options.architecture) options.architecture = own.architecture();
  const bool keeps_labels = labels.empty() && label_count(*adapter) &&
                            options.num_labels.value_or(own.labels().size()) == std::ssize(own.labels());
  return load_folder(base, options, keeps_labels ? own.labels() : labels);
}

std::unique_ptr<Model> ModelFiles::load(const LoadOptions& options, const Labels& labels) const {
  if (!adapter) return load_base(options, labels);
  const Config own = config();
  if (find_architecture(own.architecture(), own).family->decoder_layout != nullptr)
    return load_folder(base, options, {}, stored_adapter());
  std::unique_ptr<Model> model = load_base(options, labels);
  merge(*adapter, own, Config(base / "config.json"), *model);
  return model;
}

std::unique_ptr<Model> load(const std::string& name, const LoadOptions& options) {
  return ModelFiles(name, options).load(options);
}

}  // namespace frit::models
