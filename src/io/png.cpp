#include <png.h>
#include <zlib.h>

#include <array>
#include <charconv>
#include <optional>

#include "io/error_jump.hpp"
#include "io/image.hpp"

namespace frit::io {
namespace {

// What follows the next zero byte.
std::string_view past_zero(std::string_view bytes) {
  return bytes.substr(std::min(bytes.find('\0'), bytes.size() - 1) + 1);
}

// The start of the text in a tEXt, zTXt or iTXt chunk. An orientation lies near the start.
std::string text_of(std::string_view type, std::string_view contents) {
  constexpr std::size_t most_bytes = 1 << 18;
  contents = past_zero(contents);
  if (type == "tEXt" || contents.size() < 2) return std::string(contents);
  const bool is_packed = type == "zTXt" || contents[0] != 0;
  contents = type == "zTXt" ? contents.substr(1) : past_zero(past_zero(contents.substr(2)));
  if (!is_packed) return std::string(contents);
  std::string unpacked(most_bytes, '\0');
  uLongf size = most_bytes;
  uncompress(reinterpret_cast<Bytef*>(unpacked.data()), &size, reinterpret_cast<const Bytef*>(contents.data()),
             contents.size());
  return unpacked.substr(0, size);
}

// ImageMagick and GIMP write a profile as lines: an empty one, its name, its length, and hexadecimal digits.
std::string bytes_of_profile(std::string profile) {
  for (int line = 0; line < 3; ++line) profile.erase(0, profile.find('\n') + 1);
  std::erase(profile, '\n');
  std::string bytes;
  for (std::size_t at = 0; at + 2 <= profile.size(); at += 2) {
    unsigned char byte = 0;
    std::from_chars(profile.data() + at, profile.data() + at + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

// libpng would find the chunks behind the pixels only by decoding them.
int orientation_of(std::string_view bytes) {
  constexpr std::size_t frame = 12;  // A length, the type, and after the contents a checksum.
  std::string_view exif;
  std::optional<std::string> profile;
  std::optional<std::string> xmp;
  for (bytes.remove_prefix(8); bytes.size() >= frame;) {
    const std::size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(bytes.data()));
    if (length > bytes.size() - frame) break;
    const std::string_view type = bytes.substr(4, 4);
    const std::string_view contents = bytes.substr(8, length);
    if (type == "eXIf" && exif.empty()) exif = contents;
    if (type == "tEXt" || type == "zTXt" || type == "iTXt") {
      const std::string_view key = contents.substr(0, contents.find('\0'));
      if (!profile && (key == "Raw profile type exif" || key == "Raw profile type APP1"))
        profile = bytes_of_profile(text_of(type, contents));
      if (!xmp && key == "XML:com.adobe.xmp") xmp = text_of(type, contents);
    }
    bytes.remove_prefix(length + frame);
  }
  return orientation_in(exif.empty() && profile ? *profile : exif, xmp.value_or(""));
}

class PngDecoder final : public ImageDecoder {
 public:
  PngDecoder(const InputFile& file, std::string_view bytes) : file_(file), bytes_(bytes), unread_(bytes) {}
  ~PngDecoder() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  ImageHeader read_header() override {
    guarded([&] {
      png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, give_up, [](png_structp, png_const_charp) {});
      info_ = png_create_info_struct(png_);
      if (info_ == nullptr) return;
      png_set_read_fn(png_, this, read_bytes);
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);  // Text and profiles are not unpacked.
      png_read_info(png_, info_);
    });
    if (info_ == nullptr) file_.refuse("there is too little memory to decode it");
    constexpr std::array<std::string_view, 7> colours{"grey", "", "RGB", "palette", "grey with alpha", "", "RGBA"};
    const std::int64_t height = png_get_image_height(png_, info_);
    return {
        .height = height,
        .width = png_get_image_width(png_, info_),
        .kind = text("PNG image, ", colours.at(png_get_color_type(png_, info_)), ", ", png_get_bit_depth(png_, info_),
                     "-bit", png_get_interlace_type(png_, info_) != PNG_INTERLACE_NONE ? ", interlaced" : ""),
        .orientation = orientation_of(bytes_),
        // Deflate packs at best 1,032 bytes into one.
        .least_file_bytes = height * static_cast<std::int64_t>(png_get_rowbytes(png_, info_)) / 1032};
  }

  void decode(std::uint8_t* pixels, bool alpha) override {
    guarded([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_gray_to_rgb(png_);
      alpha ? png_set_add_alpha(png_, 0xFFFF, PNG_FILLER_AFTER) : png_set_strip_alpha(png_);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      const std::size_t row_bytes = std::size_t{png_get_image_width(png_, info_)} * (alpha ? 4 : 3);
      if (png_get_rowbytes(png_, info_) != row_bytes) png_error(png_, "its pixels do not convert to RGB");
      for (int pass = 0; pass < passes; ++pass) {
        for (std::size_t row = 0; row < png_get_image_height(png_, info_); ++row)
          png_read_row(png_, pixels + row * row_bytes, nullptr);
      }
    });
  }

 private:
  [[noreturn]] static void give_up(png_structp png, png_const_charp reason) {
    auto& self = *static_cast<PngDecoder*>(png_get_error_ptr(png));
    std::string_view(reason).copy(self.reason_.data(), self.reason_.size() - 1);
    self.escape_.jump();
  }

  static void read_bytes(png_structp png, png_bytep target, std::size_t count) {
    std::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "the file ends too early");
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(target), count));
  }

  template <class Work>
  void guarded(const Work& work) {
    if (escape_.completes(work)) return;
    file_.refuse("the PNG is damaged or truncated: ", reason_.data());
  }

  const InputFile& file_;
  std::string_view bytes_;
  std::string_view unread_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  ErrorJump escape_;
  std::array<char, 200> reason_{};
};

}  // namespace

std::unique_ptr<ImageDecoder> png_decoder(const InputFile& file, std::string_view bytes) {
  return std::make_unique<PngDecoder>(file, bytes);
}

}  // namespace frit::io
