#include "ops/shortcuts/aligned_rows.hpp"

#include <algorithm>

#include "ops/array/matmul.hpp"
#include "ops/nn/loss.hpp"
#include "ops/recording/operation_with.hpp"
#include "tracing/attributes.hpp"

namespace frit::ops {
namespace {

constexpr std::int64_t long_side = 2048;

bool is_odd(std::int64_t size) { return size % kernel::Offset::alignment != 0; }

// Whole cache lines, where that adds little.
std::int64_t aligned(std::int64_t size) { return round_up(size, size >= long_side ? 64 : kernel::Offset::alignment); }

Value sliced(Value value, const Shape& shape) {
  value.shape = shape;
  return value;
}

}  // namespace

struct AlignedRows::Padded {
  // A matmul's result, or the gradient of one's cross-entropy, with its columns padded.
  struct Result {
    DType dtype;
    bool is_gradient = false;  // Its padding is 0.
    bool is_logits = false;    // Its padding is so low that it gets no probability.
    Value value = {};
  };
  struct Copy {
    Region region;
    Value value;
  };

  // A matrix with zeros up to `shape`, in the order in which it lies in memory.
  Value of(Builder& builder, std::span<const Values> values, Region region, Shape shape, DType dtype) {
    const bool transposes = region.layout.strides[1] != 1;
    if (transposes) {
      region = region.transposed();
      std::swap(shape[0], shape[1]);
    }
    auto known = std::ranges::find_if(copies, [&](const Copy& copy) {
      return copy.region == region && copy.value.shape == shape && copy.value.dtype == dtype;
    });
    if (known == copies.end())
      known = copies.insert(known, {region, padded(builder, region.value(builder, values), shape, dtype)});
    return transposes ? permute(known->value, {1, 0}) : known->value;
  }

  std::map<int, Result> results;
  std::vector<Copy> copies;
  std::map<std::pair<int, std::int64_t>, Value> class_weights;  // By entry and number of classes.
};

AlignedRows::AlignedRows(const kernel::Capabilities& capabilities)
    : capabilities_(capabilities), padded_(std::make_shared<Padded>()) {}

// With smaller sides, a copy would take longer than the matmul.
bool AlignedRows::concerns(const graph::Node& node) const {
  constexpr std::int64_t least_side = 128;
  constexpr double much_work = 1 << 30;
  if (!capabilities_.multiplies_fast(node.dtype) || node.shape.size() != 2 || !matmul_form(node)) return false;
  const std::array sides{node.shape[0], node.shape[1], node.inputs[0]->shape[1]};
  const bool is_large = static_cast<double>(numel(node.shape)) * static_cast<double>(sides[2]) >= much_work;
  const auto needs_padding = [&](std::int64_t side) { return is_odd(side) && (is_large || side >= long_side); };
  return std::ranges::min(sides) >= least_side && std::ranges::any_of(sides, needs_padding);
}

plan::Shortcut AlignedRows::for_matmul(TraceReader& reader, int entry) {
  const graph::Node& node = reader.node(entry);
  const std::span<const int> inputs = reader.inputs(entry);
  const auto factor = [&](int input) {
    return reader.origin(reader.region(input, reader.node(input).shape), node.dtype);
  };
  const Region a = factor(inputs[0]);
  const bool transposes = matmul_form(node).value_or(MatmulForm()).transposes_right;
  const Region b = transposes ? factor(inputs[1]).transposed() : factor(inputs[1]);
  const auto size = [](std::int64_t own, bool is_row) { return is_row && is_odd(own) ? aligned(own) : own; };
  const std::int64_t m = size(node.shape[0], a.layout.strides[0] == 1);
  const std::int64_t k = size(a.layout.shape[1], a.layout.strides[1] == 1 || b.layout.strides[0] == 1);
  const std::int64_t n = size(node.shape[1], true);
  if (Shape{m, k} == a.layout.shape && n == node.shape[1]) return nullptr;
  if (m == node.shape[0] && n != node.shape[1]) padded_->results.insert({entry, {node.dtype}});
  return [=, &node, all = padded_](Builder& builder, std::span<const Values> values) {
    const DType dtype = node.dtype;
    const auto operand = [&](std::size_t side, const Region& region, const Shape& shape) {
      if (shape != region.layout.shape) return all->of(builder, values, region, shape, dtype);
      const Value whole = builder.cast(values[inputs[side]][0], dtype);
      return side == 1 && transposes ? permute(whole, {1, 0}) : whole;
    };
    const auto own = all->results.find(entry);
    const bool is_logits = own != all->results.end() && own->second.is_logits;
    std::optional<Value> bias;
    if (inputs.size() > 2 || is_logits) {
      const double lowest = dtype == float16 ? -65504 : -1e30;
      const Value given = inputs.size() > 2 ? values[inputs[2]][0] : builder.full({node.shape[1]}, 0, dtype);
      bias = padded(builder, given, {n}, dtype, is_logits ? lowest : 0);
    }
    const Value left = operand(0, a, {m, k});
    const Value result = builder.cast(builder.matmul(left, operand(1, b, {k, n}), bias, false), dtype);
    if (own != all->results.end()) own->second.value = result;
    return Values{sliced(result, node.shape)};
  };
}

// Cross-entropy and its gradient read padded logits, and a bias's gradient sums the padded columns of the latter.
plan::Shortcut AlignedRows::for_reader(TraceReader& reader, int entry) {
  const graph::Node& node = reader.node(entry);
  const bool is_sum = reader.is(entry, TracedAs::Sum);
  const bool is_gradient = is_cross_entropy(node, true);
  if (!is_sum && !is_gradient && !is_cross_entropy(node, false)) return nullptr;
  if (is_sum && decoded_attributes<tracing::OverAxes>(node.attributes.begin()).axes != axis_bit(0)) return nullptr;
  const int input = reader.inputs(entry)[0];
  const Shape& shape = reader.node(input).shape;
  const Region source = reader.origin(reader.region(input, shape), reader.node(input).dtype);
  const auto found = padded_->results.find(source.entry);
  if (found == padded_->results.end() || found->second.is_gradient != is_sum ||
      source != Region{source.entry, layout_of(reader.node(source.entry))})
    return nullptr;
  Padded::Result& read = found->second;
  const DType dtype = reader.node(input).dtype;
  if (dtype != read.dtype && (is_sum || dtype != float32)) return nullptr;
  read.is_logits = !is_sum;
  if (is_gradient) padded_->results.insert({entry, {read.dtype, true}});
  return [=, &node, &read, recorded = reader.call(entry), all = padded_](Builder& builder,
                                                                         std::span<const Values> values) {
    Call call = recorded.with(values);
    call.inputs[0] = read.value;
    if (!is_sum) {
      // Padding them again for the gradient would come between the two passes over the logits.
      Value& weights = all->class_weights[{recorded.inputs[3], shape[1]}];
      const Value given = broadcast(call.inputs[3], {1, shape[1]});
      if (weights.shape.empty()) weights = padded(builder, given, {1, read.value.shape[1]}, given.dtype);
      call.inputs[3] = weights;
    }
    const Value result = call.op.lower(builder, call)[0];
    if (is_gradient) {
      const Value narrow = builder.cast(result, read.dtype);
      all->results.at(entry).value = narrow;
      all->copies.push_back({{entry, graph::Layout::dense(shape)}, narrow});
    }
    return Values{sliced(result, {result.shape[0], std::min(result.shape[1], shape[1])})};
  };
}

bool AlignedRows::align(TraceReader& reader, int entry, plan::Shortcuts& shortcuts) {
  if (!reader.is_pending(entry) || shortcuts.by_entry.contains(entry)) return false;
  plan::Shortcut shortcut = concerns(reader.node(entry)) ? for_matmul(reader, entry)
                            : padded_->results.empty()   ? nullptr
                                                         : for_reader(reader, entry);
  return shortcut && shortcuts.by_entry.emplace(entry, std::move(shortcut)).second;
}

}  // namespace frit::ops
