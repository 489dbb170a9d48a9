#pragma once

#include "frit/models/model.hpp"
#include "llm/models/config.hpp"

// The two steps of `load`, for those that read more of the folder.
namespace frit::models {

struct StoredAdapter;

// Downloads what the cache lacks, with sentence-transformers' files if the repository has them.
std::filesystem::path folder_of(const std::string& name, const LoadOptions& options);

// The stored config, with the full name of the class to build and its labels.
Config with_options(const Config& stored, const LoadOptions& options, const std::vector<std::string>& labels = {});

std::unique_ptr<Model> load_folder(const std::filesystem::path& folder, const LoadOptions& options,
                                   const std::vector<std::string>& labels = {},
                                   const StoredAdapter* decoder_adapter = nullptr);

// preprocessor_config.json, or the `part` of processor_config.json that newer files have in its place.
Config read_preprocessor_config(const std::filesystem::path& folder, const char* part);

// An entry of sentence-transformers' modules.json.
struct SentenceModule {
  std::string type;  // "Pooling" for that class of sentence-transformers, and the whole name for a foreign one.
  std::string path;
};

// There are none if there is no such file.
std::vector<SentenceModule> read_sentence_modules(const std::filesystem::path& folder);

}  // namespace frit::models
