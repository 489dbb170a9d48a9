#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "frit/llm/tokenizer.hpp"

namespace frit::llm {

/// How to choose tokens, and when to stop. Penalties come first, then the temperature, `top_k` and `top_p`.
struct GenerateOptions {
  std::optional<std::int64_t> max_new_tokens = {};  ///< By default, as many as the context holds.
  double temperature = 0;                           ///< 0 takes the likeliest token.
  std::int64_t top_k = 0;                           ///< Draws from so many of the likeliest tokens; 0 from all.
  double top_p = 1;                        ///< Draws from the fewest likeliest tokens that have this probability.
  double repetition_penalty = 1;           ///< Scales down the logits of the prompt's and the new tokens.
  double presence_penalty = 0;             ///< Is taken from the logit of each token generated so far.
  double frequency_penalty = 0;            ///< Likewise, for each time that it was generated.
  std::optional<std::uint64_t> seed = {};  ///< By default a random one.
  std::vector<std::string> stop = {};      ///< The text ends before the first of these.
  bool ignore_eos = false;                 ///< Goes on past the model's end tokens.
  bool is_chat = false;                    ///< Makes the tokenizer's `eos_token` an end token too. `chat` sets it.
};

struct SchedulerOptions {
  std::int64_t max_batch = 32;       ///< Requests that run at once. The others wait.
  std::int64_t prefill_chunk = 512;  ///< Tokens of prompts in one step.
  /// The most that the key/value cache may grow to. It also bounds the length of a request.
  std::int64_t max_cache_bytes = std::int64_t{4} << 30;
};

enum class FinishReason : std::uint8_t {
  Stop,    ///< An end token or a stop string.
  Length,  ///< `max_new_tokens`, or the end of the context.
  Error,
};

/// What a step has added to one request.
struct Update {
  std::int64_t request = 0;         ///< Requests count from 0, in the order in which they were given.
  std::optional<Token> token = {};  ///< Only a last update can lack one.
  /// Valid UTF-8, without special tokens. What may be the start of a character or a stop string comes later.
  std::string text = {};
  std::optional<FinishReason> finish_reason = {};  ///< Marks the last update.
  std::exception_ptr error = {};                   ///< The cause of `FinishReason::Error`.
};

/// They run on the calling thread, and what they throw ends the generation.
struct Callbacks {
  std::function<void(const Update&)> on_update = {};
  std::function<void()> on_step = {};  ///< Runs before every step, those of a long prompt too.
};

}  // namespace frit::llm
