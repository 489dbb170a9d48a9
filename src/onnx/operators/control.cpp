// If, Loop and Scan. The host decides what runs, so a condition that it does not know costs a wait for the device.
#include "onnx/operators/common.hpp"

namespace frit::onnx::importer {
namespace {

bool holds(const Value& condition) {
  if (numel(condition.shape()) != 1) fail<ShapeError>("a condition needs one element, not shape ", condition.shape());
  return condition.items()[0].as<bool>();
}

Value run_if(NodeContext& c) {
  return c.set_all(c.run(holds(c.value(0)) ? c.body("then_branch") : c.body("else_branch"), {}));
}

// What a loop that never ran has collected. Sizes that the file leaves open are 0.
Tensor nothing_of(const ValueInfo& declared) {
  Shape shape{0};
  for (const Dimension& axis : declared.shape.value_or(std::vector<Dimension>()))
    shape.push_back(axis.size.value_or(0));
  return zeros(shape, {declared.dtype});
}

Value run_loop(NodeContext& c) {
  const Graph& body = c.body("body");
  const std::int64_t most = c.has(0) ? c.read_integer(0) : INT64_MAX;
  Values carried{c.has(1) ? c.value(1) : Value(bool_, {}, {true})};  // The condition comes first.
  for (std::size_t i = 2; i < c.count(); ++i) carried.push_back(c.value(i));
  const std::size_t count = carried.size();
  if (body.outputs.size() < count)
    fail<ValueError>("its body has ", body.outputs.size(), " outputs, not at least ", count);
  std::vector<Tensors> collected(body.outputs.size() - count);
  for (std::int64_t round = 0; round < most && ((c.has(0) && !c.has(1)) || holds(carried[0])); ++round) {
    carried.insert(carried.begin(), Value(int64, {}, {round}));
    carried = c.run(body, std::move(carried));
    for (std::size_t i = 0; i < collected.size(); ++i) collected[i].push_back(carried[count + i].on(default_device()));
    carried.resize(count);
  }
  carried.erase(carried.begin());
  for (std::size_t i = 0; i < collected.size(); ++i)
    carried.emplace_back(collected[i].empty() ? nothing_of(body.declared_outputs[count + i]) : stack(collected[i]));
  return c.set_all(std::move(carried));
}

Value run_scan(NodeContext& c) {
  const Graph& body = c.body("body");
  const std::int64_t scanned = positive("num_scan_inputs", c.integer("num_scan_inputs"));
  const std::int64_t states = static_cast<std::int64_t>(c.count()) - scanned;
  const std::int64_t made = std::ssize(body.outputs) - states;
  if (states < 0 || made < 0) fail<ValueError>("its inputs and its body's outputs do not fit num_scan_inputs");
  const Shape input_axes = sized("scan_input_axes", c.integers("scan_input_axes"), scanned, 0);
  const Shape reads_back = sized("scan_input_directions", c.integers("scan_input_directions"), scanned, 0);
  const Shape output_axes = sized("scan_output_axes", c.integers("scan_output_axes"), made, 0);
  const Shape writes_back = sized("scan_output_directions", c.integers("scan_output_directions"), made, 0);
  Tensors sequences;
  for (std::int64_t i = 0; i < scanned; ++i) {
    const Tensor sequence = moveaxis(c[states + i], input_axes[i], 0);
    sequences.push_back(reads_back[i] != 0 ? flip(sequence, 0) : sequence);
    if (sequence.size(0) != sequences[0].size(0))
      fail<ShapeError>("its sequences have the lengths ", sequences[0].size(0), " and ", sequence.size(0));
  }
  const std::int64_t length = sequences[0].size(0);
  Values carried;
  for (std::int64_t i = 0; i < states; ++i) carried.push_back(c.value(i));
  std::vector<Tensors> collected(made);
  // Without any element, a round on zeros tells the results' shapes.
  for (std::int64_t round = 0; round < std::max<std::int64_t>(length, 1); ++round) {
    Values inputs = carried;
    for (const Tensor& sequence : sequences)
      inputs.emplace_back(length > 0 ? sequence[round] : zeros(part_of(sequence.shape(), 1), {sequence.dtype()}));
    const Values results = c.run(body, std::move(inputs));
    if (length > 0) carried.assign(results.begin(), results.begin() + states);
    for (std::int64_t i = 0; i < made; ++i) collected[i].push_back(results[states + i].on(default_device()));
  }
  for (std::int64_t i = 0; i < made; ++i) {
    const Tensor all =
        length > 0 ? stack(collected[i]) : zeros(joined({0}, collected[i][0].shape()), {collected[i][0].dtype()});
    carried.emplace_back(moveaxis(writes_back[i] != 0 ? flip(all, 0) : all, 0, output_axes[i]));
  }
  return c.set_all(std::move(carried));
}

constexpr Operator table[]{
    {"If", run_if, 1, 1, "then_branch! else_branch!", 0, 0b1},
    {"Loop", run_loop, 0, any_number, "body!", 0, 0b11},
    {"Scan", run_scan, 1, any_number,
     "body! num_scan_inputs! scan_input_axes scan_input_directions scan_output_axes scan_output_directions", 0, 0, 9},
};

}  // namespace

Operators control_operators() { return table; }

}  // namespace frit::onnx::importer
