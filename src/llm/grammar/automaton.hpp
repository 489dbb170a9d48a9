#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_set>

#include "llm/grammar/token_table.hpp"

namespace frit::llm::grammar {

// The lazy DFA of a grammar. It remembers each transition and each mask that it has computed. Any thread may use it.
// Its members raise `ValueError` if a grammar is so ambiguous that a step would hold up other requests.
class Automaton {
 public:
  using State = std::uint32_t;
  static constexpr State dead = 0;
  static constexpr State start = 1;

  Automaton(std::shared_ptr<const TokenTable> table, const Expressions& source, Expression root);

  [[nodiscard]] const TokenTable& table() const { return *table_; }
  State after(State state, Token token);
  // Copies as many words of the mask as `into` has room for, clears the others, and tells whether the match is
  // complete.
  bool fill_mask(State state, std::span<std::uint32_t> into);
  bool is_complete(State state);
  bool can_go_on(State state);

  [[nodiscard]] std::size_t memory() const { return memory_; }
  // A full automaton works on, but should be replaced by a new one.
  [[nodiscard]] bool is_full() const;
  // A new automaton that starts where `state` is.
  std::shared_ptr<Automaton> restarted_at(State state);

 private:
  struct MaskHash {
    std::size_t operator()(const Mask& mask) const;
  };
  struct Known {
    Expression expression;
    const Mask* mask = nullptr;
  };

  State state_of(Expression expression);
  State after_byte(State state, unsigned char byte);
  State add_transitions(State state, unsigned char byte);
  const Mask& mask_of(State state);
  void walk(const TokenTrie& trie, State from, Mask& mask);
  void count_memory();

  const std::shared_ptr<const TokenTable> table_;
  std::mutex mutex_;
  Expressions expressions_;
  std::vector<Known> states_;
  std::unordered_map<Expression, State> state_numbers_;
  std::vector<State> transitions_;  // 256 for each state.
  std::unordered_set<Mask, MaskHash> masks_;
  std::size_t base_memory_;
  std::atomic<std::size_t> memory_;
};

}  // namespace frit::llm::grammar
