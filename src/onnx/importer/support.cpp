// Finds all that a model needs and frit lacks.
#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "onnx/importer/names.hpp"
#include "onnx/importer/operator.hpp"
#include "onnx/importer/passes.hpp"

namespace frit::onnx::importer {
namespace {

constexpr std::size_t most_steps = 1'000'000;

std::vector<std::string_view> split(std::string_view list, char separator) {
  std::vector<std::string_view> words;
  while (!list.empty()) {
    words.push_back(list.substr(0, list.find(separator)));
    list.remove_prefix(std::min(list.size(), words.back().size() + 1));
  }
  return words;
}

std::string_view name_in(std::string_view rule) { return rule.substr(0, rule.find_first_of("!=")); }

bool names_element(std::string_view attribute) {
  return attribute == "to" || attribute == "dtype" || attribute == "output_dtype" || attribute == "output_datatype";
}

// Goes through the model as linking will, with functions inlined.
class Survey {
 public:
  explicit Survey(const Source& source) : source_(source) {
    visit(source.graph, {source.opsets, {}}, 0);
    for (const SourceValue& input : source.graph.inputs) {
      if (input.element == 0 && input.other_kind.empty()) lacking.insert("inputs without a type");
    }
  }

  std::set<std::string> lacking;

 private:
  struct Scope {
    const Opsets& opsets;
    Attributes arguments;
  };

  void spend(std::size_t work) {
    // Functions that call each other twice would otherwise let a small file grow without bounds.
    work_ += work;
    if (work_ > 8 * most_steps || steps_ > most_steps)
      fail<FileError>("with its functions inlined, it has more than ", most_steps, " nodes or ", 8 * most_steps,
                      " edges");
  }

  void check_element(std::int64_t code) {
    if (find_element(code) == nullptr) lacking.insert(text("tensors of ", element_name(code)));
  }

  void visit(const SourceGraph& graph, const Scope& scope, int depth) {
    spend(graph.initializers.size() + graph.inputs.size() + graph.outputs.size());
    for (const SourceTensor& tensor : graph.initializers) check_element(tensor.element);
    for (const auto* values : {&graph.inputs, &graph.outputs}) {
      for (const SourceValue& value : *values) {
        if (!value.other_kind.empty() && (depth == 0 || value.other_kind != "sequence"))
          lacking.insert(value.other_kind + "s");
        if (value.element != 0) check_element(value.element);
      }
    }
    visit(graph.nodes, scope, depth);
  }

  void visit(const std::vector<SourceNode>& nodes, const Scope& scope, int depth) {
    if (depth > most_nesting)
      fail<FileError>("its graphs and functions nest more than ", most_nesting, " deep, or a function calls itself");
    for (const SourceNode& node : nodes) {
      ++steps_;
      spend(node.inputs.size() + node.outputs.size() + node.attributes.size());
      Attributes attributes = resolved_attributes(node, scope.arguments);
      if (const SourceFunction* function = called_function(source_, node)) {
        if (std::ranges::any_of(attributes, [](const auto& item) { return item.second->graph != nullptr; }))
          lacking.insert("graphs as attributes of functions");
        spend(function->inputs.size() + function->outputs.size() + function->defaults.size());
        attributes.insert(function->defaults.begin(), function->defaults.end());
        visit(function->nodes, {function->opsets, std::move(attributes)}, depth + 1);
        continue;
      }
      check(node, attributes, opset_of(source_, scope.opsets, node.domain));
      for (const auto& [name, attribute] : attributes) {
        if (attribute->graph) visit(*attribute->graph, scope, depth + 1);
      }
    }
  }

  void check(const SourceNode& node, const Attributes& attributes, std::int64_t opset) {
    const std::string name = shown(node.full_op());
    const Operator* const op = find_operator(name);
    if (op == nullptr || op->has(Synthetic)) {
      lacking.insert(name.empty() ? "an operator without a name" : name);
      return;
    }
    if (opset > newest_opset) {
      lacking.insert(text("opset ", opset, " (the newest is ", newest_opset, ")"));
    } else if (opset < op->since) {
      lacking.insert(text(name, " of opset ", opset));
    }
    const std::vector<std::string_view> rules = split(op->attributes, ' ');
    for (const std::string_view rule : rules) {
      if (rule.find('!') != std::string_view::npos && !attributes.contains(std::string(name_in(rule))))
        lacking.insert(text(name, " without the attribute ", name_in(rule)));
    }
    for (const auto& [key, attribute] : attributes) {
      const auto rule = std::ranges::find(rules, key, name_in);
      if (rule != rules.end()) {
        check(*op, *rule, *attribute);
      } else if (!key.starts_with("__")) {  // ONNX leaves such names to programs, for their own notes.
        lacking.insert(text(name, " with the attribute ", shown(key)));
      }
    }
  }

  void check(const Operator& op, std::string_view rule, const Attribute& attribute) {
    const auto refuse = [&](std::string_view value) {
      lacking.insert(text(op.name, " with ", name_in(rule), " ", value));
    };
    spend(attribute.texts.size());
    if (const std::size_t equals = rule.find('='); equals != std::string_view::npos) {
      const std::vector<std::string_view> choices = split(rule.substr(equals + 1), '|');
      for (const std::string& word : attribute.texts) {
        if (std::ranges::find(choices, word) == choices.end()) refuse(in_quotes(word));
      }
    }
    if (attribute.kind == Attribute::Kind::Tensor) check_element(attribute.tensor.element);
    if (op.has(WideIntegers)) return;
    spend(attribute.integers.size());
    for (const std::int64_t number : attribute.integers) {
      if (number < -(1 << 30) || number > 1 << 30) refuse(text(number));
      if (names_element(name_in(rule)) && number != 0) check_element(number);
    }
  }

  const Source& source_;
  std::size_t steps_ = 0;
  std::size_t work_ = 0;
};

}  // namespace

Attributes resolved_attributes(const SourceNode& node, const Attributes& arguments) {
  Attributes resolved;
  for (const auto& [name, attribute] : node.attributes) {
    if (attribute->reference.empty()) {
      resolved[name] = attribute;
    } else if (const auto given = arguments.find(attribute->reference); given != arguments.end()) {
      resolved[name] = given->second;
    }
  }
  return resolved;
}

const SourceFunction* called_function(const Source& source, const SourceNode& node) {
  if (source.functions.empty()) return nullptr;
  const auto found = source.functions.find(node.full_op());
  return found == source.functions.end() ? nullptr : &found->second;
}

std::int64_t opset_of(const Source& source, const Opsets& opsets, const std::string& domain) {
  for (const Opsets* list : {&opsets, &source.opsets}) {
    if (const auto found = list->find(domain); found != list->end()) return found->second;
  }
  return 0;
}

std::vector<std::string> unsupported(const Source& source) {
  const Survey survey(source);
  return {survey.lacking.begin(), survey.lacking.end()};
}

}  // namespace frit::onnx::importer
