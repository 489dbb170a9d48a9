#include "io/image.hpp"

#include <algorithm>
#include <optional>

#include "frit/ops/manipulation.hpp"
#include "ops/runtime/host.hpp"

namespace frit {
namespace {

// The name of an image format that frit does not read, or nothing.
std::string_view other_format(std::string_view start) {
  const auto has = [&](std::size_t at, std::string_view mark) {
    return start.size() >= at && start.substr(at).starts_with(mark);
  };
  if (has(4, "ftyp")) return "HEIC, AVIF or video";
  if (has(0, "GIF8")) return "GIF";
  if (has(0, "BM")) return "BMP";
  if (has(0, "II*") || has(0, {"MM\0*", 4})) return "TIFF";
  return {};
}

// ITU-R 601's weights, in 16 bits.
Tensor to_gray(const ops::Blank& rgb) {
  const ops::Blank gray({rgb.tensor.size(0), rgb.tensor.size(1), 1}, uint8);
  const auto* pixel = reinterpret_cast<const std::uint8_t*>(rgb.data);
  for (std::int64_t i = 0, count = gray.tensor.numel(); i < count; ++i, pixel += 3)
    gray.data[i] = static_cast<std::byte>((19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 0x8000) >> 16);
  return gray.tensor;
}

Tensor upright(Tensor image, int orientation) {
  if (orientation > 4) image = transpose(image);
  const int mirrors = (orientation - 1) % 4;
  if (mirrors == 1 || mirrors == 2) image = flip(image, -1);
  return mirrors >= 2 ? flip(image, -2) : image;
}

// EXIF data is a TIFF file: a byte order, 42, and the place of a counted list of 12-byte entries.
std::optional<int> exif_orientation(std::string_view exif) {
  if (exif.starts_with("Exif") && exif.size() >= 6) exif.remove_prefix(6);
  const bool big_endian = exif.starts_with("MM");
  if (!big_endian && !exif.starts_with("II")) return std::nullopt;
  const auto number = [&](std::uint64_t at, std::uint64_t size) {
    std::uint64_t value = 0;
    for (std::uint64_t i = 0; i < size && at + size <= exif.size(); ++i)
      value = value << 8 | static_cast<unsigned char>(exif[at + (big_endian ? i : size - 1 - i)]);
    return value;
  };
  constexpr std::uint64_t orientation_tag = 0x0112;
  constexpr std::uint64_t long_type = 4;
  const std::uint64_t list = number(4, 4);
  for (std::uint64_t entry = list + 2, left = number(list, 2); left > 0; --left, entry += 12) {
    if (number(entry, 2) != orientation_tag) continue;
    const std::uint64_t value = number(entry + 8, number(entry + 2, 2) == long_type ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return std::nullopt;
}

int xmp_orientation(std::string_view xmp) {
  for (const std::string_view start : {"tiff:Orientation=\"", "tiff:Orientation='", "<tiff:Orientation>"}) {
    const std::size_t at = xmp.find(start);
    const char digit = at != std::string_view::npos && at + start.size() < xmp.size() ? xmp[at + start.size()] : '0';
    if (digit >= '1' && digit <= '8') return digit - '0';
  }
  return 1;
}

}  // namespace

std::string io::read_signature(InputFile& file) {
  std::string start(std::min(file.size(), signature_bytes), '\0');
  file.read(start.data(), std::ssize(start));
  file.seek(0);
  return start;
}

int io::orientation_in(std::string_view exif, std::string_view xmp) {
  return exif_orientation(exif).value_or(xmp_orientation(xmp));
}

Tensor read_image(const std::filesystem::path& path, const ReadImageOptions& options) {
  io::InputFile file("read_image", path);
  std::string bytes = io::read_signature(file);
  if (bytes.empty()) file.refuse("the file is empty");
  if (const std::string_view format = other_format(bytes); !format.empty())
    file.refuse("it is a ", format, " file; convert it to JPEG, PNG or WebP");
  if (!io::is_image(bytes)) file.refuse("it is not a JPEG, PNG or WebP image");
  bytes.resize(file.size());
  file.read(bytes.data(), file.size());

  const std::unique_ptr<io::ImageDecoder> decoder = io::image_decoder(file, bytes);
  const io::ImageHeader header = decoder->read_header();
  if (header.height * header.width > max_image_pixels)
    file.refuse("it has ", header.width, " x ", header.height, " pixels; the most is ", max_image_pixels);
  if (header.least_file_bytes > file.size())
    file.refuse("there is too little data for ", header.width, " x ", header.height, " pixels; it may be truncated");
  const bool alpha = options.mode == ImageMode::Rgba;
  const ops::Blank pixels({header.height, header.width, alpha ? 4 : 3}, uint8);
  decoder->decode(reinterpret_cast<std::uint8_t*>(pixels.data), alpha);
  // Channels stay last in memory, and turning is a view too, so the next transform reads the pixels where they are.
  const Tensor image = permute_dims(options.mode == ImageMode::Gray ? to_gray(pixels) : pixels.tensor, {2, 0, 1});
  return options.apply_exif_orientation ? upright(image, header.orientation) : image;
}

}  // namespace frit
