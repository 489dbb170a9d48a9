#include <algorithm>
#include <span>

#include "core/text.hpp"
#include "llm/templates/jinja_literals.hpp"
#include "llm/templates/jinja_tree.hpp"
#include "llm/templates/jinja_values.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm::jinja {
namespace {

using Kind = Node::Kind;
using Words = std::initializer_list<std::string_view>;

constexpr std::size_t longest_source = 1 << 20;
constexpr int deepest_nesting = 40;
constexpr int tallest_tree = 150;
constexpr int deepest_chained = 8;
constexpr std::string_view name_letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

Node constant(Value value) { return {.kind = Kind::Constant, .constant = std::move(value)}; }

void adopt(Node& parent, Node child) {
  parent.height = std::max(parent.height, child.height + 1);
  if (parent.height > tallest_tree) unsupported("expressions nested so deeply");
  parent.children.push_back(std::move(child));
}

template <class... Children>
Node node(Kind kind, std::string_view name, Children... children) {
  Node parent{kind, std::string(name)};
  (adopt(parent, std::move(children)), ...);
  return parent;
}

// Jinja reads every kind of line end as "\n", and drops the last one.
std::string with_plain_line_ends(std::string_view source) {
  std::string plain;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") plain += source[i] == '\r' ? '\n' : source[i];
  }
  if (plain.ends_with('\n')) plain.pop_back();
  return plain;
}

class Parser {
 public:
  explicit Parser(std::string_view source) : source_(source) {}

  Node whole() { return block({}); }

 private:
  class Nesting {
   public:
    explicit Nesting(int& depth) : depth_(depth) {
      if (++depth_ > deepest_nesting) unsupported("nesting so deep");
    }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  [[nodiscard]] std::string_view rest() const { return source_.substr(position_); }

  [[noreturn]] void stumble() const {
    std::string shown(rest().substr(0, std::min<std::size_t>(rest().find('\n'), 24)));
    unsupported(text("the syntax in line ", 1 + std::ranges::count(source_.substr(0, position_), '\n'), " at '",
                     take_characters(shown), "'"));
  }

  // The next name, number or sign, or the quote that starts a string.
  std::string_view peek() {
    position_ = skip_spaces(source_, position_, Spaces::Python);
    for (const std::string_view sign : {"-%}", "+%}", "-}}", "%}", "}}", "==", "!=", "<=", ">=", "//", "**"}) {
      if (rest().starts_with(sign) && (open_braces_ == 0 || sign != "}}")) return rest().substr(0, sign.size());
    }
    return rest().substr(0, std::max<std::size_t>(rest().find_first_not_of(name_letters), 1));
  }

  // The one of `words` that comes next, or nothing.
  std::string_view take_any(Words words) {
    const std::string_view word = peek();
    if (std::ranges::count(words, word) == 0) return {};
    position_ += word.size();
    return word;
  }

  bool take(std::string_view word) { return !take_any({word}).empty(); }

  void expect(std::string_view word) {
    if (!take(word)) stumble();
  }

  bool is_at_name() {
    const std::string_view word = peek();
    return !word.empty() && name_letters.find(word[0]) != std::string_view::npos && !is_digit(word[0]);
  }

  std::string_view name() {
    if (!is_at_name()) stumble();
    return take_any({peek()});
  }

  void skip_after_tag(std::string_view end) {
    if (end.starts_with('-')) position_ = skip_spaces(source_, position_, Spaces::Python);
    if ((end == "%}" || end == "#}") && rest().starts_with('\n')) ++position_;
  }

  void end_tag(Words ends = {"%}", "-%}", "+%}"}) {
    const std::string_view end = take_any(ends);
    if (end.empty()) stumble();
    skip_after_tag(end);
  }

  // With the white space that the tag takes from it removed.
  [[nodiscard]] std::string_view text_before_tag(std::size_t start, std::size_t tag) const {
    const std::string_view literal = source_.substr(start, tag - start);
    const char sign = tag + 2 < source_.size() ? source_[tag + 2] : '\0';
    const std::size_t visible = skip_spaces_back(literal, literal.size(), Spaces::Python);
    if (sign == '-') return literal.substr(0, visible);
    if (tag == source_.size() || sign == '+' || source_[tag + 1] == '{') return literal;
    const std::size_t line = literal.rfind('\n') + 1;
    const bool is_indentation = line >= visible && (line > 0 || start == 0 || source_[start - 1] == '\n');
    return is_indentation ? literal.substr(0, line) : literal;
  }

  // Adds the text before the next tag, and opens that. Returns its second character, or 0 at the end.
  char text_up_to_tag(Node& parent) {
    std::size_t tag = position_;
    while ((tag = source_.find('{', tag)) != std::string_view::npos &&
           source_.substr(tag + 1, 1).find_first_of("{%#") != 0)
      ++tag;
    tag = std::min(tag, source_.size());
    const std::string_view literal = text_before_tag(position_, tag);
    if (!literal.empty()) adopt(parent, node(Kind::Print, "", constant(Text(literal))));
    position_ = tag;
    if (tag == source_.size()) return 0;
    position_ += source_.substr(tag + 2, 1).find_first_of("+-") == 0 ? 3 : 2;
    return source_[tag + 1];
  }

  void comment() {
    const std::size_t end = source_.find("#}", position_);
    if (end == std::string_view::npos) stumble();
    const bool has_sign = end > position_ && (source_[end - 1] == '-' || source_[end - 1] == '+');
    position_ = end + 2;
    skip_after_tag(has_sign ? source_.substr(end - 1, 3) : "#}");
  }

  // Statements, up to a tag that starts with one of `ends`, whose first word it leaves unread.
  Node block(Words ends) {
    const Nesting nesting(depth_);
    Node statements{Kind::Block};
    for (char tag = 0; (tag = text_up_to_tag(statements)) != 0;) {
      if (tag == '#') {
        comment();
      } else if (tag == '{') {
        adopt(statements, node(Kind::Print, "", expressions()));
        end_tag({"}}", "-}}"});
      } else if (std::ranges::count(ends, peek()) > 0) {
        return statements;
      } else {
        adopt(statements, statement());
        end_tag();
      }
    }
    if (ends.size() > 0) stumble();
    return statements;
  }

  Node body(Words ends) {
    take(":");
    end_tag();
    return block(ends);
  }

  Node closed_body(std::string_view end) {
    Node statements = body({end});
    expect(end);
    return statements;
  }

  // A body that `break` and `continue` cannot leave.
  Node function_body(std::string_view end) {
    const int loops = std::exchange(loops_, 0);
    Node statements = closed_body(end);
    loops_ = loops;
    return statements;
  }

  Node statement() {
    const std::string_view word = name();
    if (word == "if") return branches();
    if (word == "for") return loop();
    if (word == "set") return assignment();
    if (word == "macro") return with_body(parameters(name()), "endmacro");
    if (word == "call") return call_block();
    if (word == "with") return with_block();
    if (word == "raw") return raw_block();
    if (word == "generation") return node(Kind::Scope, "", function_body("endgeneration"));
    if (word == "filter") return node(Kind::Print, "", filtered_block(true, "endfilter"));
    if (word != "break" && word != "continue") unsupported(text("the tag '", word, "'"));
    if (loops_ == 0) unsupported("'break' or 'continue' outside a loop");
    return {word == "break" ? Kind::Break : Kind::Continue};
  }

  Node targets() {
    const Nesting nesting(depth_);
    Node all{Kind::Tuple};
    do {
      const bool is_nested = take("(");
      adopt(all, is_nested ? targets() : node(Kind::Variable, name()));
      if (is_nested) expect(")");
    } while (take(","));
    return all.children.size() == 1 ? std::move(all.children[0]) : std::move(all);
  }

  Node assignment() {
    Node target = targets();
    if (target.kind == Kind::Variable && take(".")) target = node(Kind::Attribute, name(), std::move(target));
    return node(Kind::Set, "", std::move(target), take("=") ? expressions() : filtered_block(take("|"), "endset"));
  }

  // The filters come before the body that they apply to.
  Node filtered_block(bool has_filter, std::string_view end) {
    std::vector<Node> filters;
    for (; has_filter; has_filter = take("|")) filters.push_back(filter(constant({})));
    Node value = node(Kind::Capture, "", function_body(end));
    for (Node& given : filters) {
      value = node(Kind::Filter, given.name, std::move(value));
      for (Node& argument : std::span(given.children).subspan(1)) adopt(value, std::move(argument));
    }
    return value;
  }

  Node parameters(std::string_view macro_name) {
    Node definition = node(Kind::Macro, macro_name, constant({}));
    if (take("(")) arguments(definition);
    for (const Node& parameter : std::span(definition.children).subspan(1)) {
      if (parameter.kind != Kind::Variable && parameter.kind != Kind::Keyword) stumble();
    }
    return definition;
  }

  Node with_body(Node definition, std::string_view end) {
    ++macros_;
    definition.children[0] = function_body(end);
    --macros_;
    definition.height = std::max(definition.height, definition.children[0].height + 1);
    return definition;
  }

  Node call_block() {
    Node caller = parameters("caller");
    Node call = expression();
    if (call.kind != Kind::Call) stumble();
    adopt(call, node(Kind::Keyword, "caller", node(Kind::Variable, "caller")));
    return node(Kind::Scope, "", with_body(std::move(caller), "endcall"), node(Kind::Print, "", std::move(call)));
  }

  // All of its values are worked out before any of its variables is set.
  Node with_block() {
    Node variables{Kind::Tuple};
    Node values{Kind::Tuple};
    for (bool has_more = is_at_name(); has_more; has_more = take(",")) {
      adopt(variables, node(Kind::Variable, name()));
      expect("=");
      adopt(values, expression());
    }
    return node(Kind::Scope, "", node(Kind::Set, "", std::move(variables), std::move(values)), closed_body("endwith"));
  }

  Node raw_block() {
    if (take_any({"%}", "-%}"}).starts_with('-')) position_ = skip_spaces(source_, position_, Spaces::Python);
    const std::size_t start = position_;
    for (std::size_t tag = start; (tag = source_.find("{%", tag)) != std::string_view::npos; ++tag) {
      position_ = tag + (source_.substr(tag + 2, 1).find_first_of("+-") == 0 ? 3 : 2);
      if (!take("endraw")) continue;
      return node(Kind::Print, "", constant(Text(text_before_tag(start, tag))));
    }
    stumble();
  }

  Node branches() {
    Node choice{Kind::If};
    do {
      adopt(choice, disjunction());
      adopt(choice, body({"elif", "else", "endif"}));
    } while (take("elif"));
    if (take("else")) {
      adopt(choice, constant(Value(true)));
      adopt(choice, body({"endif"}));
    }
    expect("endif");
    return choice;
  }

  Node loop() {
    Node whole = node(Kind::For, "", targets());
    expect("in");
    adopt(whole, tuple_or_one(&Parser::disjunction));
    adopt(whole, take("if") ? expression() : constant(Value(true)));
    if (take("recursive")) unsupported("a recursive loop");
    ++loops_;
    adopt(whole, body({"else", "endfor"}));
    --loops_;
    adopt(whole, take("else") ? node(Kind::Scope, "", body({"endfor"})) : Node{Kind::Block});
    expect("endfor");
    return whole;
  }

  // Commas make a tuple.
  Node tuple_or_one(Node (Parser::*item)()) {
    Node first = (this->*item)();
    if (peek() != ",") return first;
    Node tuple = node(Kind::Tuple, "", std::move(first));
    while (take(",") && peek() != ")" && !peek().ends_with('}')) adopt(tuple, (this->*item)());
    return tuple;
  }

  Node expressions() { return tuple_or_one(&Parser::expression); }

  Node expression() {
    const Nesting nesting(depth_);
    Node value = disjunction();
    while (take("if")) {
      Node condition = disjunction();
      value =
          node(Kind::Choice, "", std::move(condition), std::move(value), take("else") ? expression() : constant({}));
    }
    return value;
  }

  Node chain(Words operators, Node (Parser::*operand)()) {
    Node left = (this->*operand)();
    for (std::string_view sign; !(sign = take_any(operators)).empty();)
      left = node(Kind::Operator, sign, std::move(left), (this->*operand)());
    return left;
  }

  Node disjunction() { return chain({"or"}, &Parser::conjunction); }
  Node conjunction() { return chain({"and"}, &Parser::negation); }

  Node negation() {
    if (!take("not")) return comparison();
    const Nesting nesting(depth_);
    return node(Kind::Operator, "not", negation());
  }

  // `a < b < c` is `a < b and b < c`.
  Node comparison() {
    Node left = sum();
    std::optional<Node> all;
    for (std::string_view sign; !(sign = take_any({"==", "!=", "<", ">", "<=", ">=", "in", "not"})).empty();) {
      if (sign == "not") expect("in");
      Node link = node(Kind::Operator, sign == "not" ? "in" : sign, std::move(left), sum());
      left = {Kind::Constant};
      if (std::ranges::count(Words{"==", "!=", "<", ">", "<=", ">=", "in", "not"}, peek()) > 0) {
        // Chains inside chains would double the tree at each level.
        if (link.children[1].height > deepest_chained) unsupported("such a chain of comparisons");
        left = link.children[1];
      }
      if (sign == "not") link = node(Kind::Operator, "not", std::move(link));
      all = all ? node(Kind::Operator, "and", std::move(*all), std::move(link)) : std::move(link);
    }
    return all ? std::move(*all) : std::move(left);
  }

  Node sum() { return chain({"+", "-"}, &Parser::concatenation); }
  Node concatenation() { return chain({"~"}, &Parser::product); }
  Node product() { return chain({"*", "/", "//", "%"}, &Parser::power); }
  Node power() { return chain({"**"}, &Parser::filtered); }

  Node with_sign() {
    const std::string_view sign = take_any({"-", "+"});
    if (sign.empty()) return selected();
    const Nesting nesting(depth_);
    return node(Kind::Operator, sign, with_sign());
  }

  Node filter(Node value) {
    Node applied = node(Kind::Filter, name(), std::move(value));
    if (take("(")) arguments(applied);
    return applied;
  }

  Node test(Node value) {
    const bool is_negated = take("not");
    Node applied = node(Kind::Test, name(), std::move(value));
    const std::string_view next = peek();
    if (take("(")) {
      arguments(applied);
    } else if (!next.empty() && next != "else" && next != "or" && next != "and" &&
               (name_letters.find(next[0]) != std::string_view::npos || next.find_first_of("'\"[{") == 0)) {
      adopt(applied, selected());  // One argument needs no parentheses.
    }
    return is_negated ? node(Kind::Operator, "not", std::move(applied)) : std::move(applied);
  }

  Node filtered() {
    Node value = with_sign();
    for (std::string_view sign; !(sign = take_any({"|", "is"})).empty();)
      value = sign == "|" ? filter(std::move(value)) : test(std::move(value));
    return value;
  }

  template <class ReadItem>
  void items(std::string_view end, ReadItem read_item) {
    while (!take(end)) {
      read_item();
      if (peek() != end) expect(",");
    }
  }

  void arguments(Node& call) {
    items(")", [&] {
      const std::string_view stars = take_any({"*", "**"});
      Node argument = stars.empty() ? expression() : node(Kind::Unpack, stars, expression());
      if (argument.kind == Kind::Variable && take("=")) argument = node(Kind::Keyword, argument.name, expression());
      adopt(call, std::move(argument));
    });
  }

  Node selected() {
    Node value = primary();
    while (true) {
      if (take(".")) {
        value = is_at_name() ? node(Kind::Attribute, name(), std::move(value))
                             : node(Kind::Item, "", std::move(value), number(peek()));
      } else if (take("[")) {
        value = subscript(std::move(value));
      } else if (take("(")) {
        value = node(Kind::Call, "", std::move(value));
        arguments(value);
      } else {
        return value;
      }
    }
  }

  Node subscript(Node object) {
    if (peek() == "]") stumble();
    Node whole = node(Kind::Item, "", std::move(object));
    do adopt(whole, peek() == ":" || peek() == "]" ? constant(None()) : expression());
    while (whole.children.size() < 4 && take(":"));
    expect("]");
    if (whole.children.size() == 3) adopt(whole, constant(None()));
    if (whole.children.size() == 4) whole.kind = Kind::Slice;
    return whole;
  }

  Node primary() {
    if (!take_any({"true", "True"}).empty()) return constant(Value(true));
    if (!take_any({"false", "False"}).empty()) return constant(Value(false));
    if (!take_any({"none", "None"}).empty()) return constant(None());
    if (macros_ > 0 && (peek() == "varargs" || peek() == "kwargs")) unsupported("a macro with variable arguments");
    if (is_at_name()) return node(Kind::Variable, name());
    if (peek() == "'" || peek() == "\"") return constant(Text(strings()));
    if (take("(")) {
      Node inner = peek() == ")" ? Node{Kind::Tuple} : expressions();
      expect(")");
      return inner;
    }
    if (take("[")) {
      Node list{Kind::List};
      items("]", [&] { adopt(list, expression()); });
      return list;
    }
    if (take("{")) return dict();
    return number(rest());
  }

  Node number(std::string_view from) {
    const std::size_t size = from.size();
    std::optional<Value> value = take_number(from);
    if (!value) stumble();
    position_ += size - from.size();
    return constant(std::move(*value));
  }

  Node dict() {
    Node members{Kind::Dict};
    ++open_braces_;
    items("}", [&] {
      adopt(members, expression());
      expect(":");
      adopt(members, expression());
    });
    --open_braces_;
    return members;
  }

  // Strings that follow each other are one.
  std::string strings() {
    std::string joined;
    while (peek() == "'" || peek() == "\"") {
      std::string_view from = rest();
      const std::optional<std::string> piece = take_string(from);
      if (!piece) stumble();
      joined += *piece;
      position_ = source_.size() - from.size();
    }
    return joined;
  }

  std::string_view source_;
  std::size_t position_ = 0;
  int depth_ = 0;
  int open_braces_ = 0;
  int loops_ = 0;
  int macros_ = 0;
};

}  // namespace

Node parse(std::string_view source) {
  if (source.size() > longest_source) unsupported("more than 1 MiB of source");
  check_utf8("the chat template", source);
  const std::string plain = with_plain_line_ends(source);
  return Parser(plain).whole();
}

}  // namespace frit::llm::jinja
