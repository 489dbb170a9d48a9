#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <vector>

#include "frit/ops/sizes.hpp"
#include "frit/tensor.hpp"

// Transforms of one image `[..., height, width]`, with torchvision's names and rules. They work on every device, and
// are fastest on uint8 `[channels, height, width]` on the CPU. The random ones follow `manual_seed`, or a loader's
// seed.
namespace frit::data {

/// One of the classes below, or any function.
using Transform = std::function<Tensor(const Tensor&)>;

/// Applies transforms in turn.
class FRIT_API Compose {
 public:
  explicit Compose(std::vector<Transform> transforms);
  Compose(std::initializer_list<Transform> transforms) : Compose(std::vector(transforms)) {}
  Tensor operator()(const Tensor& image) const;

 private:
  std::vector<Transform> transforms_;
};

enum class Interpolation : std::uint8_t { Bilinear, Bicubic };

struct ResizeOptions {
  Interpolation interpolation = Interpolation::Bilinear;
};

/// Scales with antialiasing. For uint8, the result is Pillow's, bit for bit.
class FRIT_API Resize {
 public:
  /// Keeps the proportions.
  explicit Resize(std::int64_t shorter_side, const ResizeOptions& options = {});
  Resize(std::int64_t height, std::int64_t width, const ResizeOptions& options = {});
  Tensor operator()(const Tensor& image) const;

 private:
  Size2d size_;
  bool keeps_proportions_ = false;
  ResizeOptions options_;
};

/// Cuts out the middle. A smaller image is padded with zeros.
class FRIT_API CenterCrop {
 public:
  explicit CenterCrop(Size2d size);
  Tensor operator()(const Tensor& image) const;

 private:
  Size2d size_;
};

struct RandomCropOptions {
  std::int64_t padding = 0;  ///< Zeros that are put on every side first.
};

/// Cuts out a part at a random place.
class FRIT_API RandomCrop {
 public:
  explicit RandomCrop(Size2d size, const RandomCropOptions& options = {});
  Tensor operator()(const Tensor& image) const;

 private:
  Size2d size_;
  RandomCropOptions options_;
};

struct RandomResizedCropOptions {
  struct Range {
    double low;
    double high;
  };

  Range scale = {0.08, 1};           ///< The part's share of the area.
  Range ratio = {3.0 / 4, 4.0 / 3};  ///< Its width over its height.
  Interpolation interpolation = Interpolation::Bilinear;
};

/// Cuts out a part of random area and proportions, and resizes it to `size`.
class FRIT_API RandomResizedCrop {
 public:
  explicit RandomResizedCrop(Size2d size, const RandomResizedCropOptions& options = {});
  Tensor operator()(const Tensor& image) const;

 private:
  Size2d size_;
  RandomResizedCropOptions options_;
};

/// Swaps left and right with probability `p`.
class FRIT_API RandomHorizontalFlip {
 public:
  explicit RandomHorizontalFlip(double p = 0.5);
  Tensor operator()(const Tensor& image) const;

 private:
  double p_;
};

/// Swaps top and bottom with probability `p`.
class FRIT_API RandomVerticalFlip {
 public:
  explicit RandomVerticalFlip(double p = 0.5);
  Tensor operator()(const Tensor& image) const;

 private:
  double p_;
};

/// Turns uint8 into float32 from 0 to 1. Floating-point images stay as they are.
struct FRIT_API ToTensor {
  Tensor operator()(const Tensor& image) const;
};

/// `(ToTensor(image) - mean) / deviation`, with one value for each channel or one for all.
class FRIT_API Normalize {
 public:
  Normalize(std::vector<double> mean, std::vector<double> deviation);
  Tensor operator()(const Tensor& image) const;

 private:
  std::vector<double> mean_;
  std::vector<double> deviation_;
};

}  // namespace frit::data
