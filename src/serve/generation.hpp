#pragma once

#include <optional>
#include <vector>

#include "serve/http.hpp"
#include "serve/requests.hpp"

namespace frit::serve {

enum class Finish : std::uint8_t { Stop, Length, ToolCalls };

// What one token adds to one choice.
struct Event {
  std::int64_t choice = 0;
  std::optional<llm::Token> token = {};
  std::vector<llm::AnswerDelta> deltas = {};  // Outside chats, only content. None is empty.
  std::vector<llm::TokenLogprob> logprobs = {};
  std::optional<Finish> finish = {};  // Marks the choice's last event.
};

struct Usage {
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;
  std::int64_t completion_tokens = 0;
  std::int64_t reasoning_tokens = 0;
};

// One request, from its place in the queue to its last token. What has not ended when it goes is cancelled.
class Generation {
 public:
  // Raises what `Engine::Ticket` does.
  Generation(Engine& engine, Order order);

  [[nodiscard]] bool is_finished() const { return unfinished_ == 0; }
  // Waits briefly, and may return nothing. The error that ends a choice is raised after the events before it.
  std::vector<Event> next_events();
  // All events that are left. Raises `Refusal` if the client leaves.
  std::vector<Event> wait_for_end(const IsConnected& is_connected);
  // A chat's answer so far.
  [[nodiscard]] const llm::Message& message(std::int64_t choice) const { return parsers_[choice].message(); }
  [[nodiscard]] const Usage& usage() const { return usage_; }

 private:
  struct Counts {
    std::int64_t tokens = 0;
    std::int64_t reasoning = 0;
    std::int64_t cached = 0;
  };

  Event event_of(llm::Update& update);
  void count(const llm::Update& update, const Event& event);

  std::int64_t choices_per_prompt_;
  std::int64_t unfinished_;
  Usage usage_;
  std::vector<Counts> counts_;              // For each choice.
  std::vector<llm::AnswerParser> parsers_;  // Likewise, in a chat.
  std::exception_ptr error_;
  Engine::Ticket ticket_;
};

}  // namespace frit::serve
