#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "kernel/backend.hpp"
#include "plan/steps.hpp"

namespace frit::plan {

using Values = std::vector<Value>;

// Views of values. They add no step.
Value broadcast(Value value, const Shape& shape);
Value permute(Value value, const Shape& axes);
Value insert_axis(Value value, std::size_t axis);
// Each element's position along `axis`, or in row-major order over the axes in `mask`.
Value positions(const Shape& shape, AxisMask mask);

// Also if it is a slice of such an image.
bool is_channels_last(const Value& value);
// Those of a new tensor that is to be in `order`.
Strides strides_for(kernel::Order order, const Shape& shape);

// For factors with one batch shape.
kernel::Matmul matmul_of(const Value& a, const Value& b, bool tf32);

// How an index is checked.
enum class Bounds : std::uint8_t {
  FromStart,
  Wrap,   // A negative one counts from the end.
  Known,  // It is frit's own, and in range whatever the data. The plan then needs no fault log.
};

// Operations lower themselves through this. Formulas are kept by address.
class Builder {
 public:
  Builder(const kernel::Capabilities& capabilities, std::span<const Scalar> params, bool may_assume, std::size_t nodes);

  static Value param(int index);
  Value constant(Scalar value);
  Value full(const Shape& shape, Scalar value, DType dtype);

  // The inputs broadcast. The formula computes in `compute`, by default `widened(dtype)`, and rounds once at the end.
  Value map(const kernel::Formula& formula, DType dtype, Values inputs, std::optional<DType> compute = {});
  Value cast(const Value& value, DType dtype);
  // The same bits as another dtype of that size.
  Value bitcast(const Value& value, DType dtype);
  // Reduces the formula's value, computed and accumulated in `widened(dtype)`. The reduced axes stay, with size 1.
  Value reduce(kernel::Prim reduction, AxisMask axes, const kernel::Formula& formula, DType dtype, Values inputs);
  Value reduce(kernel::Prim reduction, AxisMask axes, const Value& value);

  // The elements of `value` that a layout over its row-major order addresses.
  Value strided(const Value& value, const Shape& shape, const Strides& strides, kernel::Offset offset = {});
  Value reshape(const Value& value, const Shape& shape);

  // New dense storage, to be filled with `write`.
  Value allocate(const Shape& shape, DType dtype);
  // Likewise, but with the channels last if one of `sources` has them so.
  Value allocate_for(const Values& sources, const Shape& shape, DType dtype);
  // A dense copy.
  Value clone(const Value& value);
  // One to be written to in part. It costs nothing unless `value` is used later. Those of `sources` that are a small
  // part of `value` are copied first, so that the write that reads them is no such use.
  Value clone_to_update(const Value& value, std::span<Value> sources = {});
  // Writes `source` to the elements of `target` that a layout of its shape addresses.
  void write(const Value& target, const Value& source, const Strides& strides, kernel::Offset offset);

  // `index` has the result's shape. If it `wraps`, negative indices count from the end.
  Value gather(const Value& source, std::size_t axis, const Value& index, Bounds bounds = Bounds::Wrap);
  // Writes `updates` to `target`, which comes from `clone`. With `combine` its dtype is wide; without, all updates of
  // one element are equal.
  void scatter(const Value& target, std::size_t axis, const Value& index, const Value& updates,
               std::optional<kernel::Prim> combine, bool wraps = true);
  // The indices as int64 from the start of an axis, once they have been checked.
  Value checked(const Value& index, const Value& size);
  // The number of a new check, for `check_index` in the next step.
  Value check(graph::Check::Kind kind);
  // For an operation that sees faults: whether an input is invalid, as a bool of `shape`. `earlier` is its first
  // scalar.
  Value has_failed(const Shape& shape, const Value& earlier);

  // Keeps the readers of `value` out of the kernel that writes it.
  void close_kernel(const Value& value);

  // Keeps the steps that follow from being hoisted into earlier kernels.
  void open_phase() {
    opens_phase_ = true;
    narrowed_inputs_.clear();
  }

  // The results of these may be wide, and still to be rounded. A bias is added before that.
  Value matmul(const Value& a, const Value& b, const std::optional<Value>& bias, bool tf32);
  // The factors and any bias, if `value` is all that a library's 16-bit matmul has made, with its columns along `axis`.
  [[nodiscard]] std::optional<Values> factors_of(const Value& value, std::size_t axis) const;
  // Of 8-bit floats, with the sums times both scales and plus the bias, all of which broadcast.
  Value scaled_matmul(const Value& a, const Value& b, const Values& scales, const std::optional<Value>& bias,
                      DType dtype);
  // Of int8, in int32.
  Value int_matmul(const Value& a, const Value& b);
  Value grouped_matmul(const kernel::GroupedMatmul& op, Values inputs);
  Value quantized_matmul(const kernel::QuantizedMatmul& op, Values inputs);
  Value convolution(const kernel::Convolution& conv, const Value& a, const Value& b);
  Values max_pool(const kernel::MaxPool& pool, Values inputs);
  // The mask may be bool. Results with a size are laid out as [batch, length, heads, size].
  Values attention(const kernel::Attention& op, Values inputs);
  Value paged_attention(const kernel::PagedAttention& op, Values inputs);

  Value scan(kernel::Prim prim, std::size_t axis, const Value& value, DType dtype);
  // The int64 positions that sort int32 or int64 keys along the last axis, and the sorted keys.
  Values argsort(const Value& keys);
  Values custom(kernel::Custom op, Values inputs, std::span<const DType> results);
  Values routine(kernel::Routine op, Values inputs, std::span<const DType> results);

  // For the planner.
  void begin_entry(int entry, std::vector<int> seen_checks) {
    entry_ = entry;
    seen_checks_ = std::move(seen_checks);
  }
  [[nodiscard]] const kernel::Capabilities& capabilities() const { return capabilities_; }
  [[nodiscard]] int checks() const { return static_cast<int>(out_.checks.size()); }
  Value input(const Shape& shape, DType dtype, bool held);
  // `value` as the whole of a dense storage that the plan writes.
  Value settle(const Value& value);
  // Has `value` computed, whether it is read or not.
  void keep(const Value& value);
  // Makes `value` the current entry's result.
  Value output(const Value& value);
  // Makes a complex value's parts the current entry's result.
  void output(const Value& real, const Value& imaginary);
  Steps finish();

 private:
  Value allocate(const Shape& shape, DType dtype, Strides strides);
  Value copy(const Value& value, DType dtype, const Strides& strides);
  Value stored_as(const Value& value, DType dtype, const Strides& strides);
  Value stored(const Value& value);
  Value dense_and_aligned(const Value& value, DType dtype);
  Value map_by_primitive(const kernel::Formula& formula, DType dtype, const Values& inputs, DType compute);
  Step formula_step(Step::Kind kind, const kernel::Formula& formula, DType compute, Values inputs);
  Step checking_step(Step::Kind kind, const Value& index, const Value& size, bool wraps);
  Step indexed_step(Step::Kind kind, const Value& indexed, std::size_t axis, const Value& index, Bounds bounds);
  Values heavy(kernel::AnchorOp anchor, Values inputs, std::span<const DType> results);
  Values library_kernel(kernel::Heavy op, Values inputs, Values outputs);
  Value conformed(const Value& value, const kernel::OperandFormat& format);
  [[nodiscard]] DType readable(DType dtype) const;
  Value exact_matmul(const Value& a, const Value& b);
  Values byte_factors(const Value& a, const Value& b);
  Value convolution_kernel(kernel::Convolution conv, const kernel::ConvolutionSupport& support, Value a, Value b);
  Value convolution_by_reduction(const kernel::Convolution& conv, const Value& a, const Value& b);
  void add(Step step);

  const kernel::Capabilities& capabilities_;
  int run_params_;
  int entry_ = 0;
  bool opens_phase_ = false;
  std::vector<int> checking_steps_;  // By check; -1 for one that has no work.
  std::vector<int> seen_checks_;
  std::vector<SmallVector<int, 2>> readers_;  // Of each storage, since it was last cloned.
  std::map<int, Value> narrow_originals_;     // By the storage that holds one widened, in the same layout.
  std::map<int, std::pair<Strides, Value>> narrowed_inputs_;  // By storage: how it was read, and the copy.
  Steps out_;
};

}  // namespace frit::plan
