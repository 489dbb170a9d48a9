#include <queue>

#include "core/text.hpp"
#include "llm/grammar/expressions.hpp"

namespace frit::llm::grammar {
namespace {

constexpr int most_depth = 500;

class Descent {
 public:
  explicit Descent(int& depth) : depth_(depth) {
    if (depth == most_depth) fail<ValueError>("the grammar has too many nested alternatives open at once");
    ++depth_;
  }
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent() { --depth_; }

 private:
  int& depth_;
};

}  // namespace

struct Expressions::Derivation {
  std::uint64_t number;
  std::uint32_t symbol;
  bool is_token = false;
  ByteSet alike = ~ByteSet();
};

Expression Expressions::after_byte(Expression from, unsigned char byte, ByteSet& alike) {
  Derivation by{++derivations_, byte};
  const Expression result = derive(from, by);
  alike &= by.alike;
  return result;
}

Expression Expressions::after_token(Expression from, std::int32_t id) {
  Derivation by{++derivations_, static_cast<std::uint32_t>(id), true};
  return derive(from, by);
}

bool Expressions::matches(Expression whole, std::string_view text) {
  ByteSet unused;
  for (const char byte : text) whole = after_byte(whole, byte, unused);
  return is_nullable(whole);
}

Expression Expressions::derive(Expression from, Derivation& by) {
  spend(1);
  const Node node = nodes_[from];
  if (by.is_token ? !node.starts_with_token : !node.first[by.symbol]) {
    by.alike &= ~node.first;
    return never;
  }
  if (node.derivation == by.number) return node.derivative;
  by.alike &= node.first;
  const Descent descent(depth_);
  Expression result = never;
  switch (node.kind) {
    case Kind::Never:
    case Kind::Empty: return never;
    case Kind::Bytes: return empty;
    case Kind::Token: return node.a == by.symbol ? empty : never;
    case Kind::Remainder:
      by.alike &= ByteSet().set(by.symbol);
      return intern(Kind::Remainder, node.a, (node.b * 10 + by.symbol - '0') % node.a);
    case Kind::Sequence:
    case Kind::Choice: result = derive_list(from, by); break;
    case Kind::Repeat:
      result = derive(node.a, by);
      result = join(result, repeat(node.a, node.b - (node.b > 0 ? 1 : 0), node.c - (node.c < unbounded ? 1 : 0)));
      break;
    case Kind::Both:
    case Kind::Without: result = if_live(derive_combined(from, by)); break;
    case Kind::Group:
    case Kind::Character:
    case Kind::Rule: result = derive(node.a, by); break;
  }
  nodes_[from].derivation = by.number;
  nodes_[from].derivative = result;
  return result;
}

// A loop, since a list may be too long for the stack.
Expression Expressions::derive_list(Expression from, Derivation& by) {
  const Kind kind = nodes_[from].kind;
  std::vector<Expression> results;
  const auto keep = [&](Expression result) {
    if (result != never) results.push_back(result);
  };
  while (nodes_[from].kind == kind) {
    const Expression head = nodes_[from].a;
    const Expression tail = nodes_[from].b;
    keep(join(derive(head, by), kind == Kind::Sequence ? tail : empty));
    from = kind == Kind::Choice || is_nullable(head) ? tail : never;
  }
  keep(derive(from, by));
  return results.size() == 1 ? results.front() : choice(results);
}

Expression Expressions::derive_combined(Expression from, Derivation& by) {
  const Node node = nodes_[from];
  const Expression a = derive(node.a, by);
  return a == never ? never : combine(node.kind, a, derive(node.b, by));
}

// Searches the derivatives for a complete match, those that seem nearest to one first.
Expression Expressions::if_live(Expression combined) {
  const auto liveness_of = [&](Expression each) {
    const Node& node = nodes_[each];
    if (each == never) return Liveness::Dead;
    const bool is_combined = node.kind == Kind::Both || node.kind == Kind::Without;
    return !is_combined || node.is_nullable ? Liveness::Live : node.liveness;
  };
  if (const Liveness known = liveness_of(combined); known != Liveness::Unknown)
    return known == Liveness::Live ? combined : never;
  const Descent descent(depth_);
  std::unordered_map<Expression, Expression> parents{{combined, never}};
  std::priority_queue<std::pair<std::uint32_t, Expression>> open;
  open.emplace(0, combined);
  while (!open.empty()) {
    const Expression from = open.top().second;
    open.pop();
    ByteSet untried = nodes_[from].first;
    for (unsigned byte = 0; byte < untried.size(); ++byte) {
      if (!untried[byte]) continue;
      Derivation by{++derivations_, byte};
      const Expression next = derive_combined(from, by);
      untried &= ~by.alike;
      const Liveness liveness = liveness_of(next);
      if (liveness == Liveness::Live) {
        for (Expression each = from; each != never; each = parents[each]) nodes_[each].liveness = Liveness::Live;
        return combined;
      }
      if (liveness == Liveness::Unknown && parents.emplace(next, from).second)
        open.emplace(unbounded - nodes_[next].shortest, next);
    }
  }
  for (const auto& [each, parent] : parents) nodes_[each].liveness = Liveness::Dead;
  return never;
}

}  // namespace frit::llm::grammar
