#include <webp/demux.h>

#include <algorithm>

#include "io/image.hpp"

namespace frit::io {
namespace {

// libwebp's decoder of animations also reads still images, and places a first frame on its canvas.
class WebpDecoder final : public ImageDecoder {
 public:
  WebpDecoder(const InputFile& file, std::string_view bytes)
      : file_(file), data_{reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()} {}
  ~WebpDecoder() override {
    WebPAnimDecoderDelete(decoder_);
    WebPDemuxDelete(chunks_);
  }

  ImageHeader read_header() override {
    chunks_ = WebPDemux(&data_);
    require(chunks_ != nullptr);
    return {.height = WebPDemuxGetI(chunks_, WEBP_FF_CANVAS_HEIGHT),
            .width = WebPDemuxGetI(chunks_, WEBP_FF_CANVAS_WIDTH),
            .kind = WebPDemuxGetI(chunks_, WEBP_FF_FRAME_COUNT) > 1 ? "WebP image, animated" : "WebP image",
            .orientation = orientation_in(chunk("EXIF"), chunk("XMP "))};
  }

  void decode(std::uint8_t* pixels, bool alpha) override {
    decoder_ = WebPAnimDecoderNew(&data_, nullptr);
    WebPAnimInfo canvas;
    std::uint8_t* rgba = nullptr;
    int time = 0;
    require(WebPAnimDecoderGetInfo(decoder_, &canvas) != 0 && WebPAnimDecoderGetNext(decoder_, &rgba, &time) != 0);
    for (std::size_t left = std::size_t{canvas.canvas_width} * canvas.canvas_height; left > 0; --left, rgba += 4) {
      pixels = std::copy_n(rgba, 3, pixels);
      if (alpha) *pixels++ = rgba[3];
    }
  }

 private:
  void require(bool holds) const {
    if (!holds) file_.refuse("the WebP is damaged or truncated");
  }

  [[nodiscard]] std::string_view chunk(const char* name) const {
    WebPChunkIterator found;
    if (WebPDemuxGetChunk(chunks_, name, 1, &found) == 0) return {};
    const std::string_view contents(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
    WebPDemuxReleaseChunkIterator(&found);
    return contents;
  }

  const InputFile& file_;
  WebPData data_;
  WebPDemuxer* chunks_ = nullptr;
  WebPAnimDecoder* decoder_ = nullptr;
};

}  // namespace

std::unique_ptr<ImageDecoder> webp_decoder(const InputFile& file, std::string_view bytes) {
  return std::make_unique<WebpDecoder>(file, bytes);
}

}  // namespace frit::io
