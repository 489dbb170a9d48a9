#include "ops/shortcuts/repeated_heads.hpp"

#include "ops/array/strided.hpp"
#include "ops/nn/attention.hpp"
#include "ops/recording/operation_with.hpp"
#include "tracing/attributes.hpp"

namespace frit::ops {

using kernel::Attention;

std::optional<Region> without_repeats(TraceReader& reader, const Region& region, Shape shape, std::int64_t repeats,
                                      DType dtype) {
  if (shape[1] % repeats != 0) return std::nullopt;
  shape[1] /= repeats;
  std::optional<Region> found = reader.origin(region, {shape[0], shape[1], repeats, shape[2], shape[3]}, dtype);
  if (!found) return std::nullopt;
  const Strides strides = found->layout.strides;
  if (repeats > 1 && strides[2] != 0) return std::nullopt;
  return Region{found->entry, {shape, {strides[0], strides[1], strides[3], strides[4]}, found->layout.offset}};
}

std::optional<SumOfRepeats> SumOfRepeats::of(TraceReader& reader, int gradient, std::int64_t repeats,
                                             std::int64_t head_stride) {
  const graph::Node& whole = reader.node(gradient);
  const std::vector<int> readers = reader.readers(gradient, whole.dtype);
  if (readers.size() != 1 || !reader.is(readers[0], TracedAs::Sum)) return std::nullopt;
  const graph::Node& sum = reader.node(readers[0]);
  const int summed = reader.inputs(readers[0])[0];
  auto [entry, layout] = reader.origin(reader.region(summed, reader.node(summed).shape), whole.dtype);
  const AxisMask axes = decoded_attributes<tracing::OverAxes>(sum.attributes.begin()).axes;
  if (entry != gradient || !is_floating(sum.dtype) || numel(layout.shape) != numel(whole.shape) ||
      may_overlap(layout) || layout.offset != 0 || extent(layout.shape, axes) != repeats)
    return std::nullopt;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    std::int64_t& stride = layout.strides[axis];
    if (has_axis(axes, axis) && layout.shape[axis] > 1 && stride != head_stride) return std::nullopt;
    if (stride > head_stride) stride /= repeats;
  }
  layout.shape = reduced_shape(layout.shape, axes);
  return SumOfRepeats{readers[0], layout};
}

namespace {

// Has the sums of the keys' and the values' gradients read grouped ones. It changes nothing unless all can.
bool spare_sums(TraceReader& reader, int attention, std::int64_t repeats, plan::Shortcuts& shortcuts) {
  std::map<int, plan::Shortcut> found;
  for (const int part : reader.users(attention)) {
    const graph::Node& node = reader.node(part);
    const std::int64_t number = node.part_number();
    if (number == Attention::Query) continue;
    const std::optional<SumOfRepeats> sum = SumOfRepeats::of(reader, part, repeats, node.shape.back());
    if (!sum) return false;
    found[sum->entry] = [sum = *sum, attention, number](Builder& builder, std::span<const Values> values) {
      return Values{builder.strided(values[attention][number], sum.layout.shape, sum.layout.strides)};
    };
    // Nothing reads it any more.
    found[part] = [&node](Builder& builder, std::span<const Values>) {
      return Values{builder.full(node.shape, 0, node.dtype)};
    };
  }
  shortcuts.by_entry.merge(found);
  return true;
}

}  // namespace

bool group_heads(TraceReader& reader, int attention, plan::Shortcuts& shortcuts,
                 const std::shared_ptr<std::map<int, Value>>& converted) {
  const graph::Node& node = reader.node(attention);
  const std::span<const int> inputs = reader.inputs(attention);
  for (std::int64_t repeats = reader.node(inputs[Attention::Key]).shape[1]; repeats > 1; --repeats) {
    const auto original = [&](int entry) {
      const Shape& shape = reader.node(entry).shape;
      return without_repeats(reader, reader.region(entry, shape), shape, repeats, node.dtype);
    };
    const std::optional<Region> key = original(inputs[Attention::Key]);
    const std::optional<Region> value = key ? original(inputs[Attention::Value]) : std::nullopt;
    if (!key || !value || (is_attention(node, true) && !spare_sums(reader, attention, repeats, shortcuts))) continue;
    shortcuts.by_entry[attention] = [&node, recorded = reader.call(attention), inputs, converted,
                                     originals = std::array{*key, *value}](Builder& builder,
                                                                           std::span<const Values> values) {
      Call call = recorded.with(values);
      for (const std::size_t i : {Attention::Key, Attention::Value}) {
        const Region& source = originals[i - Attention::Key];
        Value& known = (*converted)[inputs[i]];
        if (known.shape != source.layout.shape) known = builder.cast(source.value(builder, values), node.dtype);
        call.inputs[i] = known;
      }
      return call.op.lower(builder, call);
    };
    return true;
  }
  return false;
}

}  // namespace frit::ops
