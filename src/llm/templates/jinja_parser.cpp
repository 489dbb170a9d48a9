#include <algorithm>
#include <charconv>

#include "core/text.hpp"
#include "llm/templates/jinja_tree.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm::jinja {
namespace {

using Kind = Node::Kind;
using Words = std::initializer_list<std::string_view>;

constexpr std::size_t longest_source = 1 << 20;
constexpr int deepest_nesting = 40;
constexpr int tallest_tree = 150;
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

  // Adds the text before the next tag, and opens that. Returns its second character, or 0 at the end.
  char text_up_to_tag(Node& parent) {
    std::size_t tag = position_;
    while ((tag = source_.find('{', tag)) != std::string_view::npos &&
           source_.substr(tag + 1, 1).find_first_of("{%#") != 0)
      ++tag;
    tag = std::min(tag, source_.size());
    const char kind = tag < source_.size() ? source_[tag + 1] : '\0';
    const char sign = tag + 2 < source_.size() ? source_[tag + 2] : '\0';
    std::string_view literal = source_.substr(position_, tag - position_);
    const std::size_t visible = skip_spaces_back(literal, literal.size(), Spaces::Python);
    if (sign == '-') {
      literal = literal.substr(0, visible);
    } else if (sign != '+' && (kind == '%' || kind == '#')) {  // Such a tag loses its indentation.
      const std::size_t line = literal.rfind('\n') + 1;
      if (line >= visible && (line > 0 || position_ == 0 || source_[position_ - 1] == '\n'))
        literal = literal.substr(0, line);
    }
    if (!literal.empty()) adopt(parent, node(Kind::Print, "", constant(Text(literal))));
    position_ = std::min(tag + (sign == '-' || sign == '+' ? 3 : 2), source_.size());
    return kind;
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
        adopt(statements, node(Kind::Print, "", expression()));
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
    end_tag();
    return block(ends);
  }

  Node closed_body(std::string_view end) {
    Node statements = body({end});
    expect(end);
    return statements;
  }

  Node statement() {
    const std::string_view word = name();
    if (word == "if") return branches();
    if (word == "for") return loop();
    if (word == "break") return {Kind::Break};
    if (word == "continue") return {Kind::Continue};
    if (word == "generation") return closed_body("endgeneration");
    if (word != "set") unsupported(text("the tag '", word, "'"));
    Node target = node(Kind::Variable, name());
    if (take(".")) target = node(Kind::Attribute, name(), std::move(target));
    expect("=");
    return node(Kind::Set, "", std::move(target), expression());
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
    Node variables{Kind::List};
    do adopt(variables, node(Kind::Variable, name()));
    while (take(","));
    expect("in");
    Node whole = node(Kind::For, "", std::move(variables), disjunction());
    adopt(whole, take("if") ? expression() : constant(Value(true)));
    adopt(whole, closed_body("endfor"));
    return whole;
  }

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

  Node comparison() {
    Node left = sum();
    const std::string_view sign = take_any({"==", "!=", "<", ">", "<=", ">=", "in", "not"});
    if (sign.empty()) return left;
    if (sign != "not") return node(Kind::Operator, sign, std::move(left), sum());
    expect("in");
    return node(Kind::Operator, "not", node(Kind::Operator, "in", std::move(left), sum()));
  }

  Node sum() { return chain({"+", "-"}, &Parser::concatenation); }
  Node concatenation() { return chain({"~"}, &Parser::product); }
  Node product() { return chain({"*", "/", "//", "%"}, &Parser::filtered); }

  Node filtered() {
    Node value = take("-") ? node(Kind::Operator, "-", constant(Value(std::int64_t{0})), selected()) : selected();
    while (true) {
      if (take("|")) {
        value = node(Kind::Filter, name(), std::move(value));
        if (take("(")) arguments(value);
      } else if (take("is")) {
        const bool is_negated = take("not");
        value = node(Kind::Test, name(), std::move(value));
        if (take("(")) arguments(value);
        if (is_negated) value = node(Kind::Operator, "not", std::move(value));
      } else {
        return value;
      }
    }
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
      Node argument = expression();
      if (argument.kind == Kind::Variable && take("=")) argument = node(Kind::Keyword, argument.name, expression());
      adopt(call, std::move(argument));
    });
  }

  Node selected() {
    Node value = primary();
    while (true) {
      if (take(".")) {
        value = node(Kind::Attribute, name(), std::move(value));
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
    if (is_at_name()) return node(Kind::Variable, name());
    if (peek() == "'" || peek() == "\"") return constant(Text(strings()));
    if (take("(")) {
      Node inner = expression();
      expect(")");
      return inner;
    }
    if (take("[")) {
      Node list{Kind::List};
      items("]", [&] { adopt(list, expression()); });
      return list;
    }
    if (take("{")) return dict();
    const std::string_view digits = peek();
    std::int32_t number = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    if (error != std::errc() || end != digits.data() + digits.size()) stumble();
    position_ += digits.size();
    return constant(Value(std::int64_t{number}));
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
    constexpr std::string_view escapes = "nrt\\'\"";
    constexpr std::string_view meanings = "\n\r\t\\'\"";
    std::string joined;
    for (std::string_view quote; !(quote = take_any({"'", "\""})).empty(); ++position_) {
      for (; !rest().starts_with(quote); ++position_) {
        if (rest().size() < 2) stumble();
        const bool is_escape = rest()[0] == '\\';
        if (is_escape && escapes.find(rest()[1]) == std::string_view::npos) stumble();
        joined += is_escape ? meanings[escapes.find(source_[++position_])] : rest()[0];
      }
    }
    return joined;
  }

  std::string_view source_;
  std::size_t position_ = 0;
  int depth_ = 0;
  int open_braces_ = 0;
};

}  // namespace

Node parse(std::string_view source) {
  if (source.size() > longest_source) unsupported("more than 1 MiB of source");
  check_utf8("the chat template", source);
  const std::string plain = with_plain_line_ends(source);
  return Parser(plain).whole();
}

}  // namespace frit::llm::jinja
