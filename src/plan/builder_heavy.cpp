// Hands the heavy operations to a back end's kernels in a form that they take. Dtypes and shapes without such a
// kernel become a product and a reduction, on the same device.
#include <algorithm>
#include <array>

#include "core/dtype.hpp"
#include "plan/builder.hpp"

namespace frit::plan {

using kernel::HeavyStyle;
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

// Whether `weights` are 16-bit floats in a linear layer's order, which the CPU reads as they are.
bool is_narrow_layer(const kernel::Matmul& op, const Value& weights) {
  constexpr std::int64_t least_depth = 128;
  return weights.source == Value::Source::Storage && item_size(weights.dtype) == 2 && numel(op.batch) == 1 &&
         weights.strides[op.batch.size()] == 1 && op.k >= least_depth;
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

Values Builder::bare(kernel::Heavy op, Values inputs, Values outputs) {
  const auto* const routine = std::get_if<kernel::Routine>(&op);
  const bool may_throw =
      limits_.runs_on_host && (std::holds_alternative<kernel::Custom>(op) ||
                               (routine != nullptr && routine->family == kernel::Routine::Family::Dense));
  if (may_throw) check(graph::Check::Kind::Throws);
  add({.kind = Step::Kind::Heavy,
       .shape = std::ranges::max(outputs, {}, [](const Value& output) { return numel(output.shape) > 0; }).shape,
       .inputs = std::move(inputs),
       .outputs = outputs,
       .head = kernel::Head{.op = std::move(op), .check = may_throw ? checks() - 1 : -1},
       .bare = true});
  return outputs;
}

Values Builder::heavy(kernel::Head head, Values inputs, std::span<const DType> results) {
  Step step{.kind = Step::Kind::Heavy, .shape = head.shape, .inputs = std::move(inputs)};
  for (const DType dtype : results) step.outputs.push_back(allocate(head.shape, dtype, head.strides));
  Values outputs = step.outputs;
  step.head = std::move(head);
  add(std::move(step));
  return outputs;
}

Value Builder::matmul(const Value& a, const Value& b, const std::optional<Value>& bias, bool tf32) {
  static const kernel::Formula sum(Prim::Add);
  static const kernel::Formula product(Prim::Multiply);
  constexpr std::int64_t largest_library_batch = 65535;
  // TF32 holds an 8-bit float exactly.
  if (is_float8(a.dtype)) return matmul(cast(a, float32), cast(b, float32), bias, true);
  const std::size_t row = a.shape.size() - 2;
  const kernel::Matmul op{.batch = Shape(a.shape.begin(), a.shape.begin() + row),
                          .m = a.shape[row],
                          .n = b.shape.back(),
                          .k = a.shape.back(),
                          .tf32 = tf32};
  Shape shape = a.shape;
  shape.back() = op.n;
  const DType dtype = widened(a.dtype);
  const auto biased = [&](const Value& result) { return bias ? map(sum, a.dtype, {result, *bias}) : result; };
  // On a GPU a matrix-vector product is bound by memory, which a reduction reads better than tiles do.
  const bool thin =
      limits_.heavy != HeavyStyle::Wide && (op.m == 1 || op.n == 1) && numel(shape) * op.k <= limits_.max_points;
  const bool by_library = limits_.heavy == HeavyStyle::Library;
  if (!is_floating(dtype) || thin || op.k == 0 || (by_library && numel(op.batch) > largest_library_batch)) {
    return biased(reshape(
        reduce(Prim::Add, axis_bit(row + 1), product, dtype, {insert_axis(a, row + 2), insert_axis(b, row)}), shape));
  }
  if (by_library) {
    if (a.dtype == bfloat16 && !limits_.libraries_have_bfloat16)
      return matmul(broadcast(cast(distinct(a, row), float32), a.shape), b, bias, tf32);
    if (b.dtype != a.dtype) return matmul(a, broadcast(cast(distinct(b, row), a.dtype), b.shape), bias, tf32);
    if (!bias || dtype == float64 || row > 0) return biased(matmul_by_library(op, {a, b}, shape));
    const Value vector = stored_as(*bias, a.dtype, {1});
    return matmul_by_library(op, {a, b, vector.offset.is_aligned() ? vector : clone(vector)}, shape);
  }
  const kernel::Head head{.op = op, .shape = shape, .strides = dense_strides(shape)};
  if (limits_.heavy == HeavyStyle::Wide && is_narrow_layer(op, b))
    return biased(heavy(head, {stored_as(a, dtype, dense_strides(a.shape)), b}, {&dtype, 1})[0]);
  const auto prepare = [&](const Value& value) {
    if (limits_.heavy == HeavyStyle::Generated) return stored(value);
    if (value.dtype == dtype && is_plain_matrix(value)) return value;
    const Value once = distinct(value, row);
    return broadcast(copy(once, dtype, dense_strides(once.shape)), value.shape);
  };
  return biased(heavy(head, {prepare(a), prepare(b)}, {&dtype, 1})[0]);
}

Value Builder::dense_and_aligned(const Value& value, DType dtype) {
  const Strides dense = dense_strides(value.shape);
  return value.offset.is_aligned() ? stored_as(value, dtype, dense) : copy(value, dtype, dense);
}

Value Builder::quantized_matmul(const kernel::QuantizedMatmul& op, Values inputs) {
  const DType given = inputs[0].dtype;
  inputs[0] = dense_and_aligned(inputs[0], limits_.heavy == HeavyStyle::Wide || is_float8(given) ? float32 : given);
  for (Value& weights : std::span(inputs).subspan(1)) weights = dense_and_aligned(weights, weights.dtype);
  const Shape shape{op.m, op.n};
  return heavy({.op = op, .shape = shape, .strides = dense_strides(shape)}, std::move(inputs), std::array{float32})[0];
}

Value Builder::matmul_by_library(const kernel::Matmul& op, Values inputs, const Shape& shape) {
  for (Value& factor : std::span(inputs).first(2)) {
    if (!is_plain_matrix(factor)) factor = broadcast(clone(distinct(factor, op.batch.size())), factor.shape);
    if (!has_one_batch_stride(factor)) factor = clone(factor);
  }
  const Value result = allocate(shape, inputs[0].dtype);
  return bare(op, std::move(inputs), {result})[0];
}

Values Builder::max_pool(const kernel::MaxPool& pool, Values inputs) {
  const std::array results{widened(inputs[0].dtype), int32};
  const bool channels_last = limits_.heavy != HeavyStyle::Generated && is_channels_last(inputs.back());
  const auto layout = [&](const Shape& shape) {
    return channels_last ? kernel::channels_last_strides(shape) : dense_strides(shape);
  };
  for (Value& input : inputs) {
    input =
        limits_.heavy != HeavyStyle::Wide ? stored(input) : stored_as(input, widened(input.dtype), layout(input.shape));
  }
  const Shape& shape = pool.gradient ? pool.input : pool.output;
  return heavy({.op = pool, .shape = shape, .strides = layout(shape)}, std::move(inputs),
               {results.data(), pool.gradient ? 1U : 2U});
}

Values Builder::attention(const kernel::Attention& op, Values inputs) {
  static const kernel::Formula additive("kept", "where(kept, 0, -inf)");
  const DType dtype =
      limits_.heavy == HeavyStyle::Wide || is_float8(inputs[0].dtype) ? widened(inputs[0].dtype) : inputs[0].dtype;
  const auto by_heads = [&](const Shape& shape) {
    return Strides{shape[1] * shape[2] * shape[3], shape[3], shape[1] * shape[3], 1};
  };
  for (std::size_t i = 0; i < op.mask_input(); ++i) {
    Value& input = inputs[i];
    const auto is_whole_vectors = [&](std::size_t axis) {
      return input.shape[axis] == 1 ||
             (input.strides[axis] > 0 && input.strides[axis] % kernel::Offset::alignment == 0);
    };
    const bool suits_library =
        input.offset.is_aligned() && is_whole_vectors(0) && is_whole_vectors(1) && is_whole_vectors(2);
    if (i == kernel::Attention::LogSum) {
      input = stored_as(input, widened(dtype), dense_strides(input.shape));
    } else if (input.source != Value::Source::Storage || input.dtype != dtype || input.strides[3] != 1 ||
               (limits_.heavy == HeavyStyle::Library && !suits_library)) {
      input = stored_as(input, dtype, by_heads(input.shape));
    }
  }
  if (op.masked) {
    Value& mask = inputs[op.mask_input()];
    Value once = distinct(mask, 4);
    if (once.dtype == bool_) once = map(additive, dtype, {once});
    mask = broadcast(stored(cast(once, once.dtype == dtype ? dtype : widened(dtype))), mask.shape);
  }
  if (op.dropout > 0) inputs.back() = stored(inputs.back());
  const auto result = [&](const Shape& shape) { return allocate(shape, dtype, by_heads(shape)); };
  const Values outputs =
      op.gradient
          ? Values{result(inputs[0].shape), result(inputs[1].shape), result(inputs[2].shape)}
          : Values{result({op.batch, op.heads, op.queries, op.value_size}),
                   allocate({op.batch * (op.splits_log_sums ? 2 : 1), op.heads, op.queries, 1}, widened(dtype))};
  return bare(op, std::move(inputs), outputs);
}

Value Builder::paged_attention(const kernel::PagedAttention& op, Values inputs) {
  Value& query = inputs[kernel::PagedAttention::Query];
  query = dense_and_aligned(query, inputs[kernel::PagedAttention::Keys].dtype);
  const Value result = allocate(query.shape, query.dtype);
  return bare(op, std::move(inputs), {result})[0];
}

Value Builder::scan(Prim prim, std::size_t axis, const Value& value, DType dtype) {
  const Shape& shape = value.shape;
  const kernel::Scan op{prim, extent(shape, axis_bit(axis) - 1), shape[axis], extent(shape, ~(axis_bit(axis + 1) - 1))};
  const Value source = stored_as(value, widened(dtype), dense_strides(shape));
  return bare(op, {source}, {allocate(shape, source.dtype)})[0];
}

Values Builder::argsort(const Value& keys) {
  const Shape& shape = keys.shape;
  const kernel::ArgSort op{extent(shape, axis_bit(shape.size() - 1) - 1), shape.back()};
  return bare(op, {stored_as(keys, keys.dtype, dense_strides(shape))},
              {allocate(shape, int64), allocate(shape, keys.dtype)});
}

Values Builder::custom(kernel::Custom op, Values inputs, std::span<const DType> results) {
  for (Value& input : inputs) input = stored_as(input, input.dtype, dense_strides(input.shape));
  Values outputs;
  for (const DType dtype : results) outputs.push_back(allocate(op.shapes[inputs.size() + outputs.size()], dtype));
  return bare(std::move(op), std::move(inputs), outputs);
}

Values Builder::routine(kernel::Routine op, Values inputs, std::span<const DType> results) {
  for (Value& input : inputs) input = dense_and_aligned(input, input.dtype);
  Values outputs;
  for (const DType dtype : results) outputs.push_back(allocate(op.shapes[inputs.size() + outputs.size()], dtype));
  return bare(std::move(op), std::move(inputs), outputs);
}

}  // namespace frit::plan
