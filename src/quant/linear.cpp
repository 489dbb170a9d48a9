#include "autograd/tape.hpp"
#include "frit/autocast.hpp"
#include "frit/ops.hpp"
#include "ops/recording/autocast.hpp"
#include "ops/recording/operation_with.hpp"
#include "ops/recording/tracer.hpp"
#include "quant/layout.hpp"

namespace frit::quant {
namespace {

using namespace ops;

struct PackingAttributes {
  std::int64_t bits, group_size, format;
};

// The inputs are x [m, k], the matrix's parts and perhaps a bias.
constexpr OperationWith<PackingAttributes> quantized_matmul_op{
    {.name = "quantized_matmul", .autocast = AutocastClass::Narrow},
    [](Builder& builder, const Call& call, const PackingAttributes& attributes) -> Values {
      static const kernel::Formula sum(kernel::Prim::Add);
      const kernel::QuantizedMatmul op{.m = call.shape[0],
                                       .n = call.shape[1],
                                       .k = call.inputs[0].shape[1],
                                       .bits = attributes.bits,
                                       .group = attributes.group_size,
                                       .format = static_cast<kernel::QuantizedMatmul::Format>(attributes.format)};
      const std::ptrdiff_t operands = op.has_zero_points() ? 4 : 3;
      const Value product = builder.quantized_matmul(op, {call.inputs.begin(), call.inputs.begin() + operands});
      return {std::ssize(call.inputs) > operands ? builder.map(sum, call.dtype, {product, call.inputs.back()})
                                                 : product};
    }};

// Training has rows enough to pay for expanding the weights, a slice at a time, for the tuned matmuls.
Tensor times_matrix(const Tensor& gradient, const QuantizedMatrix& weight) {
  const Autocast off(std::nullopt);
  const std::int64_t rows = weight.shape()[0];
  const std::int64_t step = rows_at_a_time(weight.shape());
  Tensor total;
  for (std::int64_t first = 0; first < rows; first += step) {
    const std::int64_t end = std::min(first + step, rows);
    const Tensor part =
        matmul(gradient[{Slice{}, Slice{first, end}}], dequantize(rows_of(weight, first, end)).to(gradient.dtype()));
    total = total.defined() ? total + part : part.to(float32);
  }
  return total;
}

}  // namespace

Tensor linear(const Tensor& x, const QuantizedMatrix& weight, const Tensor& bias) {
  constexpr std::string_view name = "quant::linear";
  require_floating(name, x);
  const Shape& sizes = weight.shape();
  if (x.dtype() == float64) fail<DTypeError>(name, ": computes in float32, so convert the float64 input");
  if (x.ndim() == 0 || x.size(-1) != sizes[1])
    fail<ShapeError>(name, ": an input of shape ", x.shape(), " does not fit a weight [out, in] of shape ", sizes);
  if (bias.defined() && bias.shape() != Shape{sizes[0]})
    fail<ShapeError>(name, ": a bias of shape ", bias.shape(), " does not fit a weight of shape ", sizes);
  if (bias.defined()) require_floating(name, bias);
  const auto expanded = [&] {
    return frit::linear(x, dequantize(weight), bias).to(autocast(quantized_matmul_op, x.dtype()));
  };
  return decomposed_in_traces(expanded, [&] {
    const Tensor rows = reshape(autocast(quantized_matmul_op, x), {-1, sizes[1]});
    const std::int64_t missing = sizes_of(sizes, weight.scheme()).k - sizes[1];
    Record record(
        quantized_matmul_op, {rows.size(0), sizes[0]}, rows.dtype(),
        {weight.scheme().bits, weight.scheme().group_size, static_cast<std::int64_t>(weight.scheme().format)});
    record.input(missing == 0 ? rows : pad(rows.detach(), {{0, 0}, {0, missing}}))
        .inputs({weight.codes(), weight.scales()});
    if (weight.zero_points().defined()) record.input(weight.zero_points());
    if (bias.defined()) record.input(bias);
    const Tensor result =
        autograd::differentiable(name, record.submit(), {rows, bias}, {}, [weight](const autograd::Backward& backward) {
          return backward.input == 0 ? times_matrix(backward.grad, weight) : backward.grad;
        });
    Shape shape = x.shape();
    shape.back() = sizes[0];
    return reshape(result, shape);
  });
}

}  // namespace frit::quant
