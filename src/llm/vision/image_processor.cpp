#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "frit/data/transforms.hpp"
#include "frit/image.hpp"
#include "frit/models/vision.hpp"
#include "frit/ops/manipulation.hpp"
#include "llm/models/architectures.hpp"
#include "llm/models/load.hpp"

namespace frit::models {
namespace {

constexpr std::int64_t bilinear = 2, bicubic = 3;  // Pillow's numbers.
constexpr std::int64_t longest_side = 1 << 14;

// The defaults of one of transformers' processors.
struct Style {
  std::string_view name;
  std::string_view model_type;  // Of the models whose files need not name it.
  std::int64_t size;
  bool keeps_proportions;  // A lone number for the size is the shorter side.
  bool crops;
  std::int64_t resample;
  bool has_openai_statistics;
};

constexpr std::array<Style, 5> styles{{{"ViT", "vit", 224, false, false, bilinear, false},
                                       {"DeiT", "deit", 256, false, true, bicubic, false},
                                       {"Bit", "dinov2", 224, true, true, bicubic, true},
                                       {"CLIP", "clip", 224, true, true, bicubic, true},
                                       {"ConvNext", "resnet", 384, true, false, bicubic, false}}};

Style style_in(const Config& config, const std::string& model_type) {
  const char* const setting = config.has("image_processor_type") ? "image_processor_type" : "feature_extractor_type";
  const std::string name = config.string(setting);
  const auto style = std::ranges::find_if(styles, [&](const Style& one) {
    if (name.empty()) return one.model_type == model_type;
    return name.starts_with(text(one.name, "ImageProcessor")) || name == text(one.name, "FeatureExtractor");
  });
  if (style == styles.end()) config.refuse(setting);
  return *style;
}

// A width of 0 makes the height the shorter side.
Size2d size_at(const Config& config, const char* name, std::int64_t otherwise, bool keeps_proportions) {
  if (!config.is_part(name)) {
    const std::vector<std::int64_t> sides = config.integers(name, {otherwise}, 1, longest_side);
    if (sides.empty() || sides.size() > 2) config.refuse(name, "it must be one number or two");
    return {sides.front(), keeps_proportions && sides.size() == 1 ? 0 : sides.back()};
  }
  const Config size = config.part(name);
  for (const char* limit : {"longest_edge", "max_height", "max_width"}) size.refuse_if_set(limit);
  if (size.has("shortest_edge")) return {size.integer("shortest_edge", 0, 1, longest_side), 0};
  return {size.integer("height", 0, 1, longest_side), size.integer("width", 0, 1, longest_side)};
}

// transformers rounds the margin down, where torchvision rounds it to even.
data::Transform center_crop(Size2d size) {
  return [size](const Tensor& image) {
    const auto middle = [&](std::int64_t axis, std::int64_t side) {
      const std::int64_t margin = std::max<std::int64_t>(image.size(axis) - side, 0) / 2;
      return Slice{margin, margin + side};
    };
    return data::CenterCrop(size)(image[{Slice{}, middle(1, size.height), middle(2, size.width)}]);
  };
}

void add_resizing(std::vector<data::Transform>& steps, const Config& config, const Style& style) {
  const std::int64_t filter = config.integer("resample", style.resample, 0);
  if (filter != bilinear && filter != bicubic) config.refuse("resample", "frit has 2 (bilinear) and 3 (bicubic)");
  const data::ResizeOptions options{filter == bicubic ? data::Interpolation::Bicubic : data::Interpolation::Bilinear};
  const auto [height, width] = size_at(config, "size", style.size, style.keeps_proportions);
  if (style.name != "ConvNext" || width != 0) {
    steps.emplace_back(width == 0 ? data::Resize(height, options) : data::Resize(height, width, options));
  } else if (height >= style.size) {
    steps.emplace_back(data::Resize(height, height, options));
  } else {
    const double kept = config.fraction("crop_pct", 0.875);
    if (kept < 0.1) config.refuse("crop_pct", "it must be at least 0.1");
    steps.emplace_back(data::Resize(static_cast<std::int64_t>(static_cast<double>(height) / kept), options));
    steps.push_back(center_crop(height));
  }
}

data::Normalize normalization_in(const Config& config, const Style& style, std::size_t channels) {
  const auto statistic = [&](const char* name, const std::vector<double>& of_openai, double unchanged) {
    std::vector<double> values{unchanged};
    if (config.flag("do_normalize", true))
      values = config.numbers(name, style.has_openai_statistics ? of_openai : std::vector{0.5});
    if (values.size() != 1 && values.size() != channels) config.refuse(name, "it must have a number for each channel");
    const double factor = config.flag("do_rescale", true) ? config.fraction("rescale_factor", 1.0 / 255) : 1;
    if (factor == 0) config.refuse("rescale_factor", "it must be above 0");
    for (double& value : values) value /= 255 * factor;  // `Normalize` divides the pixels by 255.
    return values;
  };
  return {statistic("image_mean", {0.48145466, 0.4578275, 0.40821073}, 0),
          statistic("image_std", {0.26862954, 0.26130258, 0.27577711}, 1)};
}

}  // namespace

struct ImageProcessor::Steps {
  std::int64_t channels;
  data::Compose transforms;
};

ImageProcessor::ImageProcessor(const std::string& name, const hub::DownloadOptions& options) {
  const std::filesystem::path folder = folder_of(name, {.architecture = "AutoModel", .download = options});
  const Config model(folder / "config.json");
  require_kind(model, Kind::Image);
  const Config config = read_preprocessor_config(folder, "image_processor");
  const std::int64_t channels = model.integer("num_channels", 3);
  const Style style = style_in(config, model.string("model_type"));
  for (const char* setting : {"do_pad", "use_square_size"}) config.refuse_if_set(setting);
  std::vector<data::Transform> steps;
  if (config.flag("do_resize", true)) add_resizing(steps, config, style);
  if (config.flag("do_center_crop", style.crops)) {
    const Size2d size = size_at(config, "crop_size", 224, false);
    if (size.width == 0) config.refuse("crop_size", "it must have a height and a width");
    steps.push_back(center_crop(size));
  }
  steps.emplace_back(normalization_in(config, style, channels));
  steps_ = std::make_shared<const Steps>(Steps{channels, data::Compose(std::move(steps))});
}

Tensor ImageProcessor::operator()(const Image& image) const {
  const std::int64_t channels = steps_->channels;
  const auto* const file = std::get_if<std::filesystem::path>(&image);
  const ImageMode mode = channels == 1 ? ImageMode::Gray : channels == 4 ? ImageMode::Rgba : ImageMode::Rgb;
  const Tensor pixels = file != nullptr ? read_image(*file, {mode}) : std::get<Tensor>(image);
  if (pixels.dtype() != uint8 || pixels.ndim() != 3 || pixels.size(0) != channels) {
    fail<ValueError>("ImageProcessor: an image must be uint8 [", channels, ", height, width], not ", pixels.dtype(),
                     " ", pixels.shape());
  }
  return steps_->transforms(pixels.to(Device()));
}

}  // namespace frit::models
