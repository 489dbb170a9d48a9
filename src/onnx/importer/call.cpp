#include "onnx/importer/call.hpp"

#include <algorithm>
#include <cmath>

namespace frit::onnx::importer {
namespace {

constexpr std::int64_t most_read = 1 << 20;  // Elements of an input that only steers an operator.

template <class Kind>
[[noreturn]] void blame(const Instruction& step, const Error& error) {
  fail<Kind>(step.label(), ": ", error.what());
}

Scalars bounded_items(const Value& value) {
  if (numel(value.shape()) > most_read) fail<ShapeError>("needs a short list, not shape ", value.shape());
  return value.items();
}

}  // namespace

Frame::Frame(Values& slots, Device where, bool is_training) : values(slots), device(where), training(is_training) {
  set_default_device(device);
}

Frame::~Frame() { set_default_device(before_); }

Values Frame::run(const Graph& graph, Values inputs) {
  if (inputs.size() != graph.inputs.size())
    fail<ValueError>("its graph takes ", graph.inputs.size(), " inputs, not ", inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = std::move(inputs[i]);
  for (const Instruction& step : graph.steps) {
    run(step);
    // The planner stores every value that is still held.
    for (const Slot slot : step.drops) values[slot] = {};
  }
  Values outputs;
  outputs.reserve(graph.outputs.size());
  for (const Slot slot : graph.outputs) outputs.push_back(values[slot]);
  for (const Slot slot : graph.drops) values[slot] = {};
  return outputs;
}

void Frame::run(const Instruction& step) try {
  NodeContext call(step, *this);
  call.set(0, step.op->run(call));
  for (std::size_t i = 0; i < step.outputs.size(); ++i) {
    if (!call.wants(i)) continue;
    Value& output = values[step.outputs[i]];
    if (!output.defined()) fail<ValueError>("it has no output ", i);
    if (step.op->has(Moves)) output.widened = call.value(0).widened;
  }
} catch (const ShapeError& error) {
  blame<ShapeError>(step, error);
} catch (const DTypeError& error) {
  blame<DTypeError>(step, error);
} catch (const ValueError& error) {
  blame<ValueError>(step, error);
}

const Value& NodeContext::value(std::size_t input) const {
  if (!has(input)) fail<ValueError>("input ", input, " is missing");
  return frame_.values[step_.inputs[input]];
}

Tensor NodeContext::ranked(std::size_t input, std::int64_t least, std::int64_t most) const {
  if (rank(input) < least || rank(input) > most) {
    fail<ShapeError>("input ", input, " needs ", least == most ? text(least) : text(least, " to ", most),
                     " axes, not shape ", shape(input));
  }
  return (*this)[input];
}

bool NodeContext::on_host() const {
  return step_.prefers_host &&
         std::ranges::all_of(step_.inputs, [&](Slot slot) { return slot == no_slot || frame_.values[slot].known; });
}

Shape NodeContext::read_integers(std::size_t input) const {
  const Value& given = value(input);
  if (!is_integer(given.dtype())) fail<DTypeError>("input ", input, " needs integers, not ", given.dtype());
  const Scalars read = given.known ? Scalars() : bounded_items(given);
  Shape numbers;
  for (const Scalar item : given.known ? given.known->items : read) numbers.push_back(item.as<std::int64_t>());
  return numbers;
}

std::vector<double> NodeContext::read_reals(std::size_t input) const {
  std::vector<double> numbers;
  for (const Scalar item : bounded_items(value(input))) numbers.push_back(item.as<double>());
  return numbers;
}

Scalar NodeContext::read_number(std::size_t input) const {
  const Value& given = value(input);
  if (numel(given.shape()) != 1) fail<ShapeError>("input ", input, " needs one number, not shape ", given.shape());
  return given.known ? given.known->items[0] : given.items()[0];
}

std::int64_t NodeContext::read_integer(std::size_t input) const {
  const Scalar number = read_number(input);
  if (is_floating(number.dtype()) && !(std::abs(number.as<double>()) < 0x1p62))
    fail<ValueError>("input ", input, " needs an integer, not ", number.as<double>());
  return number.as<std::int64_t>();
}

Shape NodeContext::read_integers(std::size_t input, Key attribute) const {
  return has(input) ? read_integers(input) : integers(attribute);
}

const Attribute* NodeContext::attribute(Key key, Attribute::Kind kind) const {
  const Setting* const setting = step_.find(key);
  if (setting == nullptr) return nullptr;
  if (!setting->attribute || setting->attribute->kind != kind)
    fail<ValueError>("the attribute '", key.name, "' has the wrong type");
  return setting->attribute.get();
}

std::int64_t NodeContext::integer(Key key, std::int64_t usual) const {
  const Attribute* const found = attribute(key, Attribute::Kind::Integer);
  return found != nullptr ? found->integers[0] : usual;
}

double NodeContext::real(Key key, double usual) const {
  const Attribute* const found = attribute(key, Attribute::Kind::Real);
  return found != nullptr ? found->reals[0] : usual;
}

std::string_view NodeContext::word(Key key, std::string_view usual) const {
  const Attribute* const found = attribute(key, Attribute::Kind::Text);
  return found != nullptr ? found->texts[0] : usual;
}

Shape NodeContext::integers(Key key) const {
  const Attribute* const found = attribute(key, Attribute::Kind::Integers);
  return found != nullptr ? found->integers : Shape();
}

const ElementType& NodeContext::element(Key key, const ElementType& usual) const {
  const std::int64_t code = integer(key);
  const ElementType* const type = code == 0 ? &usual : find_element(code);
  if (type == nullptr) fail<DTypeError>("frit has no ", element_name(code));
  return *type;
}

const Graph& NodeContext::body(Key key) const {
  const Setting* const setting = step_.find(key);
  if (setting == nullptr || setting->attribute) fail<ValueError>("the attribute '", key.name, "' must be a graph");
  return step_.bodies[setting->body];
}

void NodeContext::set(std::size_t output, Value value) {
  if (wants(output)) frame_.values[step_.outputs[output]] = std::move(value);
}

Value NodeContext::set_all(Values values) {
  if (values.empty() || values.size() < output_count())
    fail<ValueError>("it has ", values.size(), " results for ", output_count(), " outputs");
  for (std::size_t i = 1; i < values.size(); ++i) set(i, std::move(values[i]));
  return std::move(values[0]);
}

}  // namespace frit::onnx::importer
