#include "onnx/importer/program.hpp"

#include "core/text.hpp"
#include "onnx/importer/operator.hpp"

namespace frit::onnx::importer {

const Setting* Instruction::find(Key key) const {
  for (const Setting& setting : settings) {
    if (setting.key == key.hash) return &setting;
  }
  return nullptr;
}

bool Instruction::is(std::string_view op_name) const { return op != nullptr && op->name == op_name; }

std::string Instruction::label() const { return text(op->name, " '", name, "'"); }

void for_each_read(const Instruction& step, const std::function<void(Slot)>& visit) {
  for (const Slot slot : step.inputs) {
    if (slot != no_slot) visit(slot);
  }
  for (const Graph& body : step.bodies) {
    for (const Instruction& inner : body.steps) for_each_read(inner, visit);
    for (const Slot slot : body.outputs) visit(slot);
  }
}

void for_each_step(Graph& graph, const std::function<void(Instruction&)>& visit) {
  for (Instruction& step : graph.steps) {
    for (Graph& body : step.bodies) for_each_step(body, visit);
    visit(step);
  }
}

Slot Draft::add_slot(std::string name, Value constant, Role role) {
  names.push_back(std::move(name));
  constants.push_back(std::move(constant));
  roles.push_back(role);
  return static_cast<Slot>(program.slot_count++);
}

std::vector<int> Draft::count_reads() const {
  std::vector<int> reads(program.slot_count);
  for (const Instruction& step : program.graph.steps) for_each_read(step, [&](Slot slot) { ++reads[slot]; });
  for (const Slot slot : program.graph.outputs) ++reads[slot];
  return reads;
}

}  // namespace frit::onnx::importer
