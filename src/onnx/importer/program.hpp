#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/shape.hpp"
#include "core/stable_hash.hpp"
#include "onnx/importer/source.hpp"
#include "onnx/importer/value.hpp"

// A model with every name resolved: steps that read and write numbered slots. Inner graphs share the numbering, so
// they read the values around them like their own.
namespace frit::onnx::importer {

using Slot = std::int32_t;
using Slots = std::vector<Slot>;
inline constexpr Slot no_slot = -1;  // An optional input or output that is left out.

// An attribute's name, which the compiler turns into a number.
struct Key {
  consteval Key(const char* spelled) : name(spelled), hash(stable_hash(spelled)) {}

  const char* name;
  std::uint64_t hash;
};

struct Setting {
  std::uint64_t key;
  std::shared_ptr<const Attribute> attribute;  // Null for a graph.
  std::size_t body = 0;                        // A graph's place among the step's.
};

struct Operator;
struct Graph;

struct Instruction {
  [[nodiscard]] const Setting* find(Key key) const;
  [[nodiscard]] Slot input(std::size_t i) const { return i < inputs.size() ? inputs[i] : no_slot; }
  [[nodiscard]] bool is(std::string_view op_name) const;
  // Such as "Conv 'stem'".
  [[nodiscard]] std::string label() const;

  const Operator* op = nullptr;
  std::string name;  // Fit to be shown.
  int opset = 0;
  Slots inputs;
  Slots outputs;
  std::vector<Setting> settings;
  std::vector<Graph> bodies;
  bool prefers_host = false;  // If its inputs turn out to be known.
  Slots drops;                // Nothing later reads these.
};

struct Graph {
  Slots inputs;
  Slots outputs;
  std::vector<Instruction> steps;
  std::vector<ValueInfo> declared_outputs;
  Slots drops;  // What is left of its own values at its end.
};

// Calls `visit` for each slot that the step, or a graph within it, reads.
void for_each_read(const Instruction& step, const std::function<void(Slot)>& visit);
// Calls `visit` for each step of the graph and of those within it.
void for_each_step(Graph& graph, const std::function<void(Instruction&)>& visit);

// Where a module's parameter or buffer enters the graph.
struct Variable {
  Slot slot;
  std::string name;
  const ElementType* widened;
};

struct Program {
  std::vector<ValueInfo> inputs;
  std::vector<const ElementType*> input_elements;
  Graph graph;
  std::size_t slot_count = 0;
  std::vector<std::pair<Slot, Value>> known;
  std::vector<Variable> weights;
  std::vector<Variable> buffers;
  bool trainable = false;
};

// A program while it is being loaded, when all its constants are on the CPU.
struct Draft {
  enum class Role : std::uint8_t { Fixed, Initializer, Weight, Statistic };

  Slot add_slot(std::string name, Value constant = {}, Role role = Role::Fixed);
  [[nodiscard]] bool is_constant(Slot slot) const { return slot != no_slot && constants[slot].defined(); }
  // How often each slot is read, by a step or as a graph's output.
  [[nodiscard]] std::vector<int> count_reads() const;

  Program program;
  // These three have an item for each slot.
  std::vector<std::string> names;
  Values constants;
  std::vector<Role> roles;
};

}  // namespace frit::onnx::importer
