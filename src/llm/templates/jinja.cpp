#include <algorithm>
#include <deque>
#include <ranges>
#include <span>

#include "core/text.hpp"
#include "llm/templates/jinja_tree.hpp"

namespace frit::llm::jinja {
namespace {

using Kind = Node::Kind;

// In bytes handled. It bounds the time and the memory that a template can take.
constexpr std::int64_t most_work = std::int64_t{1} << 28;
constexpr std::int64_t work_of_a_node = 16;
constexpr std::int64_t work_of_a_member = 128;

void assign(Dict& members, const std::string& name, Value value) {
  const auto found = std::ranges::find(members, name, &Dict::value_type::first);
  (found != members.end() ? *found : members.emplace_back(name, Value())).second = std::move(value);
}

Value loop_variable(const List& items, std::int64_t index) {
  const std::int64_t length = std::ssize(items);
  return Dict{{"index0", Value(index)},
              {"index", Value(index + 1)},
              {"first", Value(index == 0)},
              {"last", Value(index == length - 1)},
              {"length", Value(length)},
              {"revindex", Value(length - index)},
              {"revindex0", Value(length - index - 1)},
              {"depth", Value(std::int64_t{1})},
              {"depth0", Value(std::int64_t{0})},
              {"previtem", index > 0 ? items[index - 1] : Value()},
              {"nextitem", index + 1 < length ? items[index + 1] : Value()}};
}

class Rendering {
 public:
  explicit Rendering(Dict variables) {
    for (const char* name : {"raise_exception", "strftime_now", "namespace", "range"})
      variables.emplace_back(name, Function{name});
    scopes_.push_back(std::move(variables));
  }

  Text render(const Node& root) && {
    if (run(root) != Kind::Block) unsupported("'break' or 'continue' outside a loop");
    return std::move(output_);
  }

 private:
  void spend(std::int64_t work) {
    work_ += work;
    if (work_ > most_work) fail<ValueError>("the template takes too long over this conversation");
  }

  // Returns `Break` or `Continue` if one was met, and otherwise `Block`.
  Kind run(const Node& statement) {
    spend(work_of_a_node);
    const std::vector<Node>& children = statement.children;
    switch (statement.kind) {
      case Kind::Block:
        for (const Node& child : children) {
          if (const Kind jump = run(child); jump != Kind::Block) return jump;
        }
        break;
      case Kind::If:
        for (std::size_t i = 0; i < children.size(); i += 2) {
          if (is_true(evaluate(children[i]))) return run(children[i + 1]);
        }
        break;
      case Kind::Print: output_ += to_text(operand(children[0])); break;
      case Kind::For: loop(children[0].children, to_list(operand(children[1])), children[2], children[3]); break;
      case Kind::Set: set(children[0], evaluate(children[1])); break;
      default: return statement.kind;
    }
    return Kind::Block;
  }

  // Each round has a scope of its own, so what it sets is gone in the next.
  void open_scope(const std::vector<Node>& variables, const Value& item) {
    const List values = variables.size() == 1 ? List{item} : to_list(item);
    if (values.size() != variables.size()) unsupported("a loop with the wrong number of variables");
    spend(2 * work_of_a_member);
    Dict& scope = scopes_.emplace_back();
    for (std::size_t i = 0; i < values.size(); ++i) assign(scope, variables[i].name, values[i]);
  }

  void loop(const std::vector<Node>& variables, const List& offered, const Node& condition, const Node& body) {
    List items;
    for (const Value& item : offered) {
      open_scope(variables, item);
      if (is_true(evaluate(condition))) items.push_back(item);
      scopes_.pop_back();
    }
    for (std::int64_t index = 0; index < std::ssize(items); ++index) {
      open_scope(variables, items[index]);
      scopes_.back().emplace_back("loop", loop_variable(items, index));
      const Kind jump = run(body);
      scopes_.pop_back();
      if (jump == Kind::Break) break;
    }
  }

  void set(const Node& target, Value value) {
    if (target.kind == Kind::Variable) return assign(scopes_.back(), target.name, std::move(value));
    const Value object = evaluate(target.children[0]);
    if (!object.is<Namespace>()) unsupported("'set' on a member of what is not a namespace");
    assign(*object.as<Namespace>()->members, target.name, std::move(value));
  }

  Value look_up(const std::string& name) {
    for (auto& scope : std::views::reverse(scopes_)) {
      spend(std::ssize(scope));
      if (const Value* const found = find(scope, name)) return *found;
    }
    return {};
  }

  // A value that an operation will go through.
  Value operand(const Node& expression) {
    Value value = evaluate(expression);
    spend(value.weight());
    return value;
  }

  List operands(const Node& parent, std::size_t first) {
    List values;
    for (const Node& child : std::span(parent.children).subspan(first)) values.push_back(operand(child));
    return values;
  }

  Value made(Value value) {
    spend(value.weight());
    return value;
  }

  Value evaluate(const Node& expression) {
    spend(work_of_a_node);
    const std::vector<Node>& children = expression.children;
    switch (expression.kind) {
      case Kind::Constant: return expression.constant;
      case Kind::Variable: return look_up(expression.name);
      case Kind::List: return made(operands(expression, 0));
      case Kind::Dict: return made(dict(operands(expression, 0)));
      case Kind::Choice: return evaluate(children[is_true(evaluate(children[0])) ? 1 : 2]);
      case Kind::Operator: return operate(expression);
      case Kind::Attribute: return item_of(evaluate(children[0]), Text(expression.name));
      case Kind::Item: return item(evaluate(children[0]), children[1]);
      case Kind::Slice: {
        const List parts = operands(expression, 0);
        return slice_of(parts[0], parts[1], parts[2], parts[3]);
      }
      case Kind::Call: return made(call(expression));
      case Kind::Filter: {
        const Value value = evaluate(children[0]);
        if (expression.name == "length" && value.is<List>() && children.size() == 1)  // Loops ask in every round.
          return Value(std::int64_t{std::ssize(*value.as<List>())});
        return made(apply_filter(expression.name, made(value), operands(expression, 1)));
      }
      case Kind::Test: {
        const Value value = evaluate(children[0]);
        return Value(apply_test(expression.name, value, operands(expression, 1)));
      }
      default: unsupported(text("the named argument '", expression.name, "'"));
    }
  }

  Value item(const Value& object, const Node& key) {
    if (object.is<Text>()) spend(work_of_a_node * object.weight());
    return item_of(object, operand(key));
  }

  static Dict dict(const List& keys_and_values) {
    Dict members;
    for (std::size_t i = 0; i < keys_and_values.size(); i += 2) {
      if (!keys_and_values[i].is<Text>()) unsupported("a key that is not a string");
      assign(members, keys_and_values[i].as<Text>()->bytes(), keys_and_values[i + 1]);
    }
    return members;
  }

  Value operate(const Node& expression) {
    const std::string& sign = expression.name;
    Value left = evaluate(expression.children[0]);
    if (sign == "not") return Value(!is_true(left));
    if (sign == "and" || sign == "or") return is_true(left) == (sign == "or") ? left : evaluate(expression.children[1]);
    return apply_operator(sign, made(std::move(left)), operand(expression.children[1]));
  }

  Value call(const Node& expression) {
    const Node& callee = expression.children[0];
    if (callee.kind == Kind::Attribute) {
      const Value object = operand(callee.children[0]);
      return call_method(callee.name, object, operands(expression, 1));
    }
    const Value function = evaluate(callee);
    if (!function.is<Function>()) unsupported(text("the function '", callee.name, "'"));
    const std::string_view name = function.as<Function>()->name;
    if (name != "namespace") return call_function(name, operands(expression, 1));
    spend(work_of_a_member * std::ssize(expression.children));
    Dict& members = namespaces_.emplace_back();
    for (const Node& argument : std::span(expression.children).subspan(1)) {
      if (argument.kind != Kind::Keyword) unsupported("a namespace with a member that has no name");
      assign(members, argument.name, evaluate(argument.children[0]));
    }
    return Namespace{&members};
  }

  std::vector<Dict> scopes_;
  std::deque<Dict> namespaces_;
  Text output_;
  std::int64_t work_ = 0;
};

}  // namespace

Template::Template(std::string_view source) : root_(std::make_shared<const Node>(parse(source))) {}

Text Template::render(Dict variables) const { return Rendering(std::move(variables)).render(*root_); }

}  // namespace frit::llm::jinja
