#pragma once

#include <functional>
#include <list>

#include "frit/llm/grammar.hpp"
#include "llm/grammar/automaton.hpp"

namespace frit::llm {

// A grammar's expression, and the automaton that its requests share.
class CompiledGrammar {
 public:
  CompiledGrammar(std::shared_ptr<const grammar::TokenTable> table, const grammar::Expressions& source,
                  grammar::Expression root);

  // No other grammar has it.
  [[nodiscard]] std::uint64_t number() const { return number_; }
  [[nodiscard]] grammar::Expression import_into(grammar::Expressions& all) const { return all.import(all_, root_); }
  // Made at the first call, since the parts of a larger grammar need none, and made anew once it is full.
  [[nodiscard]] std::shared_ptr<grammar::Automaton> automaton() const;
  [[nodiscard]] std::size_t memory() const;

 private:
  std::uint64_t number_;
  std::shared_ptr<const grammar::TokenTable> table_;
  grammar::Expressions all_;
  grammar::Expression root_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<grammar::Automaton> automaton_;
};

// The grammars that were last used with one tokenizer. Clients send the same schema with every request.
class GrammarCache {
 public:
  // The tokenizer makes it at the first call, and owns it.
  static GrammarCache& of(const Tokenizer& tokenizer);

  explicit GrammarCache(grammar::TokenTable table)
      : table_(std::make_shared<const grammar::TokenTable>(std::move(table))) {}

  [[nodiscard]] const grammar::TokenTable& table() const { return *table_; }
  // Calls `compile` unless a grammar with this key is at hand.
  std::shared_ptr<const CompiledGrammar> find(std::string key,
                                              const std::function<grammar::Expression(grammar::Expressions&)>& compile);

 private:
  const std::shared_ptr<const grammar::TokenTable> table_;
  std::mutex mutex_;
  std::list<std::pair<std::string, std::shared_ptr<const CompiledGrammar>>> entries_;  // The last used first.
};

}  // namespace frit::llm
