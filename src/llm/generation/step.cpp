#include "llm/generation/step.hpp"

#include <algorithm>
#include <numeric>

#include "frit/error.hpp"
#include "frit/ops/creation.hpp"
#include "frit/runtime.hpp"

namespace frit::llm {
namespace {

// A prompt's logits are computed for so many tokens at a time.
constexpr std::int64_t scored_at_once = 128;

Chunk chunk_of(const Work& work) {
  const Request& request = *work.request;
  const std::int64_t start = request.table.computed, end = start + work.tokens;
  const std::int64_t known = std::min(end, std::ssize(request.tokens));
  Chunk chunk{.tokens = {request.tokens.begin() + start, request.tokens.begin() + known},
              .position = start,
              .pages = request.table.pages,
              .sequence_length = request.length(),
              .adapter = request.adapter};
  if (known < end) chunk.tokens.push_back(Chunk::unread_token(request.row));
  chunk.tokens.insert(chunk.tokens.end(), work.draft.begin(), work.draft.end());
  return chunk;
}

}  // namespace

void Work::prepare_draft() {
  draft.erase(std::ranges::find_first_of(draft, request->end_tokens), draft.end());
  if (!request->sampler.needs_history()) return;
  for (const Token token : draft) {
    std::optional<Sampler> next = (samplers.empty() ? request->sampler : samplers.back()).after(token);
    if (!next) break;
    samplers.push_back(std::move(*next));
  }
  if (samplers.empty() && !draft.empty()) request->drafts.note(std::ssize(draft), 0, request->length());
  draft.resize(samplers.size());
}

Step::Step(const Decoder& decoder, KeyValueCache& cache, std::vector<Work> work, const Step* previous)
    : work_(std::move(work)) {
  std::vector<Chunk> chunks;
  chunks.reserve(work_.size());
  for (const Work& each : work_) chunks.push_back(chunk_of(each));
  States states =
      decoder.run(cache, chunks, previous != nullptr && previous->tokens_ ? previous->tokens_->tensor() : Tensor());

  std::vector<std::int32_t> rows;
  std::int64_t end_row = 0;
  bool is_plain = true;
  for (const Work& each : work_) {
    Request& request = *each.request;
    request.table.computed += each.tokens;
    end_row += each.tokens;
    if (request.wants_scores()) {
      score_prompt(decoder, states, request, end_row - request.table.computed);
      if (!request.wants_scores() && !request.wants_token()) only_scored_.push_back(&request);
    }
    const bool draws = request.uncomputed() == 0 && request.wants_token();
    row_counts_.push_back(draws ? 1 + std::ssize(each.draft) : 0);
    if (!draws) continue;
    request.row = std::ssize(rows);
    for (std::int64_t i = 0; i < row_counts_.back(); ++i) {
      rows.push_back(static_cast<std::int32_t>(end_row - 1 + i));
      draws_.push_back(
          {i == 0 || each.samplers.empty() ? &request.sampler : &each.samplers[i - 1], request.length() + i});
    }
    ++request.unread;
    end_row += std::ssize(each.draft);
    alternatives_ = std::max(alternatives_, request.alternatives);
    is_plain = is_plain && request.sampler.is_plain() && !request.alternatives;
  }
  if (!rows.empty()) logits_ = decoder.logits(states, std::move(rows));
  states = {};  // What is held would be stored.
  // All else is a small plan of its own, so that the large one has only two forms.
  if (is_plain && logits_.defined()) {
    choose();
  } else {
    eval();
  }
}

// `first_row` is where the sequence's first token would be among the step's.
void Step::score_prompt(const Decoder& decoder, const States& states, Request& request, std::int64_t first_row) {
  const std::int64_t end = std::min(request.table.computed, request.prompt_length - 1);
  while (request.scored < end) {
    const std::int64_t count = std::min(end - request.scored, scored_at_once);
    std::vector<std::int32_t> rows(count);
    std::iota(rows.begin(), rows.end(), static_cast<std::int32_t>(first_row + request.scored));
    const Tensor logits = decoder.logits(states, std::move(rows));
    const auto first = request.tokens.begin() + request.scored + 1;
    Tokens next(first, first + count);
    next.resize(logits.size(0));
    scores_.push_back({&request, request.scored + 1, count,
                       Logprobs(logits, asarray(next, {.device = logits.device()}), request.alternatives.value_or(0))});
    request.scored += count;
  }
}

bool Step::is_wanted() const {
  return std::ranges::any_of(work_, [](const Work& work) { return !work.request->has_ended; });
}

bool Step::has_drafts() const {
  return std::ranges::any_of(work_, [](const Work& work) { return !work.draft.empty(); });
}

void Step::choose() {
  if (!logits_.defined()) return;
  const Tensor tokens = Sampler::choose(logits_, draws_);
  if (alternatives_) logprobs_.emplace(logits_, tokens, *alternatives_);
  logits_ = Tensor();
  tokens_.emplace(tokens);
}

void Step::read(std::vector<Update>& updates, SchedulerStats& counters) {
  for (auto& [request, first, count, logprobs] : scores_) {
    for (std::int64_t i = 0; i < count; ++i)
      request->logprobs.push_back(logprobs.at(i, request->tokens[first + i], request->alternatives.value_or(0)));
  }
  for (Request* request : only_scored_) {
    if (!request->has_ended) updates.push_back(request->end_without_token());
  }
  if (!tokens_) return;
  const Tokens chosen = tokens_->values<Token>();
  std::int64_t row = 0;
  for (std::size_t i = 0; i < work_.size(); row += row_counts_[i++]) {
    if (row_counts_[i] > 0) deliver(work_[i], std::span(chosen).subspan(row, row_counts_[i]), row, updates, counters);
  }
}

// Each row is the token that would be chosen if the draft is right up to it, so drafts never change the tokens.
void Step::deliver(const Work& work, std::span<const Token> chosen, std::int64_t first_row,
                   std::vector<Update>& updates, SchedulerStats& counters) {
  Request& request = *work.request;
  --request.unread;
  const std::int64_t drafted = std::ssize(work.draft);
  std::int64_t accepted = 0;
  for (; !request.has_ended; ++accepted, ++request.table.computed) {
    const Token token = chosen[accepted];
    if (request.alternatives && logprobs_)
      request.logprobs.push_back(logprobs_->at(first_row + accepted, token, *request.alternatives));
    try {
      updates.push_back(request.append(token));
      ++counters.generated_tokens;
    } catch (const Error&) {
      updates.push_back(request.abandon(std::current_exception()));
    }
    if (accepted == drafted || work.draft[accepted] != token) break;
  }
  if (drafted == 0) return;
  counters.drafted_tokens += drafted;
  counters.accepted_tokens += accepted;
  request.drafts.note(drafted, accepted, request.length());
}

}  // namespace frit::llm
