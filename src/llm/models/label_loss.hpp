#pragma once

#include "frit/models/text.hpp"
#include "llm/models/config.hpp"

namespace frit::models {

// The mean over all axes but the last, which has the classes.
Tensor class_loss(const Tensor& logits, const Tensor& labels, std::int64_t ignored = -100);

// The loss and the scores of a model that classifies whole texts or images, by its `problem_type`.
class LabelProblem {
 public:
  explicit LabelProblem(const Config& config);

  // Undefined without labels. Without a `problem_type`, the labels decide, as in transformers.
  [[nodiscard]] Tensor loss(const Tensor& logits, const Tensor& labels) const;
  // In float32: the softmax, or the sigmoid if there is one label or a row may have several.
  [[nodiscard]] Tensor scores(const Tensor& logits) const;

 private:
  std::string problem_;
};

// Each row's label with the highest score.
std::vector<Prediction> best_of(const Tensor& scores, const std::vector<std::string>& labels);

}  // namespace frit::models
