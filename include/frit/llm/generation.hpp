#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "frit/llm/grammar.hpp"
#include "frit/llm/tokenizer.hpp"

namespace frit::llm {

class Model;

/// How to choose tokens, and when to stop. The bias, the penalties and the grammar come first, then the temperature,
/// `top_k`, `top_p` and `min_p`.
struct GenerateOptions {
  std::optional<std::int64_t> max_new_tokens = {};  ///< By default, as many as the context holds.
  double temperature = 0;                           ///< 0 takes the likeliest token.
  std::int64_t top_k = 0;                           ///< Draws from so many of the likeliest tokens; 0 from all.
  double top_p = 1;                         ///< Draws from the fewest likeliest tokens that have this probability.
  double repetition_penalty = 1;            ///< Scales down the logits of the prompt's and the new tokens.
  double presence_penalty = 0;              ///< Is taken from the logit of each token generated so far.
  double frequency_penalty = 0;             ///< Likewise, for each time that it was generated.
  std::optional<std::uint64_t> seed = {};   ///< By default a random one.
  std::vector<std::string> stop = {};       ///< The text ends before the first of these.
  bool ignore_eos = false;                  ///< Goes on past the model's end tokens.
  bool is_chat = false;                     ///< Makes the tokenizer's `eos_token` an end token too. `chat` sets it.
  double min_p = 0;                         ///< Leaves out tokens below this share of the likeliest one's probability.
  std::map<Token, double> logit_bias = {};  ///< Is added to the logits of these tokens.
  /// Asks for each new token's log-probability, with so many of the likeliest alternatives, up to 20.
  std::optional<std::int64_t> logprobs = {};
  bool prompt_logprobs = false;         ///< Also asks for those of the prompt, from its second token on.
  std::optional<Grammar> grammar = {};  ///< Allows only the text that it describes.
  std::string adapter = {};             ///< One of `Model::adapter_names()`, or empty for the base model.
};

struct SchedulerOptions {
  std::int64_t max_batch = 32;       ///< Requests that run at once. The others wait.
  std::int64_t prefill_chunk = 512;  ///< Tokens of prompts in one step.
  /// The most that the key/value cache may grow to. It also bounds the length of a request.
  std::int64_t max_cache_bytes = std::int64_t{4} << 30;
  bool prefix_cache = true;     ///< Keeps the keys and values of ended requests, for prompts that start the same.
  std::int64_t cache_bits = 0;  ///< 8 quantizes the keys and values; 0 keeps them in the model's dtype.
  /// Speculative decoding: the most tokens that are guessed ahead and checked in one step. 0 turns it off.
  std::int64_t draft_tokens = 0;
  /// A small model with the same vocabulary that makes the guesses. Without one they come from the text so far.
  std::shared_ptr<const Model> draft_model = {};
};

enum class FinishReason : std::uint8_t {
  Stop,    ///< An end token or a stop string.
  Length,  ///< `max_new_tokens`, or the end of the context.
  Error,
};

/// A token's log-probability as the model gives it, before any bias, penalty, grammar or temperature.
struct TokenLogprob {
  Token token = 0;
  double logprob = 0;
  std::vector<std::pair<Token, double>> top = {};  ///< The likeliest tokens at its position, the likeliest first.
};

/// What a step has added to one request.
struct Update {
  std::int64_t request = 0;         ///< Requests count from 0, in the order in which they were given.
  std::optional<Token> token = {};  ///< Only a last update can lack one.
  /// Valid UTF-8, without special tokens. What may be the start of a character or a stop string comes later.
  std::string text = {};
  std::optional<FinishReason> finish_reason = {};  ///< Marks the last update.
  std::exception_ptr error = {};                   ///< The cause of `FinishReason::Error`.
  /// If they were asked for: in a request's first update those of the prompt, from its second token on; then `token`'s.
  std::vector<TokenLogprob> logprobs = {};
  std::int64_t cached_tokens = 0;  ///< How many tokens of the prompt came from the prefix cache.
};

/// They run on the calling thread, and what they throw ends the generation.
struct Callbacks {
  std::function<void(const Update&)> on_update = {};
  std::function<void()> on_step = {};  ///< Runs before every step, those of a long prompt too.
};

}  // namespace frit::llm
