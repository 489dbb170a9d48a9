#include "llm/grammar/cache.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace frit::llm {
namespace {

constexpr std::size_t most_grammars = 1024;
constexpr std::size_t most_bytes = 128 << 20;
constexpr std::int64_t steps_to_compile = 5'000'000;

std::atomic<std::uint64_t> grammars_made;

}  // namespace

CompiledGrammar::CompiledGrammar(std::shared_ptr<const grammar::TokenTable> table, const grammar::Expressions& source,
                                 grammar::Expression root)
    : number_(grammars_made++), table_(std::move(table)), all_(table_->alphabet), root_(all_.import(source, root)) {}

std::shared_ptr<grammar::Automaton> CompiledGrammar::automaton() const {
  const std::lock_guard lock(mutex_);
  if (!automaton_ || automaton_->is_full()) automaton_ = std::make_shared<grammar::Automaton>(table_, all_, root_);
  return automaton_;
}

std::size_t CompiledGrammar::memory() const {
  const std::lock_guard lock(mutex_);
  return all_.memory() + (automaton_ ? automaton_->memory() : 0);
}

std::shared_ptr<const CompiledGrammar> GrammarCache::find(
    std::string key, const std::function<grammar::Expression(grammar::Expressions&)>& compile) {
  std::unique_lock lock(mutex_);
  const auto recall = [&] {
    const auto found = std::ranges::find(entries_, key, &decltype(entries_)::value_type::first);
    if (found == entries_.end()) return false;
    entries_.splice(entries_.begin(), entries_, found);
    return true;
  };
  if (recall()) return entries_.front().second;
  lock.unlock();
  grammar::Expressions all(table_->alphabet);
  all.allow_steps(steps_to_compile);
  const grammar::Expression root = compile(all);
  if (root == grammar::never) fail<ValueError>("grammar: the tokenizer has no tokens that spell a match");
  auto compiled = std::make_shared<const CompiledGrammar>(table_, all, root);
  lock.lock();
  if (recall()) return entries_.front().second;  // Another thread was faster.
  std::size_t bytes = 0;
  std::size_t count = 0;
  entries_.remove_if([&](const auto& entry) {
    bytes += entry.first.size() + entry.second->memory();
    return ++count >= most_grammars || bytes > most_bytes;
  });
  entries_.emplace_front(std::move(key), compiled);
  return compiled;
}

}  // namespace frit::llm
