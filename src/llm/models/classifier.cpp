#include <algorithm>

#include "core/text.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/ops/functional.hpp"
#include "llm/models/text_batches.hpp"

namespace frit::models {
namespace {

Config classifier_config(const ModelFiles& files) {
  Config config = files.config();
  if (!config.architecture().ends_with("ForSequenceClassification"))
    config.refuse("architectures", "classifying texts needs a model that was trained for sequence classification");
  return config;
}

}  // namespace

struct Classifier::Parts {
  Parts(const ModelFiles& files, const Config& config, const LoadOptions& options)
      : labels(config.labels()), problem(config.string("problem_type")), batches(files, options, {}) {}

  std::vector<std::string> labels;
  std::string problem;
  TextBatches batches;
};

Classifier::Classifier(const std::string& name, const LoadOptions& options) {
  if (options.architecture || options.num_labels)
    fail<ValueError>("Classifier: it needs the stored head, so it takes neither architecture nor num_labels");
  const ModelFiles files(name, options);
  parts_ = std::make_shared<const Parts>(files, classifier_config(files), options);
}

const std::vector<std::string>& Classifier::labels() const { return parts_->labels; }
std::int64_t Classifier::max_length() const { return parts_->batches.max_length(); }

Tensor Classifier::scores(const std::vector<std::string>& texts, const TextOptions& options) const {
  return parts_->batches.run(texts, options, std::ssize(labels()), [&](const Output& output, const Tensor&) {
    Tensor logits = output.logits.to(float32);
    if (parts_->problem == "regression") return logits;
    return parts_->problem == "multi_label_classification" || labels().size() == 1 ? sigmoid(logits) : softmax(logits);
  });
}

std::vector<Prediction> Classifier::classify(const std::vector<std::string>& texts, const TextOptions& options) const {
  const std::vector<float> all = scores(texts, options).to_vector<float>();
  std::vector<Prediction> predictions;
  for (auto row = all.begin(); row != all.end(); row += std::ssize(labels())) {
    const auto best = std::max_element(row, row + std::ssize(labels()));
    predictions.push_back({labels()[best - row], *best});
  }
  return predictions;
}

}  // namespace frit::models
