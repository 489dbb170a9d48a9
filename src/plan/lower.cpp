#include "plan/lower.hpp"

#include <algorithm>
#include "core/dtype.hpp"
#include "plan/operation.hpp"
#include "plan/pairs.hpp"
#include "plan/shortcuts.hpp"

namespace frit::plan {
namespace {

using graph::State;
using graph::Trace;

// The real and imaginary parts of a layout over the complex numbers in `pairs`.
Values interleaved(const Value& pairs, const graph::Layout& layout, int offset_param) {
  Values parts(2, pairs);
  for (std::int64_t i = 0; i < 2; ++i) {
    parts[i].shape = layout.shape;
    parts[i].strides = layout.strides;
    for (std::int64_t& stride : parts[i].strides) stride *= 2;
    parts[i].offset = {.constant = i, .param = offset_param, .param_aligned = offset_param < 0};
  }
  return parts;
}

Values lower_input(Builder& builder, const graph::Node& node, bool held) {
  if (!is_complex(node.dtype)) return {builder.input(node.shape, node.dtype, held)};
  return interleaved(builder.input({2 * numel(node.shape)}, component(node.dtype), held), layout_of(node), -1);
}

Values lower_view(Builder& builder, const graph::Node& node, const Values& base, int first_param) {
  const graph::Layout layout = layout_of(node);
  if (is_complex(node.dtype) && node.inputs[0]->is(State::Ready))
    return interleaved(base[0], layout, layout.partial ? first_param + 1 : -1);
  kernel::Offset offset;
  if (layout.partial) offset = {.param = first_param, .param_aligned = is_aligned(layout.offset)};
  Values parts;
  for (const Value& part : base) parts.push_back(builder.strided(part, layout.shape, layout.strides, offset));
  return parts;
}

Values lower_call(Builder& builder, const graph::Node& node, std::span<const Values* const> inputs, int first_param) {
  if (node.op == &graph::part_op()) return {inputs[0]->at(node.part_number())};
  const auto& operation = static_cast<const Operation&>(*node.op);
  Call call{
      .op = operation, .encoded_attributes = node.attributes, .shape = node.shape, .dtype = component(node.dtype)};
  call.inputs.reserve(inputs.size());
  call.scalars.reserve(node.scalars.size());
  for (const Values* input : inputs) call.inputs.push_back(input->front());
  for (int i = 0; i < std::ssize(node.scalars); ++i) call.scalars.push_back(Builder::param(first_param + i));
  Values results = operation.lower(builder, call);
  if (!is_complex(node.dtype) || operation.complex != ComplexInputs::Componentwise) return results;
  for (std::size_t i = 0; i < inputs.size(); ++i) call.inputs[i] = inputs[i]->back();
  results.push_back(operation.lower(builder, call)[0]);
  return results;
}

// Rounds and reshapes a node's values to what was recorded, and stores them if they are needed after the plan.
void finish_node(Builder& builder, const Trace::Entry& entry, Values& parts, bool deterministic) {
  const graph::Node& node = *entry.node;
  parts.resize(is_complex(node.dtype) ? 2 : 1);
  for (Value& value : parts) {
    if (value.dtype != component(node.dtype) || value.source == Value::Source::Param)
      value = builder.cast(value, component(node.dtype));
    if (value.shape != node.shape) value = builder.reshape(value, node.shape);
    if (entry.held && parts.size() == 1) {
      value = builder.output(value);
    } else if (deterministic) {
      value = builder.settle(value);  // Users see a node in the layout that it would have after a flush.
    }
  }
  if (!entry.held || parts.size() != 2) return;
  if (const std::optional<Value> pairs = as_pairs(parts[0], parts[1])) {
    builder.output(*pairs);
  } else {
    builder.output(parts[0], parts[1]);
  }
}

// Finds the checks that values depend on.
class CheckFinder {
 public:
  explicit CheckFinder(const graph::Dependencies& dependencies)
      : dependencies_(dependencies),
        first_checks_(dependencies.size() + 1),
        is_checked_(dependencies.size()),
        visits_(dependencies.size()) {}

  // Each entry is added in turn, with the number of checks that the plan has so far.
  void add(int entry, int checks) {
    first_checks_[entry + 1] = checks;
    is_checked_[entry] =
        checks > first_checks_[entry] ||
        std::ranges::any_of(dependencies_.sources_of(entry), [&](int source) { return is_checked_[source]; });
  }

  // In ascending order.
  std::vector<int> checks_of(std::span<const int> entries) {
    std::vector<int> found;
    std::vector<int> unread(entries.begin(), entries.end());
    for (++search_; !unread.empty();) {
      const int entry = unread.back();
      unread.pop_back();
      if (!is_checked_[entry] || std::exchange(visits_[entry], search_) == search_) continue;
      for (int check = first_checks_[entry]; check < first_checks_[entry + 1]; ++check) found.push_back(check);
      unread.insert(unread.end(), dependencies_.sources_of(entry).begin(), dependencies_.sources_of(entry).end());
    }
    std::ranges::sort(found);
    return found;
  }

 private:
  const graph::Dependencies& dependencies_;
  std::vector<int> first_checks_;
  std::vector<bool> is_checked_;
  std::vector<int> visits_;  // The last search that met each entry.
  int search_ = 0;
};

}  // namespace

Steps lower(const Trace& trace, const graph::Dependencies& dependencies, const kernel::Capabilities& capabilities,
            const Request& request) {
  const bool deterministic = request.deterministic;
  Builder builder(capabilities, request.params, request.may_assume_offsets, trace.entries().size());
  std::vector<Values> values(trace.entries().size());
  std::vector<const Values*> inputs;
  CheckFinder finder(dependencies);
  const Shortcuts shortcuts =
      request.may_take_shortcuts && !deterministic ? find_shortcuts(trace, capabilities, request.params) : Shortcuts();
  int first_param = 0;
  for (int index = 0; index < std::ssize(values); finder.add(index++, builder.checks())) {
    const Trace::Entry& entry = trace.entries()[index];
    const graph::Node& node = *entry.node;
    const bool sees_faults = entry.state == State::Pending && node.op->sees_faults;
    builder.begin_entry(index, sees_faults ? finder.checks_of(trace.inputs(entry)) : std::vector<int>());
    if (entry.state == State::Ready) {
      values[index] = lower_input(builder, node, entry.held);
      continue;
    }
    inputs.clear();
    for (const int input : trace.inputs(entry)) inputs.push_back(&values[input]);
    if (const auto shortcut = shortcuts.by_entry.find(index); shortcut != shortcuts.by_entry.end()) {
      values[index] = shortcut->second(builder, values);
    } else {
      values[index] = entry.state == State::View ? lower_view(builder, node, *inputs[0], first_param)
                                                 : lower_call(builder, node, inputs, first_param);
    }
    first_param += static_cast<int>(node.scalars.size());
    if (entry.state == State::Pending) finish_node(builder, entry, values[index], deterministic);
    // Without one of its results, an operation might get a kernel that sums in another order.
    if (entry.state == State::Tuple && deterministic) {
      for (const Value& part : values[index]) builder.keep(part);
    }
  }
  Steps lowered = builder.finish();
  lowered.assumed.insert(lowered.assumed.end(), shortcuts.assumed.begin(), shortcuts.assumed.end());
  return lowered;
}

}  // namespace frit::plan
