#include "frit/autocast.hpp"
#include "ops/array/grouped_blocks.hpp"
#include "ops/array/matmul.hpp"
#include "ops/recording/autocast.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/faults.hpp"
#include "ops/recording/tracer.hpp"

namespace frit {
namespace {

using namespace ops;

constexpr std::string_view name = "grouped_matmul";

constexpr Operation grouped_op{{.name = "grouped_matmul", .autocast = AutocastClass::Narrow},
                               [](Builder& builder, const Call& call) -> Values {
                                 const Shape& a = call.inputs[0].shape;
                                 return {builder.grouped_matmul({.splits_sum = call.shape.size() == 3,
                                                                 .groups = call.inputs[2].shape[0],
                                                                 .m = a[0],
                                                                 .n = call.shape.back(),
                                                                 .k = a[1]},
                                                                call.inputs)};
                               }};

// `ends` are those of the groups, as int32.
Tensor multiply(const Tensor& a, const Tensor& b, const Tensor& ends);

Tensor gradient(const autograd::Backward& backward, bool splits_sum, bool is_b_column_major) {
  const Tensor& g = backward.grad;
  const Tensor& other = backward.saved[1 - backward.input];
  const Tensor& ends = backward.saved[2];
  if (backward.input == 0)
    return splits_sum ? transpose(multiply(other, transpose(g), ends)) : multiply(g, transpose(other), ends);
  // A transposed weight gets a gradient that is dense in its own memory order.
  if (is_b_column_major && !splits_sum) return transpose(multiply(transpose(g), other, ends));
  return multiply(transpose(other), g, ends);
}

Tensor multiply(const Tensor& a, const Tensor& b, const Tensor& ends) {
  const bool splits_sum = b.ndim() == 2;
  const Shape shape = splits_sum ? Shape{ends.numel(), a.size(0), b.size(1)} : Shape{a.size(0), b.size(2)};
  check_shape(name, shape);
  const Autocast off(std::nullopt);
  const auto by_blocks = [&] { return grouped_matmul_by_blocks(a.detach(), b.detach(), ends); };
  const auto by_kernel = [&] { return Record(grouped_op, shape, a.dtype()).inputs({a, b, ends}).submit(); };
  const bool is_empty = a.numel() == 0 || b.numel() == 0 || ends.numel() == 0;
  const Tensor result = is_empty ? zeros(shape, beside(a, a.dtype())) : decomposed_in_traces(by_blocks, by_kernel);
  return autograd::differentiable(
      name, result, {a, b}, {autograd::if_needed_by(b, a), autograd::if_needed_by(a, b), ends},
      [splits_sum, is_column_major = is_column_major(b)](const autograd::Backward& backward) {
        return gradient(backward, splits_sum, is_column_major);
      });
}

Tensor checked_ends(const Tensor& group_sizes, std::int64_t length) {
  const Tensor sizes = minimum(group_sizes.to(int64), length + 1);
  const Tensor ends = cumsum(sizes, 0);
  Tensor within = clip(ends, 0, length).to(int32);
  const auto checked = [&] {
    return depending_on(within,
                        unless_negative(minimum(sizes, length - ends),
                                        "grouped_matmul: a group's size is negative, or they add up to too many"));
  };
  return decomposed_in_traces([&] { return within; }, checked);
}

}  // namespace

Tensor grouped_matmul(const Tensor& a, const Tensor& b, const Tensor& group_sizes) {
  require_floating(name, a);
  require_floating(name, b);
  if (!is_integer(node_of(group_sizes, name)->dtype))
    fail<DTypeError>(name, ": the sizes of the groups must be integers, not ", group_sizes.dtype());
  if (a.ndim() != 2 || b.ndim() < 2 || b.ndim() > 3 || a.size(1) != b.size(-2))
    fail<ShapeError>(name, ": needs [m, k] and [groups, k, n] or [k, n], not ", a.shape(), " and ", b.shape());
  if (group_sizes.ndim() != 1 || (b.ndim() == 3 && group_sizes.numel() != b.size(0)))
    fail<ShapeError>(name, ": needs one size for each group of ", b.shape(), ", not shape ", group_sizes.shape());
  const std::int64_t length = a.size(b.ndim() == 3 ? 0 : 1);
  if (length > INT32_MAX) fail<ShapeError>(name, ": the groups can have ", INT32_MAX, " members, not ", length);
  const Tensor left = autocast(grouped_op, a);
  const Tensor right = autocast(grouped_op, b);
  const DType dtype = result_type(left.dtype(), right.dtype());
  return multiply(left.to(dtype), right.to(dtype), checked_ends(group_sizes, length));
}

}  // namespace frit
