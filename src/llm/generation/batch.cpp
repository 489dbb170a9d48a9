#include "llm/generation/batch.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace frit::llm {
namespace {

constexpr std::int64_t page_size = KeyValueCache::page_size;

// When the cache grows, it makes room for so many more tokens of each request, or for all that it can still get.
constexpr std::int64_t expected_tokens = 256;

std::int64_t common_pages(std::span<const Token> first, std::span<const Token> second) {
  return (std::ranges::mismatch(first, second).in1 - first.begin()) / page_size;
}

}  // namespace

Batch::Batch(const Decoder& decoder, const SchedulerOptions& options, std::int64_t page_limit, Keeping keeping,
             std::unique_ptr<Drafter> drafter)
    : decoder_(decoder),
      max_batch_(options.max_batch),
      prefill_chunk_(options.prefill_chunk),
      draft_tokens_(options.draft_tokens),
      shares_prefixes_(keeping != Keeping::Nothing),
      pool_(decoder, options, page_limit, keeping),
      drafter_(std::move(drafter)) {}

SchedulerStats Batch::stats() const {
  SchedulerStats stats = counters_;
  stats.running = std::ssize(running_);
  stats.waiting = std::ssize(waiting_);
  stats.cache_bytes = pool_.size() * pool_.bytes_per_page();
  stats.cache_bytes_used = pool_.used() * pool_.bytes_per_page();
  stats.cache_bytes_kept = pool_.kept() * pool_.bytes_per_page();
  return stats;
}

bool Batch::cancel(std::int64_t number) {
  for (Requests* requests : {&running_, &waiting_}) {
    const auto found = std::ranges::find(*requests, number, &Request::number);
    if (found == requests->end()) continue;
    (*found)->has_ended = true;
    release(**found);
    requests->erase(found);
    return true;
  }
  return false;
}

std::optional<Step> Batch::start_step(const Step* unread, std::vector<Update>& updates) {
  if (unread != nullptr && !can_run_ahead(*unread)) return std::nullopt;
  if (unread != nullptr || make_room()) admit(updates);
  std::vector<Work> work = share_out_tokens();
  if (work.empty()) return std::nullopt;
  if (drafter_ && unread == nullptr) add_drafts(work);
  for (const auto& [request, tokens, draft, samplers] : work)
    counters_.prompt_tokens += std::clamp<std::int64_t>(request->prompt_length - request->table.computed, 0, tokens);
  std::optional<Step> step(std::in_place, decoder_, pool_.cache(), std::move(work), unread);
  ++counters_.steps;
  // The device keeps the steps in order, so the next one can read these pages.
  for (const auto& request : running_) pool_.share(request->table, request->tokens);
  return step;
}

void Batch::drop_ended() {
  for (const auto& request : running_) {
    if (request->has_ended) release(*request);
  }
  running_.remove_if([](const auto& request) { return request->has_ended; });
}

void Batch::abandon(const std::exception_ptr& error, std::vector<Update>& updates) {
  for (const auto& request : running_) {
    if (!request->has_ended) updates.push_back(request->abandon(error));
  }
  drop_ended();
  pool_.clear();
}

std::int32_t Batch::variant_of(const Request& request, std::int64_t more) const {
  return decoder_.cache_variant(request.adapter, request.length() + more);
}

// Neighbours that start alike, as the choices of one prompt do, will share those pages.
std::int64_t Batch::expected_pages() const {
  std::int64_t pages = 0, slots = max_batch_;
  std::span<const Token> before;
  for (const Requests* requests : {&running_, &waiting_}) {
    for (auto each = requests->begin(); each != requests->end() && slots > 0; ++each, --slots) {
      const Request& request = **each;
      pages += pages_for(std::min(request.final_length, request.length() + expected_tokens));
      if (shares_prefixes_) pages -= common_pages(request.reusable(), std::exchange(before, request.tokens));
    }
  }
  return pages;
}

bool Batch::extend(Request& request, std::int64_t tokens) {
  return pages_for(tokens) <= std::ssize(request.table.pages) ||
         pool_.extend(request.table, tokens, [this] { return expected_pages(); });
}

// Gives a running request pages for all of its tokens. False if it has to wait for others to free some.
bool Batch::find_pages(Request& request) {
  if (extend(request, request.length())) return true;
  if (running_.size() > 1) return false;
  fail<OutOfMemory>("generate: ", decoder_.device(), " has no room for the keys and values of ", request.length(),
                    " tokens");
}

void Batch::release(Request& request) {
  pool_.release(request.table, request.tokens);
  if (drafter_) drafter_->forget(request);
}

// Preemption, LongRoPE's recomputation and drafts all need the last token, so they wait for it.
bool Batch::can_run_ahead(const Step& unread) {
  return !unread.has_drafts() && std::ranges::all_of(running_, [&](const auto& request) {
    if (!request->wants_token()) return true;
    if (request->unread > 0 && draft_allowance(*request) > 0 && drafter_->is_promising(*request)) return false;
    return request->table.variant == variant_of(*request) && extend(*request, request->length());
  });
}

// When the cache is full, the youngest requests give way, so the oldest always gets on. False if any had to.
bool Batch::make_room() {
  const std::int64_t before = counters_.preemptions;
  for (auto each = running_.begin(); each != running_.end();) {
    Request& request = **each;
    if (request.table.variant != variant_of(request)) {
      release(request);
      request.table = pool_.open(variant_of(request), request.reusable());
    }
    if (find_pages(request)) {
      ++each;
      continue;
    }
    if (*each == running_.back()) each = running_.end();
    release(*running_.back());
    waiting_.splice(waiting_.begin(), running_, std::prev(running_.end()));
    ++counters_.preemptions;
  }
  return counters_.preemptions == before;
}

// Whether a running request is about to compute a page that this one can then share. A short prompt does not wait for
// a long one.
bool Batch::waits_for_prefix(const Request& request) const {
  const bool is_short = request.length() <= prefill_chunk_ / 2;
  return shares_prefixes_ && std::ranges::any_of(running_, [&](const auto& other) {
           const std::int64_t end = (other->table.shared + 1) * page_size;
           if (other->prompt_length < end || (is_short && other->uncomputed() > prefill_chunk_)) return false;
           return (other->wants_token() || other->wants_scores()) && other->table.variant == variant_of(request) &&
                  common_pages(request.reusable(), other->tokens) > other->table.shared;
         });
}

void Batch::admit(std::vector<Update>& updates) {
  std::int64_t slots = max_batch_ - std::ssize(running_);
  for (auto next = waiting_.begin(); next != waiting_.end() && slots > 0;) {
    const auto each = next++;
    Request& request = **each;
    if (!request.wants_token() && !request.wants_scores()) {
      updates.push_back(request.end_without_token());
      waiting_.erase(each);
      continue;
    }
    --slots;
    if (waits_for_prefix(request)) continue;
    running_.splice(running_.end(), waiting_, each);
    request.table = pool_.open(variant_of(request), request.reusable());
    if (!find_pages(request)) {
      release(request);
      return waiting_.splice(next, running_, each);
    }
    if (request.cached_tokens < 0) counters_.cached_tokens += request.cached_tokens = request.table.computed;
  }
}

// Short prompts may take half of the chunk, so that they do not wait for a long one. The rest goes by age.
std::vector<Work> Batch::share_out_tokens() const {
  std::vector<Work> work;
  std::int64_t left = prefill_chunk_;
  for (const auto& request : running_) {
    if (!request->wants_token() && !request->wants_scores()) continue;
    const std::int64_t wanted = request->uncomputed();
    const bool is_decoding = wanted == 1, is_short = left - wanted >= (prefill_chunk_ + 1) / 2;
    work.push_back({request, is_decoding || is_short ? wanted : 0});
    if (!is_decoding) left -= work.back().tokens;
  }
  for (Work& each : work) {
    if (each.tokens > 0) continue;
    each.tokens = std::min(left, each.request->uncomputed());
    left -= each.tokens;
  }
  std::erase_if(work, [](const Work& each) { return each.tokens == 0; });
  return work;
}

std::int64_t Batch::draft_allowance(const Request& request) const {
  if (!drafter_) return 0;
  const std::int64_t most =
      std::min(request.drafts.allowance(request.length(), draft_tokens_), request.final_length - request.length() - 1);
  return most > 0 && variant_of(request, most) == variant_of(request) ? most : 0;
}

void Batch::add_drafts(std::vector<Work>& work) {
  std::vector<Drafter::Wish> wishes;
  for (Work& each : work) {
    Request& request = *each.request;
    const std::int64_t most = request.length() > request.prompt_length ? draft_allowance(request) : 0;
    if (most > 0 && request.uncomputed() == 1 && extend(request, request.length() + most))
      wishes.push_back({&each, most});
  }
  drafter_->draft(wishes);
  for (const Drafter::Wish& wish : wishes) wish.work->prepare_draft();
}

}  // namespace frit::llm
