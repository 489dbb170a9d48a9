#pragma once

#include "llm/templates/jinja.hpp"

namespace frit::llm::jinja {

struct Node {
  // With the meaning of `name` and of the children.
  enum class Kind : std::uint8_t {
    Block,      // statements
    Print,      // value
    If,         // condition, block, condition, block, ...
    For,        // a list of variables, items, a condition on each, block
    Set,        // a variable or an attribute, value
    Break,      //
    Continue,   //
    Constant,   //
    Variable,   // its name
    List,       // items
    Dict,       // key, value, key, value, ...
    Choice,     // condition, value if true, value if false
    Operator,   // its spelling; one or two operands
    Attribute,  // its name; object
    Item,       // object, key
    Slice,      // object, start, stop, step
    Call,       // function, arguments
    Keyword,    // an argument's name; its value
    Filter,     // its name; value, arguments
    Test,       // its name; value, arguments
  };

  Kind kind;
  std::string name = {};
  std::vector<Node> children = {};
  Value constant = {};
  int height = 0;
};

Node parse(std::string_view source);

// Raises the error for a template that needs `what`.
[[noreturn]] void unsupported(std::string_view what);

// Operations on values, which behave as Python's do.
bool is_true(const Value& value);
Text to_text(const Value& value);
List to_list(const Value& value);
const Value* find(const Dict& members, std::string_view name);
Value item_of(const Value& object, const Value& key);
Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step);
Value apply_operator(std::string_view spelling, const Value& left, const Value& right);
Value apply_filter(std::string_view name, const Value& value, const List& arguments);
bool apply_test(std::string_view name, const Value& value, const List& arguments);
Value call_method(std::string_view name, const Value& object, const List& arguments);
Value call_function(std::string_view name, const List& arguments);

}  // namespace frit::llm::jinja
