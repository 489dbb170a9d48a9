#pragma once

#include "frit/models/finetune.hpp"
#include "llm/models/model_files.hpp"

namespace frit::models {

// The model that is fine-tuned: its files, what is trained of it, and how that is saved.
class Subject {
 public:
  // It reads no weights yet, so that bad data is refused first.
  Subject(const std::string& name, const FinetuneOptions& options);

  [[nodiscard]] const ModelFiles& files() const { return files_; }
  [[nodiscard]] bool is_language_model() const { return is_language_model_; }
  [[nodiscard]] std::int64_t max_length() const { return max_length_; }
  // Those of a classifier that has been trained before.
  [[nodiscard]] std::vector<std::string> known_labels() const;

  void load(const std::vector<std::string>& labels, Device device, DType dtype);
  [[nodiscard]] Model& model() { return *model_; }
  [[nodiscard]] nn::Module& trained() { return adapter_ ? static_cast<nn::Module&>(*adapter_) : *model_; }
  void save(const std::filesystem::path& out) const;

 private:
  const FinetuneOptions& options_;
  std::string name_;
  ModelFiles files_;
  std::string architecture_;
  bool is_language_model_;
  std::int64_t max_length_;
  std::unique_ptr<Model> model_;
  std::optional<Adapter> adapter_;
};

}  // namespace frit::models
