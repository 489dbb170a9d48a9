#pragma once

#include <cstdint>
#include <filesystem>

#include "frit/tensor.hpp"

namespace frit {

/// The most pixels that an image may have, when it is read or resized.
inline constexpr std::int64_t max_image_pixels = std::int64_t{1} << 28;

enum class ImageMode : std::uint8_t { Rgb, Gray, Rgba };

struct ReadImageOptions {
  ImageMode mode = ImageMode::Rgb;
  bool apply_exif_orientation = true;  ///< Turns a photo upright.
};

/// Reads a JPEG, PNG or WebP file, whatever its name, as uint8 `[channels, height, width]` on the CPU.
FRIT_API Tensor read_image(const std::filesystem::path& path, const ReadImageOptions& options = {});

}  // namespace frit
