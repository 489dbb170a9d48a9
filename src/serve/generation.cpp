#include "serve/generation.hpp"

#include <algorithm>
#include <iterator>

#include "serve/refusal.hpp"

namespace frit::serve {
namespace {

std::int64_t prompt_tokens_of(const Order& order) {
  std::int64_t tokens = 0;
  for (const Sequence& sequence : order.sequences) tokens += std::ssize(sequence.prompt);
  return tokens / order.choices_per_prompt;
}

}  // namespace

Generation::Generation(Engine& engine, Order order)
    : choices_per_prompt_(order.choices_per_prompt),
      unfinished_(std::ssize(order.sequences)),
      usage_{.prompt_tokens = prompt_tokens_of(order)},
      counts_(order.sequences.size()),
      ticket_(engine, std::move(order.sequences), order.streams) {
  if (order.parser) parsers_.assign(counts_.size(), *order.parser);
}

std::vector<Event> Generation::next_events() {
  if (error_) std::rethrow_exception(error_);
  std::vector<Event> events;
  for (llm::Update& update : ticket_.wait(time_between_looks_at_the_client)) {
    error_ = update.error;
    if (error_) break;
    count(update, events.emplace_back(event_of(update)));
  }
  return events;
}

std::vector<Event> Generation::wait_for_end(const IsConnected& is_connected) {
  std::vector<Event> events;
  while (!is_finished()) {
    std::ranges::move(next_events(), std::back_inserter(events));
    if (!is_finished() && !is_connected()) throw client_left();
  }
  return events;
}

Event Generation::event_of(llm::Update& update) {
  Event event{.choice = update.request, .token = update.token, .logprobs = std::move(update.logprobs)};
  if (update.finish_reason)
    event.finish = update.finish_reason == llm::FinishReason::Stop ? Finish::Stop : Finish::Length;
  if (parsers_.empty()) {
    if (!update.text.empty()) event.deltas.push_back({.text = std::move(update.text)});
    return event;
  }
  llm::AnswerParser& parser = parsers_[update.request];
  event.deltas = parser.step(update.text, update.token);
  if (event.finish) std::ranges::move(parser.finish(), std::back_inserter(event.deltas));
  if (event.finish == Finish::Stop && !parser.message().tool_calls.empty()) event.finish = Finish::ToolCalls;
  return event;
}

void Generation::count(const llm::Update& update, const Event& event) {
  Counts& counts = counts_[event.choice];
  if (event.token) {
    ++counts.tokens;
    ++usage_.completion_tokens;
  }
  if (!event.deltas.empty() && event.deltas.front().kind == llm::AnswerDelta::Kind::Reasoning)
    usage_.reasoning_tokens += counts.tokens - std::exchange(counts.reasoning, counts.tokens);
  // A prompt counts once, however many choices it has.
  if (event.choice % choices_per_prompt_ == 0 && update.cached_tokens > counts.cached)
    usage_.cached_tokens += update.cached_tokens - std::exchange(counts.cached, update.cached_tokens);
  if (event.finish) --unfinished_;
}

}  // namespace frit::serve
