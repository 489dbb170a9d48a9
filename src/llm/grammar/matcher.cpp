#include "llm/grammar/matcher.hpp"

#include <algorithm>

#include "llm/grammar/cache.hpp"

namespace frit::llm {

using grammar::Automaton;

GrammarMatcher::GrammarMatcher(const Grammar& grammar, Tokens end_tokens, std::int64_t vocabulary)
    : automaton_(grammar.compiled_->automaton()),
      state_(Automaton::start),
      end_tokens_(std::move(end_tokens)),
      vocabulary_(vocabulary) {
  std::erase_if(end_tokens_, [&](Token token) { return token < 0 || token >= vocabulary; });
}

// An end token that has text would end the generation in the middle of a match.
bool GrammarMatcher::has_text(Token token) const {
  const std::vector<std::string>& texts = automaton_->table().texts;
  return token < std::ssize(texts) && !texts[token].empty();
}

void GrammarMatcher::fill_mask(std::span<std::uint32_t> mask) {
  const std::span used = mask.first((vocabulary_ + 31) / 32);
  const bool is_complete = automaton_->fill_mask(state_, used);
  std::ranges::fill(mask.subspan(used.size()), 0);
  if (vocabulary_ % 32 != 0) used.back() &= (1U << (vocabulary_ % 32)) - 1;
  for (const Token token : end_tokens_) {
    if (is_complete) {
      grammar::allow(mask.data(), token);
    } else if (has_text(token)) {
      mask[token / 32] &= ~(1U << (token % 32));
    }
  }
}

bool GrammarMatcher::accept(Token token) {
  if (token >= vocabulary_) return false;
  if (std::ranges::count(end_tokens_, token) > 0) {
    if (automaton_->is_complete(state_)) return true;
    if (has_text(token)) return false;
  }
  const Automaton::State next = automaton_->after(state_, token);
  if (next == Automaton::dead) return false;
  state_ = next;
  if (automaton_->is_full()) {
    automaton_ = automaton_->restarted_at(state_);
    state_ = Automaton::start;
  }
  return true;
}

bool GrammarMatcher::is_finished() { return automaton_->is_complete(state_) && !automaton_->can_go_on(state_); }

}  // namespace frit::llm
