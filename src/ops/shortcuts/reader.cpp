#include "ops/shortcuts/reader.hpp"

#include <bit>

#include "core/dtype.hpp"
#include "graph/layouts.hpp"
#include "ops/recording/formula_op.hpp"

namespace frit::ops {

using graph::State;

Region Region::transposed() const {
  Region result = *this;
  for (Shape* axes : {&result.layout.shape, &result.layout.strides}) std::swap(axes->end()[-2], axes->back());
  return result;
}

Value Region::value(Builder& builder, std::span<const Values> values) const {
  return builder.strided(values[entry][0], layout.shape, layout.strides, {.constant = layout.offset});
}

bool operator==(const Region& a, const Region& b) {
  return a.entry == b.entry && a.layout.shape == b.layout.shape && a.layout.offset == b.layout.offset &&
         same_layout(a.layout.shape, a.layout.strides, b.layout.strides);
}

Call RecordedCall::with(std::span<const Values> values) const {
  Call call{.op = static_cast<const Operation&>(*node.op),
            .encoded_attributes = node.attributes,
            .shape = node.shape,
            .dtype = node.dtype};
  for (const int input : inputs) call.inputs.push_back(values[input][0]);
  for (int i = 0; i < std::ssize(node.scalars); ++i) call.scalars.push_back(Builder::param(first_param + i));
  return call;
}

Value padded(Builder& builder, const Value& value, const Shape& shape, DType dtype, double filling) {
  if (value.shape == shape) return builder.cast(value, dtype);
  Value result = builder.allocate(shape, dtype);
  builder.write(result, builder.cast(value, dtype), result.strides, {});
  Shape written = value.shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    Shape strip = written;
    strip[axis] = shape[axis] - written[axis];
    if (strip[axis] == 0) continue;
    builder.write(result, builder.full(strip, filling, dtype), result.strides, {written[axis] * result.strides[axis]});
    written[axis] = shape[axis];
  }
  return result;
}

TraceReader::TraceReader(const graph::Trace& trace, std::span<const Scalar> params)
    : trace_(trace), params_(params), first_params_{0}, users_(trace.entries().size()) {
  for (int entry = 0; entry < std::ssize(users_); ++entry) {
    const bool is_ready = trace.entries()[entry].state == State::Ready;
    first_params_.push_back(first_params_.back() + (is_ready ? 0 : static_cast<int>(node(entry).scalars.size())));
    for (const int input : inputs(entry)) users_[input].push_back(entry);
  }
}

const kernel::Formula* TraceReader::formula(int entry) const {
  if (!is_pending(entry) || node(entry).op == &graph::part_op()) return nullptr;
  return FormulaOp::formula_of(static_cast<const Operation&>(*node(entry).op));
}

bool TraceReader::is_copy(int entry, DType dtype) const {
  if (!is(entry, TracedAs::Copy)) return false;
  const DType from = node(inputs(entry)[0]).dtype;
  const DType to = node(entry).dtype;
  return from == to || (is_floating(from) && is_floating(to) && (to == dtype || item_size(to) > item_size(from)));
}

std::vector<int> TraceReader::readers(int entry, DType dtype) const {
  std::vector<int> found;
  for (std::vector<int> unread{entry}; !unread.empty();) {
    const int next = unread.back();
    unread.pop_back();
    if (trace_.entries()[next].held) return {};
    for (const int user : users(next))
      (node(user).is(State::View) || is_copy(user, dtype) ? unread : found).push_back(user);
  }
  return found;
}

double TraceReader::scalar(int entry, std::size_t number) {
  return params_[assumed.emplace_back(first_params_[entry] + static_cast<int>(number))].as<double>();
}

Region TraceReader::region(int entry, const Shape& shape) {
  graph::Layout layout = layout_of(node(entry));
  if (layout.partial) layout.offset = static_cast<std::int64_t>(scalar(entry, 0));
  layout.strides = broadcast_strides(layout.shape, layout.strides, shape);
  layout.shape = shape;
  return {node(entry).is(State::View) ? inputs(entry)[0] : entry, layout};
}

std::pair<Region, double> TraceReader::operand(int entry, int input) {
  const AxisMask numbers = decoded_attributes<tracing::FormulaAttributes>(node(entry).attributes.begin()).numbers;
  const int earlier_numbers = std::popcount(numbers & (axis_bit(input) - 1));
  if (has_axis(numbers, input)) return {{}, scalar(entry, earlier_numbers)};
  return {region(inputs(entry)[input - earlier_numbers], node(entry).shape), 0};
}

Region TraceReader::origin(Region region, DType dtype) {
  while (is_copy(region.entry, dtype) && numel(region.layout.shape) > 0) {
    const Region source = this->region(inputs(region.entry)[0], node(region.entry).shape);
    const std::optional<graph::Layout> layout = composed(source.layout, region.layout);
    if (!layout) break;
    region = {source.entry, *layout};
  }
  return region;
}

std::optional<Region> TraceReader::origin(Region region, const Shape& shape, DType dtype) {
  if (numel(shape) != numel(region.layout.shape)) return std::nullopt;
  const std::optional<Strides> strides = reshaped_strides(region.layout.shape, region.layout.strides, shape);
  if (!strides) return std::nullopt;
  return origin({region.entry, {shape, *strides, region.layout.offset}}, dtype);
}

}  // namespace frit::ops
