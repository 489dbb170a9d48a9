#include "llm/grammar/regex.hpp"

#include <algorithm>
#include <charconv>
#include <ranges>

#include "core/text.hpp"
#include "llm/grammar/characters.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm::grammar {
namespace {

constexpr int most_nesting = 32;

// What an assertion matches depends on what follows it, so the parts that hold one stay a tree until that is known.
struct Part {
  enum class Kind : std::uint8_t { Plain, Start, End, Ahead, NotAhead, Sequence, Choice };
  Kind kind = Kind::Plain;
  Expression plain = empty;
  std::vector<Part> parts = {};
};
using Kind = Part::Kind;

class Parser {
 public:
  Parser(Expressions& all, std::string_view pattern) : all_(all), rest_(pattern) {}

  Part whole() {
    Part part = alternatives(0);
    if (!rest_.empty()) fail<ValueError>("a ')' closes nothing");
    return part;
  }

 private:
  bool take(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  char32_t next() {
    if (rest_.empty()) fail<ValueError>("it ends too early");
    std::size_t length = 0;
    const char32_t code = next_character(rest_, length);
    rest_.remove_prefix(length);
    return code;
  }

  Part joined(Kind kind, std::vector<Part> parts) {
    std::vector<Expression> plain;
    for (const Part& part : parts) {
      if (part.kind != Kind::Plain) return {kind, never, std::move(parts)};
      plain.push_back(part.plain);
    }
    return {Kind::Plain, kind == Kind::Choice ? all_.choice(plain) : all_.sequence(plain)};
  }

  Part alternatives(int depth) {
    if (depth > most_nesting) fail<ValueError>("its groups nest deeper than ", most_nesting);
    std::vector<Part> choices;
    do {
      std::vector<Part> parts;
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') parts.push_back(repeated(atom(depth)));
      choices.push_back(joined(Kind::Sequence, std::move(parts)));
    } while (take("|"));
    return joined(Kind::Choice, std::move(choices));
  }

  std::optional<std::uint32_t> number(int base = 10, std::size_t most_digits = std::string_view::npos) {
    std::uint32_t value = 0;
    const char* const start = rest_.data();
    const auto [end, error] = std::from_chars(start, start + std::min(most_digits, rest_.size()), value, base);
    if (error == std::errc::result_out_of_range) fail<ValueError>("a number in it is too large");
    rest_.remove_prefix(end - start);
    return end == start ? std::nullopt : std::optional(value);
  }

  std::optional<std::pair<std::uint32_t, std::uint32_t>> quantifier() {
    if (take("*")) return {{0, unbounded}};
    if (take("+")) return {{1, unbounded}};
    if (take("?")) return {{0, 1}};
    const std::string_view before = rest_;
    if (rest_.starts_with("{,")) fail<ValueError>("'{,' differs between dialects; write '{0,'");
    if (const std::optional<std::uint32_t> least = take("{") ? number() : std::nullopt) {
      const std::uint32_t most = take(",") ? number().value_or(unbounded) : *least;
      if (most < *least) fail<ValueError>("the counts of a repeat are out of order");
      if (take("}")) return {{*least, most}};
    }
    rest_ = before;
    return std::nullopt;
  }

  Part repeated(Part part) {
    const auto counts = quantifier();
    if (!counts) return part;
    take("?");  // A lazy repeat matches the same strings.
    if (part.kind == Kind::Plain) return {Kind::Plain, all_.repeat(part.plain, counts->first, counts->second)};
    if (counts->first != 0 || counts->second != 1)
      fail<ValueError>("an anchor or lookahead inside a repeat is not supported");
    return {Kind::Choice, never, {Part(), std::move(part)}};
  }

  Part atom(int depth) {
    if (quantifier()) fail<ValueError>("a quantifier has nothing to repeat");
    if (take("^")) return {Kind::Start};
    if (take("$")) return {Kind::End};
    if (take("(")) return group(depth);
    CharacterSet set;
    if (take("[")) {
      set = character_class();
    } else if (take(".")) {
      set = complement({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}});
    } else {
      set = character();
    }
    all_.spend(set.size() + 8);
    return {Kind::Plain, json_character(all_, set)};
  }

  Part group(int depth) {
    if (rest_.starts_with("?<=") || rest_.starts_with("?<!")) fail<ValueError>("lookbehind is not supported");
    const Kind kind = take("?=") ? Kind::Ahead : take("?!") ? Kind::NotAhead : Kind::Plain;
    if (kind == Kind::Plain && (take("?<") || take("?P<"))) {
      while (!take(">")) next();
    } else if (kind == Kind::Plain && !take("?:") && rest_.starts_with('?')) {
      fail<ValueError>("flags and other groups that start with '(?' are not supported");
    }
    Part inside = alternatives(depth + 1);
    if (!take(")")) fail<ValueError>("a '(' is not closed");
    return kind == Kind::Plain ? inside : Part{kind, never, {std::move(inside)}};
  }

  CharacterSet character_class() {
    const bool is_negated = take("^");
    CharacterSet set;
    const auto is_single = [](const CharacterSet& each) { return each.size() == 1 && each[0].first == each[0].second; };
    while (!take("]")) {
      if (rest_.starts_with("[:")) fail<ValueError>("POSIX classes are not supported");
      CharacterSet item = character();
      if (is_single(item) && !rest_.starts_with("-]") && take("-")) {
        const CharacterSet last = character();
        if (!is_single(last) || last[0].first < item[0].first) fail<ValueError>("a range is out of order");
        item[0].second = last[0].first;
      }
      set.insert(set.end(), item.begin(), item.end());
    }
    // Complementing twice merges the ranges.
    return is_negated ? complement(set) : complement(complement(set));
  }

  char32_t hexadecimal(std::size_t digits) {
    const std::size_t before = rest_.size();
    const std::optional<std::uint32_t> code = number(16, digits);
    if (!code || before - rest_.size() != digits) fail<ValueError>("an escape lacks hexadecimal digits");
    return *code;
  }

  char32_t unicode_escape() {
    if (take("{")) {
      const std::optional<std::uint32_t> code = number(16);
      if (!code || *code > last_character || !take("}")) fail<ValueError>("a '\\u{' escape is malformed");
      return *code;
    }
    const char32_t code = hexadecimal(4);
    if (code < 0xd800 || code > 0xdbff || !take("\\u")) return code;
    return 0x10000 + ((code & 0x3ffU) << 10) + (hexadecimal(4) & 0x3ffU);
  }

  CharacterSet character() {
    const auto only = [](char32_t code) { return CharacterSet{{code, code}}; };
    if (!take("\\")) return only(next());
    const CharacterSet digits{{'0', '9'}};
    const CharacterSet word{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    CharacterSet spaces{{9, 13},          {' ', ' '},       {0xa0, 0xa0},     {0x1680, 0x1680}, {0x2000, 0x200a},
                        {0x2028, 0x2029}, {0x202f, 0x202f}, {0x205f, 0x205f}, {0x3000, 0x3000}};
    const char32_t code = next();
    if (code == 'd' || code == 'D') return code == 'd' ? digits : complement(digits);
    if (code == 'w' || code == 'W') return code == 'w' ? word : complement(word);
    if (code == 's') return spaces;
    if (code == 'S') {
      // Validators disagree about whether these are spaces, so neither class has them.
      CharacterSet doubtful{{0x1c, 0x1f}, {0x85, 0x85}, {0xfeff, 0xfeff}};
      doubtful.insert(doubtful.end(), spaces.begin(), spaces.end());
      return complement(doubtful);
    }
    if (code == 'x') return only(hexadecimal(2));
    if (code == 'u') return only(unicode_escape());
    if (const std::size_t at = std::u32string_view(U"tnvfr").find(code); at != std::u32string_view::npos)
      return only(static_cast<char32_t>('\t' + at));
    if (code != '_' && std::ranges::any_of(word, [&](auto each) { return code >= each.first && code <= each.second; }))
      fail<ValueError>("the escape \\", static_cast<char>(code), " is not supported");
    return only(code);
  }

  Expressions& all_;
  std::string_view rest_;
};

enum class Place : std::uint8_t { AtStart, PastStart, Unknown };

// The rest of a string from `part` on, if what comes after it is `next`.
Expression followed_by(Expressions& all, const Part& part, Expression next, Place place, Expression anything) {
  const auto inner = [&](const Part& each, Expression after, Place at) {
    return followed_by(all, each, after, at, anything);
  };
  if (part.kind == Kind::Plain) return all.sequence({part.plain, next});
  if (part.kind == Kind::End) return all.is_nullable(next) ? empty : never;
  if (part.kind == Kind::Ahead) return all.both(next, inner(part.parts[0], anything, place));
  if (part.kind == Kind::NotAhead) return all.without(next, inner(part.parts[0], anything, place));
  if (part.kind == Kind::Start) {
    if (place == Place::Unknown) fail<ValueError>("a '^' after the start is not supported");
    return place == Place::AtStart ? next : never;
  }
  if (part.kind == Kind::Choice) {
    std::vector<Expression> choices;
    choices.reserve(part.parts.size());
    for (const Part& each : part.parts) choices.push_back(inner(each, next, place));
    return all.choice(choices);
  }
  const auto first_to_consume = std::ranges::find_if(
      part.parts, [](const Part& each) { return each.kind == Kind::Plain || each.kind >= Kind::Sequence; });
  for (auto each = part.parts.end(); each != part.parts.begin();) {
    --each;
    next = inner(*each, next, place == Place::AtStart && each > first_to_consume ? Place::Unknown : place);
  }
  return next;
}

}  // namespace

Expression strings_matching(Expressions& all, std::string_view pattern) {
  const Part whole = Parser(all, pattern).whole();
  const Expression character = all.any_character(json_character(all, {{0, last_character}}));
  const Expression anything = all.repeat(character);
  const Expression at_start = followed_by(all, whole, anything, Place::AtStart, anything);
  const Expression later = followed_by(all, whole, anything, Place::PastStart, anything);
  if (at_start == later) return all.sequence({anything, later});
  return all.choice({at_start, all.sequence({character, anything, later})});
}

}  // namespace frit::llm::grammar
