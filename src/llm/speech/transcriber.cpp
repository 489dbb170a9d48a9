#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "frit/autograd.hpp"
#include "frit/ops/reduction.hpp"
#include "frit/progress.hpp"
#include "frit/runtime.hpp"
#include "kernel/backend.hpp"
#include "llm/models/load.hpp"
#include "llm/speech/clips.hpp"
#include "llm/speech/log_mel.hpp"
#include "llm/speech/whisper_tokens.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::models {
namespace {

constexpr std::int64_t frames_per_timestamp = 2;

// A decoding step's time goes into reading its weights. Whisper's were trained in float16, so half the bytes hold them
// exactly, and the sums stay in float32.
void narrow_exact_matrices(nn::Module& decoder, Device device) {
  if (!kernel::capabilities(device).mixes_matmul_dtypes) return;
  const NoGrad no_grad;
  for (const auto& [name, weight] : decoder.named_parameters()) {
    const Tensor value = weight.value();
    // The positions stay wide, and so does what is added to them. The encoder's states are multiplied only once.
    const bool stays = name.starts_with("embed_positions") || name.ends_with("encoder_attn.k_proj.weight") ||
                       name.ends_with("encoder_attn.v_proj.weight");
    if (stays || value.ndim() != 2 || value.dtype() != float32) continue;
    const Tensor narrow = value.to(float16);
    eval(narrow);
    if (all(narrow.to(float32) == value).item<bool>()) weight.move_to(float16);
  }
  eval();
}

// `samples` in host memory.
struct Sound {
  explicit Sound(const Tensor& given) {
    if (given.ndim() != 1 || !is_floating(given.dtype()))
      fail<ValueError>("Transcriber: a sound must be floats [samples], not ", given.dtype(), " ", given.shape());
    memory = given.to(float32).host_data();
    samples = {static_cast<const float*>(memory.get()), static_cast<std::size_t>(given.numel())};
    if (!std::ranges::all_of(samples, [](float sample) { return std::isfinite(sample); }))
      fail<ValueError>("Transcriber: a sample is not finite");
  }

  std::shared_ptr<const void> memory;
  std::span<const float> samples;
};

// A part of the recording, whose windows follow each other as in transformers. Several clips make a batch.
struct Clip {
  std::span<const float> samples;
  Tensor features = {};
  std::int64_t frame = 0;  // Where the next window starts.
  bool is_done = false;
  std::vector<Segment> segments = {};
};

}  // namespace

struct Transcriber::Parts {
  Parts(std::string given_name, const std::filesystem::path& folder, const LoadOptions& options)
      : name(std::move(given_name)),
        device(options.device.value_or(default_device())),
        model(load_generator("Transcriber", folder, Kind::Speech, options)),
        tokenizer(folder),
        tokens(folder, tokenizer, *model),
        log_mel(read_preprocessor_config(folder, "feature_extractor"), device) {
    narrow_exact_matrices(model->decoder(), device);
  }

  [[nodiscard]] std::string text_of(const llm::Tokens& ids) const {
    std::string words = tokenizer.decode(ids);
    words.erase(llm::skip_spaces_back(words, words.size(), llm::Spaces::Python));
    return words.erase(0, llm::skip_spaces(words, 0, llm::Spaces::Python));
  }

  [[nodiscard]] Tensor next_window(Clip& clip) const {
    if (!clip.features.defined()) clip.features = log_mel(clip.samples);
    const Tensor rest = clip.features[{Slice{}, Slice{clip.frame, clip.frame + log_mel.window_frames}}];
    return pad(rest, {{}, {0, log_mel.window_frames - rest.size(1)}});
  }

  // Takes in the tokens of the clip's next window. The clip starts at the sample `offset`.
  void advance(Clip& clip, std::int64_t offset, const llm::Tokens& chosen) const {
    const std::int64_t frames = std::min(clip.features.size(1) - clip.frame, log_mel.window_frames);
    const auto seconds = [&](std::int64_t timestamp) {
      const std::int64_t sample = (clip.frame + timestamp * frames_per_timestamp) * log_mel.hop;
      return static_cast<double>(offset + std::min(sample, std::ssize(clip.samples))) /
             static_cast<double>(log_mel.sample_rate);
    };
    const Phrases phrases = phrases_in(chosen, tokens.first_timestamp, (frames + 1) / frames_per_timestamp);
    for (const Phrase& phrase : phrases.list) {
      llm::Tokens words(phrase.tokens.begin(), phrase.tokens.end());
      std::erase_if(words, [&](llm::Token id) { return id >= tokens.end; });
      Segment segment{seconds(phrase.start), seconds(std::max(phrase.start, phrase.end)), text_of(words), words};
      if (!segment.text.empty()) clip.segments.push_back(std::move(segment));
    }
    clip.frame += phrases.covered * frames_per_timestamp;
    clip.is_done = clip.frame >= std::ssize(clip.samples) / log_mel.hop;
    if (clip.is_done) clip.features = {};
  }

  std::string name;
  Device device;
  std::shared_ptr<EncoderDecoder> model;
  llm::Tokenizer tokenizer;
  WhisperTokens tokens;
  LogMel log_mel;
};

Transcriber::Transcriber(const std::string& name, const LoadOptions& options)
    : parts_(std::make_shared<const Parts>(name, folder_of(name, options), options)) {}

const std::string& Transcriber::name() const { return parts_->name; }
std::int64_t Transcriber::sample_rate() const { return parts_->log_mel.sample_rate; }

Tensor Transcriber::features(const Tensor& samples) const {
  const Sound sound(samples);
  const std::int64_t window = parts_->log_mel.window_frames * parts_->log_mel.hop;
  if (samples.numel() > window)
    fail<ValueError>("Transcriber: features are of at most ", window, " samples, not ", samples.numel());
  return parts_->log_mel(sound.samples);
}

Transcript Transcriber::transcribe(const std::filesystem::path& path, const TranscribeOptions& options) const {
  return transcribe(read_audio(path, sample_rate()), options);
}

Transcript Transcriber::transcribe(const Tensor& samples, const TranscribeOptions& options) const {
  const Parts& parts = *parts_;
  if (options.batch_size < 1) fail<ValueError>("transcribe: batch_size must be at least 1, not ", options.batch_size);
  Transcript transcript{.language = parts.tokens.language_for(options)};
  const Sound sound(samples);
  const std::int64_t hop = parts.log_mel.hop, window = parts.log_mel.window_frames * hop;
  TranscribeOptions asked = options;
  asked.timestamps |= options.sequential && samples.numel() > window;
  std::vector<Clip> clips;
  for (const std::span<const float> part : cut_at_pauses(sound.samples, options.sequential ? INT64_MAX : window))
    clips.push_back({part});

  const NoGrad no_grad;
  ProgressBar bar("Transcribing", samples.numel() / sample_rate(), {.unit = "s", .enabled = options.progress});
  while (true) {
    std::vector<Clip*> batch;
    Tensors windows;
    std::int64_t heard = 0;
    for (Clip& clip : clips) {
      heard += std::min(clip.frame * hop, std::ssize(clip.samples));
      if (clip.is_done || std::ssize(batch) == options.batch_size) continue;
      batch.push_back(&clip);
      windows.push_back(parts.next_window(clip));
    }
    if (batch.empty()) break;
    bar.update(heard / sample_rate());
    // Windows are cut in many ways, and the encoder's large plan is to be the same for all.
    const Tensor features = contiguous(stack(std::exchange(windows, {})));
    eval();
    const Inputs encoded = parts.model->encode({.input_features = features});
    eval();
    if (transcript.language.empty()) transcript.language = parts.tokens.detect_language(*parts.model, encoded);
    const std::vector<llm::Tokens> rows =
        decode(*parts.model, encoded, parts.tokens.decoding(transcript.language, asked, parts.device));
    for (std::size_t i = 0; i < rows.size(); ++i)
      parts.advance(*batch[i], batch[i]->samples.data() - sound.samples.data(), rows[i]);
  }
  llm::Tokens words;
  for (const Clip& clip : clips) {
    for (const Segment& segment : clip.segments)
      words.insert(words.end(), segment.tokens.begin(), segment.tokens.end());
    transcript.segments.insert(transcript.segments.end(), clip.segments.begin(), clip.segments.end());
  }
  transcript.text = parts.text_of(words);
  return transcript;
}

}  // namespace frit::models
