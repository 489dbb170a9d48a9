#include <unordered_map>

#include "core/text.hpp"
#include "onnx/importer/names.hpp"
#include "onnx/importer/operator.hpp"
#include "onnx/importer/passes.hpp"

namespace frit::onnx::importer {
namespace {

// The names of one graph or function call.
struct Scope {
  const Scope* outer;
  const Opsets& opsets;
  const Attributes& arguments;
  std::unordered_map<std::string_view, Slot> slots = {};

  [[nodiscard]] Slot find(std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->slots.find(name); found != scope->slots.end()) return found->second;
    }
    fail<FileError>("it reads the value ", in_quotes(name), ", which nothing makes");
  }
};

// ONNX asks for sorted nodes, but files that programs have edited often lack that. Sorted ones keep their order.
void sort_steps(std::vector<Instruction>& steps) {
  enum class Mark : std::uint8_t { New, Open, Done };
  std::unordered_map<Slot, std::size_t> makers;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    for (const Slot slot : steps[i].outputs) makers[slot] = i;
  }
  std::vector<Mark> marks(steps.size());
  std::vector<Instruction> sorted;
  std::vector<std::size_t> stack;
  for (std::size_t i = steps.size(); i-- > 0;) stack.push_back(i);
  while (!stack.empty()) {
    const std::size_t top = stack.back();
    if (marks[top] != Mark::New) {
      if (marks[top] == Mark::Open) sorted.push_back(std::move(steps[top]));
      marks[top] = Mark::Done;
      stack.pop_back();
      continue;
    }
    marks[top] = Mark::Open;
    for_each_read(steps[top], [&](Slot slot) {
      const auto maker = makers.find(slot);
      if (maker == makers.end()) return;
      if (marks[maker->second] == Mark::Open) fail<FileError>("its graph has a cycle through ", steps[top].label());
      if (marks[maker->second] == Mark::New) stack.push_back(maker->second);
    });
  }
  steps = std::move(sorted);
}

class Linker {
 public:
  explicit Linker(const Source& source) : source_(source) {
    const Attributes none;
    Scope scope{nullptr, source.opsets, none};
    Program& program = draft.program;
    program.graph = link_graph(source.graph, scope);
    for (const SourceValue& input : source.graph.inputs) {
      if (draft.is_constant(scope.find(input.info.name))) continue;
      program.inputs.push_back(input.info);
      program.input_elements.push_back(find_element(input.element));
    }
  }

  Draft draft;

 private:
  Slot define(Scope& scope, const std::string& name) {
    if (name.empty()) return no_slot;
    const Slot slot = draft.add_slot(name.size() > 1000 ? "" : name);
    if (!scope.slots.emplace(name, slot).second) fail<FileError>("it makes the value ", in_quotes(name), " twice");
    return slot;
  }

  Graph link_graph(const SourceGraph& source, Scope& scope) {
    Graph graph;
    for (const SourceTensor& tensor : source.initializers) {
      const Slot slot = define(scope, tensor.name);
      if (slot == no_slot) continue;
      draft.constants[slot] = constant_value(tensor.values, *find_element(tensor.element));
      draft.roles[slot] = Draft::Role::Initializer;
    }
    for (const SourceValue& input : source.inputs) {
      const std::string& name = input.info.name;
      if (name.empty()) fail<FileError>("an input has no name");
      // Older files list their initializers among the inputs.
      if (!scope.slots.contains(name) || !draft.is_constant(scope.find(name)))
        graph.inputs.push_back(define(scope, name));
    }
    link_nodes(source.nodes, scope, graph.steps);
    for (const SourceValue& output : source.outputs) {
      graph.outputs.push_back(present(scope.find(output.info.name), output.info.name));
      graph.declared_outputs.push_back(output.info);
    }
    sort_steps(graph.steps);
    return graph;
  }

  static Slot present(Slot slot, std::string_view name) {
    if (slot == no_slot) fail<FileError>("the output ", in_quotes(name), " is an input that was left out");
    return slot;
  }

  void link_nodes(const std::vector<SourceNode>& nodes, Scope& scope, std::vector<Instruction>& steps) {
    for (const SourceNode& node : nodes) {
      for (const std::string& name : node.outputs) define(scope, name);
    }
    for (const SourceNode& node : nodes) {
      Instruction step{.name = shown(node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name)};
      for (const std::string& name : node.inputs) step.inputs.push_back(name.empty() ? no_slot : scope.find(name));
      for (const std::string& name : node.outputs) step.outputs.push_back(name.empty() ? no_slot : scope.find(name));
      while (!step.inputs.empty() && step.inputs.back() == no_slot) step.inputs.pop_back();
      Attributes attributes = resolved_attributes(node, scope.arguments);
      if (const SourceFunction* function = called_function(source_, node)) {
        attributes.insert(function->defaults.begin(), function->defaults.end());
        inline_call(*function, step, attributes, steps);
        continue;
      }
      step.op = find_operator(node.full_op());
      step.opset = static_cast<int>(opset_of(source_, scope.opsets, node.domain));
      for (const auto& [name, attribute] : attributes) {
        step.settings.push_back({stable_hash(name), attribute->graph ? nullptr : attribute, step.bodies.size()});
        if (!attribute->graph) continue;
        Scope inner{&scope, scope.opsets, scope.arguments};
        step.bodies.push_back(link_graph(*attribute->graph, inner));
      }
      check_inputs(step);
      steps.push_back(std::move(step));
    }
  }

  void inline_call(const SourceFunction& function, const Instruction& call, const Attributes& arguments,
                   std::vector<Instruction>& steps) {
    if (call.inputs.size() > function.inputs.size() || call.outputs.size() > function.outputs.size())
      fail<FileError>("the node '", call.name, "' has more inputs or outputs than the function that it calls");
    Scope scope{nullptr, function.opsets, arguments};
    for (std::size_t i = 0; i < function.inputs.size(); ++i) scope.slots[function.inputs[i]] = call.input(i);
    link_nodes(function.nodes, scope, steps);
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
      if (call.outputs[i] == no_slot) continue;
      const Slot result = present(scope.find(function.outputs[i]), function.outputs[i]);
      steps.push_back({find_operator("Identity"), call.name, newest_opset, {result}, {call.outputs[i]}});
    }
  }

  static void check_inputs(const Instruction& step) {
    const Operator& op = *step.op;
    for (std::size_t i = 0; i < op.least_inputs; ++i) {
      if (step.input(i) == no_slot) fail<FileError>(step.label(), " lacks input ", i);
    }
    if (op.most_inputs != any_number && step.inputs.size() > op.most_inputs)
      fail<FileError>(step.label(), " has ", step.inputs.size(), " inputs; the most is ", op.most_inputs);
    if (step.outputs.empty()) fail<FileError>(step.label(), " has no output");
  }

  const Source& source_;
};

}  // namespace

Draft link(const Source& source) {
  std::string lacking;
  for (const std::string& item : unsupported(source)) append_item(lacking, item);
  if (!lacking.empty()) fail<FileError>("it needs what frit does not support: ", lacking);
  return std::move(Linker(source).draft);
}

}  // namespace frit::onnx::importer
