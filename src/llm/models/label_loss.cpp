#include "llm/models/label_loss.hpp"

#include <algorithm>

#include "frit/ops/loss.hpp"
#include "frit/ops/manipulation.hpp"

namespace frit::models {
namespace {

constexpr std::string_view regression = "regression", single_label = "single_label_classification",
                           multi_label = "multi_label_classification";

}  // namespace

Tensor class_loss(const Tensor& logits, const Tensor& labels, std::int64_t ignored) {
  return cross_entropy(reshape(logits, {-1, logits.size(-1)}), reshape(labels, {-1}), {.ignore_index = ignored});
}

LabelProblem::LabelProblem(const Config& config) : problem_(config.string("problem_type")) {
  if (!problem_.empty() && problem_ != regression && problem_ != single_label && problem_ != multi_label)
    config.refuse("problem_type");
}

Tensor LabelProblem::loss(const Tensor& logits, const Tensor& labels) const {
  if (!labels.defined()) return {};
  const bool has_one_output = logits.size(-1) == 1;
  std::string_view problem = problem_;
  if (problem.empty()) problem = has_one_output ? regression : is_floating(labels.dtype()) ? multi_label : single_label;
  if (problem == single_label) return class_loss(logits, labels);
  const Tensor targets = (has_one_output ? reshape(labels, {-1, 1}) : labels);
  const Tensor numbers = is_floating(targets.dtype()) ? targets : targets.to(float32);
  return problem == regression ? mse_loss(logits, numbers) : binary_cross_entropy_with_logits(logits, numbers);
}

Tensor LabelProblem::scores(const Tensor& logits) const {
  Tensor wide = logits.to(float32);
  if (problem_ == regression) return wide;
  return problem_ == multi_label || logits.size(-1) == 1 ? sigmoid(wide) : softmax(wide);
}

std::vector<Prediction> best_of(const Tensor& scores, const std::vector<std::string>& labels) {
  const std::vector<float> all = scores.to_vector<float>();
  std::vector<Prediction> predictions;
  for (auto row = all.begin(); row != all.end(); row += std::ssize(labels)) {
    const auto best = std::max_element(row, row + std::ssize(labels));
    predictions.push_back({labels[best - row], *best});
  }
  return predictions;
}

}  // namespace frit::models
