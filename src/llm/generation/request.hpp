#pragma once

#include "llm/generation/page_pool.hpp"
#include "llm/generation/sampler.hpp"
#include "llm/generation/stop_strings.hpp"

namespace frit::llm {

struct ModelParts;

// The guesses that one request has had checked, from which follows how many it gets next.
class DraftRecord {
 public:
  // For a sequence of this length.
  [[nodiscard]] std::int64_t allowance(std::int64_t length, std::int64_t most) const {
    return length < resumes_at_ ? 0 : std::min(size_, most);
  }

  // Drafts shrink to what they get right. After repeated misses they pause, for twice as long each time.
  void note(std::int64_t drafted, std::int64_t accepted, std::int64_t length) {
    constexpr std::int64_t longest_pause_bits = 6;
    size_ = accepted == drafted ? 2 * drafted + 1 : std::max(accepted + 1, drafted / 2);
    misses_ = accepted > 0 ? 0 : std::min(misses_ + 1, longest_pause_bits);
    if (misses_ > 1) resumes_at_ = length + (std::int64_t{1} << misses_);
  }

 private:
  std::int64_t size_ = INT64_MAX, misses_ = 0, resumes_at_ = 0;
};

// One sequence, from its prompt to its last update.
class Request {
 public:
  // Raises unless the model can serve the request.
  static void check(const ModelParts& model, const Tokens& prompt, const GenerateOptions& options,
                    std::int64_t context_length);

  Request(const ModelParts& model, std::int64_t given_number, Tokens prompt, const GenerateOptions& options,
          std::int64_t context_length);

  [[nodiscard]] std::int64_t length() const { return std::ssize(tokens) + unread; }
  [[nodiscard]] std::int64_t uncomputed() const { return length() - table.computed; }
  [[nodiscard]] bool wants_token() const { return length() < final_length && !sampler.is_finished(); }
  // Whether log-probabilities of the prompt are still to be computed.
  [[nodiscard]] bool wants_scores() const { return scored < prompt_length - 1; }
  // The first tokens, whose logits are not needed, so that they may come from the prefix cache.
  [[nodiscard]] std::span<const Token> reusable() const {
    return std::span(tokens).first(wants_scores() ? scored : length() - 1);
  }

  // These return the update, and the last two always end the request.
  Update append(Token token);
  Update end_without_token();
  Update abandon(const std::exception_ptr& error);

  const std::int64_t number;
  const std::int64_t prompt_length, final_length;
  const std::int32_t adapter;
  const std::optional<std::int64_t> alternatives;  // If it wants log-probabilities.
  const Tokens end_tokens;
  Tokens tokens;
  Sampler sampler;

  PageTable table;
  std::int64_t cached_tokens = -1;     // Until it first runs.
  std::int64_t unread = 0;             // Tokens that started steps will choose.
  std::int64_t row = 0;                // Of the last of those, among its step's.
  std::int64_t scored;                 // The prompt's tokens whose logits have been used, or will not be.
  std::vector<TokenLogprob> logprobs;  // For the next update.
  DraftRecord drafts;
  bool has_ended = false;

 private:
  Update make_update(std::optional<Token> token, std::optional<FinishReason> reason);

  StopStrings stops_;
  std::optional<DecodeStream> stream_;
};

}  // namespace frit::llm
