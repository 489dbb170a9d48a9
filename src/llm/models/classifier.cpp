#include "core/text.hpp"
#include "llm/models/architectures.hpp"
#include "llm/models/label_loss.hpp"
#include "llm/models/load.hpp"
#include "llm/models/text_batches.hpp"

namespace frit::models {
namespace {

Config classifier_config(const ModelFiles& files) {
  Config config = files.config();
  require_kind(config, Kind::Text);
  if (!config.architecture().ends_with("ForSequenceClassification"))
    config.refuse("architectures", "classifying texts needs a model that was trained for sequence classification");
  return config;
}

}  // namespace

struct Classifier::Parts {
  Parts(const ModelFiles& files, const Config& config, const LoadOptions& options)
      : labels(config.labels()), problem(config), batches(files, options, {}) {}

  std::vector<std::string> labels;
  LabelProblem problem;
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
  const std::vector<llm::Encoding> rows = parts_->batches.encode(texts, options.text_pairs);
  return parts_->batches.run(rows, options.on_batch, std::ssize(labels()), [&](const Output& output, const Tensor&) {
    return parts_->problem.scores(output.logits);
  });
}

std::vector<Prediction> Classifier::classify(const std::vector<std::string>& texts, const TextOptions& options) const {
  return best_of(scores(texts, options), labels());
}

}  // namespace frit::models
