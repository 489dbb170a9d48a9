#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_set>

#include "core/text.hpp"
#include "onnx/importer/operator.hpp"
#include "onnx/importer/passes.hpp"

namespace frit::onnx::importer {
namespace {

using Marks = std::vector<bool>;

bool any_marked(const Slots& slots, const Marks& marks) {
  return std::ranges::any_of(slots, [&](Slot slot) { return slot != no_slot && marks[slot]; });
}

void mark(const Slots& slots, Marks& marks) {
  for (const Slot slot : slots) {
    if (slot != no_slot) marks[slot] = true;
  }
}

void drop_unneeded(Graph& graph, Marks& needed) {
  mark(graph.outputs, needed);
  for (Instruction& step : std::views::reverse(graph.steps)) {
    if (!any_marked(step.outputs, needed)) {
      step.op = nullptr;
      continue;
    }
    // Such as a pool's indices, which take a slower way. The outputs of an older batch norm also say that it trains.
    for (Slot& slot : step.outputs) {
      if (slot != no_slot && !needed[slot] && !step.is("BatchNormalization")) slot = no_slot;
    }
    mark(step.inputs, needed);
    for (Graph& body : step.bodies) drop_unneeded(body, needed);
  }
  std::erase_if(graph.steps, [](const Instruction& step) { return step.op == nullptr; });
}

bool steers_bodies(const Instruction& step) { return !step.bodies.empty() && !step.op->has(Synthetic); }

// The host takes the steps whose results it will need, such as a shape or a loop's condition.
void claim_wanted(Graph& graph, Marks& wanted) {
  for (Instruction& step : std::views::reverse(graph.steps)) {
    step.prefers_host = step.op->has(Host) && any_marked(step.outputs, wanted);
    if (step.prefers_host) mark(step.inputs, wanted);
    for (std::size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.op->reads_on_host(i) && step.inputs[i] != no_slot) wanted[step.inputs[i]] = true;
    }
    for (Graph& body : step.bodies) {
      if (steers_bodies(step)) mark(body.outputs, wanted);
      claim_wanted(body, wanted);
    }
  }
}

// It also takes arithmetic on sizes, such as attention's scale. What grows from a size, such as a mask, stays on the
// device, where it costs no upload.
void claim_derived(Graph& graph, Marks& derived) {
  for (Instruction& step : graph.steps) {
    for (Graph& body : step.bodies) {
      mark(body.inputs, derived);
      claim_derived(body, derived);
    }
    bool follows_sizes = false;
    for (std::size_t i = 0; i < step.inputs.size() && step.op->has(Host) && !step.op->has(Grows); ++i)
      follows_sizes |= step.inputs[i] != no_slot && derived[step.inputs[i]] && !step.op->reads_on_host(i);
    step.prefers_host |= follows_sizes;
    if (follows_sizes || step.op->has(Measures) || steers_bodies(step)) mark(step.outputs, derived);
  }
}

void find_drops(Graph& graph) {
  std::unordered_set<Slot> alive(graph.inputs.begin(), graph.inputs.end());
  for (const Instruction& step : graph.steps) alive.insert(step.outputs.begin(), step.outputs.end());
  alive.erase(no_slot);
  // From the end on, the first mention of a value is its last use.
  const auto drop_in = [&](Slots& drops) {
    return [&](Slot slot) {
      if (alive.erase(slot) != 0) drops.push_back(slot);
    };
  };
  std::ranges::for_each(graph.outputs, drop_in(graph.drops));
  for (Instruction& step : std::views::reverse(graph.steps)) {
    std::ranges::for_each(step.outputs, drop_in(step.drops));
    for_each_read(step, drop_in(step.drops));
    for (Graph& body : step.bodies) find_drops(body);
  }
  std::ranges::for_each(graph.inputs, drop_in(graph.drops));
}

void sort_constants(Draft& draft, const Marks& needed) {
  Program& program = draft.program;
  std::set<std::string> taken;
  for (Slot slot = 0; slot < std::ssize(draft.constants); ++slot) {
    Value& value = draft.constants[slot];
    if (!needed[slot]) value = {};
    if (!value.defined()) continue;
    if (value.known && draft.roles[slot] == Draft::Role::Fixed) {
      value.tensor = {};
      program.known.emplace_back(slot, value);
      continue;
    }
    std::string name = draft.names[slot];  // Inner graphs may repeat a name.
    while (name.empty() || !taken.insert(name).second) name += text("_", slot);
    (draft.roles[slot] == Draft::Role::Weight ? program.weights : program.buffers)
        .push_back({slot, name, value.widened});
  }
}

}  // namespace

void schedule(Draft& draft) {
  Graph& graph = draft.program.graph;
  Marks needed(draft.program.slot_count);
  Marks wanted = needed;
  Marks derived = needed;
  drop_unneeded(graph, needed);
  claim_wanted(graph, wanted);
  claim_derived(graph, derived);
  find_drops(graph);
  sort_constants(draft, needed);
}

}  // namespace frit::onnx::importer
