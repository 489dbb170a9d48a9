#include "kernel/formula.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <limits>
#include <unordered_map>

#include "core/text.hpp"

namespace frit::kernel {

// Reads `name = expression; ... expression`, with C's operators and calls of primitives.
class Formula::Parser {
 public:
  Parser(Formula& target, std::string_view source) : target_(target), source_(source), rest_(source) {}

  void bind(std::string_view name, int term) { names_.emplace(name, term); }

  void bind_inputs() {
    for (int i = 0; i < target_.arity(); ++i) bind(target_.inputs_[i], target_.input(i));
  }

  std::vector<std::string> name_list() {
    std::vector<std::string> names;
    for (std::string_view name = word(); !name.empty(); name = accept(",") ? word() : "") names.emplace_back(name);
    return names;
  }

  int body() {
    while (rest_.find(';') != std::string_view::npos) {
      const std::string_view name = word();
      expect("=");
      bind(name, binary(0));
      expect(";");
    }
    const int result = binary(0);
    if (!rest_.empty()) refuse();
    return result;
  }

 private:
  struct Operator {
    std::string_view spelling;
    int precedence;
    Prim prim;
    bool swapped = false;
  };

  int binary(int precedence) {
    static constexpr std::array<Operator, 12> operators{{{"|", 0, Prim::Or},
                                                         {"&", 1, Prim::And},
                                                         {"==", 2, Prim::Equal},
                                                         {"!=", 2, Prim::NotEqual},
                                                         {"<=", 2, Prim::LessEqual},
                                                         {">=", 2, Prim::LessEqual, true},
                                                         {"<", 2, Prim::Less},
                                                         {">", 2, Prim::Less, true},
                                                         {"+", 3, Prim::Add},
                                                         {"-", 3, Prim::Subtract},
                                                         {"*", 4, Prim::Multiply},
                                                         {"/", 4, Prim::Divide}}};
    int left = operand();
    while (true) {
      const auto* const op = std::ranges::find_if(operators, [&](const Operator& candidate) {
        return candidate.precedence >= precedence && accept(candidate.spelling);
      });
      if (op == operators.end()) return left;
      const int right = binary(op->precedence + 1);
      left = op->swapped ? target_.apply(op->prim, right, left) : target_.apply(op->prim, left, right);
    }
  }

  int operand() {
    if (accept("(")) {
      const int inner = binary(0);
      expect(")");
      return inner;
    }
    double number = 0;  // from_chars also reads "inf" and a minus sign.
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    const bool starts_a_name = end != rest_.data() + rest_.size() && std::isalpha(*end) != 0;
    if (error == std::errc() && !starts_a_name) {
      rest_.remove_prefix(end - rest_.data());
      return target_.add({.kind = Term::Kind::Literal, .literal = number});
    }
    if (accept("-")) return target_.apply(Prim::Negative, operand());
    const std::string_view name = word();
    if (accept("(")) return call(name);
    const auto bound = names_.find(name);
    if (bound == names_.end()) refuse();
    return bound->second;
  }

  int call(std::string_view name) {
    const std::optional<Prim> prim = find_primitive(name);
    if (!prim) refuse();
    std::array<int, 3> args{-1, -1, -1};
    for (int i = 0; i < info(*prim).arity; ++i) {
      if (i > 0) expect(",");
      args[i] = binary(0);
    }
    expect(")");
    return target_.apply(*prim, args[0], args[1], args[2]);
  }

  std::string_view word() {
    accept("");
    std::size_t length = 0;
    while (length < rest_.size() && (std::isalnum(rest_[length]) != 0 || rest_[length] == '_')) ++length;
    const std::string_view name = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return name;
  }

  bool accept(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse();
  }

  [[noreturn]] void refuse() const { fail<Error>("cannot read the formula '", source_, "' before '", rest_, "'"); }

  Formula& target_;
  std::string_view source_;
  std::string_view rest_;
  std::unordered_map<std::string_view, int> names_;
};

Formula::Formula(std::string_view inputs, std::string_view body) {
  inputs_ = Parser(*this, inputs).name_list();
  Parser parser(*this, body);
  parser.bind_inputs();
  prune(parser.body());
}

Formula::Formula(Prim prim) : inputs_{"a", "b", "c"} {
  inputs_.resize(info(prim).arity);
  Term term{.kind = Term::Kind::Apply, .prim = prim};
  for (int i = 0; i < arity(); ++i) term.args[i] = input(i);
  add(term);
}

const Formula& Formula::copy() {
  static const Formula formula("x", "x");
  return formula;
}

Formula Formula::derivative(int input, std::string_view body) const {
  Formula result;
  result.inputs_ = inputs_;
  result.inputs_.insert(result.inputs_.end(), {"y", "g"});
  Parser parser(result, body);
  parser.bind_inputs();
  result.prune(body.empty() ? result.chain_rule(*this, input) : parser.body());
  return result;
}

Formula Formula::transposed(int input) const {
  Formula result = *this;
  result.inputs_.insert(result.inputs_.end(), {"y", "g"});
  for (Term& term : result.terms_) {
    if (term.kind == Term::Kind::Input && term.args[0] == input) term.args[0] = arity() + 1;
  }
  return result;
}

int Formula::chain_rule(const Formula& forward, int by) {
  const std::vector<Term>& terms = forward.terms_;
  std::vector<int> value(terms.size());
  std::vector<bool> varies(terms.size());
  for (std::size_t i = 0; i < terms.size(); ++i) {
    Term term = terms[i];
    varies[i] = term.kind == Term::Kind::Input && term.args[0] == by;
    for (int& arg : term.args) {
      if (term.kind != Term::Kind::Apply || arg < 0) break;
      varies[i] = varies[i] || varies[arg];
      arg = value[arg];
    }
    value[i] = add(term);
  }
  std::vector<int> adjoint(terms.size(), -1);
  adjoint.back() = input(forward.arity() + 1);
  for (std::size_t i = terms.size(); i-- > 0;) {
    const Term& term = terms[i];
    if (adjoint[i] < 0 || !varies[i]) continue;
    if (term.kind == Term::Kind::Input) return adjoint[i];
    const PrimInfo& prim = info(term.prim);
    for (int k = 0; k < prim.arity; ++k) {
      if (!varies[term.args[k]] || prim.derivatives[k].empty()) continue;
      Parser parser(*this, prim.derivatives[k]);
      for (int j = 0; j < prim.arity; ++j) parser.bind(std::string_view("abc").substr(j, 1), value[term.args[j]]);
      parser.bind("y", i + 1 == terms.size() ? input(forward.arity()) : value[i]);
      parser.bind("g", adjoint[i]);
      const int share = parser.body();
      int& total = adjoint[term.args[k]];
      total = total < 0 ? share : apply(Prim::Add, total, share);
    }
  }
  return add({.kind = Term::Kind::Literal});
}

std::vector<int> Formula::drop_unused_inputs() {
  std::vector<int> kept;
  std::vector<std::string> names;
  for (Term& term : terms_) {
    if (term.kind != Term::Kind::Input) continue;
    kept.push_back(term.args[0]);
    names.push_back(inputs_[term.args[0]]);
    term.args[0] = static_cast<int>(kept.size()) - 1;
  }
  inputs_ = std::move(names);
  return kept;
}

bool Formula::uses(Prim prim) const {
  return std::ranges::any_of(terms_,
                             [&](const Term& term) { return term.kind == Term::Kind::Apply && term.prim == prim; });
}

int Formula::add(const Term& term) {
  // An equal term would come after its operands too.
  const int first = term.kind == Term::Kind::Apply ? std::ranges::max(term.args) + 1 : 0;
  const auto at = static_cast<int>(std::find(terms_.begin() + first, terms_.end(), term) - terms_.begin());
  if (at == std::ssize(terms_)) terms_.push_back(term);
  return at;
}

int Formula::apply(Prim prim, int a, int b, int c) {
  return add({.kind = Term::Kind::Apply, .prim = prim, .args = {a, b, c}});
}

int Formula::input(int number) { return add({.kind = Term::Kind::Input, .args = {number, -1, -1}}); }

void Formula::prune(int result) {
  std::vector<bool> needed(result + 1);
  needed[result] = true;
  for (int i = result; i >= 0; --i) {
    for (const int arg : terms_[i].args) {
      if (needed[i] && terms_[i].kind == Term::Kind::Apply && arg >= 0) needed[arg] = true;
    }
  }
  std::vector<Term> kept;
  std::vector<int> moved_to(needed.size());
  for (int i = 0; i <= result; ++i) {
    if (!needed[i]) continue;
    moved_to[i] = static_cast<int>(kept.size());
    kept.push_back(terms_[i]);
    for (int& arg : kept.back().args) {
      if (terms_[i].kind == Term::Kind::Apply && arg >= 0) arg = moved_to[arg];
    }
  }
  terms_ = std::move(kept);
}

}  // namespace frit::kernel
