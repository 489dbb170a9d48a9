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
  // Of a model that is to generate.
  ModelFiles(const std::string& name, const hub::DownloadOptions& options);

  [[nodiscard]] const StoredAdapter* stored_adapter() const { return adapter ? &*adapter : nullptr; }
  // The base model's, with the class and the labels that the adapter has been trained for.
  [[nodiscard]] Config config() const;
  // The adapter is merged into the weights, so it costs no time.
  [[nodiscard]] std::unique_ptr<Model> load(const LoadOptions& options, const Labels& labels = {}) const;
  [[nodiscard]] std::unique_ptr<Model> load_base(LoadOptions options, const Labels& labels) const;
  void copy_tokenizer(const std::filesystem::path& target) const;
  // For a model that is made of these, copies all that is not weights.
  void copy_small_files(const std::filesystem::path& target) const;

  std::string base_name;
  hub::DownloadOptions download;  // Of the base model.
  std::filesystem::path base;
  std::filesystem::path tokenizer;  // The adapter's folder if that has one, else `base`.
  std::optional<StoredAdapter> adapter;

 private:
  void find(const std::function<std::filesystem::path()>& find_base);
};

}  // namespace frit::models
