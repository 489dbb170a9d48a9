#pragma once

#include "llm/generation/step.hpp"

namespace frit::llm {

// Guesses the tokens that come next, for speculative decoding.
class Drafter {
 public:
  struct Wish {
    Work* work;         // It gets the draft, which may be shorter or empty.
    std::int64_t most;  // At least 1.
  };

  Drafter() = default;
  Drafter(const Drafter&) = delete;
  Drafter& operator=(const Drafter&) = delete;
  virtual ~Drafter() = default;

  // Whether it is worth waiting for the request's unread token, to guess from there.
  [[nodiscard]] virtual bool is_promising(const Request& request) const = 0;
  // The requests have no unread tokens.
  virtual void draft(std::span<const Wish> wishes) = 0;
  // The request has ended, or has been preempted.
  virtual void forget(const Request& /*request*/) {}
};

// Guesses that the text goes on as it did where its last tokens came before.
std::unique_ptr<Drafter> make_lookup_drafter();

// Guesses with another model, whose cache has up to `page_limit` pages. The main model has `vocabulary` tokens.
std::unique_ptr<Drafter> make_model_drafter(const Decoder& decoder, std::int64_t vocabulary,
                                            const SchedulerOptions& options, std::int64_t page_limit, Keeping keeping);

}  // namespace frit::llm
