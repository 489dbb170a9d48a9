#include "frit/data/transforms.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "data/dataset.hpp"
#include "data/resample.hpp"
#include "frit/image.hpp"
#include "frit/ops.hpp"
#include "kernel/backend.hpp"
#include "ops/runtime/host.hpp"
#include "random/generator.hpp"

namespace frit::data {
namespace {

// Random numbers on the host. All of them together take one draw from the thread's generator.
class Dice {
 public:
  double uniform(double low = 0, double high = 1) {
    return low + (high - low) * static_cast<double>(mix(seed_, count_++) >> 11) * 0x1p-53;
  }
  std::int64_t up_to(std::int64_t most) { return static_cast<std::int64_t>(mix(seed_, count_++) % (most + 1)); }

 private:
  ops::RandomKey key_ = random::next_key();
  std::uint64_t seed_ = mix(key_.seed, key_.stream);
  std::uint64_t count_ = 0;
};

Size2d size_of(std::string_view op, const Tensor& image) {
  const Shape& shape = ops::node_of(image, op)->shape;
  if (shape.size() < 2 || image.size(-2) == 0 || image.size(-1) == 0)
    fail<ShapeError>(op, ": needs an image [..., height, width] with pixels, not shape ", shape);
  return {image.size(-2), image.size(-1)};
}

bool is_too_large(Size2d size) { return size.height > max_image_pixels / size.width; }

Size2d checked(std::string_view op, Size2d size) {
  if (size.height < 1 || size.width < 1 || is_too_large(size))
    fail<ValueError>(op, ": the size ", Shape{size.height, size.width}, " must have 1 to ", max_image_pixels,
                     " pixels");
  return size;
}

double checked_probability(std::string_view op, double p) {
  if (std::isnan(p) || p < 0 || p > 1) fail<ValueError>(op, ": the probability ", p, " is not between 0 and 1");
  return p;
}

void check_pixel_type(std::string_view op, const Tensor& image) {
  const DType dtype = ops::node_of(image, op)->dtype;
  if (dtype != uint8 && !is_floating(dtype))
    fail<DTypeError>(op, ": needs uint8 or floating-point pixels, not ", dtype);
}

// Halves go to the even side, as with Python's `round`.
std::int64_t rounded(double value) { return std::llrint(value); }

Tensor crop(const Tensor& image, std::int64_t top, std::int64_t left, Size2d size) {
  return image[{ellipsis, Slice{top, top + size.height}, Slice{left, left + size.width}}];
}

Tensor padded(const Tensor& image, PadWidth rows, PadWidth columns) {
  if (rows.after == 0 && columns.after == 0) return image;
  std::vector<PadWidth> widths(image.ndim() - 2);
  widths.insert(widths.end(), {rows, columns});
  return pad(image, widths);
}

Tensor random_part(const Tensor& image, Size2d whole, const RandomResizedCropOptions& options) {
  constexpr int attempts = 10;
  const auto height = static_cast<double>(whole.height);
  const auto width = static_cast<double>(whole.width);
  Dice dice;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const double area = height * width * dice.uniform(options.scale.low, options.scale.high);
    const double ratio = std::exp(dice.uniform(std::log(options.ratio.low), std::log(options.ratio.high)));
    const Size2d part{rounded(std::sqrt(area / ratio)), rounded(std::sqrt(area * ratio))};
    if (part.height < 1 || part.height > whole.height || part.width < 1 || part.width > whole.width) continue;
    const std::int64_t top = dice.up_to(whole.height - part.height);
    return crop(image, top, dice.up_to(whole.width - part.width), part);
  }
  // The largest part in the middle that has allowed proportions.
  const Size2d part{std::max<std::int64_t>(rounded(std::min(height, width / options.ratio.low)), 1),
                    std::max<std::int64_t>(rounded(std::min(width, height * options.ratio.high)), 1)};
  return crop(image, (whole.height - part.height) / 2, (whole.width - part.width) / 2, part);
}

Tensor flip_by_chance(std::string_view op, const Tensor& image, std::int64_t axis, double p) {
  size_of(op, image);
  return Dice().uniform() < p ? flip(image, axis) : image;
}

// There are only 256 values, so a table for each channel replaces the arithmetic.
Tensor normalize_bytes(const Tensor& image, const std::vector<double>& mean, const std::vector<double>& deviation) {
  const ops::HostView source = ops::host_view(image);
  const ops::Blank result(image.shape(), float32);
  const std::int64_t height = image.size(1);
  const std::int64_t width = image.size(2);
  const std::int64_t step = source.strides[2];
  auto* target = reinterpret_cast<float*>(result.data);
  for (std::int64_t c = 0; c < image.size(0); ++c) {
    const auto shift = static_cast<float>(mean[c % mean.size()]);
    const auto scale = static_cast<float>(deviation[c % deviation.size()]);
    std::array<float, 256> table{};
    for (int value = 0; value < 256; ++value) table[value] = (static_cast<float>(value) / 255 - shift) / scale;
    for (std::int64_t y = 0; y < height; ++y, target += width) {
      const std::byte* const row = source.first + c * source.strides[0] + y * source.strides[1];
      for (std::int64_t x = 0; x < width; ++x) target[x] = table[std::to_integer<std::size_t>(row[x * step])];
    }
  }
  return result.tensor;
}

bool is_host_bytes(const Tensor& image) {
  return image.dtype() == uint8 && kernel::is_in_host_memory(image.device()) && image.ndim() == 3 && image.numel() > 0;
}

}  // namespace

Compose::Compose(std::vector<Transform> transforms) : transforms_(std::move(transforms)) {
  if (std::ranges::any_of(transforms_, std::logical_not())) fail<ValueError>("Compose: a transform is empty");
}

Tensor Compose::operator()(const Tensor& image) const {
  Tensor result = image;
  for (const Transform& transform : transforms_) result = transform(result);
  return result;
}

Resize::Resize(std::int64_t shorter_side, const ResizeOptions& options)
    : size_(checked("Resize", shorter_side)), keeps_proportions_(true), options_(options) {}

Resize::Resize(std::int64_t height, std::int64_t width, const ResizeOptions& options)
    : size_(checked("Resize", {height, width})), options_(options) {}

Tensor Resize::operator()(const Tensor& image) const {
  const Size2d own = size_of("Resize", image);
  check_pixel_type("Resize", image);
  const std::int64_t shorter = std::min(own.height, own.width);
  const Size2d size =
      keeps_proportions_ ? Size2d(size_.height * own.height / shorter, size_.width * own.width / shorter) : size_;
  if (is_too_large(size)) {
    fail<ShapeError>("Resize: an image of shape ", image.shape(), " would get ", size.width, " x ", size.height,
                     " pixels; the most is ", max_image_pixels);
  }
  return resample(image, size, options_.interpolation);
}

CenterCrop::CenterCrop(Size2d size) : size_(checked("CenterCrop", size)) {}

Tensor CenterCrop::operator()(const Tensor& image) const {
  const Size2d own = size_of("CenterCrop", image);
  const auto around = [](std::int64_t missing) {
    return missing > 0 ? PadWidth{missing / 2, (missing + 1) / 2} : PadWidth{};
  };
  const auto start = [](std::int64_t spare) { return spare > 0 ? rounded(static_cast<double>(spare) / 2) : 0; };
  return crop(padded(image, around(size_.height - own.height), around(size_.width - own.width)),
              start(own.height - size_.height), start(own.width - size_.width), size_);
}

RandomCrop::RandomCrop(Size2d size, const RandomCropOptions& options)
    : size_(checked("RandomCrop", size)), options_(options) {
  if (options.padding < 0) fail<ValueError>("RandomCrop: the padding ", options.padding, " is negative");
}

Tensor RandomCrop::operator()(const Tensor& image) const {
  size_of("RandomCrop", image);
  const PadWidth border{options_.padding, options_.padding};
  const Tensor whole = padded(image, border, border);
  if (whole.size(-2) < size_.height || whole.size(-1) < size_.width) {
    fail<ShapeError>("RandomCrop: cannot cut ", Shape{size_.height, size_.width}, " out of an image of shape ",
                     whole.shape(), "; resize or pad it first");
  }
  Dice dice;
  const std::int64_t top = dice.up_to(whole.size(-2) - size_.height);
  return crop(whole, top, dice.up_to(whole.size(-1) - size_.width), size_);
}

RandomResizedCrop::RandomResizedCrop(Size2d size, const RandomResizedCropOptions& options)
    : size_(checked("RandomResizedCrop", size)), options_(options) {
  const auto check = [](std::string_view name, RandomResizedCropOptions::Range range, bool low_is_valid) {
    if (!low_is_valid || !(range.low <= range.high) || !std::isfinite(range.high))
      fail<ValueError>("RandomResizedCrop: the ", name, " from ", range.low, " to ", range.high,
                       " is not a positive range");
  };
  check("scale", options.scale, options.scale.low >= 0);
  check("ratio", options.ratio, options.ratio.low > 0);
}

Tensor RandomResizedCrop::operator()(const Tensor& image) const {
  check_pixel_type("RandomResizedCrop", image);
  return resample(random_part(image, size_of("RandomResizedCrop", image), options_), size_, options_.interpolation);
}

RandomHorizontalFlip::RandomHorizontalFlip(double p) : p_(checked_probability("RandomHorizontalFlip", p)) {}

Tensor RandomHorizontalFlip::operator()(const Tensor& image) const {
  return flip_by_chance("RandomHorizontalFlip", image, -1, p_);
}

RandomVerticalFlip::RandomVerticalFlip(double p) : p_(checked_probability("RandomVerticalFlip", p)) {}

Tensor RandomVerticalFlip::operator()(const Tensor& image) const {
  return flip_by_chance("RandomVerticalFlip", image, -2, p_);
}

Tensor ToTensor::operator()(const Tensor& image) const {
  check_pixel_type("ToTensor", image);
  if (is_host_bytes(image)) return normalize_bytes(image, {0}, {1});
  return image.dtype() == uint8 ? image.to(float32) / 255 : image;
}

Normalize::Normalize(std::vector<double> mean, std::vector<double> deviation)
    : mean_(std::move(mean)), deviation_(std::move(deviation)) {
  if (mean_.empty() || deviation_.empty()) fail<ValueError>("Normalize: needs a mean and a deviation");
  for (const double value : deviation_) {
    if (static_cast<float>(value) == 0) fail<ValueError>("Normalize: a deviation is zero");
  }
}

Tensor Normalize::operator()(const Tensor& image) const {
  check_pixel_type("Normalize", image);
  for (const std::int64_t count : {std::ssize(mean_), std::ssize(deviation_)}) {
    if (image.ndim() < 3 || (count != 1 && count != image.size(-3)))
      fail<ShapeError>("Normalize: needs an image [..., ", count, ", height, width], not shape ", image.shape());
  }
  if (is_host_bytes(image)) return normalize_bytes(image, mean_, deviation_);
  const Tensor scaled = ToTensor()(image);
  const auto by_channel = [&](const std::vector<double>& values) {
    return asarray(values, {std::ssize(values), 1, 1}, {scaled.dtype(), scaled.device()});
  };
  return (scaled - by_channel(mean_)) / by_channel(deviation_);
}

}  // namespace frit::data
