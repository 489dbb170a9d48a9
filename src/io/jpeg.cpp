#include <array>
#include <vector>

#include "io/error_jump.hpp"
#include "io/image.hpp"

// It needs <cstdio> first.
#include <jpeglib.h>
// It needs jpeglib.h first.
#include <jerror.h>

namespace frit::io {
namespace {

// Encoders write about ten. Each costs a pass over the image, and may take only a few bytes.
constexpr int max_scans = 500;

class JpegDecoder final : public ImageDecoder {
 public:
  JpegDecoder(const InputFile& file, std::string_view bytes) : file_(file), bytes_(bytes) {
    jpeg_.client_data = this;
    jpeg_.err = jpeg_std_error(&errors_);
    errors_.error_exit = [](j_common_ptr jpeg) { of(jpeg).escape_.jump(); };
    errors_.emit_message = [](j_common_ptr jpeg, int level) {
      if (level < 0 && of(jpeg).loses_pixels(jpeg->err->msg_code)) of(jpeg).escape_.jump();
    };
    progress_.progress_monitor = [](j_common_ptr jpeg) {
      if (of(jpeg).jpeg_.input_scan_number > max_scans) of(jpeg).escape_.jump();
    };
  }

  ~JpegDecoder() override { jpeg_destroy_decompress(&jpeg_); }

  ImageHeader read_header() override {
    guarded([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes_.data()), bytes_.size());
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&jpeg_, TRUE);
      notices_missing_data_ = jpeg_has_multiple_scans(&jpeg_) == 0 && jpeg_.arith_code == 0;
    });
    const char* const colours = jpeg_.num_components == 1 ? "grey" : "RGB";
    ImageHeader header{.height = jpeg_.image_height,
                       .width = jpeg_.image_width,
                       .kind = text("JPEG image, ", is_cmyk() ? "CMYK" : colours, ", ", jpeg_.data_precision, "-bit",
                                    jpeg_.progressive_mode != 0 ? ", progressive" : "")};
    // A Huffman code takes at least a bit for each block.
    const jpeg_component_info& first = jpeg_.comp_info[0];
    if (jpeg_.arith_code == 0)
      header.least_file_bytes = std::int64_t{first.width_in_blocks} * first.height_in_blocks / 8;
    std::string_view exif;
    std::string_view xmp;
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view contents(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (exif.empty() && contents.starts_with("Exif")) exif = contents;
      if (contents.starts_with("http://ns.adobe.com/xap/1.0/")) xmp = contents;
    }
    header.orientation = orientation_in(exif, xmp);
    return header;
  }

  void decode(std::uint8_t* pixels, bool alpha) override {
    if (jpeg_.data_precision != 8) file_.refuse("it is a ", jpeg_.data_precision, "-bit JPEG; frit reads 8-bit ones");
    const std::size_t channels = alpha ? 4 : 3;
    std::vector<std::uint8_t> inks(is_cmyk() ? std::size_t{4} * jpeg_.image_width : 0);
    jpeg_.out_color_space = is_cmyk() ? JCS_CMYK : alpha ? JCS_EXT_RGBA : JCS_RGB;
    guarded([&] {
      jpeg_start_decompress(&jpeg_);
      while (jpeg_.output_scanline < jpeg_.output_height) {
        std::uint8_t* const row = pixels + channels * jpeg_.output_width * jpeg_.output_scanline;
        std::uint8_t* target = inks.empty() ? row : inks.data();
        jpeg_read_scanlines(&jpeg_, &target, 1);
        mix_inks(inks, row, channels);
      }
    });
  }

 private:
  static JpegDecoder& of(j_common_ptr jpeg) { return *static_cast<JpegDecoder*>(jpeg->client_data); }

  // Files hold CMYK inverted, as Photoshop writes it, so each value is the light that an ink lets through.
  static void mix_inks(const std::vector<std::uint8_t>& inks, std::uint8_t* pixel, std::size_t channels) {
    for (std::size_t at = 0; at < inks.size(); at += 4, pixel += channels) {
      for (std::size_t c = 0; c < channels; ++c) pixel[c] = c < 3 ? (inks[at + c] * inks[at + 3] + 127) / 255 : 255;
    }
  }

  [[nodiscard]] bool is_cmyk() const {
    return jpeg_.jpeg_color_space == JCS_CMYK || jpeg_.jpeg_color_space == JCS_YCCK;
  }

  // libjpeg only warns where it makes pixels up. Its other warnings are for quirks that cameras and editors have.
  [[nodiscard]] bool loses_pixels(int warning) const {
    if (warning == JWRN_JPEG_EOF) return !notices_missing_data_;  // Else only the end marker may be missing.
    return warning != JWRN_EXTRANEOUS_DATA && warning != JWRN_JFIF_MAJOR && warning != JWRN_ADOBE_XFORM &&
           warning != JWRN_NOT_SEQUENTIAL;
  }

  template <class Work>
  void guarded(const Work& work) {
    if (escape_.completes(work)) return;
    if (jpeg_.input_scan_number > max_scans) file_.refuse("it has more than ", max_scans, " progressive scans");
    std::array<char, JMSG_LENGTH_MAX> reason{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), reason.data());
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) file_.refuse("there is too little memory to decode it");
    file_.refuse("the JPEG is damaged or truncated: ", reason.data());
  }

  const InputFile& file_;
  std::string_view bytes_;
  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  ErrorJump escape_;
  bool notices_missing_data_ = false;
};

}  // namespace

std::unique_ptr<ImageDecoder> jpeg_decoder(const InputFile& file, std::string_view bytes) {
  return std::make_unique<JpegDecoder>(file, bytes);
}

}  // namespace frit::io
