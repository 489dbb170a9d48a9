#pragma once

#include <zlib.h>

#include <algorithm>
#include <vector>

#include "io/file.hpp"

namespace frit::io {

// The bytes of a file, unpacked if it is gzip.
class UnpackedFile {
 public:
  explicit UnpackedFile(InputFile& file) : file_(file), packed_(file.peek() == 0x1F) {
    constexpr int gzip_window = 16 + MAX_WBITS;
    if (packed_ && inflateInit2(&stream_, gzip_window) != Z_OK)
      fail<OutOfMemory>("out of memory while unpacking a file");
  }
  UnpackedFile(const UnpackedFile&) = delete;
  UnpackedFile& operator=(const UnpackedFile&) = delete;
  ~UnpackedFile() { inflateEnd(&stream_); }

  // Up to `bytes` more. Memory grows only with what is really there, whatever a header claims.
  std::vector<std::uint8_t> read(std::int64_t bytes) {
    std::vector<std::uint8_t> out;
    for (bool more = true; more && std::ssize(out) < bytes;) {
      const std::int64_t start = std::ssize(out);
      const std::int64_t wanted = std::min(bytes - start, chunk);
      out.resize(start + wanted);
      const std::int64_t got = packed_ ? unpack(out.data() + start, wanted) : copy(out.data() + start, wanted);
      out.resize(start + got);
      more = got == wanted;
    }
    return out;
  }

  // The most that can still come. Deflate packs at best 1,032 bytes into one.
  [[nodiscard]] std::int64_t most_remaining() const {
    return packed_ ? (file_.remaining() + chunk) * 1032 : file_.remaining();
  }

 private:
  static constexpr std::int64_t chunk = 1 << 16;

  std::int64_t copy(std::uint8_t* target, std::int64_t bytes) {
    bytes = std::min(bytes, file_.remaining());
    file_.read(target, bytes);
    return bytes;
  }

  std::int64_t unpack(std::uint8_t* target, std::int64_t bytes) {
    stream_.next_out = target;
    stream_.avail_out = static_cast<uInt>(bytes);
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) {
        stream_.next_in = input_.data();
        stream_.avail_in = static_cast<uInt>(copy(input_.data(), chunk));
      }
      if (at_member_end_ && (stream_.avail_in == 0 || *stream_.next_in == 0)) break;  // Archivers may pad with zeros.
      if (at_member_end_) inflateReset(&stream_);
      const int status = inflate(&stream_, Z_NO_FLUSH);
      at_member_end_ = status == Z_STREAM_END;
      if (status == Z_BUF_ERROR) file_.refuse("the gzip data ends too early; the file may be truncated");
      if (status != Z_OK && !at_member_end_)
        file_.refuse("the gzip data is damaged: ", stream_.msg != nullptr ? stream_.msg : zError(status));
    }
    return bytes - stream_.avail_out;
  }

  InputFile& file_;
  bool packed_;
  bool at_member_end_ = false;
  z_stream stream_{};
  std::vector<std::uint8_t> input_ = std::vector<std::uint8_t>(chunk);
};

}  // namespace frit::io
