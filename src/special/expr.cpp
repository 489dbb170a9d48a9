#include "special/expr.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <unordered_map>

#include "kernel/formula.hpp"

namespace frit::special {

using kernel::Formula;
using kernel::Prim;

struct Expr::Node {
  enum class Kind : std::uint8_t { Literal, Input, Apply, Sloped };

  [[nodiscard]] bool is(double value) const { return kind == Kind::Literal && literal == value; }

  Kind kind = Kind::Literal;
  bool is_single = false;
  double literal = 0;
  int input = 0;
  Prim prim = Prim::Add;
  Exprs operands = {};  // With a slope: the value, and what the slope is by.
  std::function<Expr()> slope = {};
};

class Expr::Differentiator {
 public:
  explicit Differentiator(Expr input) : input_(std::move(input)) {}

  Expr operator()(const Expr& value) {
    if (const auto found = known_.find(value.node_.get()); found != known_.end()) return found->second;
    return known_.emplace(value.node_.get(), work_out(value)).first->second;
  }

 private:
  Expr work_out(const Expr& value) {
    const Node& node = *value.node_;
    if (node.kind == Node::Kind::Literal) return std::isnan(node.literal) ? node.literal : 0;
    if (node.kind == Node::Kind::Input) return value.node_ == input_.node_ ? 1 : 0;
    if (node.kind == Node::Kind::Sloped) {
      const Expr inner = (*this)(node.operands[1]);
      return inner.node_->is(0) ? (*this)(node.operands[0]) : node.slope() * inner;
    }
    Exprs rates;
    for (const Expr& operand : node.operands) rates.push_back((*this)(operand));
    if (std::ranges::all_of(rates, [](const Expr& rate) { return rate.node_->is(0); })) return 0;
    const Exprs& operands = node.operands;
    switch (node.prim) {
      case Prim::Where: return where(operands[0], rates[1], rates[2]);
      case Prim::Maximum: return where(operands[0] < operands[1], rates[1], rates[0]);
      case Prim::Minimum: return where(operands[0] > operands[1], rates[1], rates[0]);
      case Prim::Divide: return (rates[1].node_->is(0) ? rates[0] : rates[0] - value * rates[1]) / operands[1];
      default: return by_table(value, rates);
    }
  }

  static Expr by_table(const Expr& value, const Exprs& rates) {
    const Node& node = *value.node_;
    Expr total = 0;
    for (std::size_t i = 0; i < rates.size(); ++i) {
      const std::string_view rule = info(node.prim).derivatives[i];
      if (rates[i].node_->is(0) || rule.empty()) continue;
      Exprs inputs = node.operands;
      inputs.insert(inputs.end(), {value, rates[i]});
      const Expr share = substitute(Formula(node.prim).derivative(static_cast<int>(i), rule), inputs);
      total = total.node_->is(0) ? share : total + share;
    }
    return total;
  }

  static Expr substitute(const Formula& formula, const Exprs& inputs) {
    Exprs terms;
    for (const Formula::Term& term : formula.terms()) {
      if (term.kind != Formula::Term::Kind::Apply) {
        terms.push_back(term.kind == Formula::Term::Kind::Input ? inputs[term.args[0]] : Expr(term.literal));
        continue;
      }
      Exprs operands;
      for (int i = 0; i < info(term.prim).arity; ++i) operands.push_back(terms[term.args[i]]);
      terms.push_back(apply(term.prim, std::move(operands)));
    }
    return terms.back();
  }

  Expr input_;
  std::unordered_map<const Node*, Expr> known_;
};

class Expr::Speller {
 public:
  std::string name_of(const Expr& value) {
    const Node& node = *value.node_;
    if (node.kind == Node::Kind::Input) return "x" + std::to_string(node.input);
    if (node.kind == Node::Kind::Sloped) return name_of(node.operands[0]);
    if (node.kind == Node::Kind::Literal) {
      std::array<char, 32> digits{};
      return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), node.literal).ptr};
    }
    if (const auto found = names_.find(&node); found != names_.end()) return found->second;
    std::string call(info(node.prim).name);
    for (const Expr& operand : node.operands)
      call.append(call.back() == ',' ? "" : "(").append(name_of(operand)) += ',';
    call.back() = ')';
    const std::string name = "v" + std::to_string(names_.size());
    statements.append(name).append("=").append(call) += ';';
    return names_[&node] = name;
  }

  std::string statements;

 private:
  std::unordered_map<const Node*, std::string> names_;
};

Expr::Expr(Node node) : node_(std::make_shared<const Node>(std::move(node))) {}

Expr::Expr(double literal) : Expr(Node{.literal = literal}) {}

Expr Expr::input(int number, bool is_single) {
  return Expr(Node{.kind = Node::Kind::Input, .is_single = is_single, .input = number});
}

Expr Expr::apply(Prim prim, Exprs operands) {
  if (prim == Prim::Multiply && operands[0].node_->is(1)) return operands[1];
  if (prim == Prim::Multiply && operands[1].node_->is(1)) return operands[0];
  const bool is_single = std::ranges::any_of(operands, &Expr::is_single);
  return Expr(Node{.kind = Node::Kind::Apply, .is_single = is_single, .prim = prim, .operands = std::move(operands)});
}

bool Expr::is_single() const { return node_->is_single; }

Expr Expr::with_slope(const Expr& x, std::function<Expr()> slope) const {
  return Expr(
      Node{.kind = Node::Kind::Sloped, .is_single = is_single(), .operands = {*this, x}, .slope = std::move(slope)});
}

Expr Expr::derivative(const Expr& input) const { return Differentiator(input)(*this); }

std::string Expr::spelled() const {
  Speller speller;
  const std::string result = speller.name_of(*this);
  return speller.statements + result;
}

}  // namespace frit::special
