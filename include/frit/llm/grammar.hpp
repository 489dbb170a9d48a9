#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "frit/llm/tokenizer.hpp"

namespace frit::llm {

class CompiledGrammar;

/// What a generated text must match. At each step, the tokens that cannot continue a match are masked.
/// Copies are cheap, and any number of threads may use one. Equal grammars of one tokenizer share their cached masks.
class FRIT_LLM_API Grammar {
 public:
  /// JSON that fits a JSON Schema. A keyword that cannot be enforced, and a schema that nothing fits, or that is too
  /// deep or too large, raise `ValueError`.
  static Grammar json_schema(const Tokenizer& tokenizer, std::string_view schema);
  /// Any JSON object.
  static Grammar json_object(const Tokenizer& tokenizer);
  /// Exactly this text, in any tokens but special ones.
  static Grammar literal(const Tokenizer& tokenizer, std::string_view text);
  /// Exactly this token, which may be a special one.
  static Grammar token(const Tokenizer& tokenizer, Token id);
  /// Any text without special tokens.
  static Grammar any_text(const Tokenizer& tokenizer);
  /// Any text up to and including the first `marker`. The marker may be the spelling of a special token.
  static Grammar text_until(const Tokenizer& tokenizer, std::string_view marker);
  /// Any text without `marker`. With `only_at_start`, any that does not start with it, white space aside.
  static Grammar text_without(const Tokenizer& tokenizer, std::string_view marker, bool only_at_start = false);

  /// Each part in turn. There must be at least one, and all must have the same tokenizer.
  static Grammar sequence(const std::vector<Grammar>& parts);
  /// Any one of the alternatives.
  static Grammar choice(const std::vector<Grammar>& alternatives);
  /// `part`, from `least` to `most` times; by default without limit.
  static Grammar repeat(const Grammar& part, std::int64_t least = 0, std::optional<std::int64_t> most = {});

  /// Whether it was made for the same tokens as `tokenizer` has.
  [[nodiscard]] bool is_for(const Tokenizer& tokenizer) const;
  /// Whether `ids`, without an end token, are a whole match.
  [[nodiscard]] bool matches(const Tokens& ids) const;

 private:
  friend class GrammarMatcher;
  struct Maker;
  Grammar(Tokenizer tokenizer, std::shared_ptr<const CompiledGrammar> compiled)
      : tokenizer_(std::move(tokenizer)), compiled_(std::move(compiled)) {}

  Tokenizer tokenizer_;
  std::shared_ptr<const CompiledGrammar> compiled_;
};

}  // namespace frit::llm
