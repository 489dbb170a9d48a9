#pragma once

#include <memory>
#include <string_view>

#include "frit/image.hpp"
#include "io/file.hpp"

namespace frit::io {

// How many of a file's first bytes tell its format.
inline constexpr std::int64_t signature_bytes = 12;

inline bool is_jpeg(std::string_view start) { return start.starts_with("\xFF\xD8\xFF"); }
inline bool is_png(std::string_view start) { return start.starts_with("\x89PNG\r\n\x1A\n"); }
inline bool is_webp(std::string_view start) {
  return start.starts_with("RIFF") && start.size() >= 8 && start.substr(8).starts_with("WEBP");
}
inline bool is_image(std::string_view start) { return is_jpeg(start) || is_png(start) || is_webp(start); }

// Reads up to `signature_bytes`, and goes back to the start.
std::string read_signature(InputFile& file);

struct ImageHeader {
  std::int64_t height = 0;  // As stored, before it is turned.
  std::int64_t width = 0;
  std::string kind;     // Such as "JPEG image, CMYK, progressive".
  int orientation = 1;  // EXIF's, from 1 to 8.
  std::int64_t least_file_bytes = 0;
};

class ImageDecoder {
 public:
  ImageDecoder() = default;
  ImageDecoder(const ImageDecoder&) = delete;
  ImageDecoder& operator=(const ImageDecoder&) = delete;
  virtual ~ImageDecoder() = default;

  virtual ImageHeader read_header() = 0;
  // Writes rows of RGB pixels, or of RGBA ones.
  virtual void decode(std::uint8_t* pixels, bool alpha) = 0;
};

// `file` names the errors, and `bytes` are its contents. Both outlive the decoder.
std::unique_ptr<ImageDecoder> jpeg_decoder(const InputFile& file, std::string_view bytes);
std::unique_ptr<ImageDecoder> png_decoder(const InputFile& file, std::string_view bytes);
std::unique_ptr<ImageDecoder> webp_decoder(const InputFile& file, std::string_view bytes);
inline std::unique_ptr<ImageDecoder> image_decoder(const InputFile& file, std::string_view bytes) {
  return (is_jpeg(bytes) ? jpeg_decoder : is_png(bytes) ? png_decoder : webp_decoder)(file, bytes);
}

// The orientation in EXIF data, or else in XMP data. It is 1 if there is none or the data is damaged, as in viewers.
int orientation_in(std::string_view exif, std::string_view xmp);

}  // namespace frit::io
