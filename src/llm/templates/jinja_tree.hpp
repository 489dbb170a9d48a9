#pragma once

#include "llm/templates/jinja.hpp"

namespace frit::llm::jinja {

struct Node {
  // With the meaning of `name` and of the children.
  enum class Kind : std::uint8_t {
    Block,      // statements
    Print,      // value
    If,         // condition, block, condition, block, ...
    For,        // target, items, a condition on each, block, block for no items
    Set,        // target (a variable, an attribute, or a tuple of targets), value
    Scope,      // statements with variables of their own
    Capture,    // a block, whose text is the value
    Macro,      // its name; block, parameters (variables or keywords)
    Break,      //
    Continue,   //
    Constant,   //
    Variable,   // its name
    List,       // items
    Tuple,      // items
    Dict,       // key, value, key, value, ...
    Choice,     // condition, value if true, value if false
    Operator,   // its spelling; one or two operands
    Attribute,  // its name; object
    Item,       // object, key
    Slice,      // object, start, stop, step
    Call,       // function, arguments
    Keyword,    // an argument's name; its value
    Unpack,     // "*" or "**"; a value that holds arguments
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

}  // namespace frit::llm::jinja
