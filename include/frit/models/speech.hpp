#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frit/llm/tokenizer.hpp"
#include "frit/models/model.hpp"

// From speech to text.
namespace frit::models {

/// Reads WAV, FLAC, Ogg, MP3 or another format of libsndfile, whatever the file's name, as float32 [samples] on the
/// CPU. The channels are averaged, and the sound is resampled to `sample_rate`. "-" is standard input.
FRIT_LLM_API Tensor read_audio(const std::filesystem::path& path, std::int64_t sample_rate = 16000);

/// `read_audio` for a file's contents. A sound that is longer than `max_seconds` raises `FileError`.
FRIT_LLM_API Tensor decode_audio(std::string_view bytes, std::int64_t sample_rate = 16000,
                                 std::optional<double> max_seconds = {});

struct Segment {
  double start;  ///< In seconds.
  double end;
  std::string text;
  llm::Tokens tokens;  ///< Of the text.
};

struct Transcript {
  std::string text;
  std::string language;  ///< A code such as "en".
  std::vector<Segment> segments;
};

/// The segments as SubRip subtitles.
FRIT_LLM_API std::string to_srt(const std::vector<Segment>& segments);
/// The segments as WebVTT subtitles.
FRIT_LLM_API std::string to_vtt(const std::vector<Segment>& segments);

struct TranscribeOptions {
  std::string language = {};  ///< A code such as "de", or a name such as "German". By default it is detected.
  bool translate = false;     ///< Writes English, whatever is spoken.
  bool timestamps = false;    ///< Makes a segment of each phrase. Otherwise a segment is up to 30 s long.
  /// Starts each window at the last timestamp of the one before, as transformers does. Otherwise a long recording is
  /// cut at pauses, and its windows run in batches.
  bool sequential = false;
  std::int64_t batch_size = 8;                      ///< Windows that run at once.
  std::optional<std::int64_t> max_new_tokens = {};  ///< For each window; by default as many as the model holds.
  bool progress = false;                            ///< Draws a `ProgressBar`.
  std::function<void()> on_step = {};               ///< Runs before every step. What it throws ends the call.
};

/// A Whisper model with its tokenizer. Copies share the weights, and any number of threads may use one.
class FRIT_LLM_API Transcriber {
 public:
  explicit Transcriber(const std::string& name, const LoadOptions& options = {});

  /// As it was given.
  [[nodiscard]] const std::string& name() const;
  /// The samples per second that the model takes.
  [[nodiscard]] std::int64_t sample_rate() const;
  /// Transcribes floats [samples] at `sample_rate()`, of any length, by taking the likeliest token at each step.
  [[nodiscard]] Transcript transcribe(const Tensor& samples, const TranscribeOptions& options = {}) const;
  /// The same for a file that `read_audio` reads.
  [[nodiscard]] Transcript transcribe(const std::filesystem::path& path, const TranscribeOptions& options = {}) const;
  /// One row of `input_features`, for training: the log-mel spectrogram of at most 30 s, on the model's device.
  [[nodiscard]] Tensor features(const Tensor& samples) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace frit::models
