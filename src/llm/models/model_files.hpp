#pragma once

#include <filesystem>
#include <optional>

#include "frit/models/model.hpp"
#include "llm/models/peft.hpp"

namespace frit::models {

// What a name stands for: a model, or an adapter together with its base model.
struct ModelFiles {
  using Labels = std::vector<std::string>;

  // Downloads what the cache lacks.
  ModelFiles(const std::string& name, const LoadOptions& options);

  // The base model's, with the class and the labels that the adapter has been trained for.
  [[nodiscard]] Config config() const;
  // The adapter is merged into the weights, so it costs no time.
  [[nodiscard]] std::unique_ptr<Model> load(const LoadOptions& options, const Labels& labels = {}) const;
  [[nodiscard]] std::unique_ptr<Model> load_base(LoadOptions options, const Labels& labels) const;

  std::string base_name;
  hub::DownloadOptions download;  // Of the base model.
  std::filesystem::path base;
  std::filesystem::path tokenizer;  // The adapter's folder if that has one, else `base`.
  std::optional<StoredAdapter> adapter;
};

}  // namespace frit::models
