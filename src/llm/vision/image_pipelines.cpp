// `ImageEmbedder` and `ImageClassifier`.
#include "core/text.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/ops/functional.hpp"
#include "frit/ops/manipulation.hpp"
#include "llm/models/label_loss.hpp"
#include "llm/models/load.hpp"
#include "llm/vision/image_batches.hpp"

namespace frit::models {
namespace {

namespace fs = std::filesystem;

std::int64_t dimension_in(const Config& config) {
  if (is_clip(config)) return config.integer("projection_dim", 512);
  if (config.string("model_type") == "resnet") return config.integers("hidden_sizes", {2048}).back();
  return config.integer("hidden_size", 768);
}

Tensor embedding_in(const Output& output) {
  if (output.image_embeds.defined()) return output.image_embeds;
  if (output.last_hidden_state.ndim() == 4) return flatten(output.pooler_output, 1);
  return output.last_hidden_state[{Slice{}, 0}];
}

std::vector<std::string> labels_for(const Config& config, const ZeroShotOptions& zero_shot) {
  if (is_clip(config)) {
    if (zero_shot.candidate_labels.size() < 2)
      fail<ValueError>("ImageClassifier: CLIP has no labels of its own; give it at least two candidate labels");
    return zero_shot.candidate_labels;
  }
  if (!config.architecture().ends_with("ForImageClassification"))
    config.refuse("architectures", "classifying images needs CLIP, or a model that was trained for it");
  if (!zero_shot.candidate_labels.empty())
    fail<ValueError>("ImageClassifier: ", config.architecture(), " has its own labels; only CLIP takes candidates");
  return config.labels();
}

std::vector<std::string> hypotheses_of(const ZeroShotOptions& zero_shot) {
  const std::size_t at = zero_shot.hypothesis_template.find("{}");
  if (at == std::string::npos) fail<ValueError>("ImageClassifier: the template needs {} where a label goes");
  std::vector<std::string> texts = zero_shot.candidate_labels;
  for (std::string& label : texts) label = std::string(zero_shot.hypothesis_template).replace(at, 2, label);
  return texts;
}

}  // namespace

struct ImageEmbedder::Parts {
  Parts(const fs::path& folder, const LoadOptions& options)
      : batches(folder, options), dimension(dimension_in(Config(folder / "config.json"))) {}

  ImageBatches batches;
  std::int64_t dimension;
};

ImageEmbedder::ImageEmbedder(const std::string& name, const LoadOptions& options) {
  if (options.architecture || options.num_labels)
    fail<ValueError>("ImageEmbedder: it always loads the base model, so it takes neither architecture nor num_labels");
  LoadOptions of_base = options;
  of_base.architecture = "AutoModel";
  parts_ = std::make_shared<const Parts>(folder_of(name, of_base), of_base);
}

std::int64_t ImageEmbedder::dimension() const { return parts_->dimension; }

Tensor ImageEmbedder::embed(const std::vector<Image>& images, const ImageOptions& options) const {
  return parts_->batches.run(images, options, dimension(), embedding_in);
}

Tensor ImageEmbedder::embed_texts(const std::vector<std::string>& texts, const ImageOptions& options) const {
  return parts_->batches.embed_texts(texts, options);
}

struct ImageClassifier::Parts {
  Parts(const fs::path& folder, const Config& config, const LoadOptions& options, const ZeroShotOptions& zero_shot)
      : labels(labels_for(config, zero_shot)), problem(config), batches(folder, options) {
    if (!is_clip(config)) return;
    const Tensor scale = exp(batches.model().state_dict().at("logit_scale").to(float32));
    label_weights = batches.embed_texts(hypotheses_of(zero_shot), {}).to(batches.device()) * scale;
  }

  std::vector<std::string> labels;
  LabelProblem problem;
  ImageBatches batches;
  Tensor label_weights;  // CLIP's output layer.
};

ImageClassifier::ImageClassifier(const std::string& name, const LoadOptions& options,
                                 const ZeroShotOptions& zero_shot) {
  if (options.architecture || options.num_labels)
    fail<ValueError>("ImageClassifier: it needs the stored head, so it takes neither architecture nor num_labels");
  const fs::path folder = folder_of(name, options);
  parts_ = std::make_shared<const Parts>(folder, Config(folder / "config.json"), options, zero_shot);
}

const std::vector<std::string>& ImageClassifier::labels() const { return parts_->labels; }

Tensor ImageClassifier::scores(const std::vector<Image>& images, const ImageOptions& options) const {
  return parts_->batches.run(images, options, std::ssize(labels()), [&](const Output& output) {
    const Tensor& weights = parts_->label_weights;
    return parts_->problem.scores(weights.defined() ? linear(output.image_embeds.to(float32), weights) : output.logits);
  });
}

std::vector<Prediction> ImageClassifier::classify(const std::vector<Image>& images, const ImageOptions& options) const {
  return best_of(scores(images, options), labels());
}

}  // namespace frit::models
