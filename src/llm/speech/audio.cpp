#include <sndfile.h>
#include <soxr.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/text.hpp"
#include "frit/models/speech.hpp"
#include "frit/ops/creation.hpp"
#include "llm/folder.hpp"

namespace frit::models {
namespace {

constexpr std::int64_t least_rate = 1000, most_rate = 1000000;
constexpr std::int64_t block_frames = 1 << 14;

// It appends to `samples`, so that the recording is never whole at its own rate.
class Resampler {
 public:
  Resampler(double from, double to) : ratio_(to / from) {
    soxr_error_t error = nullptr;
    if (from != to) soxr_.reset(soxr_create(from, to, 1, &error, nullptr, nullptr, nullptr));
    check(error);
  }

  // An empty block ends the sound.
  void add(std::span<const float> block, std::vector<float>& samples) {
    if (!soxr_) return void(samples.insert(samples.end(), block.begin(), block.end()));
    const auto room =
        static_cast<std::size_t>(static_cast<double>(block.size()) * ratio_ + soxr_delay(soxr_.get())) + 2;
    const std::size_t before = samples.size();
    samples.resize(before + room);
    std::size_t made = 0;
    check(soxr_process(soxr_.get(), block.empty() ? nullptr : block.data(), block.size(), nullptr, &samples[before],
                       room, &made));
    samples.resize(before + made);
  }

 private:
  static void check(soxr_error_t error) {
    if (error != nullptr) fail<Error>("read_audio: resampling failed: ", error);
  }

  double ratio_;
  std::unique_ptr<soxr, decltype(&soxr_delete)> soxr_{nullptr, soxr_delete};
};

// Bytes in memory, which libsndfile reads as a file.
struct MemoryFile {
  static MemoryFile& of(void* self) { return *static_cast<MemoryFile*>(self); }
  static sf_count_t length(void* self) { return std::ssize(of(self).bytes); }
  static sf_count_t tell(void* self) { return of(self).position; }

  static sf_count_t seek(sf_count_t offset, int whence, void* self) {
    const sf_count_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? tell(self) : length(self);
    if (offset < -from || offset > SF_COUNT_MAX - from) return -1;
    return of(self).position = from + offset;
  }

  static sf_count_t read(void* into, sf_count_t count, void* self) {
    count = std::min(count, length(self) - tell(self));
    if (count <= 0) return 0;
    std::memcpy(into, &of(self).bytes[tell(self)], count);
    of(self).position += count;
    return count;
  }

  std::string_view bytes;
  sf_count_t position = 0;
};

// `source` starts the messages of errors.
Tensor read_samples(const std::function<SNDFILE*(SF_INFO*)>& open, const std::string& source, std::int64_t sample_rate,
                    std::optional<double> max_seconds) {
  if (sample_rate < least_rate || sample_rate > most_rate)
    fail<ValueError>(source, ": the sample rate must be from ", least_rate, " to ", most_rate, ", not ", sample_rate);
  const auto refuse = [&](const auto&... reason) { fail<FileError>(source, ": ", reason...); };
  SF_INFO info{};
  const std::unique_ptr<SNDFILE, decltype(&sf_close)> file(open(&info), sf_close);
  if (!file && sf_error(nullptr) == SF_ERR_UNRECOGNISED_FORMAT)
    refuse("it is not WAV, FLAC, Ogg, MP3 or AIFF; convert other formats, such as M4A and video, to one of these");
  if (!file) refuse(sf_strerror(nullptr));
  if (info.samplerate < least_rate || info.samplerate > most_rate)
    refuse("its sample rate of ", info.samplerate, " is not from ", least_rate, " to ", most_rate);

  Resampler resampler(info.samplerate, static_cast<double>(sample_rate));
  auto samples = std::make_shared<std::vector<float>>();
  std::vector<float> block(block_frames * info.channels);
  for (sf_count_t frames = 1; frames > 0;) {
    frames = sf_readf_float(file.get(), block.data(), block_frames);
    if (sf_error(file.get()) != SF_ERR_NO_ERROR) refuse("it is damaged or truncated: ", sf_strerror(file.get()));
    for (sf_count_t i = 0; i < frames; ++i) {
      const float* const frame = &block[i * info.channels];
      block[i] = std::accumulate(frame, frame + info.channels, 0.0F) / static_cast<float>(info.channels);
      if (!std::isfinite(block[i])) refuse("it has a sample that is not finite");
    }
    resampler.add(std::span(block).first(frames), *samples);
    if (max_seconds && static_cast<double>(samples->size()) > *max_seconds * static_cast<double>(sample_rate))
      refuse("it is longer than ", *max_seconds, " seconds");
  }
  if (samples->empty()) return zeros({0}, {float32, Device()});
  return borrow(std::as_bytes(std::span(*samples)), {std::ssize(*samples)}, float32, [samples] {});
}

}  // namespace

Tensor read_audio(const std::filesystem::path& path, std::int64_t sample_rate) {
  const auto open = [&](SF_INFO* info) { return sf_open(path.string().c_str(), SFM_READ, info); };
  return read_samples(open, text("read_audio: ", llm::quoted_path(path)), sample_rate, {});
}

Tensor decode_audio(std::string_view bytes, std::int64_t sample_rate, std::optional<double> max_seconds) {
  MemoryFile file{bytes};
  SF_VIRTUAL_IO access{MemoryFile::length, MemoryFile::seek, MemoryFile::read, nullptr, MemoryFile::tell};
  const auto open = [&](SF_INFO* info) { return sf_open_virtual(&access, SFM_READ, info, &file); };
  return read_samples(open, "decode_audio", sample_rate, max_seconds);
}

}  // namespace frit::models
