#include "frit/ops/matmul.hpp"

#include <algorithm>

#include "core/dtype.hpp"
#include "core/settings.hpp"
#include "frit/autocast.hpp"
#include "ops/array/matmul.hpp"
#include "ops/nn/float8.hpp"
#include "ops/recording/autocast.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/operation_with.hpp"
#include "ops/recording/tracer.hpp"

namespace frit {
namespace {

using autograd::if_needed_by;
using namespace ops;

struct MatmulAttributes {
  bool tf32 = settings().tf32_matmul;
  bool transposes_right = false;  // It spares a linear layer the nodes of a view.
  bool widens_bytes = false;      // The factors are int8, and the result is int32.
};

// Takes a bias as a third input, so that narrow floats are rounded only once.
constexpr OperationWith<MatmulAttributes> matmul_op{
    {.name = "matmul"}, [](Builder& builder, const Call& call, const MatmulAttributes& attributes) -> Values {
      Values factors;
      for (std::size_t i = 0; i < 2; ++i) {
        Value factor = call.inputs[i];
        if (i == 1 && attributes.transposes_right) {
          std::swap(factor.shape[0], factor.shape[1]);
          std::swap(factor.strides[0], factor.strides[1]);
        }
        Shape shape(call.shape.begin(), call.shape.end() - 2);
        shape.append(factor.shape.end() - 2, factor.shape.end());
        const bool stays_narrow =
            attributes.widens_bytes ||
            (i == 1 && call.dtype == float32 && is_floating(factor.dtype) && item_size(factor.dtype) == 2);
        factors.push_back(broadcast(stays_narrow ? factor : builder.cast(factor, call.dtype), shape));
      }
      if (attributes.widens_bytes) return {builder.int_matmul(factors[0], factors[1])};
      const std::optional<Value> bias = call.inputs.size() == 2 ? std::nullopt : std::optional(call.inputs[2]);
      return {builder.matmul(factors[0], factors[1], bias, attributes.tf32)};
    }};

constexpr Operation scaled_matmul_op{{.name = "scaled_matmul"}, [](Builder& builder, const Call& call) -> Values {
                                       const Values& in = call.inputs;
                                       const std::optional<Value> bias =
                                           in.size() == 4 ? std::nullopt : std::optional(in[4]);
                                       return {builder.scaled_matmul(in[0], in[1], {in[2], in[3]}, bias, call.dtype)};
                                     }};

constexpr Op any_matmul{.name = "matmul", .autocast = AutocastClass::Narrow, .traced_as = TracedAs::Matmul};
constexpr Op linear_op{.name = "linear", .autocast = AutocastClass::Narrow, .traced_as = TracedAs::Linear};

// A gradient is computed in its factor's memory order, so that a transposed weight gets a dense one.
Tensor matmul_in_order(bool column_major, const Tensor& a, const Tensor& b) {
  return column_major ? transpose(matmul(transpose(b), transpose(a))) : matmul(a, b);
}

Tensor multiply_matrices(const Tensor& a, const Tensor& b, const Tensor& bias, MatmulAttributes options) {
  const bool transposes = options.transposes_right;
  const std::int64_t columns = b.size(transposes ? 0 : -1);
  // One large matmul is faster than a batch of them, and its gradient needs no sum over the batch.
  if (a.ndim() > 2 && b.ndim() == 2) {
    Shape shape = a.shape();
    shape.back() = columns;
    return reshape(multiply_matrices(flatten(a, 0, -2), b, bias, options), shape);
  }
  Shape shape(a.shape().begin(), a.shape().end() - 2);
  broadcast_into("matmul's batch", shape, Shape(b.shape().begin(), b.shape().end() - 2));
  shape.push_back(a.size(-2));
  shape.push_back(columns);
  check_shape("matmul", shape);
  const DType dtype = result_type(result_type(a.dtype(), b.dtype()), bias.defined() ? bias.dtype() : bool_);
  Record record(matmul_op, shape, options.widens_bytes ? int32 : dtype, options);
  record.inputs({a, b});
  if (bias.defined()) record.input(bias);
  if (!autograd::is_recorded({a, b, bias})) return record.submit();
  const std::array column_major{is_column_major(a), is_column_major(b)};
  return autograd::differentiable("matmul", record.submit(), {a, b, bias}, {if_needed_by(b, a), if_needed_by(a, b)},
                                  [column_major, transposes](const autograd::Backward& backward) {
                                    const Tensor& g = backward.grad;
                                    if (backward.input == 2) return g;
                                    const Tensor& other = backward.saved[1 - backward.input];
                                    if (backward.input == 0)
                                      return matmul_in_order(column_major[0], g, transposes ? other : transpose(other));
                                    return transposes ? matmul_in_order(column_major[1], transpose(g), other)
                                                      : matmul_in_order(column_major[1], transpose(other), g);
                                  });
}

Tensor multiply_any(const Tensor& a, const Tensor& b, const Tensor& bias, MatmulAttributes options) {
  if (b.ndim() == 1) return squeeze(multiply_any(a, expand_dims(b, 1), bias, options), -1);
  if (a.ndim() == 1) return squeeze(multiply_matrices(expand_dims(a, 0), b, bias, options), -2);
  return multiply_matrices(a, b, bias, options);
}

void check_factors(std::string_view op, const Tensor& a, const Tensor& b) {
  if (rank_of(op, a) == 0 || rank_of(op, b) == 0)
    fail<ShapeError>(op, ": needs at least one dimension on each side, not ", a.shape(), " and ", b.shape(),
                     "; use * to scale");
  if (a.size(-1) != b.size(b.ndim() == 1 ? 0 : -2))
    fail<ShapeError>(op, ": inner sizes differ: ", a.shape(), " and ", b.shape());
}

Tensor multiply_checked(const Tensor& a, const Tensor& b, bool tf32) {
  return traced(any_matmul, {a, b}, [&] {
    check_factors("matmul", a, b);
    if (result_type(a.dtype(), b.dtype()) == bool_) fail<DTypeError>("matmul: needs numbers, not bool");
    if (!is_complex(a.dtype()) && !is_complex(b.dtype()))
      return multiply_any(autocast(any_matmul, a), autocast(any_matmul, b), {}, {.tf32 = tf32});
    const DType part = component(result_type(a.dtype(), b.dtype()));
    const auto product = [&](const Tensor& x, const Tensor& y) {
      return multiply_any(x.to(part), y.to(part), {}, {.tf32 = tf32});
    };
    if (!is_complex(a.dtype())) return make_complex(product(a, real(b)), product(a, imag(b)));
    if (!is_complex(b.dtype())) return make_complex(product(real(a), b), product(imag(a), b));
    const std::array parts{real(a), imag(a), real(b), imag(b)};
    return make_complex(product(parts[0], parts[2]) - product(parts[1], parts[3]),
                        product(parts[0], parts[3]) + product(parts[1], parts[2]));
  });
}

}  // namespace

bool ops::is_column_major(const Tensor& matrix) {
  const graph::Node& node = *node_of(matrix);
  if (!node.is(graph::State::View)) return false;
  const Strides strides = layout_of(node).strides;
  return strides[strides.size() - 2] == 1 && strides.back() != 1;
}

std::optional<MatmulForm> ops::matmul_form(const graph::Node& node) {
  if (node.op != &matmul_op) return std::nullopt;
  const auto attributes = decoded_attributes<MatmulAttributes>(node.attributes.begin());
  return MatmulForm{attributes.tf32, attributes.transposes_right};
}

Tensor matmul(const Tensor& a, const Tensor& b) { return multiply_checked(a, b, settings().tf32_matmul); }

Tensor ops::exact_matmul(const Tensor& a, const Tensor& b) {
  const Autocast full_precision(std::nullopt);
  return multiply_checked(a, b, false);
}

Tensor int_matmul(const Tensor& a, const Tensor& b) {
  if (node_of(a, "int_matmul")->dtype != int8 || node_of(b, "int_matmul")->dtype != int8)
    fail<DTypeError>("int_matmul: needs int8 on both sides, not ", a.dtype(), " and ", b.dtype());
  check_factors("int_matmul", a, b);
  return decomposed_in_traces([&] { return matmul(a.to(int32), b.to(int32)); },
                              [&] { return multiply_any(a, b, {}, {.widens_bytes = true}); });
}

Tensor scaled_matmul(const Tensor& a, const Tensor& b, const Operand& scale_a, const Operand& scale_b,
                     const ScaledMatmulOptions& options) {
  for (const Tensor& factor : {a, b}) {
    const DType dtype = node_of(factor, "scaled_matmul")->dtype;
    if (dtype != float8_e4m3fn && dtype != float8_e5m2)
      fail<DTypeError>("scaled_matmul: needs 8-bit floats, not ", dtype);
  }
  check_factors("scaled_matmul", a, b);
  const Tensor one = ones({}, beside(a, float32));
  Tensors terms{one * scale_a, one * scale_b};
  if (options.bias.defined()) terms.push_back(options.bias);
  const auto check_terms = [&](const Shape& shape) {
    Shape joint = shape;
    for (const Tensor& term : terms) broadcast_into("scaled_matmul", joint, term.shape());
    if (joint != shape) fail<ShapeError>("scaled_matmul: the scales or the bias do not fit a result of shape ", shape);
  };
  const auto composed = [&] {
    // TF32 holds 8-bit numbers exactly.
    const Tensor product = multiply_any(a.to(float32), b.to(float32), {}, {.tf32 = true});
    check_terms(product.shape());
    const Tensor scaled = product * terms[0] * terms[1];
    return (options.bias.defined() ? scaled + options.bias : scaled).to(options.dtype);
  };
  const auto as_one_node = [&] {
    const Shape shape{a.size(0), b.size(1)};
    check_terms(shape);
    Record record(scaled_matmul_op, shape, options.dtype);
    record.inputs({a, b});
    for (const Tensor& term : terms) record.input(term);
    return record.submit();
  };
  const auto is_plain = [](const Tensor& x) { return widened(x.dtype()) == float32 && !autograd::is_recorded({x}); };
  const bool is_one_node = a.ndim() == 2 && b.ndim() == 2 && widened(options.dtype) == float32 && is_plain(a) &&
                           is_plain(b) && std::ranges::all_of(terms, is_plain);
  return is_one_node ? decomposed_in_traces(composed, as_one_node) : composed();
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return traced(linear_op, {x, weight, bias}, [&] {
    require_floating("linear", weight);
    if (node_of(x, "linear")->shape.empty() || weight.ndim() != 2 || x.size(-1) != weight.size(1)) {
      fail<ShapeError>("linear: an input of shape ", x.shape(), " does not fit a weight [out, in] of shape ",
                       weight.shape());
    }
    if (bias.defined() && bias.shape() != Shape{weight.size(0)}) {
      fail<ShapeError>("linear: a bias of shape ", bias.shape(), " does not fit a weight of shape ", weight.shape());
    }
    const MatmulAttributes options{.transposes_right = true};
    if (!autocast_dtype()) return multiply_any(x, weight, bias, options);
    if (suits_float8(x, weight)) return float8_linear(x, weight, bias);
    return multiply_any(autocast(linear_op, x), autocast(linear_op, weight), autocast(linear_op, bias), options);
  });
}

}  // namespace frit
