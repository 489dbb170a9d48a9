#include "frit/ops/matmul.hpp"

#include "autograd/tape.hpp"
#include "core/settings.hpp"
#include "frit/ops.hpp"
#include "ops/autocast.hpp"

namespace frit {
namespace {

using autograd::if_needed_by;
using namespace ops;

// Takes a bias as a third input, so that narrow floats are rounded only once. The attribute allows TF32.
constexpr Operation matmul_op{{"matmul"}, [](const Operation&, Builder& builder, const Call& call) -> Values {
                                Values factors;
                                for (std::size_t i = 0; i < 2; ++i) {
                                  const Value& factor = call.inputs[i];
                                  Shape shape(call.shape.begin(), call.shape.end() - 2);
                                  shape.append(factor.shape.end() - 2, factor.shape.end());
                                  factors.push_back(broadcast(builder.cast(factor, call.dtype), shape));
                                }
                                const std::optional<Value> bias =
                                    call.inputs.size() == 2 ? std::nullopt : std::optional(call.inputs[2]);
                                return {builder.matmul(factors[0], factors[1], bias, call.attributes[0] != 0)};
                              }};

bool is_column_major(const Tensor& matrix) {
  const graph::Node& node = *node_of(matrix);
  return node.is(graph::State::View) && node.attributes[node.shape.size() - 2] == 1 && node.attributes.back() != 1;
}

// A gradient is computed in its factor's memory order, so that a transposed weight gets a dense one.
Tensor product_in_order(bool column_major, const Tensor& a, const Tensor& b) {
  return column_major ? transpose(matmul(transpose(b), transpose(a))) : matmul(a, b);
}

Tensor multiply_matrices(const Tensor& a, const Tensor& b, const Tensor& bias) {
  // One large product is faster than a batch of them, and its gradient needs no sum over the batch.
  if (a.ndim() > 2 && b.ndim() == 2) {
    Shape shape = a.shape();
    shape.back() = b.size(1);
    return reshape(multiply_matrices(flatten(a, 0, -2), b, bias), shape);
  }
  Shape shape(a.shape().begin(), a.shape().end() - 2);
  broadcast_into("matmul's batch", shape, Shape(b.shape().begin(), b.shape().end() - 2));
  shape.push_back(a.size(-2));
  shape.push_back(b.size(-1));
  check_shape("matmul", shape);
  Record record(matmul_op, shape,
                result_type(result_type(a.dtype(), b.dtype()), bias.defined() ? bias.dtype() : bool_));
  record.inputs({a, b}).attribute(settings().tf32_matmul ? 1 : 0);
  if (bias.defined()) record.input(bias);
  const std::array column_major{is_column_major(a), is_column_major(b)};
  return autograd::differentiable(
      "matmul", record.submit(), {a, b, bias}, {if_needed_by(b, a), if_needed_by(a, b)},
      [column_major](const autograd::Backward& backward) {
        if (backward.input == 0) return product_in_order(column_major[0], backward.grad, transpose(backward.saved[1]));
        return backward.input == 1 ? product_in_order(column_major[1], transpose(backward.saved[0]), backward.grad)
                                   : backward.grad;
      });
}

Tensor multiply_any(const Tensor& a, const Tensor& b, const Tensor& bias) {
  Tensor result = multiply_matrices(a.ndim() == 1 ? expand_dims(a, 0) : a, b.ndim() == 1 ? expand_dims(b, 1) : b, bias);
  if (a.ndim() == 1) result = squeeze(result, -2);
  return b.ndim() == 1 ? squeeze(result, -1) : result;
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (node_of(a, "matmul")->shape.empty() || node_of(b, "matmul")->shape.empty()) {
    fail<ShapeError>("matmul: needs at least one dimension on each side, not ", a.shape(), " and ", b.shape(),
                     "; use * to scale");
  }
  if (a.size(-1) != b.size(b.ndim() == 1 ? 0 : -2))
    fail<ShapeError>("matmul: inner sizes differ: ", a.shape(), " and ", b.shape());
  if (result_type(a.dtype(), b.dtype()) == bool_) fail<DTypeError>("matmul: needs numbers, not bool");
  return multiply_any(autocast_narrow(a), autocast_narrow(b), {});
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  require_floating("linear", weight);
  if (node_of(x, "linear")->shape.empty() || weight.ndim() != 2 || x.size(-1) != weight.size(1)) {
    fail<ShapeError>("linear: an input of shape ", x.shape(), " does not fit a weight [out, in] of shape ",
                     weight.shape());
  }
  if (bias.defined() && bias.shape() != Shape{weight.size(0)}) {
    fail<ShapeError>("linear: a bias of shape ", bias.shape(), " does not fit a weight of shape ", weight.shape());
  }
  return multiply_any(autocast_narrow(x), transpose(autocast_narrow(weight)), autocast_narrow(bias));
}

}  // namespace frit
