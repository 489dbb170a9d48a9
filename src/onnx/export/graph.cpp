#include "onnx/export/graph.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

#include "core/text.hpp"
#include "frit/ops/creation.hpp"

namespace frit::onnx::exporting {
namespace {

std::string describe(const Attribute& attribute) {
  std::string out = text(attribute.name, "=");
  std::visit(
      [&]<class T>(const T& value) {
        if constexpr (std::is_same_v<T, Integers>) {
          for (const std::int64_t item : value) out += text(item, ",");
        } else if constexpr (std::is_same_v<T, float>) {
          out += text(std::bit_cast<std::uint32_t>(value));
        } else {
          out += text(value);
        }
      },
      attribute.value);
  return out;
}

}  // namespace

int element_type(DType dtype) {
  // In the order of `DType`.
  constexpr std::array numbers{9, 3, 5, 6, 7, 2, 4, 12, 13, 17, 19, 10, 16, 1, 11, 14, 15};
  return numbers.at(static_cast<std::size_t>(dtype));
}

Wire Graph::new_wire(DType dtype, std::string wish) {
  names.push_back(std::move(wish));
  return {static_cast<int>(names.size()) - 1, dtype};
}

Wire Graph::input(const std::string& name, const Sizes& shape, DType dtype) {
  const Wire wire = new_wire(dtype, name);
  inputs.push_back({name, wire, shape});
  ports_.insert(wire.id);
  return wire;
}

void Graph::output(const std::string& name, const Sizes& shape, Wire wire) {
  const auto is_it = [&](const Initializer& initializer) { return initializer.wire.id == wire.id; };
  if (ports_.contains(wire.id) || std::ranges::any_of(initializers, is_it)) {
    nodes.push_back({"Identity", {wire}, {new_wire(wire.dtype, name)}});
    wire = nodes.back().outputs[0];
  }
  names[wire.id] = name;
  outputs.push_back({name, wire, shape});
  ports_.insert(wire.id);
}

Wire Graph::constant(const Tensor& value, const std::string& name) {
  initializers.push_back(
      {new_wire(value.dtype(), name.empty() ? text("constant_", initializers.size()) : name), value});
  return initializers.back().wire;
}

Wire Graph::refusal(const std::string& reason, const Wires& operands, DType dtype) {
  nodes.push_back({reason, operands, {new_wire(dtype, {})}, {}, true});
  return nodes.back().outputs[0];
}

Wires Graph::add_tuple(std::string_view op, const Wires& operands, const std::vector<DType>& results,
                       Attributes attributes) {
  std::string key = text(op, results.size());
  for (const Wire wire : operands) key += text(" ", wire.id);
  for (const Attribute& attribute : attributes) key += " " + describe(attribute);
  Wires& made = known_[key];
  if (!made.empty()) return made;
  for (const DType dtype : results) made.push_back(new_wire(dtype, text(op, "_", names.size())));
  nodes.push_back({std::string(op), operands, made, std::move(attributes)});
  while (!nodes.back().inputs.back()) nodes.back().inputs.pop_back();
  return made;
}

Wire Graph::add(std::string_view op, const Wires& operands, Attributes attributes) {
  const bool compares = op == "Equal" || op == "Less" || op == "LessOrEqual" || op == "IsNaN";
  const DType dtype = (op == "Where" ? operands.back() : operands.front()).dtype;
  return add_tuple(op, operands, {compares ? bool_ : dtype}, std::move(attributes))[0];
}

Wire Graph::cast(Wire wire, DType dtype) {
  if (!wire || wire.dtype == dtype) return wire;
  Attributes attributes{{"to", element_type(dtype)}};
  if (dtype == float8_e5m2) attributes.emplace_back("saturate", 0);
  return add_tuple("Cast", {wire}, {dtype}, std::move(attributes))[0];
}

Wire Graph::scalar(Scalar value, DType dtype) {
  const auto bits =
      value.dtype() < float32 ? value.as<std::int64_t>() : std::bit_cast<std::int64_t>(value.as<double>());
  Wires& made = known_[text("scalar ", dtype, value.dtype(), bits)];
  if (made.empty()) made = {constant(frit::full({}, value, {dtype, Device()}))};
  return made[0];
}

Wire Graph::scalar(Size size, DType dtype) {
  return size.is_fixed() ? scalar(Scalar(size.constant), dtype) : cast(add("Squeeze", {vector_of(size)}), dtype);
}

Wire Graph::vector_of(Size size) {
  for (const Port& port : inputs) {
    const auto axis = std::ranges::find(port.shape, Size(0, 1)) - port.shape.begin();
    if (axis == std::ssize(port.shape)) continue;
    Wire wire = add("Gather", {add_tuple("Shape", {port.wire}, {int64})[0], list({axis})});
    if (size.slope != 1) wire = add("Mul", {wire, list({size.slope})});
    return size.constant == 0 ? wire : add("Add", {wire, list({size.constant})});
  }
  throw Unsupported{"a size that no input tells"};
}

Wire Graph::list(const Sizes& sizes) {
  if (!std::ranges::all_of(sizes, &Size::is_fixed)) {
    Wires parts;
    for (auto next = sizes.begin(); next != sizes.end();) {
      const auto end = std::find_if_not(next, sizes.end(), [](Size size) { return size.is_fixed(); });
      parts.push_back(end == next ? vector_of(*next) : list({next, end}));
      next = std::max(end, next + 1);
    }
    return parts.size() == 1 ? parts[0] : add("Concat", parts, {{"axis", 0}});
  }
  Integers values;
  std::string key = "list";
  for (const Size size : sizes) key += text(" ", values.emplace_back(size.constant));
  Wires& made = known_[key];
  if (made.empty()) made = {constant(asarray(values, {.device = Device()}))};
  return made[0];
}

Wire Graph::full(const Sizes& shape, Scalar value, DType dtype) {
  return add("Expand", {scalar(value, dtype), list(shape)});
}

Wire Graph::reshape(Wire wire, const Sizes& shape) {
  Sizes asked = shape;
  const bool is_empty = std::ranges::count(shape, Size(0)) > 0;
  if (!is_empty && std::ssize(shape) - std::ranges::count_if(shape, &Size::is_fixed) == 1)
    *std::ranges::find_if_not(asked, &Size::is_fixed) = -1;
  const bool may_have_zero = is_empty || !std::ranges::all_of(asked, &Size::is_fixed);
  return add("Reshape", {wire, list(asked)}, may_have_zero ? Attributes{{"allowzero", 1}} : Attributes{});
}

Wire Graph::reduce(std::string_view op, Wire wire, const Integers& axes, bool keepdims) {
  if (axes.empty()) return wire;
  if (opset < 18 && op != "ReduceSum") return add(op, {wire}, {{"axes", axes}, {"keepdims", keepdims}});
  return add(op, {wire, list({axes.begin(), axes.end()})}, {{"keepdims", keepdims}});
}

void Graph::require(int version, std::string_view feature) const {
  if (opset < version) throw Unsupported{text(feature, " (it needs opset ", version, ")")};
}

void Graph::drop_unused() {
  std::vector<bool> used(names.size());
  const auto is_used = [&](Wire wire) -> bool { return used[wire.id]; };
  for (const int port : ports_) used[port] = true;
  for (const Node& node : std::views::reverse(nodes)) {
    if (std::ranges::none_of(node.outputs, is_used)) continue;
    for (const Wire wire : node.inputs) {
      if (wire) used[wire.id] = true;
    }
  }
  std::erase_if(nodes, [&](const Node& node) { return std::ranges::none_of(node.outputs, is_used); });
  std::erase_if(initializers, [&](const Initializer& initializer) { return !is_used(initializer.wire); });
}

void Graph::finish() {
  drop_unused();
  std::set<std::string> reasons;
  const auto check = [&](Wire wire) {
    if (is_complex(wire.dtype)) reasons.insert("complex numbers");
    if (opset < 19 && (wire.dtype == float8_e4m3fn || wire.dtype == float8_e5m2))
      reasons.insert("8-bit floats (they need opset 19)");
  };
  for (const Port& port : inputs) check(port.wire);
  for (const Node& node : nodes) {
    if (node.is_refusal) reasons.insert(node.op);
    std::ranges::for_each(node.inputs, check);
    std::ranges::for_each(node.outputs, check);
  }
  std::string listed;
  for (const std::string& reason : reasons) append_item(listed, reason);
  if (!listed.empty()) fail<ValueError>("export: cannot write these in ONNX: ", listed);

  std::set<std::string> taken;
  for (const int port : ports_) {
    if (names[port].empty()) fail<ValueError>("export: the name of an input or output is empty");
    if (!taken.insert(names[port]).second)
      fail<ValueError>("export: two inputs or outputs have the name '", names[port], "'");
  }
  for (int id = 0; id < std::ssize(names); ++id) {
    while (!ports_.contains(id) && !names[id].empty() && !taken.insert(names[id]).second) names[id] += "_";
  }
}

}  // namespace frit::onnx::exporting
