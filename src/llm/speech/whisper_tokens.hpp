#pragma once

#include "frit/models/speech.hpp"
#include "llm/models/decoding.hpp"

namespace frit::models {

// Whisper's special tokens, and the rules for which token may follow. Text comes first in the vocabulary, then the end
// token, the start token, the languages, the tasks and their like, and last the timestamps.
class WhisperTokens {
 public:
  WhisperTokens(const std::filesystem::path& folder, const llm::Tokenizer& tokenizer, const EncoderDecoder& model);

  // The code of the language that is asked for or that the model is bound to. Empty if it has to be detected.
  [[nodiscard]] std::string language_for(const TranscribeOptions& options) const;
  // The likeliest language of the first row.
  [[nodiscard]] std::string detect_language(EncoderDecoder& model, const Inputs& encoded) const;
  [[nodiscard]] Decoding decoding(const std::string& language, const TranscribeOptions& options, Device device) const;

  llm::Token end, first_timestamp;

 private:
  llm::Token start_, translate_ = 0, transcribe_ = 0;
  std::int64_t vocabulary_, max_length_, latest_first_timestamp_;
  std::vector<std::int64_t> suppressed_, suppressed_at_first_;
  std::vector<std::string> codes_;  // In the order of their tokens. An English-only model has none.
  std::string own_language_;
  bool always_translates_;
};

}  // namespace frit::models
