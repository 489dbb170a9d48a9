#include "llm/grammar/expressions.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

#include "core/text.hpp"

namespace frit::llm::grammar {
namespace {

constexpr std::uint32_t least_rounded_count = 1024;

std::uint32_t capped(std::uint64_t length) {
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(length, unbounded - 1));
}

}  // namespace

std::size_t Expressions::KeyHash::operator()(const Key& key) const {
  std::uint64_t hash = 0;
  for (const std::uint32_t field : key) hash = (hash + field) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 32);
}

Expressions::Expressions(const ByteSet& alphabet)
    : alphabet_(alphabet), nodes_{{.kind = Kind::Never}, {.kind = Kind::Empty, .is_nullable = true, .shortest = 0}} {}

std::size_t Expressions::memory() const {
  constexpr std::size_t table_entry = 56;
  return nodes_.size() * (sizeof(Node) + table_entry);
}

void Expressions::spend(std::size_t steps) {
  steps_left_ -= static_cast<std::int64_t>(steps);
  if (steps_left_ < 0) fail<ValueError>("the grammar is too large or too ambiguous to enforce");
}

Expression Expressions::add(const Node& node) {
  spend(8);
  nodes_.push_back(node);
  return static_cast<Expression>(nodes_.size() - 1);
}

Expression Expressions::intern(Kind kind, std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  spend(1);
  const Key key{static_cast<std::uint32_t>(kind), a, b, c};
  if (const auto found = interned_.find(key); found != interned_.end()) return found->second;
  Node node{.kind = kind, .a = a, .b = b, .c = c};
  summarize(node);
  const Expression added = add(node);
  interned_.emplace(key, added);
  if (kind == Kind::Token) tokens_.push_back(static_cast<std::int32_t>(a));
  return added;
}

int Expressions::children_of(Kind kind) {
  if (kind < Kind::Sequence) return 0;
  return kind == Kind::Repeat || kind >= Kind::Group ? 1 : 2;
}

void Expressions::summarize(Node& node) const {
  const Node& a = nodes_[children_of(node.kind) > 0 ? node.a : never];
  const Node& b = nodes_[children_of(node.kind) > 1 ? node.b : never];
  const auto start_as = [&](const Node& part) {
    node.first |= part.first;
    node.starts_with_token |= part.starts_with_token;
  };
  const auto set = [&](bool is_nullable, std::uint32_t shortest) {
    node.is_nullable = is_nullable;
    node.shortest = shortest;
    start_as(a);
  };
  switch (node.kind) {
    case Kind::Never:
    case Kind::Empty:
    case Kind::Bytes: return;
    case Kind::Token: node.starts_with_token = true; return set(false, 1);
    case Kind::Remainder: node.first = ByteSet(0x3ff) << '0'; return set(node.b == 0, node.b == 0 ? 0 : 1);
    case Kind::Sequence:
      if (a.shortest == unbounded || b.shortest == unbounded) return;
      if (a.is_nullable) start_as(b);
      return set(a.is_nullable && b.is_nullable, capped(std::uint64_t{a.shortest} + b.shortest));
    case Kind::Choice: start_as(b); return set(a.is_nullable || b.is_nullable, std::min(a.shortest, b.shortest));
    case Kind::Repeat:
      if (node.b > 0 && a.shortest == unbounded) return;
      return set(node.b == 0 || a.is_nullable, capped(std::uint64_t{a.shortest} * node.b));
    case Kind::Both:
      set(a.is_nullable && b.is_nullable, std::max(a.shortest, b.shortest));
      node.first &= b.first;
      return;
    case Kind::Without: return set(a.is_nullable && !b.is_nullable, a.shortest);
    case Kind::Group:
    case Kind::Character:
    case Kind::Rule: return set(a.is_nullable, a.shortest);
  }
}

// An undefined rule matches nothing, and summaries only grow, so this finds the least fixed point.
void Expressions::settle() {
  const auto first_rule = std::ranges::find(nodes_, Kind::Rule, &Node::kind);
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    spend((nodes_.end() - first_rule) / 8);
    for (Node& node : std::ranges::subrange(first_rule, nodes_.end())) {
      const Node before = node;
      summarize(node);
      has_changed |= node.shortest != before.shortest || node.first != before.first;
    }
  }
}

Expression Expressions::import(const Expressions& other, Expression root) {
  std::vector<bool> is_used(other.size());
  for (std::vector<Expression> open{root}; !open.empty();) {
    const Expression next = open.back();
    open.pop_back();
    if (is_used[next]) continue;
    is_used[next] = true;
    const Node& node = other.nodes_[next];
    if (children_of(node.kind) > 0) open.push_back(node.a);
    if (children_of(node.kind) > 1) open.push_back(node.b);
  }
  std::vector<Expression> copies(other.size(), never);
  copies[empty] = empty;
  std::vector<Expression> rules;
  for (Expression next = empty + 1; next < other.size(); ++next) {
    if (!is_used[next]) continue;
    const Node& node = other.nodes_[next];
    const int children = children_of(node.kind);
    if (node.kind == Kind::Rule) rules.push_back(next);
    copies[next] = node.kind == Kind::Rule    ? rule()
                   : node.kind == Kind::Bytes ? bytes(node.first)
                                              : intern(node.kind, children > 0 ? copies[node.a] : node.a,
                                                       children > 1 ? copies[node.b] : node.b, node.c);
  }
  for (const Expression each : rules) define(copies[each], copies[other.nodes_[each].a]);
  settle();
  return copies[root];
}

Expression Expressions::bytes(const ByteSet& set) {
  const ByteSet possible = set & alphabet_;
  if (possible.none()) return never;
  if (const auto found = byte_sets_.find(possible); found != byte_sets_.end()) return found->second;
  const Expression added = add({.kind = Kind::Bytes, .shortest = 1, .first = possible});
  byte_sets_.emplace(possible, added);
  return added;
}

Expression Expressions::range(unsigned first, unsigned last) {
  return first > last ? never : bytes(~ByteSet() >> (255 - (last - first)) << first);
}

Expression Expressions::one_of(std::string_view letters) {
  ByteSet set;
  for (const char letter : letters) set.set(static_cast<unsigned char>(letter));
  return bytes(set);
}

Expression Expressions::literal(std::string_view text) {
  Expression tail = empty;
  for (const char& letter : std::views::reverse(text)) tail = join(one_of({&letter, 1}), tail);
  return tail;
}

Expression Expressions::token(std::int32_t id) { return intern(Kind::Token, id); }

Expression Expressions::multiple_of(std::uint32_t divisor) { return intern(Kind::Remainder, divisor); }

Expression Expressions::join(Expression head, Expression tail) {
  if (head == never || tail == never) return never;
  if (head == empty || tail == empty) return head == empty ? tail : head;
  std::vector<Expression> before;
  for (; nodes_[head].kind == Kind::Sequence; head = nodes_[head].b) before.push_back(nodes_[head].a);
  tail = intern(Kind::Sequence, head, tail);
  for (const Expression part : std::views::reverse(before)) tail = intern(Kind::Sequence, part, tail);
  return tail;
}

Expression Expressions::sequence(const std::vector<Expression>& parts) {
  Expression tail = empty;
  for (const Expression part : std::views::reverse(parts)) tail = join(part, tail);
  return tail;
}

// Sorting and dropping duplicates is what keeps the number of derivatives finite.
Expression Expressions::choice(const std::vector<Expression>& alternatives) {
  std::vector<Expression> flat;
  for (Expression each : alternatives) {
    for (; nodes_[each].kind == Kind::Choice; each = nodes_[each].b) flat.push_back(nodes_[each].a);
    flat.push_back(each);
  }
  spend(flat.size() / 2);
  std::ranges::sort(flat);
  flat.erase(std::ranges::unique(flat).begin(), flat.end());
  Expression list = never;
  for (const Expression each : flat) list = list == never ? each : intern(Kind::Choice, each, list);
  return list;
}

Expression Expressions::repeat(Expression part, std::uint32_t least, std::uint32_t most) {
  if (least > most) return never;
  if (most == 0 || part == empty) return empty;
  if (part == never) return least == 0 ? empty : never;
  if (least == 1 && most == 1) return part;
  return intern(Kind::Repeat, part, is_nullable(part) ? 0 : least, most);
}

Expression Expressions::combine(Kind kind, Expression a, Expression b) {
  if (a == never) return never;
  if (b == never) return kind == Kind::Both ? never : a;
  if (a == b) return kind == Kind::Both ? a : never;
  return intern(kind, a, b);
}

Expression Expressions::both(Expression first, Expression second) {
  return if_live(combine(Kind::Both, first, second));
}

Expression Expressions::without(Expression kept, Expression excluded) {
  return if_live(combine(Kind::Without, kept, excluded));
}

Expression Expressions::group(Expression part) {
  return nodes_[part].kind == Kind::Sequence ? intern(Kind::Group, part) : part;
}

Expression Expressions::any_character(Expression part) { return intern(Kind::Character, part); }

Expression Expressions::rule() { return add({.kind = Kind::Rule}); }

std::optional<std::uint32_t> Expressions::plain_run(Expression of) const {
  const Node& head = nodes_[nodes_[of].kind == Kind::Sequence ? nodes_[of].a : of];
  if (head.kind != Kind::Repeat || nodes_[head.a].kind != Kind::Character) return std::nullopt;
  return head.c;  // Only strings count their characters, and the closing quote is not plain.
}

Expression Expressions::within(Expression of, std::uint32_t horizon) {
  const Node whole = nodes_[of];
  if (whole.kind != Kind::Sequence) return of;
  const Node head = nodes_[whole.a];
  if (head.kind == Kind::Both) {
    const Node length = nodes_[head.b];
    if (length.kind != Kind::Repeat || length.c == unbounded || length.c < std::max(4 * horizon, least_rounded_count))
      return of;
    const Expression rounded = both(head.a, repeat(length.a, length.b, std::bit_floor(length.c)));
    return rounded == never ? of : join(rounded, whole.b);
  }
  if (head.kind != Kind::Repeat || head.c <= horizon || (head.c == unbounded && head.b <= horizon)) return of;
  return join(repeat(head.a, std::min(head.b, horizon)), whole.b);
}

}  // namespace frit::llm::grammar
