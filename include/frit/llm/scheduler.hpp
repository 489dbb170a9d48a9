#pragma once

#include <memory>
#include <vector>

#include "frit/llm/model.hpp"

namespace frit::llm {

struct SchedulerStats {
  std::int64_t running = 0;
  std::int64_t waiting = 0;
  std::int64_t cache_bytes = 0;       ///< The size to which the key/value cache has grown.
  std::int64_t cache_bytes_used = 0;  ///< The part that running requests hold.
  std::int64_t steps = 0;
  std::int64_t prompt_tokens = 0;  ///< Prefilled so far.
  std::int64_t generated_tokens = 0;
  std::int64_t preemptions = 0;  ///< Times that a request gave up its part of a full cache, to compute it again later.
  std::int64_t cached_tokens = 0;     ///< Tokens of prompts that came from the prefix cache, and were not prefilled.
  std::int64_t cache_bytes_kept = 0;  ///< The part of the cache that only the prefix cache holds.
  std::int64_t drafted_tokens = 0;    ///< The guesses of speculative decoding.
  std::int64_t accepted_tokens = 0;   ///< The guesses that were right.
};

/// Continuous batching: requests join and leave between any two steps. One thread at a time may use it.
class FRIT_LLM_API Scheduler {
 public:
  explicit Scheduler(const Model& model, const SchedulerOptions& options = {});
  Scheduler(Scheduler&&) noexcept;
  Scheduler& operator=(Scheduler&&) noexcept;
  ~Scheduler();

  /// The model's context length, or less if the cache cannot hold as much. Any thread may ask at any time.
  [[nodiscard]] std::int64_t context_length() const;
  /// Raises what `add` would. Any thread may ask at any time.
  void check(const Tokens& prompt, const GenerateOptions& options) const;

  /// Queues a request, and returns its number.
  std::int64_t add(Tokens prompt, const GenerateOptions& options = {});
  /// Drops a request at whatever stage, with no further update. False if it has ended already.
  bool cancel(std::int64_t request);
  /// Runs the model once: a token for each request that is past its prompt, and a chunk of the others' prompts.
  /// Speculative decoding may give a request several tokens, each in an update of its own.
  std::vector<Update> step();
  /// Whether every request has ended.
  [[nodiscard]] bool idle() const;
  [[nodiscard]] SchedulerStats stats() const;

 private:
  friend class Model;
  class State;
  Scheduler(const Model& model, const SchedulerOptions& options, bool grows_to_keep);

  std::unique_ptr<State> state_;
};

}  // namespace frit::llm
