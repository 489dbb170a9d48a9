#pragma once

#include <functional>

#include "frit/llm/tokenizer.hpp"
#include "llm/models/encoder_decoder.hpp"

namespace frit::models {

struct Decoding {
  llm::Tokens prompt;
  std::int64_t max_new_tokens;
  llm::Tokens end_tokens;
  // From logits [rows, vocabulary] and the number of tokens so far, to int64 [rows].
  std::function<Tensor(const Tensor& logits, std::int64_t step)> choose;
  std::function<void()> on_step = {};
};

// Each row's new tokens, without the end token. They stay on the device, which is asked only now and then whether all
// rows have ended.
std::vector<llm::Tokens> decode(EncoderDecoder& model, const Inputs& encoded, const Decoding& decoding);

// Loads a model of that kind with its head. `user` names the errors.
std::shared_ptr<EncoderDecoder> load_generator(std::string_view user, const std::filesystem::path& folder, Kind kind,
                                               const LoadOptions& options);

}  // namespace frit::models
