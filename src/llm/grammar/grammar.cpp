#include "frit/llm/grammar.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "llm/grammar/cache.hpp"
#include "llm/grammar/characters.hpp"
#include "llm/grammar/schema.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm {
namespace {

using grammar::Expression;
using grammar::Expressions;

constexpr std::size_t longest_schema = 1 << 20;

Expression text_of(Expressions& all) {
  return all.repeat(all.any_character(grammar::utf8_character(all, {{0, grammar::last_character}})));
}

}  // namespace

// The first word of a key tells the kinds of grammar apart.
struct Grammar::Maker {
  template <class Compile>
  static Grammar leaf(const Tokenizer& tokenizer, std::string key, const Compile& compile) {
    return {tokenizer, GrammarCache::of(tokenizer).find(std::move(key), compile)};
  }

  template <class Join>
  static Grammar composite(const char* name, const std::vector<Grammar>& parts, const std::string& details,
                           const Join& join) {
    if (parts.empty()) fail<ValueError>("Grammar::", name, ": there must be at least one part");
    std::string key = name + details;
    for (const Grammar& part : parts) {
      if (!part.is_for(parts.front().tokenizer_))
        fail<ValueError>("Grammar::", name, ": the parts have different tokenizers");
      key += " " + std::to_string(part.compiled_->number());
    }
    return leaf(parts.front().tokenizer_, std::move(key), [&](Expressions& all) {
      std::vector<Expression> imported;
      imported.reserve(parts.size());
      for (const Grammar& part : parts) imported.push_back(all.group(part.compiled_->import_into(all)));
      return join(all, imported);
    });
  }
};

Grammar Grammar::json_schema(const Tokenizer& tokenizer, std::string_view schema) {
  if (schema.size() > longest_schema) fail<ValueError>("JSON schema: it is longer than ", longest_schema, " bytes");
  const grammar::TokenTable& table = GrammarCache::of(tokenizer).table();
  return Maker::leaf(tokenizer, text("schema ", schema), [&](Expressions& all) {
    for (const char letter : std::string_view(R"({}[]":,.-0123456789aeflnrstu)")) {
      if (!table.alphabet[letter]) fail<ValueError>("JSON schema: the tokenizer has no token for '", letter, "'");
    }
    // A SentencePiece model starts its answer with a space, which decoding drops.
    const Expression space = table.drops_first_space ? all.optional(all.literal(" ")) : grammar::empty;
    return all.sequence({space, grammar::compile_schema(all, schema)});
  });
}

Grammar Grammar::json_object(const Tokenizer& tokenizer) { return json_schema(tokenizer, R"({"type":"object"})"); }

Grammar Grammar::literal(const Tokenizer& tokenizer, std::string_view text) {
  check_utf8("Grammar::literal: the text", text);
  return Maker::leaf(tokenizer, frit::text("literal ", text), [&](Expressions& all) { return all.literal(text); });
}

Grammar Grammar::token(const Tokenizer& tokenizer, Token id) {
  if (id < 0 || id >= tokenizer.vocab_size()) fail<ValueError>("Grammar::token: ", id, " is not a token");
  return Maker::leaf(tokenizer, text("token ", id), [&](Expressions& all) { return all.token(id); });
}

Grammar Grammar::any_text(const Tokenizer& tokenizer) { return Maker::leaf(tokenizer, "text", text_of); }

Grammar Grammar::text_until(const Tokenizer& tokenizer, std::string_view marker) {
  if (marker.empty()) fail<ValueError>("Grammar::text_until: the marker must not be empty");
  check_utf8("Grammar::text_until: the marker", marker);
  const std::map<std::string, Token>& special = GrammarCache::of(tokenizer).table().special;
  if (const auto found = special.find(std::string(marker)); found != special.end())
    return sequence({any_text(tokenizer), token(tokenizer, found->second)});
  return Maker::leaf(tokenizer, text("until ", marker), [&](Expressions& all) {
    const Expression marked = all.sequence({text_of(all), all.literal(marker)});
    return all.without(marked, all.sequence({marked, all.repeat(all.range(0, 255), 1)}));
  });
}

Grammar Grammar::text_without(const Tokenizer& tokenizer, std::string_view marker, bool only_at_start) {
  if (marker.empty()) fail<ValueError>("Grammar::text_without: the marker must not be empty");
  check_utf8("Grammar::text_without: the marker", marker);
  return Maker::leaf(tokenizer, text(only_at_start ? "after " : "without ", marker), [&](Expressions& all) {
    const Expression bytes = all.repeat(all.range(0, 255));
    const Expression before = only_at_start ? all.repeat(all.range(0, ' ')) : bytes;
    return all.without(text_of(all), all.sequence({before, all.literal(marker), bytes}));
  });
}

Grammar Grammar::sequence(const std::vector<Grammar>& parts) {
  return Maker::composite("sequence", parts, "", [](Expressions& all, const auto& each) { return all.sequence(each); });
}

Grammar Grammar::choice(const std::vector<Grammar>& alternatives) {
  return Maker::composite("choice", alternatives, "",
                          [](Expressions& all, const auto& each) { return all.choice(each); });
}

Grammar Grammar::repeat(const Grammar& part, std::int64_t least, std::optional<std::int64_t> most) {
  if (least < 0 || least > most.value_or(least) || most.value_or(least) > INT32_MAX)
    fail<ValueError>("Grammar::repeat: the counts must be in order, and from 0 to ", INT32_MAX);
  const auto limit = static_cast<std::uint32_t>(most.value_or(grammar::unbounded));
  return Maker::composite("repeat", {part}, text(" ", least, " ", limit), [&](Expressions& all, const auto& each) {
    return all.repeat(each.front(), static_cast<std::uint32_t>(least), limit);
  });
}

bool Grammar::is_for(const Tokenizer& tokenizer) const {
  const grammar::TokenTable& own = GrammarCache::of(tokenizer_).table();
  const grammar::TokenTable& other = GrammarCache::of(tokenizer).table();
  return &own == &other || own.texts == other.texts;
}

bool Grammar::matches(const Tokens& ids) const {
  const std::shared_ptr<grammar::Automaton> automaton = compiled_->automaton();
  grammar::Automaton::State state = grammar::Automaton::start;
  for (const Token id : ids) state = automaton->after(state, id);
  return automaton->is_complete(state);
}

}  // namespace frit::llm
