// Matmuls of 8-bit numbers. A device without a kernel for them multiplies 16-bit floats, which hold them exactly.
#include <algorithm>

#include "core/dtype.hpp"
#include "plan/builder.hpp"

namespace frit::plan {

using Scales = kernel::Matmul::Scales;

namespace {

// `scale` as a vector along one axis of a matrix, if it does not change along the other.
std::optional<Value> along(const Value& scale, const Shape& matrix, std::size_t axis) {
  Value vector = broadcast(scale, matrix);
  if (vector.strides[1 - axis] != 0 && matrix[1 - axis] > 1) return std::nullopt;
  vector.strides = {vector.strides[axis]};
  vector.shape = {matrix[axis]};
  return vector;
}

}  // namespace

// With float32 sums, whatever the result is rounded to afterwards.
Value Builder::exact_matmul(const Value& a, const Value& b) {
  const kernel::Matmul op = matmul_of(a, b, false);
  const bool is_narrow = capabilities_.multiplies_float16 && op.k > 0;
  const auto support = is_narrow ? capabilities_.matmul(op, {float16, float16}) : std::nullopt;
  if (!support) return matmul(cast(a, float32), cast(b, float32), {}, false);
  if (support->fuses_epilogue) return matmul(cast(a, float16), cast(b, float16), {}, false);
  return library_kernel(op, {conformed(a, support->left), conformed(b, support->right)},
                        {allocate(op.result(), float32)})[0];
}

Values Builder::byte_factors(const Value& a, const Value& b) {
  const Shape transposed{1, 0};
  // An aligned offset is still only eight bytes.
  const auto rows = [&](const Value& x) { return x.offset.is_zero() ? dense_and_aligned(x, x.dtype) : clone(x); };
  return {rows(a), permute(rows(permute(b, transposed)), transposed)};
}

Value Builder::scaled_matmul(const Value& a, const Value& b, const Values& scales, const std::optional<Value>& bias,
                             DType dtype) {
  static const kernel::Formula scaled("sums, a, b, bias", "sums * a * b + bias");
  const auto finish = [&](const Value& sums) {
    return map(scaled, dtype, {sums, scales[0], scales[1], bias.value_or(constant(-0.0))});
  };
  kernel::Matmul op = matmul_of(a, b, false);
  // The tensor cores' sums are too coarse for a wider result.
  const auto support = item_size(dtype) <= 2 ? capabilities_.byte_matmul(op, a.dtype, b.dtype) : std::nullopt;
  if (!support) return finish(exact_matmul(a, b));
  Values inputs = byte_factors(a, b);
  const Shape shape = op.result();
  const std::optional<Value> by_row = along(scales[0], shape, 0);
  const std::optional<Value> by_column = along(scales[1], shape, 1);
  const bool are_numbers = numel(scales[0].shape) == 1 && numel(scales[1].shape) == 1;
  const Scales needed = are_numbers ? Scales::Numbers : Scales::Vectors;
  if (!by_row || !by_column || needed > support->most_scales || (dtype != float16 && dtype != bfloat16) ||
      (bias && (bias->dtype != dtype || bias->shape != Shape{op.n})))
    return finish(library_kernel(op, std::move(inputs), {allocate(shape, float32)})[0]);
  op.scales = needed;
  if (bias) inputs.push_back(dense_and_aligned(*bias, dtype));
  inputs.push_back(dense_and_aligned(are_numbers ? scales[0] : *by_row, float32));
  inputs.push_back(dense_and_aligned(are_numbers ? scales[1] : *by_column, float32));
  return library_kernel(op, std::move(inputs), {allocate(shape, dtype)})[0];
}

Value Builder::int_matmul(const Value& a, const Value& b) {
  static const kernel::Formula sum(kernel::Prim::Add);
  constexpr std::int64_t exact_terms = 1024;  // The sum of so many products is exact in float32.
  const kernel::Matmul op = matmul_of(a, b, false);
  if (capabilities_.byte_matmul(op, int8, int8))
    return library_kernel(op, byte_factors(a, b), {allocate(op.result(), int32)})[0];
  const auto terms = [&](Value factor, std::size_t axis, std::int64_t first) {
    factor.shape[axis] = std::min(exact_terms, op.k - first);
    factor.offset.constant += first * factor.strides[axis];
    return factor;
  };
  const std::size_t row = op.batch.size();
  Value total = full(op.result(), 0, int32);
  for (std::int64_t first = 0; first < op.k; first += exact_terms)
    total = map(sum, int32, {total, cast(exact_matmul(terms(a, row + 1, first), terms(b, row, first)), int32)});
  return total;
}

}  // namespace frit::plan
