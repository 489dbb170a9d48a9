#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "frit/models/text.hpp"

// From images to embeddings and labels. Files are read on several threads and run in batches, so pass as many as you
// have in one call.
namespace frit::models {

/// A file that `read_image` reads, or uint8 [channels, height, width].
using Image = std::variant<std::filesystem::path, Tensor>;

/// Resizes, crops and normalizes as a model's preprocessor_config.json says. It is a `data::Transform`.
class FRIT_LLM_API ImageProcessor {
 public:
  explicit ImageProcessor(const std::string& name, const hub::DownloadOptions& options = {});

  /// One image of a batch of `pixel_values`: float32 [channels, height, width], on the CPU.
  Tensor operator()(const Image& image) const;

 private:
  struct Steps;
  std::shared_ptr<const Steps> steps_;
};

struct ImageOptions {
  std::function<void()> on_batch = {};  ///< Runs before each batch. What it throws ends the call.
};

/// A ViT, DINOv2, ResNet or CLIP model without a head. Copies share the weights, and any number of threads may use one.
class FRIT_LLM_API ImageEmbedder {
 public:
  explicit ImageEmbedder(const std::string& name, const LoadOptions& options = {});

  /// The size of an embedding.
  [[nodiscard]] std::int64_t dimension() const;
  /// Float32 [images, dimension], on the CPU: the class token, a ResNet's pooled features, or CLIP's unit vectors.
  [[nodiscard]] Tensor embed(const std::vector<Image>& images, const ImageOptions& options = {}) const;
  /// CLIP's unit vectors for texts, which can be compared with those for images. Other models raise `ValueError`.
  [[nodiscard]] Tensor embed_texts(const std::vector<std::string>& texts, const ImageOptions& options = {}) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

struct ZeroShotOptions {
  std::vector<std::string> candidate_labels = {};              ///< CLIP needs them, and other models take none.
  std::string hypothesis_template = "This is a photo of {}.";  ///< The text for a label, which replaces the braces.
};

/// An image classification model, or CLIP with labels of your choice. Copies share the weights, and any number of
/// threads may use one.
class FRIT_LLM_API ImageClassifier {
 public:
  explicit ImageClassifier(const std::string& name, const LoadOptions& options = {},
                           const ZeroShotOptions& zero_shot = {});

  [[nodiscard]] const std::vector<std::string>& labels() const;
  /// Float32 [images, labels], on the CPU, as `Classifier::scores` gives them.
  [[nodiscard]] Tensor scores(const std::vector<Image>& images, const ImageOptions& options = {}) const;
  /// Each image's label with the highest score.
  [[nodiscard]] std::vector<Prediction> classify(const std::vector<Image>& images,
                                                 const ImageOptions& options = {}) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace frit::models
