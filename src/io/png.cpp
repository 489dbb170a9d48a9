#include <png.h>

#include <array>

#include "io/error_jump.hpp"
#include "io/image.hpp"

namespace frit::io {
namespace {

// The contents of the first chunk of `type`. libpng would find one behind the pixels only by decoding them.
std::string_view find_chunk(std::string_view bytes, std::string_view type) {
  constexpr std::size_t frame = 12;  // A length, the type, and after the contents a checksum.
  for (bytes.remove_prefix(8); bytes.size() >= frame;) {
    const std::size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(bytes.data()));
    if (length > bytes.size() - frame) break;
    if (bytes.substr(4, 4) == type) return bytes.substr(8, length);
    bytes.remove_prefix(length + frame);
  }
  return {};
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
        .orientation = exif_orientation(find_chunk(bytes_, "eXIf")),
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
