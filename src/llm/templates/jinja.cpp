#include <algorithm>
#include <deque>
#include <span>

#include "core/text.hpp"
#include "llm/templates/jinja_tree.hpp"
#include "llm/templates/jinja_values.hpp"

namespace frit::llm::jinja {
namespace {

using Kind = Node::Kind;

// In bytes handled. It bounds the time and the memory that a template can take.
constexpr std::int64_t most_work = std::int64_t{1} << 28;
constexpr std::int64_t work_of_a_node = 16;
constexpr std::int64_t work_of_a_member = 128;
// Nodes inside each other, through all calls of macros. It bounds the stack.
constexpr int deepest_evaluation = 600;

// The work of going through a value without going into its items.
std::int64_t shallow_work(const Value& value) {
  if (value.is<List>()) return 2 * work_of_a_node * std::ssize(*value.as<List>());
  if (value.is<Dict>()) return work_of_a_node * std::ssize(*value.as<Dict>());
  return value.is<Text>() ? value.weight() : 0;
}

std::int64_t work_of_filter(std::string_view name, const Value& value, const Arguments& arguments) {
  if (name == "default" || (name == "length" && !value.is<Text>())) return 0;  // Loops ask in every round.
  if (name == "sort" || name == "dictsort" || name == "unique" || name == "min" || name == "max" || name == "title")
    return work_of_a_node * value.weight();
  std::int64_t each = name == "map" ? work_of_a_member : 1;
  for (const Value& argument : arguments.positional) each += argument.weight();
  const bool takes_items = name == "first" || name == "last" || name == "list" || name == "join" || name == "map" ||
                           name.starts_with("select") || name.starts_with("reject");
  if (takes_items && value.is<Text>()) return value.weight() * (each + work_of_a_member);
  return shallow_work(value) + each * (value.is<List>() ? std::ssize(*value.as<List>()) : 1);
}

Value loop_variable(const List& items, std::int64_t index) {
  const std::int64_t length = std::ssize(items);
  Dict members{{"index0", Value(index)},
               {"last", Value(index == length - 1)},
               {"first", Value(index == 0)},
               {"index", Value(index + 1)},
               {"length", Value(length)},
               {"revindex", Value(length - index)},
               {"revindex0", Value(length - index - 1)},
               {"depth", integer(1)},
               {"depth0", integer(0)},
               {"previtem", index > 0 ? items[index - 1] : Value()},
               {"nextitem", index + 1 < length ? items[index + 1] : Value()}};
  return {std::move(members), Flavor::Loop};
}

// An error ends the rendering, so nothing here is restored after one.
class Rendering {
 public:
  explicit Rendering(Dict variables) {
    for (const char* name : {"raise_exception", "strftime_now", "namespace", "range", "dict", "cycler", "joiner"})
      variables.emplace_back(name, Function{name});
    scopes_.push_back({std::move(variables), 0, 0});
  }

  Text render(const Node& root) && {
    run(root);
    return std::move(output_);
  }

 private:
  struct Scope {
    Dict variables;
    std::size_t parent;
    std::int64_t serial;
  };

  void spend(std::int64_t work) {
    work_ += work;
    if (work_ > most_work) fail<ValueError>("the template takes too long over this conversation");
  }

  void enter() {
    spend(work_of_a_node);
    if (++depth_ > deepest_evaluation) unsupported("macros that call each other so deeply");
  }

  void open_scope(std::size_t parent) {
    spend(2 * work_of_a_member);
    scopes_.push_back({{}, parent, ++scopes_opened_});
  }

  void open_scope() { open_scope(scopes_.size() - 1); }

  // Returns `Break` or `Continue` if one was met, and otherwise `Block`.
  Kind run(const Node& statement) {
    enter();
    const Kind jump = run_unchecked(statement);
    --depth_;
    return jump;
  }

  Kind run_all(std::span<const Node> statements) {
    for (const Node& statement : statements) {
      if (const Kind jump = run(statement); jump != Kind::Block) return jump;
    }
    return Kind::Block;
  }

  Kind run_unchecked(const Node& statement) {
    const std::vector<Node>& children = statement.children;
    switch (statement.kind) {
      case Kind::Block: return run_all(children);
      case Kind::Scope: {
        open_scope();
        const Kind jump = run_all(children);
        scopes_.pop_back();
        return jump;
      }
      case Kind::If:
        for (std::size_t i = 0; i < children.size(); i += 2) {
          if (is_true(evaluate(children[i]))) return run(children[i + 1]);
        }
        break;
      case Kind::Print: print(evaluate(children[0])); break;
      case Kind::For: return loop(statement) ? Kind::Block : run(children[4]);
      case Kind::Set: set(children[0], evaluate(children[1])); break;
      case Kind::Macro:
        assign(scopes_.back().variables, statement.name, Macro{&statement, scopes_.size() - 1, scopes_.back().serial});
        break;
      default: return statement.kind;
    }
    return Kind::Block;
  }

  void print(const Value& value) {
    spend(value.weight());
    value.is<Text>() ? output_ += *value.as<Text>() : output_ += to_text(value);
  }

  Text capture(const Node& block) {
    Text outer = std::exchange(output_, {});
    run(block);
    return std::exchange(output_, std::move(outer));
  }

  List items_in(const Value& value) {
    spend(shallow_work(value) * (value.is<List>() ? 1 : work_of_a_member / 4));
    return to_list(value);
  }

  // Each round has a scope of its own, so what it sets is gone in the next. True if any round ran to its end.
  bool loop(const Node& statement) {
    const Node& target = statement.children[0];
    const Node& condition = statement.children[2];
    List items = items_in(evaluate(statement.children[1]));
    const std::int64_t reads = namespace_reads_;
    if (condition.kind != Kind::Constant || !is_true(condition.constant)) {
      std::erase_if(items, [&](const Value& item) {
        open_scope();
        set(target, item);
        const bool passes = is_true(evaluate(condition));
        scopes_.pop_back();
        return !passes;
      });
    }
    const bool reads_namespace = namespace_reads_ != reads;
    const std::int64_t writes = namespace_writes_;
    bool has_completed = false;
    for (std::int64_t index = 0; index < std::ssize(items); ++index) {
      open_scope();
      set(target, items[index]);
      scopes_.back().variables.emplace_back("loop", loop_variable(items, index));
      const Kind jump = run(statement.children[3]);
      scopes_.pop_back();
      has_completed |= jump == Kind::Block;
      if (jump == Kind::Break) break;
    }
    // Jinja filters between the rounds, and how far ahead depends on what the body asks of `loop`.
    if (reads_namespace && namespace_writes_ != writes)
      unsupported("a loop's filter on a namespace that the loop sets");
    return has_completed;
  }

  void set(const Node& target, Value value) {
    if (target.kind == Kind::Variable) {
      spend(std::ssize(scopes_.back().variables));
      return assign(scopes_.back().variables, target.name, std::move(value));
    }
    if (target.kind == Kind::Tuple) {
      List values = items_in(value);
      if (values.size() != target.children.size()) invalid("it unpacks a value into the wrong number of variables");
      for (std::size_t i = 0; i < values.size(); ++i) set(target.children[i], std::move(values[i]));
      return;
    }
    const Value object = evaluate(target.children[0]);
    if (!object.is<Namespace>()) invalid("it sets a member of what is not a namespace");
    ++namespace_writes_;
    spend(std::ssize(*object.as<Namespace>()->members));
    assign(*object.as<Namespace>()->members, target.name, std::move(value));
  }

  Value look_up(const std::string& name) {
    for (std::size_t index = scopes_.size() - 1;; index = scopes_[index].parent) {
      spend(1 + std::ssize(scopes_[index].variables) / 4);
      if (const Value* const found = find(scopes_[index].variables, name)) return *found;
      if (index == 0) return {};
    }
  }

  Value made(Value value) {
    spend(shallow_work(value));
    return value;
  }

  List values_of(const Node& parent) {
    List values;
    for (const Node& child : parent.children) values.push_back(evaluate(child));
    return values;
  }

  // From the children after the first.
  Arguments arguments_of(const Node& parent) {
    Arguments arguments;
    for (const Node& child : std::span(parent.children).subspan(1)) {
      if (child.kind == Kind::Keyword) {
        arguments.named.emplace_back(child.name, evaluate(child.children[0]));
      } else if (child.kind != Kind::Unpack) {
        arguments.positional.push_back(evaluate(child));
      } else if (child.name == "*") {
        for (Value& item : items_in(evaluate(child.children[0]))) arguments.positional.push_back(std::move(item));
      } else {
        const Value members = made(evaluate(child.children[0]));
        if (!members.is<Dict>()) invalid("it has another value in the place of a dict");
        arguments.named.insert(arguments.named.end(), members.as<Dict>()->begin(), members.as<Dict>()->end());
        arguments.has_foreign_names |= members.flavor() == Flavor::ForeignKeys;
      }
    }
    return arguments;
  }

  Value evaluate(const Node& expression) {
    enter();
    Value value = evaluate_unchecked(expression);
    --depth_;
    return value;
  }

  Value evaluate_unchecked(const Node& expression) {
    const std::vector<Node>& children = expression.children;
    switch (expression.kind) {
      case Kind::Constant: return expression.constant;
      case Kind::Variable: return look_up(expression.name);
      case Kind::List: return made(values_of(expression));
      case Kind::Tuple: return made({values_of(expression), Flavor::Tuple});
      case Kind::Dict: return dict(values_of(expression));
      case Kind::Choice: return evaluate(children[is_true(evaluate(children[0])) ? 1 : 2]);
      case Kind::Operator: return operate(expression);
      case Kind::Attribute: return attribute_of(searched(children[0]), expression.name);
      case Kind::Item: return item(expression);
      case Kind::Slice: return slice(values_of(expression));
      case Kind::Call: return made(call(expression));
      case Kind::Filter:
      case Kind::Test: return filter_or_test(expression);
      case Kind::Capture: {
        open_scope();
        Text captured = capture(children[0]);
        scopes_.pop_back();
        return captured;
      }
      default: unsupported(text("the named argument '", expression.name, "'"));
    }
  }

  // A value in which a member will be looked up.
  Value searched(const Node& expression) {
    Value object = evaluate(expression);
    if (object.is<Namespace>()) ++namespace_reads_;
    const Dict* const members = object.is<Namespace>() ? object.as<Namespace>()->members : object.as<Dict>();
    if (members != nullptr) spend(std::ssize(*members));
    return object;
  }

  Value item(const Node& expression) {
    const Value object = searched(expression.children[0]);
    if (object.is<Text>()) spend(4 * object.weight());
    return item_of(object, made(evaluate(expression.children[1])));
  }

  Value slice(const List& parts) {
    if (parts[0].is<Text>()) spend(4 * parts[0].weight());
    return made(slice_of(parts[0], parts[1], parts[2], parts[3]));
  }

  Value dict(const List& keys_and_values) {
    List pairs;
    for (std::size_t i = 0; i < keys_and_values.size(); i += 2)
      pairs.emplace_back(List{made(keys_and_values[i]), keys_and_values[i + 1]});
    spend((work_of_a_member + std::ssize(pairs)) * std::ssize(pairs));
    return call_function({"dict"}, {List{Value(std::move(pairs))}});
  }

  Value filter_or_test(const Node& expression) {
    const Value value = evaluate(expression.children[0]);
    const Arguments arguments = arguments_of(expression);
    if (expression.kind == Kind::Test) {
      for (const Value& argument : arguments.positional) spend(argument.weight());
      return Value(apply_test(expression.name, value, arguments));
    }
    spend(work_of_filter(expression.name, value, arguments));
    Value result = apply_filter(expression.name, value, arguments);
    if (expression.name == "map") spend(result.weight());
    return expression.name == "default" ? result : made(std::move(result));
  }

  Value operate(const Node& expression) {
    const std::string& sign = expression.name;
    Value left = evaluate(expression.children[0]);
    if (sign == "not") return Value(!is_true(left));
    if (expression.children.size() == 1) return apply_sign(sign, left);
    if (sign == "and" || sign == "or") return is_true(left) == (sign == "or") ? left : evaluate(expression.children[1]);
    const Value right = evaluate(expression.children[1]);
    if (sign == "in") spend(right.is<Dict>() ? shallow_work(right) : right.weight());
    spend(sign == "+" ? 0 : std::min(left.weight(), right.weight()));
    return made(apply_operator(sign, left, right));
  }

  Value call(const Node& expression) {
    const Node& callee = expression.children[0];
    const Value function = evaluate(callee);
    const Arguments arguments = arguments_of(expression);
    if (function.is<Macro>()) return expand(*function.as<Macro>(), arguments);
    if (callee.kind == Kind::Attribute && callee.name == "cycle" && callee.children[0].name == "loop") {
      const Value round = attribute_of(look_up("loop"), "index0");
      return item_of(arguments.positional, apply_operator("%", round, integer(std::ssize(arguments.positional))));
    }
    if (!function.is<Function>()) unsupported(text("the function '", callee.name, "', which is not defined here"));
    const Function& known = *function.as<Function>();
    if (known.object) spend(known.object->is<List>() ? known.object->weight() : shallow_work(*known.object));
    if (known.name != "get") {
      for (const Value& argument : arguments.positional) spend(shallow_work(argument));
    }
    Value result = call_function(known, arguments);
    if (known.name != "namespace" && known.name != "dict") return result;
    const std::int64_t size = std::ssize(*result.as<Dict>());
    spend((work_of_a_member + size) * (size + 1));
    return known.name == "dict" ? result : Namespace{&namespaces_.emplace_back(*result.as<Dict>())};
  }

  Value expand(const Macro& macro, const Arguments& arguments) {
    const Node& definition = *macro.definition;
    if (macro.scope >= scopes_.size() || scopes_[macro.scope].serial != macro.scope_serial)
      unsupported("a macro outside the block that defines it");
    const auto parameters = std::span(definition.children).subspan(1);
    if (arguments.positional.size() > parameters.size())
      invalid(text("the macro '", definition.name, "' gets too many arguments"));
    for (const auto& [name, value] : arguments.named) {
      const auto unset = parameters.subspan(arguments.positional.size());
      spend(std::ssize(unset));
      if (name != "caller" && std::ranges::count(unset, name, &Node::name) == 0)
        invalid(text("the macro '", definition.name, "' has no place for the argument '", name, "'"));
    }
    open_scope(macro.scope);
    scopes_.back().variables = arguments.named;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const Node& parameter = parameters[i];
      spend(work_of_a_node + std::ssize(arguments.named));
      if (find(arguments.named, parameter.name) != nullptr) continue;
      Value value = i < arguments.positional.size() ? arguments.positional[i]
                    : parameter.children.empty()    ? Value()
                                                    : evaluate(parameter.children[0]);
      scopes_.back().variables.emplace_back(parameter.name, std::move(value));
    }
    Text expansion = capture(definition.children[0]);
    scopes_.pop_back();
    return expansion;
  }

  std::vector<Scope> scopes_;
  std::deque<Dict> namespaces_;
  Text output_;
  std::int64_t work_ = 0;
  std::int64_t scopes_opened_ = 0;
  std::int64_t namespace_reads_ = 0;
  std::int64_t namespace_writes_ = 0;
  int depth_ = 0;
};

}  // namespace

Template::Template(std::string_view source) : root_(std::make_shared<const Node>(parse(source))) {}

Text Template::render(Dict variables) const { return Rendering(std::move(variables)).render(*root_); }

}  // namespace frit::llm::jinja
