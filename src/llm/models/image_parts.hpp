#pragma once

#include <array>

#include "frit/ops/sizes.hpp"
#include "llm/models/architectures.hpp"

// What the models of images share.
namespace frit::models {

inline constexpr std::array<std::string_view, 2> image_tasks{base_task, "ForImageClassification"};

class ImageModel : public Model {
 public:
  [[nodiscard]] std::int64_t max_length() const final { return 0; }
  [[nodiscard]] std::string_view main_input_name() const final { return "pixel_values"; }

 protected:
  ImageModel(std::string architecture, const Config& config)
      : Model(std::move(architecture), config.json()), channels_(config.integer("num_channels", 3)) {}

  // The checked `pixel_values` of a model without a head.
  [[nodiscard]] const Tensor& pixels_in(const Inputs& inputs) const;

 private:
  std::int64_t channels_;
};

enum class PatchStyle : std::uint8_t { Vit, Dinov2, Clip };

// From images to a class token and a token for each patch, with their positions. Only DINOv2's takes any size.
std::unique_ptr<Block> patch_embeddings(const Config& config, PatchStyle style, std::int64_t default_patch);

struct ImageHead {
  std::string_view name = "classifier";
  std::int64_t features;
  Tensor (*summarize)(const Output& encoded);  // Gives [batch, features].
};

// `base` itself for the base task, and otherwise a classifier over it.
std::unique_ptr<Model> with_image_head(const Config& config, const Family& family, std::string_view task,
                                       std::unique_ptr<Model> base, const ImageHead& head);

}  // namespace frit::models
