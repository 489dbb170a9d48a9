#include "frit/llm/scheduler.hpp"

#include <algorithm>
#include <list>

#include "core/text.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/indexing.hpp"
#include "frit/ops/reduction.hpp"
#include "frit/runtime.hpp"
#include "llm/generation/page_pool.hpp"
#include "llm/generation/sampler.hpp"
#include "llm/generation/stop_strings.hpp"
#include "llm/model_parts.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm {
namespace {

// When the cache grows, it makes room for so many more tokens of each request, or for all that it can still get.
constexpr std::int64_t expected_tokens = 256;

struct Request {
  [[nodiscard]] std::int64_t length() const { return std::ssize(tokens); }
  [[nodiscard]] std::int64_t uncached() const { return length() - cached; }

  std::int64_t number;
  Sampler sampler;
  StopStrings stops;
  std::optional<DecodeStream> stream;
  Tokens end_tokens;
  std::int64_t prompt_length;
  std::int64_t final_length;
  Tokens tokens;
  std::int64_t cached = 0;     // The tokens whose keys and values are in `pages`.
  std::int64_t scheduled = 0;  // Those that this step runs.
  PagePool::Pages pages = {};
  bool has_ended = false;
};

}  // namespace

class Scheduler::State {
 public:
  State(const Model& model, const SchedulerOptions& options)
      : model_(model),
        parts_(*model_.parts_),
        options_(options),
        context_length_(std::min(model.context_length(), page_limit() * KeyValueCache::page_size)),
        pool_(parts_.decoder, page_limit()) {}

  [[nodiscard]] std::int64_t context_length() const { return context_length_; }
  [[nodiscard]] bool idle() const { return running_.empty() && waiting_.empty(); }

  void check(const Tokens& prompt, const GenerateOptions& options) const {
    check_tokens("generate", prompt, parts_.decoder);
    Sampler::check(options);
    const std::int64_t wanted = options.max_new_tokens.value_or(1);
    if (wanted < 0) fail<ValueError>("generate: max_new_tokens must be 0 or more, not ", wanted);
    if (wanted > context_length_ - std::ssize(prompt))
      fail<ValueError>("generate: a prompt of ", prompt.size(), " tokens and ", wanted,
                       " more exceed the context length of ", context_length_,
                       context_length_ < model_.context_length() ? ", which is all that the cache's limit allows" : "");
    for (const std::string& stop : options.stop) {
      if (stop.empty()) fail<ValueError>("generate: a stop string must not be empty");
      check_utf8("generate: a stop string", stop);
      static_cast<void>(model_.tokenizer());
    }
  }

  std::int64_t add(Tokens prompt, const GenerateOptions& options) {
    check(prompt, options);
    std::optional<DecodeStream> stream;
    if (parts_.tokenizer)
      stream.emplace(*parts_.tokenizer,
                     DecodeOptions{.skip_special_tokens = true, .is_continuation = !options.is_chat});
    Tokens end_tokens = parts_.end_tokens;
    if (options.is_chat && parts_.tokenizer) {
      if (const std::optional<Token> end_of_turn = parts_.tokenizer->eos_token_id()) end_tokens.push_back(*end_of_turn);
    }
    if (options.ignore_eos) end_tokens.clear();
    const std::int64_t length = std::ssize(prompt);
    waiting_.push_back({next_number_, Sampler(options, prompt), StopStrings(options.stop), std::move(stream),
                        std::move(end_tokens), length,
                        length + options.max_new_tokens.value_or(context_length_ - length), std::move(prompt)});
    return next_number_++;
  }

  bool cancel(std::int64_t number) {
    for (std::list<Request>* requests : {&running_, &waiting_}) {
      const auto found = std::ranges::find(*requests, number, &Request::number);
      if (found == requests->end()) continue;
      pool_.release(found->pages);
      requests->erase(found);
      return true;
    }
    return false;
  }

  std::vector<Update> step() {
    try {
      if (make_room()) admit();
      if (!running_.empty()) run();
      drop_ended();
    } catch (const std::exception&) {
      for (Request& request : running_) abandon(request, std::current_exception());
      drop_ended();
      pool_.clear();
    }
    return std::exchange(updates_, {});
  }

  [[nodiscard]] SchedulerStats stats() const {
    SchedulerStats stats = counters_;
    stats.running = std::ssize(running_);
    stats.waiting = std::ssize(waiting_);
    stats.cache_bytes = pool_.size() * parts_.decoder.bytes_per_page();
    stats.cache_bytes_used = pool_.used() * parts_.decoder.bytes_per_page();
    return stats;
  }

 private:
  [[nodiscard]] std::int64_t page_limit() const {
    return std::min(options_.max_cache_bytes / parts_.decoder.bytes_per_page(),
                    options_.max_batch * pages_for(model_.context_length()));
  }

  [[nodiscard]] std::int64_t expected_pages() const {
    std::int64_t pages = 0;
    std::int64_t slots = options_.max_batch;
    for (const std::list<Request>* requests : {&running_, &waiting_}) {
      for (auto request = requests->begin(); request != requests->end() && slots > 0; ++request, --slots)
        pages += pages_for(std::min(request->final_length, request->length() + expected_tokens));
    }
    return pages;
  }

  // Gives a running request pages for all of its tokens. False if it has to wait for others to free some.
  bool find_pages(Request& request) {
    const std::int64_t count = pages_for(request.length());
    if (count <= std::ssize(request.pages) || pool_.extend(request.pages, count, expected_pages())) return true;
    if (running_.size() > 1) return false;
    fail<OutOfMemory>("generate: ", model_.device(), " has no room for the keys and values of ", request.length(),
                      " tokens");
  }

  void send_back_youngest() {
    pool_.release(running_.back().pages);
    running_.back().cached = 0;
    waiting_.splice(waiting_.begin(), running_, std::prev(running_.end()));
  }

  // When the cache is full, the youngest requests give way, so the oldest always gets on. False if any had to.
  bool make_room() {
    const std::int64_t before = counters_.preemptions;
    for (auto request = running_.begin(); request != running_.end();) {
      if (find_pages(*request)) {
        ++request;
        continue;
      }
      if (&*request == &running_.back()) request = running_.end();
      send_back_youngest();
      ++counters_.preemptions;
    }
    return counters_.preemptions == before;
  }

  void admit() {
    while (!waiting_.empty() && std::ssize(running_) < options_.max_batch) {
      running_.splice(running_.end(), waiting_, waiting_.begin());
      Request& request = running_.back();
      if (request.length() == request.final_length) {
        updates_.push_back({.request = request.number, .finish_reason = FinishReason::Length});
        running_.pop_back();
      } else if (!find_pages(request)) {
        return send_back_youngest();
      }
    }
  }

  // Short prompts may take half of the chunk, so that they do not wait for a long one. The rest goes by age.
  void share_out_tokens() {
    std::int64_t left = options_.prefill_chunk;
    for (Request& request : running_) {
      const bool is_decoding = request.uncached() == 1;
      const bool is_short = left - request.uncached() >= (options_.prefill_chunk + 1) / 2;
      request.scheduled = is_decoding || is_short ? request.uncached() : 0;
      if (!is_decoding) left -= request.scheduled;
    }
    for (Request& request : running_) {
      if (request.scheduled > 0) continue;
      request.scheduled = std::min(left, request.uncached());
      left -= request.scheduled;
    }
  }

  void run() {
    share_out_tokens();
    std::vector<Chunk> chunks;
    std::vector<Request*> rows;
    for (Request& request : running_) {
      if (request.scheduled == 0) continue;
      const bool is_last = request.scheduled == request.uncached();
      chunks.push_back({std::span(request.tokens).subspan(request.cached, request.scheduled), request.cached,
                        request.pages, is_last ? Chunk::Logits::Last : Chunk::Logits::None, request.length()});
      if (is_last) rows.push_back(&request);
      counters_.prompt_tokens += std::clamp<std::int64_t>(request.prompt_length - request.cached, 0, request.scheduled);
      request.cached += request.scheduled;
    }
    Tensor logits = parts_.decoder.step(pool_.cache(), chunks);
    ++counters_.steps;
    if (rows.empty()) return eval();
    choose_tokens(std::move(logits), rows);
  }

  // Only the rows that need more than an argmax come to the host.
  void choose_tokens(Tensor logits, const std::vector<Request*>& rows) {
    std::vector<std::int64_t> sampled;
    for (std::int64_t row = 0; row < std::ssize(rows); ++row) {
      if (!rows[row]->sampler.is_argmax()) sampled.push_back(row);
    }
    std::vector<std::int64_t> best;
    if (sampled.size() < rows.size()) {
      const Tensor highest = argmax(logits, 1);
      logits = sampled.empty() ? Tensor() : take(logits, asarray(sampled, {.device = logits.device()}));
      best = highest.to_vector<std::int64_t>();
    }
    const std::shared_ptr<const void> host = sampled.empty() ? nullptr : logits.host_data();
    const auto* next = static_cast<const float*>(host.get());
    const std::int64_t vocabulary = model_.vocab_size();
    for (std::size_t row = 0; row < rows.size(); ++row) {
      Request& request = *rows[row];
      if (request.sampler.is_argmax()) {
        append(request, static_cast<Token>(best[row]));
        continue;
      }
      try {
        append(request, request.sampler.choose({next, next + vocabulary}, scratch_));
      } catch (const Error&) {
        abandon(request, std::current_exception());
      }
      next += vocabulary;
    }
  }

  void append(Request& request, Token token) {
    request.tokens.push_back(token);
    if (parts_.decoder.outdates_cache(request.length())) request.cached = 0;
    ++counters_.generated_tokens;
    Update update{request.number, token};
    const bool is_end = std::ranges::count(request.end_tokens, token) > 0;
    const bool is_last = is_end || request.length() == request.final_length;
    if (request.stream) {
      std::string piece = is_end ? "" : request.stream->step(token);
      if (is_last) piece += request.stream->finish();
      update.text = request.stops.pass(piece);
      if (is_last) update.text += request.stops.finish();
    }
    if (is_last) update.finish_reason = FinishReason::Length;
    if (is_end || request.stops.has_stopped()) update.finish_reason = FinishReason::Stop;
    request.has_ended = update.finish_reason.has_value();
    updates_.push_back(std::move(update));
  }

  void abandon(Request& request, const std::exception_ptr& error) {
    if (std::exchange(request.has_ended, true)) return;
    updates_.push_back({.request = request.number, .finish_reason = FinishReason::Error, .error = error});
  }

  void drop_ended() {
    for (Request& request : running_) {
      if (request.has_ended) pool_.release(request.pages);
    }
    running_.remove_if([](const Request& request) { return request.has_ended; });
  }

  const Model model_;
  const Model::Parts& parts_;
  const SchedulerOptions options_;
  const std::int64_t context_length_;
  PagePool pool_;
  std::list<Request> running_;  // Both have the oldest first.
  std::list<Request> waiting_;
  std::int64_t next_number_ = 0;
  std::vector<Update> updates_;
  Sampler::Scratch scratch_;
  SchedulerStats counters_;
};

Scheduler::Scheduler(const Model& model, const SchedulerOptions& options) {
  constexpr std::int64_t most = 1 << 16;
  for (const auto& [name, value] :
       {std::pair("max_batch", options.max_batch), std::pair("prefill_chunk", options.prefill_chunk)}) {
    if (value < 1 || value > most) fail<ValueError>("Scheduler: ", name, " must be from 1 to ", most, ", not ", value);
  }
  const std::int64_t page = model.parts_->decoder.bytes_per_page();
  if (options.max_cache_bytes < page)
    fail<ValueError>("Scheduler: max_cache_bytes is ", options.max_cache_bytes, ", but one page takes ", page);
  state_ = std::make_unique<State>(model, options);
}

Scheduler::Scheduler(Scheduler&&) noexcept = default;
Scheduler& Scheduler::operator=(Scheduler&&) noexcept = default;
Scheduler::~Scheduler() = default;

std::int64_t Scheduler::context_length() const { return state_->context_length(); }
void Scheduler::check(const Tokens& prompt, const GenerateOptions& options) const { state_->check(prompt, options); }
std::int64_t Scheduler::add(Tokens prompt, const GenerateOptions& options) {
  return state_->add(std::move(prompt), options);
}
bool Scheduler::cancel(std::int64_t request) { return state_->cancel(request); }
std::vector<Update> Scheduler::step() { return state_->step(); }
bool Scheduler::idle() const { return state_->idle(); }
SchedulerStats Scheduler::stats() const { return state_->stats(); }

}  // namespace frit::llm
