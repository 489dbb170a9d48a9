#include "onnx/importer/matching.hpp"

#include <algorithm>
#include <cmath>

#include "onnx/importer/operator.hpp"

namespace frit::onnx::importer {

using Kind = Pattern::Kind;

Matcher::Matcher(const Draft& draft, const Graph& graph, const std::vector<int>& reads)
    : draft_(draft), graph_(graph), reads_(reads) {
  const auto is_known = [&](Slot slot) {
    return slot == no_slot || from_sizes_.contains(slot) || draft.constants[slot].known != nullptr;
  };
  for (std::size_t i = 0; i < graph.steps.size(); ++i) {
    const Instruction& step = graph.steps[i];
    if (step.outputs.size() != 1 || step.outputs[0] == no_slot) continue;
    makers_[step.outputs[0]] = i;
    if (step.op->has(Measures) || (step.op->has(Host) && std::ranges::all_of(step.inputs, is_known)))
      from_sizes_.insert(step.outputs[0]);
  }
}

const Instruction* Matcher::maker(Slot slot) const {
  const auto found = makers_.find(slot);
  return found == makers_.end() ? nullptr : &graph_.steps[found->second];
}

std::optional<Match> Matcher::match(const Pattern& pattern, std::size_t last_step) const {
  const Instruction& step = graph_.steps[last_step];
  if (step.op == nullptr || maker(step.outputs[0]) != &step) return {};
  return solve({{&pattern, step.outputs[0]}}, {});
}

bool Matcher::fits_leaf(const Pattern& pattern, Slot slot) const {
  if (pattern.kind == Kind::Any) return true;
  const Value& value = draft_.constants[slot];
  if (pattern.kind == Kind::Stored) return value.defined();
  if (!value.is_number() || draft_.roles[slot] != Draft::Role::Fixed)
    return pattern.kind == Kind::Scale && from_sizes_.contains(slot);
  if (pattern.kind == Kind::Scale) return true;
  // As near as the constant's own dtype gets.
  const double slack = is_floating(value.dtype()) ? finfo(value.dtype()).eps : 0;
  return value.shape().size() <= 1 &&
         std::abs(value.known->items[0].as<double>() - pattern.number) <= 0.6 * slack * std::abs(pattern.number);
}

bool Matcher::is_closed(const Match& found) const {
  std::unordered_map<Slot, int> inner_reads;
  for (const std::size_t i : found.steps) {
    for (const Slot slot : graph_.steps[i].inputs) ++inner_reads[slot];
  }
  return std::all_of(found.steps.begin(), std::prev(found.steps.end()), [&](std::size_t i) {
    const Slot made = graph_.steps[i].outputs[0];
    return inner_reads[made] == reads_[made];
  });
}

std::optional<Match> Matcher::solve(Goals goals, Match found) const {
  if (goals.empty()) return is_closed(found) ? std::optional(found) : std::nullopt;
  const auto [pattern, slot] = goals.back();
  goals.pop_back();
  if (slot == no_slot) return {};
  if (pattern->capture >= 0) {
    Slot& captured = found.captured[pattern->capture];
    if (captured != no_slot) return captured == slot ? solve(std::move(goals), std::move(found)) : std::nullopt;
    captured = slot;
  }
  if (pattern->kind == Kind::Either) {
    for (const Pattern& part : pattern->parts) {
      Goals more = goals;
      more.emplace_back(&part, slot);
      if (std::optional<Match> solved = solve(std::move(more), found)) return solved;
    }
    return {};
  }
  if (pattern->kind != Kind::Instruction)
    return fits_leaf(*pattern, slot) ? solve(std::move(goals), std::move(found)) : std::nullopt;
  const Instruction* const step = maker(slot);
  const std::size_t count = pattern->parts.size();
  if (step == nullptr || !step->is(pattern->op) || step->inputs.size() != count) return {};
  found.steps.insert(makers_.at(slot));
  for (std::size_t turn = 0; turn < (step->is("Add") || step->is("Mul") ? 2 : 1); ++turn) {
    Goals more = goals;
    for (std::size_t i = count; i-- > 0;) more.emplace_back(&pattern->parts[i], step->inputs[(i + turn) % count]);
    if (std::optional<Match> solved = solve(std::move(more), found)) return solved;
  }
  return {};
}

}  // namespace frit::onnx::importer
