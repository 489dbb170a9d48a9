#include "llm/grammar/automaton.hpp"

#include <algorithm>

namespace frit::llm::grammar {
namespace {

constexpr std::size_t most_cached_bytes = 32 << 20;
constexpr std::int64_t steps_for_a_token = 3'000'000;
constexpr std::size_t steps_for_a_state = 64;
constexpr Automaton::State unknown = UINT32_MAX;

}  // namespace

std::size_t Automaton::MaskHash::operator()(const Mask& mask) const {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(mask.data()), mask.size() * sizeof(mask[0])});
}

Automaton::Automaton(std::shared_ptr<const TokenTable> table, const Expressions& source, Expression root)
    : table_(std::move(table)), expressions_(table_->alphabet) {
  state_of(never);
  state_of(expressions_.import(source, root));
  count_memory();
  base_memory_ = memory_;
}

void Automaton::count_memory() {
  memory_ =
      expressions_.memory() + sizeof(State) * (transitions_.size() + masks_.size() * table_->plain_tokens(0).size());
}

bool Automaton::is_full() const { return memory_ > base_memory_ + most_cached_bytes; }

std::shared_ptr<Automaton> Automaton::restarted_at(State state) {
  const std::lock_guard lock(mutex_);
  return std::make_shared<Automaton>(table_, expressions_, states_[state].expression);
}

Automaton::State Automaton::state_of(Expression expression) {
  if (const auto found = state_numbers_.find(expression); found != state_numbers_.end()) return found->second;
  expressions_.spend(steps_for_a_state);
  const auto state = static_cast<State>(states_.size());
  transitions_.resize(transitions_.size() + 256, state == dead ? dead : unknown);
  states_.push_back({expression});
  state_numbers_.emplace(expression, state);
  return state;
}

inline Automaton::State Automaton::after_byte(State state, unsigned char byte) {
  const State next = transitions_[std::size_t{state} * 256 + byte];
  return next != unknown ? next : add_transitions(state, byte);
}

Automaton::State Automaton::add_transitions(State state, unsigned char byte) {
  count_memory();
  ByteSet alike = ~ByteSet();
  const State next = state_of(expressions_.after_byte(states_[state].expression, byte, alike));
  for (std::size_t other = 0; other < 256; ++other) {
    if (alike[other]) transitions_[std::size_t{state} * 256 + other] = next;
  }
  return next;
}

Automaton::State Automaton::after(State state, Token token) {
  if (token < 0 || token >= std::ssize(table_->texts)) return dead;
  const std::lock_guard lock(mutex_);
  expressions_.allow_steps(steps_for_a_token);
  const std::string& text = table_->texts[token];
  State next = text.empty() ? dead : state;
  for (const char byte : text) next = after_byte(next, byte);
  if (std::ranges::count(expressions_.tokens(), token) == 0) return next;
  const Expression as_token = expressions_.after_token(states_[state].expression, token);
  return state_of(expressions_.choice({states_[next].expression, as_token}));
}

void Automaton::walk(const TokenTrie& trie, State from, Mask& mask) {
  std::vector<State> path(table_->longest + 1, from);
  for (std::size_t index = 0; index < trie.size();) {
    const TrieNode& node = trie[index];
    const State next = after_byte(path[node.depth], node.byte);
    if (next == dead) {
      index = node.sibling;
      continue;
    }
    path[node.depth + 1] = next;
    if (node.token >= 0) allow(mask.data(), node.token);
    ++index;
  }
}

const Mask& Automaton::mask_of(State state) {
  if (states_[state].mask != nullptr) return *states_[state].mask;
  expressions_.allow_steps(steps_for_a_token);
  // All positions in a string that are far from its limits share a mask.
  const Expression expression = expressions_.within(states_[state].expression, table_->longest + 1);
  const State same = state_of(expression);
  if (states_[same].mask == nullptr) {
    const std::optional<std::uint32_t> run = expressions_.plain_run(expression);
    Mask mask = table_->plain_tokens(run.value_or(0));
    if (!run) walk(table_->plain, same, mask);
    walk(table_->others, same, mask);
    for (const Token token : expressions_.tokens()) {
      if (expressions_.after_token(expression, token) != never) allow(mask.data(), token);
    }
    states_[same].mask = &*masks_.insert(std::move(mask)).first;
  }
  count_memory();
  states_[state].mask = states_[same].mask;
  return *states_[state].mask;
}

bool Automaton::fill_mask(State state, std::span<std::uint32_t> into) {
  const std::lock_guard lock(mutex_);
  const Mask& mask = mask_of(state);
  std::fill(std::copy_n(mask.begin(), std::min(mask.size(), into.size()), into.begin()), into.end(), 0);
  return expressions_.is_nullable(states_[state].expression);
}

bool Automaton::is_complete(State state) {
  const std::lock_guard lock(mutex_);
  return expressions_.is_nullable(states_[state].expression);
}

bool Automaton::can_go_on(State state) {
  const std::lock_guard lock(mutex_);
  return expressions_.can_go_on(states_[state].expression) &&
         std::ranges::any_of(mask_of(state), [](std::uint32_t word) { return word != 0; });
}

}  // namespace frit::llm::grammar
