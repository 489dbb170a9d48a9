#include "serve/metrics.hpp"

#include "core/text.hpp"
#include "frit/settings.hpp"

namespace frit::serve {

void Histogram::add(double seconds) {
  for (std::size_t i = 0; i < bounds.size(); ++i) at_most[i] += seconds <= bounds[i] ? 1 : 0;
  ++count;
  sum += seconds;
}

std::string exposition(const Metrics& metrics) {
  std::string page;
  const auto declare = [&](std::string_view name, const char* type, const char* help) {
    page += text("# HELP ", name, " ", help, "\n# TYPE ", name, " ", type, "\n");
  };
  const auto number = [&](std::string_view name, std::int64_t value, const char* help) {
    declare(name, name.ends_with("_total") ? "counter" : "gauge", help);
    page += text(name, " ", value, "\n");
  };
  const auto histogram = [&](std::string_view name, const Histogram& values, const char* help) {
    declare(name, "histogram", help);
    for (std::size_t i = 0; i < Histogram::bounds.size(); ++i)
      page += text(name, "_bucket{le=\"", Histogram::bounds[i], "\"} ", values.at_most[i], "\n");
    page += text(name, "_bucket{le=\"+Inf\"} ", values.count, "\n");
    page += text(name, "_sum ", values.sum, "\n", name, "_count ", values.count, "\n");
  };
  const llm::SchedulerStats& scheduler = metrics.scheduler;
  number("frit_requests_running", scheduler.running, "Requests in the batch.");
  number("frit_requests_waiting", scheduler.waiting, "Requests in the queue.");
  number("frit_requests_cancelled_total", metrics.cancelled, "Requests dropped because their client left.");
  number("frit_preemptions_total", scheduler.preemptions, "Times that a request gave way in a full cache.");
  number("frit_steps_total", scheduler.steps, "Runs of the model.");
  number("frit_prompt_tokens_total", scheduler.prompt_tokens, "Tokens prefilled.");
  number("frit_cached_tokens_total", scheduler.cached_tokens, "Tokens of prompts that the prefix cache had.");
  number("frit_drafted_tokens_total", scheduler.drafted_tokens, "Guesses of speculative decoding.");
  number("frit_accepted_tokens_total", scheduler.accepted_tokens, "Guesses that were right.");
  number("frit_generated_tokens_total", scheduler.generated_tokens, "Tokens generated.");
  number("frit_cache_bytes", scheduler.cache_bytes, "The size of the key/value cache.");
  number("frit_cache_used_bytes", scheduler.cache_bytes_used, "The part of the cache that requests hold.");
  number("frit_cache_kept_bytes", scheduler.cache_bytes_kept, "The part that only the prefix cache holds.");
  number("frit_tensor_bytes", stats().bytes_in_use, "The memory of all tensors.");
  declare("frit_http_responses_total", "counter", "Responses by status.");
  for (const auto& [status, count] : metrics.responses)
    page += text("frit_http_responses_total{code=\"", status, "\"} ", count, "\n");
  histogram("frit_time_to_first_token_seconds", metrics.time_to_first_token, "From queueing to the first token.");
  histogram("frit_request_duration_seconds", metrics.duration, "From queueing to the last token.");
  return page;
}

}  // namespace frit::serve
