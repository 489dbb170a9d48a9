// Linear layers whose three matmuls run in 8-bit floats, with scales from the values themselves.
#include "ops/nn/float8.hpp"

#include "autograd/tape.hpp"
#include "frit/autocast.hpp"
#include "frit/ops.hpp"
#include "ops/recording/operation_with.hpp"
#include "ops/recording/tracer.hpp"

namespace frit::ops {
namespace {

using kernel::Formula;
using kernel::Prim;

struct ConversionAttributes {
  bool by_rows;
};

// Gives a matrix and its scales, and then the same for its transpose: tensor cores need both factors contiguous along
// the sum. With one scale, a single kernel writes both.
constexpr OperationWith<ConversionAttributes> conversion_op{
    {.name = "to float8"}, [](Builder& builder, const Call& call, const ConversionAttributes& attributes) -> Values {
      static const Formula magnitude(Prim::Abs);
      static const Formula scale_of("top, limit", "maximum(top, 1e-30) / limit");
      static const Formula scaled("x, scale", "x * (1 / scale)");
      const Value& x = call.inputs[0];
      const Value limit = builder.constant(finfo(call.dtype).max);
      const auto largest = [&](std::size_t axis) {
        return builder.reduce(Prim::Maximum, axis_bit(axis), magnitude, float32, {x});
      };
      // Rows first, since the kernel that makes `x` can then find their maxima.
      const Value top = attributes.by_rows ? largest(1) : builder.reduce(Prim::Maximum, axis_bit(0), largest(1));
      const Value scale = builder.map(scale_of, float32, {top, limit});
      const Value rows = builder.map(scaled, call.dtype, {x, scale});
      const Value other_scale = attributes.by_rows ? builder.map(scale_of, float32, {largest(0), limit}) : scale;
      const Value columns = builder.allocate({x.shape[1], x.shape[0]}, call.dtype);
      builder.write(columns, attributes.by_rows ? builder.map(scaled, call.dtype, {x, other_scale}) : rows,
                    {1, x.shape[0]}, {});
      return {rows, scale, columns, permute(other_scale, {1, 0})};
    }};

// A matrix, as its rows and a column of their scales or one scale for all.
struct Scaled {
  Tensor rows, scales;
};

std::array<Scaled, 2> with_transpose(const Tensor& x, DType dtype, bool by_rows) {
  const auto scales = [&](std::int64_t axis) { return Record::Part{{by_rows ? x.size(axis) : 1, 1}, float32}; };
  const Tensors parts = Record(conversion_op, x.shape(), dtype, {by_rows})
                            .input(x)
                            .submit_tuple({{x.shape(), dtype}, scales(0), {{x.size(1), x.size(0)}, dtype}, scales(1)});
  return {{{parts[0], parts[1]}, {parts[2], parts[3]}}};
}

// The products of each row of `a` with each row of `b`.
Tensor products(const Scaled& a, const Scaled& b, DType dtype, const Tensor& bias = {}) {
  return scaled_matmul(a.rows, transpose(b.rows), a.scales, transpose(b.scales), {bias, dtype});
}

}  // namespace

bool is_float8_conversion(const graph::Node& node) { return node.op == &conversion_op; }

bool suits_float8(const Tensor& x, const Tensor& weight) {
  constexpr std::int64_t step = 16;
  const auto fits = [](const Tensor& factor) {
    return is_floating(factor.dtype()) && factor.dtype() != float64 && factor.numel() > 0 &&
           factor.size(-1) % step == 0 && factor.numel() / factor.size(-1) % step == 0;
  };
  return autocast_float8() != Float8::Off && !tracer::is_present() && fits(x) && fits(weight);
}

Tensor float8_linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  using autograd::if_needed_by;
  const DType dtype = autocast_dtype().value_or(bfloat16);
  const bool by_rows = autocast_float8() == Float8::PerRow;
  const Autocast off(std::nullopt);
  const Tensor input = flatten(x.to(dtype), 0, -2);
  const auto [inputs, features] = with_transpose(input, float8_e4m3fn, by_rows);
  const auto [weights, transposed] = with_transpose(weight, float8_e4m3fn, by_rows);
  const auto rule = [by_rows](const autograd::Backward& backward) {
    if (is_grad_enabled()) fail<AutogradError>("linear: in 8-bit floats there is no second or forward derivative");
    if (backward.input == 2) return backward.grad;
    Tensors& memo = backward.memo;
    if (memo.empty()) {
      // One scale for all of a gradient needs the wider range.
      for (const Scaled& each : with_transpose(backward.grad, by_rows ? float8_e4m3fn : float8_e5m2, by_rows))
        memo.insert(memo.end(), {each.rows, each.scales});
    }
    const std::size_t at = 2 * backward.input;
    return products({memo[at], memo[at + 1]}, {backward.saved[at], backward.saved[at + 1]}, backward.grad.dtype());
  };
  const Tensor result = products(inputs, weights, dtype, bias.defined() ? bias.detach().to(dtype) : bias);
  Shape shape = x.shape();
  shape.back() = weight.size(0);
  return reshape(autograd::differentiable("linear", result, {input, weight, bias},
                                          {if_needed_by(input, transposed.rows), if_needed_by(input, transposed.scales),
                                           if_needed_by(weight, features.rows), if_needed_by(weight, features.scales)},
                                          rule),
                 shape);
}

}  // namespace frit::ops
