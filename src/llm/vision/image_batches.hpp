#pragma once

#include "frit/models/vision.hpp"
#include "llm/models/config.hpp"
#include "llm/models/text_batches.hpp"

namespace frit::models {

// Runs a model over any number of images, and CLIP also over texts.
class ImageBatches {
 public:
  ImageBatches(const std::filesystem::path& folder, const LoadOptions& options);

  [[nodiscard]] Model& model() const { return texts_ ? texts_->model() : *model_; }
  [[nodiscard]] Device device() const { return device_; }
  // Float32 [images, width] on the CPU. `finish` turns a batch's output into its rows.
  [[nodiscard]] Tensor run(const std::vector<Image>& images, const ImageOptions& options, std::int64_t width,
                           const std::function<Tensor(const Output&)>& finish) const;
  // Float32 [texts, width] on the CPU.
  [[nodiscard]] Tensor embed_texts(const std::vector<std::string>& texts, const ImageOptions& options) const;

 private:
  ImageProcessor processor_;
  Device device_;
  DType dtype_;
  std::int64_t text_width_ = 0;
  std::optional<TextBatches> texts_;
  std::unique_ptr<Model> model_;  // Unless `texts_` has it.
};

// Raises unless it is a model of images.
bool is_clip(const Config& config);

}  // namespace frit::models
