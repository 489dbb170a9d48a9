#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace frit::llm::grammar {

using ByteSet = std::bitset<256>;
// An index into an `Expressions`.
using Expression = std::uint32_t;

inline constexpr Expression never = 0;  // Matches nothing.
inline constexpr Expression empty = 1;  // Matches the empty text.
inline constexpr std::uint32_t unbounded = UINT32_MAX;

// Regular expressions over bytes and tokens, with intersection, difference and recursive rules. They are matched by
// Brzozowski derivatives: what remains to be matched after a byte is again an expression. Equal expressions have one
// index, so they serve as the states of a lazy DFA. A derivative that nothing can complete is always `never`.
class Expressions {
 public:
  // Bytes outside the `alphabet` match nothing.
  explicit Expressions(const ByteSet& alphabet);

  Expression bytes(const ByteSet& set);
  Expression range(unsigned first, unsigned last);
  Expression one_of(std::string_view letters);
  Expression literal(std::string_view text);
  Expression token(std::int32_t id);
  // Digits that spell a multiple of `divisor`.
  Expression multiple_of(std::uint32_t divisor);
  Expression sequence(const std::vector<Expression>& parts);
  Expression choice(const std::vector<Expression>& alternatives);
  Expression optional(Expression part) { return choice({empty, part}); }
  Expression repeat(Expression part, std::uint32_t least = 0, std::uint32_t most = unbounded);
  // These two take no rules and no tokens.
  Expression both(Expression first, Expression second);
  Expression without(Expression kept, Expression excluded);
  // The same as `part`, but sequences point to it instead of copying it.
  Expression group(Expression part);
  // Marks `part` as matching one character, and every plain one (see `TokenTable`) among them.
  Expression any_character(Expression part);

  // A rule may be used before it is defined, but not at its own start. After the last definition, call `settle`.
  Expression rule();
  void define(Expression rule, Expression body) { nodes_[rule].a = body; }
  void settle();
  // Copies an expression of `other`, and settles it.
  Expression import(const Expressions& other, Expression root);

  // `alike` loses the bytes whose derivative may differ from this byte's.
  Expression after_byte(Expression from, unsigned char byte, ByteSet& alike);
  Expression after_token(Expression from, std::int32_t id);
  bool matches(Expression whole, std::string_view text);

  [[nodiscard]] bool is_nullable(Expression of) const { return nodes_[of].is_nullable; }
  [[nodiscard]] bool is_satisfiable(Expression of) const { return nodes_[of].shortest != unbounded; }
  [[nodiscard]] bool can_go_on(Expression of) const { return nodes_[of].first.any() || nodes_[of].starts_with_token; }
  // If `of` is known to start with any plain text of up to some length, and with no longer one: that length.
  [[nodiscard]] std::optional<std::uint32_t> plain_run(Expression of) const;
  // An expression with the same first `horizon` bytes, which does not count a leading repeat beyond them. A far limit
  // on a pattern's length is rounded down, which loses only the bytes that commit to a match of over half of it.
  Expression within(Expression of, std::uint32_t horizon);
  [[nodiscard]] const std::vector<std::int32_t>& tokens() const { return tokens_; }
  [[nodiscard]] std::size_t size() const { return nodes_.size(); }
  [[nodiscard]] std::size_t memory() const;

  // Work past so many steps raises `ValueError`, and leaves all expressions usable.
  void allow_steps(std::int64_t steps) { steps_left_ = steps; }
  void spend(std::size_t steps);

 private:
  enum class Kind : std::uint8_t {
    Never,
    Empty,
    Bytes,      // Those of `first`.
    Token,      // `a` is the id.
    Remainder,  // The digits so far, divided by `a`, leave `b`.
    Sequence,   // `a`, then `b`. Only `b` may be a sequence.
    Choice,     // Likewise.
    Repeat,     // `a`, from `b` to `c` times.
    Both,
    Without,
    Group,
    Character,
    Rule,
  };
  enum class Liveness : std::uint8_t { Unknown, Live, Dead };
  struct Node {
    Kind kind;
    bool is_nullable = false;
    bool starts_with_token = false;
    Liveness liveness = Liveness::Unknown;  // Of `Both` and `Without`.
    std::uint32_t a = 0, b = 0, c = 0;
    std::uint32_t shortest = unbounded;  // No match is shorter.
    Expression derivative = never;       // In the derivation of the number below.
    std::uint64_t derivation = 0;
    ByteSet first = {};  // No match starts with another byte.
  };
  struct Derivation;
  using Key = std::array<std::uint32_t, 4>;
  struct KeyHash {
    std::size_t operator()(const Key& key) const;
  };

  static int children_of(Kind kind);
  Expression add(const Node& node);
  Expression intern(Kind kind, std::uint32_t a, std::uint32_t b = 0, std::uint32_t c = 0);
  void summarize(Node& node) const;
  Expression join(Expression head, Expression tail);
  Expression combine(Kind kind, Expression a, Expression b);
  Expression if_live(Expression combined);
  Expression derive(Expression from, Derivation& by);
  Expression derive_list(Expression from, Derivation& by);
  Expression derive_combined(Expression from, Derivation& by);

  ByteSet alphabet_;
  std::vector<Node> nodes_;
  std::unordered_map<Key, Expression, KeyHash> interned_;
  std::unordered_map<ByteSet, Expression> byte_sets_;
  std::vector<std::int32_t> tokens_;
  std::uint64_t derivations_ = 0;
  int depth_ = 0;
  std::int64_t steps_left_ = INT64_MAX;
};

}  // namespace frit::llm::grammar
