#pragma once

#include <memory>

#include "frit/llm/scheduler.hpp"
#include "llm/generation/logprobs.hpp"
#include "llm/generation/request.hpp"

namespace frit::llm {

// A request's share of one step.
struct Work {
  std::shared_ptr<Request> request;
  std::int64_t tokens = 0;             // Of its own.
  Tokens draft = {};                   // Guesses at those that follow.
  std::vector<Sampler> samplers = {};  // After each guess, if they depend on it.

  // Cuts the draft where the text could not go on, and makes the samplers.
  void prepare_draft();
};

// One run of the model, from its start on the device until the host has read its tokens.
class Step {
 public:
  // Starts the model. The requests' unread tokens are those of `previous`.
  Step(const Decoder& decoder, KeyValueCache& cache, std::vector<Work> work, const Step* previous);

  // Whether any of its requests still runs.
  [[nodiscard]] bool is_wanted() const;
  // If so, the next step cannot know its positions before this one has been read.
  [[nodiscard]] bool has_drafts() const;

  // Starts choosing the tokens, unless that was part of the model's plan. The step before must have been read.
  void choose();
  // Waits for the tokens, and gives them to their requests.
  void read(std::vector<Update>& updates, SchedulerStats& counters);

 private:
  // The log-probabilities of consecutive tokens of a prompt.
  struct Scores {
    Request* request;
    std::int64_t first, count;
    Logprobs logprobs;
  };

  void score_prompt(const Decoder& decoder, const States& states, Request& request, std::int64_t first_row);
  void deliver(const Work& work, std::span<const Token> chosen, std::int64_t first_row, std::vector<Update>& updates,
               SchedulerStats& counters);

  std::vector<Work> work_;
  std::vector<std::int64_t> row_counts_;  // Of each work, among the draws.
  std::vector<Sampler::Draw> draws_;
  std::vector<Scores> scores_;
  std::vector<Request*> only_scored_;  // They end with this step, without a token.
  Tensor logits_;                      // Until the tokens are chosen.
  std::optional<std::int64_t> alternatives_;
  std::optional<ops::LaterRead> tokens_;
  std::optional<Logprobs> logprobs_;
};

}  // namespace frit::llm
