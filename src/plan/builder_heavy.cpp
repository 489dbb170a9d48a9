// Hands the heavy operations to a back end's kernels in a form that they take. Dtypes and shapes without such a
// kernel become a multiplication and a reduction, on the same device.
#include <algorithm>
#include <array>

#include "core/dtype.hpp"
#include "plan/builder.hpp"

namespace frit::plan {

using kernel::Order;
using kernel::Prim;

namespace {

// Whether a BLAS can read it: rows or columns are contiguous, and do not overlap.
bool is_plain_matrix(const Value& value) {
  const std::size_t row = value.shape.size() - 2;
  const auto contiguous_along = [&](std::size_t inner, std::size_t outer) {
    return (value.strides[inner] == 1 || value.shape[inner] == 1) &&
           (value.strides[outer] >= value.shape[inner] || value.shape[outer] == 1);
  };
  return value.source == Value::Source::Storage && (contiguous_along(row + 1, row) || contiguous_along(row, row + 1));
}

bool has_one_batch_stride(const Value& matrix) {
  Shape batch(matrix.shape.begin(), matrix.shape.end() - 2);
  Strides strides(matrix.strides.begin(), matrix.strides.end() - 2);
  Strides* const layout = &strides;
  coalesce(batch, {&layout, 1});
  return batch.empty() || (batch.size() == 1 && strides[0] >= 0);
}

// `value` without its repeats along the first `axes` axes.
Value distinct(Value value, std::size_t axes) {
  for (std::size_t axis = 0; axis < axes; ++axis) {
    if (value.strides[axis] == 0) value.shape[axis] = std::min<std::int64_t>(1, value.shape[axis]);
  }
  return value;
}

}  // namespace

Strides strides_for(Order order, const Shape& shape) {
  if (order == Order::FiltersLast) return kernel::filters_last_strides(shape);
  return order == Order::ChannelsLast ? kernel::channels_last_strides(shape) : dense_strides(shape);
}

kernel::Matmul matmul_of(const Value& a, const Value& b, bool tf32) {
  return {.batch = Shape(a.shape.begin(), a.shape.end() - 2),
          .m = a.shape.end()[-2],
          .n = b.shape.back(),
          .k = a.shape.back(),
          .tf32 = tf32};
}

Value Builder::conformed(const Value& value, const kernel::OperandFormat& format) {
  if (format.order == Order::Any) return stored(cast(value, format.dtype));
  if (format.order >= Order::Dense) {
    const Strides strides = strides_for(format.order, value.shape);
    return format.is_aligned && !value.offset.is_aligned() ? copy(value, format.dtype, strides)
                                                           : stored_as(value, format.dtype, strides);
  }
  Value matrices = value;
  if (value.dtype != format.dtype || !is_plain_matrix(value)) {
    const Value once = distinct(value, value.shape.size() - 2);
    matrices = broadcast(copy(once, format.dtype, dense_strides(once.shape)), value.shape);
  }
  return format.order == Order::StridedBatch && !has_one_batch_stride(matrices) ? clone(matrices) : matrices;
}

// The dtype in which attention, and grouped and quantized matmul, get an operand.
DType Builder::readable(DType dtype) const {
  return capabilities_.reads_narrow_floats && !is_float8(dtype) ? dtype : widened(dtype);
}

Values Builder::library_kernel(kernel::Heavy op, Values inputs, Values outputs) {
  const auto* const routine = std::get_if<kernel::Routine>(&op);
  const bool may_throw =
      capabilities_.runs_host_functions && (std::holds_alternative<kernel::Custom>(op) ||
                                            (routine != nullptr && routine->family == kernel::Routine::Family::Dense));
  if (may_throw) check(graph::Check::Kind::Throws);
  add({.kind = Step::Kind::Heavy,
       .shape = std::ranges::max(outputs, {}, [](const Value& output) { return numel(output.shape) > 0; }).shape,
       .inputs = std::move(inputs),
       .outputs = outputs,
       .anchor = std::make_unique<kernel::AnchorOp>(
           kernel::AnchorOp{.op = std::move(op), .check = may_throw ? checks() - 1 : -1}),
       .is_library_kernel = true});
  return outputs;
}

Values Builder::heavy(kernel::AnchorOp anchor, Values inputs, std::span<const DType> results) {
  Step step{.kind = Step::Kind::Heavy, .shape = anchor.shape, .inputs = std::move(inputs)};
  for (const DType dtype : results) step.outputs.push_back(allocate(anchor.shape, dtype, anchor.strides));
  Values outputs = step.outputs;
  step.anchor = std::make_unique<kernel::AnchorOp>(std::move(anchor));
  add(std::move(step));
  return outputs;
}

Value Builder::matmul(const Value& a, const Value& b, const std::optional<Value>& bias, bool tf32) {
  static const kernel::Formula sum(Prim::Add);
  static const kernel::Formula product(Prim::Multiply);
  const auto biased = [&](const Value& result) { return bias ? map(sum, a.dtype, {result, *bias}) : result; };
  if (is_float8(a.dtype)) return biased(exact_matmul(a, b));
  const std::size_t row = a.shape.size() - 2;
  const kernel::Matmul op = matmul_of(a, b, tf32);
  const Shape shape = op.result();
  const DType dtype = widened(a.dtype);
  const kernel::MatmulOperands operands{a.dtype, b.dtype, b.source == Value::Source::Storage && b.strides[row] == 1};
  const auto support = is_floating(dtype) && op.k > 0 ? capabilities_.matmul(op, operands) : std::nullopt;
  if (!support) {
    return biased(reshape(
        reduce(Prim::Add, axis_bit(row + 1), product, dtype, {insert_axis(a, row + 2), insert_axis(b, row)}), shape));
  }
  Values inputs{conformed(a, support->left), conformed(b, support->right)};
  if (support->fuses_epilogue)
    return biased(
        heavy({.op = op, .shape = shape, .strides = dense_strides(shape)}, std::move(inputs), {&dtype, 1})[0]);
  const bool adds_bias = bias && support->adds_bias;
  if (adds_bias) inputs.push_back(dense_and_aligned(*bias, support->left.dtype));
  const Value result = library_kernel(op, std::move(inputs), {allocate(shape, support->left.dtype)})[0];
  return adds_bias ? result : biased(result);
}

std::optional<Values> Builder::factors_of(const Value& value, std::size_t axis) const {
  if (value.source != Value::Source::Storage || out_.storages[value.id].writer < 0) return std::nullopt;
  const Step& step = out_.steps[out_.storages[value.id].writer];
  const auto* const op = step.is_library_kernel ? std::get_if<kernel::Matmul>(&step.anchor->op) : nullptr;
  if (op == nullptr || !op->batch.empty() || item_size(step.inputs[0].dtype) != 2) return std::nullopt;
  const auto is_unchanged = [&](const Value& input) { return out_.storages[input.id].writer == input.writer; };
  const bool is_all_of_it =
      value.offset.is_zero() && numel(value.shape) == op->m * op->n && value.shape[axis] == op->n &&
      value.strides[axis] == 1 &&
      std::ranges::count_if(value.strides, [&](std::int64_t stride) { return stride % op->n != 0; }) == 1;
  return is_all_of_it && std::ranges::all_of(step.inputs, is_unchanged) ? std::optional(step.inputs) : std::nullopt;
}

Value Builder::dense_and_aligned(const Value& value, DType dtype) {
  return conformed(value, {dtype, Order::Dense, true});
}

Value Builder::grouped_matmul(const kernel::GroupedMatmul& op, Values inputs) {
  const DType dtype = readable(inputs[0].dtype);
  for (Value& factor : std::span(inputs).first(2)) factor = conformed(factor, {dtype, Order::Matrix});
  inputs[2] = dense_and_aligned(inputs[2], int32);
  const Shape shape = op.splits_sum ? Shape{op.groups, op.m, op.n} : Shape{op.m, op.n};
  return heavy({.op = op, .shape = shape, .strides = dense_strides(shape)}, std::move(inputs),
               std::array{widened(dtype)})[0];
}

Value Builder::quantized_matmul(const kernel::QuantizedMatmul& op, Values inputs) {
  inputs[0] = dense_and_aligned(inputs[0], readable(inputs[0].dtype));
  for (Value& weights : std::span(inputs).subspan(1)) weights = dense_and_aligned(weights, weights.dtype);
  const Value x = inputs[0];
  // More weights, as in a large model's head, would take too much memory.
  constexpr std::int64_t most_dequantized = 1 << 27;
  if (op.m >= capabilities_.rows_to_dequantize && capabilities_.multiplies_fast(x.dtype) &&
      op.n * op.k <= most_dequantized) {
    kernel::QuantizedMatmul weights_alone = op;
    weights_alone.m = 0;
    const Value weights = library_kernel(weights_alone, std::move(inputs), {allocate({op.n, op.k}, x.dtype)})[0];
    return matmul(x, permute(weights, {1, 0}), std::nullopt, false);
  }
  const Shape shape{op.m, op.n};
  return heavy({.op = op, .shape = shape, .strides = dense_strides(shape)}, std::move(inputs), std::array{float32})[0];
}

Values Builder::max_pool(const kernel::MaxPool& pool, Values inputs) {
  const std::array results{widened(inputs[0].dtype), int32};
  const Order order =
      capabilities_.keeps_channels_last && is_channels_last(inputs.back()) ? Order::ChannelsLast : Order::Dense;
  for (Value& input : inputs)
    input = capabilities_.reads_narrow_floats ? stored(input) : conformed(input, {widened(input.dtype), order});
  const Shape& shape = pool.gradient ? pool.input : pool.output;
  return heavy({.op = pool, .shape = shape, .strides = strides_for(order, shape)}, std::move(inputs),
               {results.data(), pool.gradient ? 1U : 2U});
}

Values Builder::attention(const kernel::Attention& op, Values inputs) {
  static const kernel::Formula additive("kept", "where(kept, 0, -inf)");
  const DType dtype = readable(inputs[0].dtype);
  const bool needs_aligned_rows = capabilities_.attention(op, dtype, false).needs_aligned_rows;
  const auto by_heads = [&](const Shape& shape) {
    return Strides{shape[1] * shape[2] * shape[3], shape[3], shape[1] * shape[3], 1};
  };
  for (std::size_t i = 0; i < op.mask_input(); ++i) {
    Value& input = inputs[i];
    const auto is_whole_vectors = [&](std::size_t axis) {
      return input.shape[axis] == 1 ||
             (input.strides[axis] > 0 && input.strides[axis] % kernel::Offset::alignment == 0);
    };
    const bool has_aligned_rows =
        input.offset.is_aligned() && is_whole_vectors(0) && is_whole_vectors(1) && is_whole_vectors(2);
    if (i == kernel::Attention::LogSum) {
      input = stored_as(input, widened(dtype), dense_strides(input.shape));
    } else if (input.source != Value::Source::Storage || input.dtype != dtype || input.strides[3] != 1 ||
               (needs_aligned_rows && !has_aligned_rows)) {
      input = stored_as(input, dtype, by_heads(input.shape));
    }
  }
  if (op.masked) {
    Value& mask = inputs[op.mask_input()];
    Value once = distinct(mask, 4);
    if (once.dtype == bool_) once = map(additive, dtype, {once});
    mask = broadcast(stored(cast(once, once.dtype == dtype ? dtype : widened(dtype))), mask.shape);
  }
  if (op.packed) inputs[op.sequences_input()] = dense_and_aligned(inputs[op.sequences_input()], int32);
  if (op.dropout > 0) inputs.back() = stored(inputs.back());
  const auto result = [&](const Shape& shape) { return allocate(shape, dtype, by_heads(shape)); };
  const Values outputs =
      op.gradient
          ? Values{result(inputs[0].shape), result(inputs[1].shape), result(inputs[2].shape)}
          : Values{result({op.batch, op.heads, op.queries, op.value_size}),
                   allocate({op.batch * (op.splits_log_sums ? 2 : 1), op.heads, op.queries, 1}, widened(dtype))};
  return library_kernel(op, std::move(inputs), outputs);
}

Value Builder::paged_attention(const kernel::PagedAttention& op, Values inputs) {
  using Paged = kernel::PagedAttention;
  const DType dtype =
      is_floating(inputs[Paged::Keys].dtype) ? inputs[Paged::Keys].dtype : readable(inputs[Paged::Query].dtype);
  Values outputs{allocate(inputs[Paged::Query].shape, dtype)};
  if (inputs.size() > Paged::NewKey) {
    // They are usually columns of one projection's result, and are read there.
    for (Value* const heads : {&inputs[Paged::Query], &inputs[Paged::NewKey], &inputs[Paged::NewValue]}) {
      const Strides rows{op.tokens > 1 && heads->source == Value::Source::Storage ? heads->strides[0] : 0, op.size, 1};
      const bool fits = heads->source == Value::Source::Storage && heads->dtype == dtype &&
                        heads->offset.is_aligned(8) && rows[0] >= 0 && rows[0] % 8 == 0 &&
                        same_layout(heads->shape, heads->strides, rows);
      *heads = fits ? stored_as(*heads, dtype, rows) : dense_and_aligned(*heads, dtype);
    }
    for (std::size_t i = Paged::Cosines; i < inputs.size(); ++i) inputs[i] = dense_and_aligned(inputs[i], float32);
    outputs.push_back(inputs[Paged::Keys]);
    outputs.push_back(inputs[Paged::Values]);
  } else {
    inputs[Paged::Query] = dense_and_aligned(inputs[Paged::Query], dtype);
  }
  return library_kernel(op, std::move(inputs), std::move(outputs))[0];
}

Value Builder::scan(Prim prim, std::size_t axis, const Value& value, DType dtype) {
  const Shape& shape = value.shape;
  const kernel::Scan op{prim, extent(shape, axis_bit(axis) - 1), shape[axis], extent(shape, ~(axis_bit(axis + 1) - 1))};
  const Value source = stored_as(value, widened(dtype), dense_strides(shape));
  return library_kernel(op, {source}, {allocate(shape, source.dtype)})[0];
}

Values Builder::argsort(const Value& keys) {
  const Shape& shape = keys.shape;
  const kernel::ArgSort op{extent(shape, axis_bit(shape.size() - 1) - 1), shape.back()};
  return library_kernel(op, {stored_as(keys, keys.dtype, dense_strides(shape))},
                        {allocate(shape, int64), allocate(shape, keys.dtype)});
}

Values Builder::custom(kernel::Custom op, Values inputs, std::span<const DType> results) {
  for (Value& input : inputs) input = stored_as(input, input.dtype, dense_strides(input.shape));
  Values outputs;
  for (const DType dtype : results) outputs.push_back(allocate(op.shapes[inputs.size() + outputs.size()], dtype));
  return library_kernel(std::move(op), std::move(inputs), outputs);
}

Values Builder::routine(kernel::Routine op, Values inputs, std::span<const DType> results) {
  for (Value& input : inputs) input = dense_and_aligned(input, input.dtype);
  Values outputs;
  for (const DType dtype : results) outputs.push_back(allocate(op.shapes[inputs.size() + outputs.size()], dtype));
  return library_kernel(std::move(op), std::move(inputs), outputs);
}

}  // namespace frit::plan
