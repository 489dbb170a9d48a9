#pragma once

#include "frit/llm/tokenizer.hpp"
#include "frit/models/text.hpp"
#include "llm/models/model_files.hpp"
#include "llm/tokenizer/post_processor.hpp"

namespace frit::models {

// Runs a model over any number of texts. They are sorted by length, and each batch has one of a few shapes, so little
// time goes into padding or into building plans.
class TextBatches {
 public:
  // Turns a batch's output and its attention mask into [rows, width].
  using Finish = std::function<Tensor(const Output& output, const Tensor& mask)>;

  // Without `max_length`, the tokenizer's limit counts. The model's always does.
  TextBatches(const ModelFiles& files, const LoadOptions& options, std::optional<std::int64_t> max_length);

  [[nodiscard]] Model& model() const { return *model_; }
  [[nodiscard]] std::int64_t max_length() const { return max_length_; }
  [[nodiscard]] const llm::Tokenizer& tokenizer() const { return tokenizer_; }
  [[nodiscard]] std::vector<llm::Encoding> encode(const std::vector<std::string>& texts,
                                                  const std::vector<std::string>& pairs) const;
  // Float32 [texts, width] on the CPU, in the order of the texts.
  [[nodiscard]] Tensor run(const std::vector<llm::Encoding>& encodings, const std::function<void()>& on_batch,
                           std::int64_t width, const Finish& finish) const;

 private:
  llm::Tokenizer tokenizer_;
  std::unique_ptr<Model> model_;
  Device device_;
  std::int64_t max_length_;
};

}  // namespace frit::models
