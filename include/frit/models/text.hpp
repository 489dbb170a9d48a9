#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "frit/llm/tokenizer.hpp"
#include "frit/models/model.hpp"

// From texts to embeddings and labels. Texts are sorted by length and run in batches of a few padded sizes, so pass as
// many as you have in one call. A text that is longer than `max_length` tokens loses its end.
namespace frit::models {

struct TextOptions {
  std::vector<std::string> text_pairs = {};  ///< A second text for each row, such as the passage to a question.
  std::function<void()> on_batch = {};       ///< Runs before each batch. What it throws ends the call.
};

/// Whether it is a model of texts that cannot generate, such as BERT. Like `kind_of`, it reads only config.json.
FRIT_LLM_API bool is_text_encoder(const std::string& name, const hub::DownloadOptions& options = {});

/// A sentence-transformers model. Copies share the weights, and any number of threads may use one.
class FRIT_LLM_API Embedder {
 public:
  /// Follows the folder's modules.json. Without one, an embedding is the mean over the text's tokens.
  explicit Embedder(const std::string& name, const LoadOptions& options = {});

  /// As it was given.
  [[nodiscard]] const std::string& name() const;
  /// The size of an embedding.
  [[nodiscard]] std::int64_t dimension() const;
  [[nodiscard]] std::int64_t max_length() const;
  /// Float32 [texts, dimension], on the CPU.
  [[nodiscard]] Tensor embed(const std::vector<std::string>& texts, const TextOptions& options = {}) const;
  /// The tokens that `embed` gives the model for each text, with the special ones.
  [[nodiscard]] std::vector<llm::Tokens> tokenize(const std::vector<std::string>& texts) const;
  /// `embed` for such rows, which have from 1 to `max_length` tokens. They take no `text_pairs`.
  [[nodiscard]] Tensor embed_tokens(const std::vector<llm::Tokens>& rows, const TextOptions& options = {}) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

struct Prediction {
  std::string label;
  float score;
};

/// A sequence classification model with its tokenizer. Copies share the weights, and any number of threads may use one.
class FRIT_LLM_API Classifier {
 public:
  explicit Classifier(const std::string& name, const LoadOptions& options = {});

  [[nodiscard]] const std::vector<std::string>& labels() const;
  [[nodiscard]] std::int64_t max_length() const;
  /// Float32 [texts, labels], on the CPU: the softmax of the logits, or their sigmoid if there is one label or a text
  /// may have several. A regression model's logits stay as they are.
  [[nodiscard]] Tensor scores(const std::vector<std::string>& texts, const TextOptions& options = {}) const;
  /// Each text's label with the highest score.
  [[nodiscard]] std::vector<Prediction> classify(const std::vector<std::string>& texts,
                                                 const TextOptions& options = {}) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace frit::models
