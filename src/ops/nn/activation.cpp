#include "frit/ops/activation.hpp"

#include <cmath>

#include "frit/random.hpp"
#include "ops/array/scaling.hpp"
#include "ops/recording/autocast.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/formula_op.hpp"

namespace frit {

using namespace ops;
using enum kernel::Accepts;

Tensor relu(const Tensor& x) {
  static const FormulaOp op({.name = "relu",
                             .accepts = Numbers,
                             .formula = "maximum(x, 0)",
                             .derivatives = {"where(y <= 0, 0, g)"},
                             .traced_as = TracedAs::Relu});
  return op(x);
}

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  static const FormulaOp op({.name = "leaky_relu",
                             .inputs = "x, slope",
                             .formula = "where(x > 0, x, x * slope)",
                             .derivatives = {"where(x > 0, g, g * slope)"},
                             .traced_as = TracedAs::LeakyRelu});
  return op(x, negative_slope);
}

Tensor sigmoid(const Tensor& x) {
  static const FormulaOp op({.name = "sigmoid",
                             .formula = "1 / (1 + exp(-x))",
                             .derivatives = {"g * y * (1 - y)"},
                             .traced_as = TracedAs::Sigmoid});
  return op(x);
}

Tensor silu(const Tensor& x) {
  static const FormulaOp op({.name = "silu",
                             .formula = "x / (1 + exp(-x))",
                             .derivatives = {"s = 1 / (1 + exp(-x)); g * s * (1 + x * (1 - s))"},
                             .traced_as = TracedAs::Silu});
  return op(x);
}

Tensor swiglu(const Tensor& gate, const Tensor& up) {
  static const FormulaOp op(
      {.name = "swiglu",
       .inputs = "x, up",
       .formula = "x / (1 + exp(-x)) * up",
       .derivatives = {"s = 1 / (1 + exp(-x)); g * up * s * (1 + x * (1 - s))", "g * x * (1 / (1 + exp(-x)))"},
       .traced_as = TracedAs::Swiglu});
  return op(gate, up);
}

Tensor gelu(const Tensor& x, const GeluOptions& options) {
  static const FormulaOp exact(
      {.name = "gelu",
       .formula = "0.5 * x * (1 + erf(x * 0.7071067811865476))",
       .derivatives = {"g * (0.5 + 0.5 * erf(x * 0.7071067811865476) + x * 0.3989422804014327 * exp(-0.5 * x * x))"},
       .traced_as = TracedAs::Gelu});
  // (1 + tanh(u)) / 2 is sigmoid(2 u), which is cheaper and does not cancel.
  static const FormulaOp with_tanh(
      {.name = "gelu",
       .formula = "x / (1 + exp(x * (-1.5957691216057308 - 0.07135481627260025 * x * x)))",
       .derivatives = {"s = 1 / (1 + exp(x * (-1.5957691216057308 - 0.07135481627260025 * x * x)));"
                       "g * (s + x * s * (1 - s) * (1.5957691216057308 + 0.21406444881780076 * x * x))"},
       .traced_as = TracedAs::GeluTanh});
  return options.approximate == Approximate::Tanh ? with_tanh(x) : exact(x);
}

// The derivatives below are differentiated in turn. So a branch that is not taken must not overflow, and -|x| is
// spelled with `where`, whose slope at 0 is that of one side.
namespace {

Elementwise exponential_unit(std::string_view name, TracedAs traced_as = TracedAs::Unknown) {
  return {.name = name,
          .inputs = "x, slope, depth, rate",
          .formula = "where(x > 0, x * slope, expm1(x * rate) * depth)",
          .derivatives = {"g * where(x > 0, slope, depth * rate * exp(where(x > 0, 0, x) * rate))"},
          .traced_as = traced_as};
}

}  // namespace

Tensor elu(const Tensor& x, double alpha) {
  static const FormulaOp op(exponential_unit("elu", TracedAs::Elu));
  return op(x, 1, alpha, 1);
}

Tensor celu(const Tensor& x, double alpha) {
  static const FormulaOp op(exponential_unit("celu"));
  if (alpha == 0) fail<ValueError>("celu: alpha must not be 0");
  return op(x, 1, alpha, 1 / alpha);
}

Tensor selu(const Tensor& x) {
  static const FormulaOp op(exponential_unit("selu", TracedAs::Selu));
  constexpr double scale = 1.0507009873554805;
  return op(x, scale, scale * 1.6732632423543772, 1);
}

Tensor softplus(const Tensor& x, const SoftplusOptions& options) {
  static const FormulaOp op(
      {.name = "softplus",
       .inputs = "x, beta, limit",
       .formula = "z = x * beta; where(z > limit, x, (maximum(z, 0) + log1p(exp(-abs(z)))) / beta)",
       .derivatives =
           {"z = x * beta; e = exp(where(z < 0, z, -z)); where(z > limit, g, g * where(z < 0, e, 1) / (1 + e))"},
       .autocast = AutocastClass::Wide,
       .traced_as = TracedAs::Softplus});
  return op(x, options.beta, options.threshold);
}

Tensor softsign(const Tensor& x) {
  static const FormulaOp op({.name = "softsign",
                             .formula = "x / (1 + abs(x))",
                             .derivatives = {"d = 1 + abs(x); g / d / d"},
                             .traced_as = TracedAs::Softsign});
  return op(x);
}

// With e = exp(x), tanh(log(1 + e)) is n / (n + 2) for n = e (e + 2). From 20 on, that is 1 in every dtype.
Tensor mish(const Tensor& x) {
  static const FormulaOp op({.name = "mish",
                             .formula = "e = exp(minimum(x, 20)); n = e * (e + 2); x * (n / (n + 2))",
                             .derivatives = {"e = exp(minimum(x, 20)); n = e * (e + 2); r = 1 / (n + 2);"
                                             "where(x > 20, g, g * (n * r + 4 * x * (e * r) * ((e + 1) * r)))"}});
  return op(x);
}

Tensor logsigmoid(const Tensor& x) {
  static const FormulaOp op({.name = "logsigmoid",
                             .formula = "minimum(x, 0) - log1p(exp(-abs(x)))",
                             .derivatives = {"e = exp(where(x < 0, x, -x)); g * where(x < 0, 1, e) / (1 + e)"}});
  return op(x);
}

Tensor hardtanh(const Tensor& x, double min_val, double max_val) {
  static const FormulaOp op({.name = "hardtanh",
                             .inputs = "x, low, high",
                             .formula = "minimum(maximum(x, low), high)",
                             .derivatives = {"where((x > low) & (x < high), g, 0)"},
                             .traced_as = TracedAs::HardTanh});
  if (!(min_val <= max_val)) fail<ValueError>("hardtanh: min_val ", min_val, " is not at most max_val ", max_val);
  return op(x, min_val, max_val);
}

Tensor relu6(const Tensor& x) {
  static const FormulaOp op({.name = "relu6",
                             .accepts = Numbers,
                             .formula = "minimum(maximum(x, 0), 6)",
                             .derivatives = {"where((y > 0) & (y < 6), g, 0)"},
                             .traced_as = TracedAs::Relu6});
  return op(x);
}

Tensor hardsigmoid(const Tensor& x) {
  static const FormulaOp op({.name = "hardsigmoid",
                             .formula = "minimum(maximum(x + 3, 0), 6) / 6",
                             .derivatives = {"where(abs(x) < 3, g / 6, 0)"},
                             .traced_as = TracedAs::HardSigmoid});
  return op(x);
}

Tensor hardswish(const Tensor& x) {
  static const FormulaOp op({.name = "hardswish",
                             .formula = "x * (minimum(maximum(x + 3, 0), 6) / 6)",
                             .derivatives = {"where(x <= -3, 0, where(x >= 3, g, g * (x / 3 + 0.5)))"},
                             .traced_as = TracedAs::HardSwish});
  return op(x);
}

Tensor softshrink(const Tensor& x, double lambd) {
  static const FormulaOp op({.name = "softshrink",
                             .inputs = "x, width",
                             .formula = "where(abs(x) <= width, 0, x - copysign(width, x))",
                             .derivatives = {"where(abs(x) > width, g, 0)"}});
  if (!(lambd >= 0)) fail<ValueError>("softshrink: lambd ", lambd, " is not 0 or more");
  return op(x, lambd);
}

Tensor hardshrink(const Tensor& x, double lambd) {
  static const FormulaOp op({.name = "hardshrink",
                             .inputs = "x, width",
                             .formula = "where(abs(x) <= width, 0, x)",
                             .derivatives = {"where(abs(x) > width, g, 0)"}});
  return op(x, lambd);
}

Tensor tanhshrink(const Tensor& x) {
  static const FormulaOp op(
      {.name = "tanhshrink", .formula = "x - tanh(x)", .derivatives = {"t = tanh(x); g * t * t"}});
  return op(x);
}

Tensor threshold(const Tensor& x, double limit, double value) {
  static const FormulaOp op(
      {.name = "threshold", .inputs = "x, limit, value", .formula = "where(x <= limit, value, x)"});
  return op(x, limit, value);
}

Tensor prelu(const Tensor& x, const Tensor& weight) {
  static const FormulaOp op({.name = "prelu",
                             .inputs = "x, slope",
                             .formula = "where(x > 0, x, x * slope)",
                             .derivatives = {"where(x > 0, g, g * slope)", "where(x > 0, 0, g * x)"},
                             .autocast = AutocastClass::Narrow,
                             .traced_as = TracedAs::Prelu});
  const std::int64_t channels = rank_of(op.name, x) > 1 ? x.size(1) : 1;
  if (rank_of(op.name, weight) > 1 || (weight.numel() != 1 && weight.numel() != channels)) {
    fail<ShapeError>("prelu: an input of shape ", x.shape(), " needs one slope or one for each of its ", channels,
                     " channels, not shape ", weight.shape());
  }
  const Tensor slopes = reshape(weight, weight.numel() == 1 ? Shape{} : reduced_shape(x.shape(), ~axis_bit(1)));
  return op(autocast(op, x), autocast(op, slopes));
}

Tensor glu(const Tensor& x, std::int64_t axis) {
  static const FormulaOp op(
      {.name = "glu",
       .inputs = "x, gate",
       .formula = "x / (1 + exp(-gate))",
       .derivatives = {"e = exp(where(gate < 0, gate, -gate)); g * where(gate < 0, e, 1) / (1 + e)",
                       "e = exp(where(gate < 0, gate, -gate)); g * x * e / ((1 + e) * (1 + e))"},
       .traced_as = TracedAs::Glu});
  if (x.size(axis_of(op.name, x, axis)) % 2 != 0)
    fail<ShapeError>("glu: axis ", axis, " of shape ", x.shape(), " cannot be halved");
  const Tensors halves = split(x, 2, axis);
  return op(halves[0], halves[1]);
}

Tensor normalize(const Tensor& x, const NormalizeOptions& options) {
  static constexpr Op op{.name = "normalize", .autocast = AutocastClass::Wide};
  // Neither has a slope at 0, and PyTorch takes 0 there.
  static const FormulaOp root("normalize", Floats, "x", "sqrt(x)", {"where(x == 0, 0, g / where(x == 0, 1, 2 * y))"});
  static const FormulaOp power("normalize", Floats, "x, p", "pow(abs(x), p)",
                               {"g * p * sign(x) * pow(where(x == 0, 1, abs(x)), p - 1)"});
  require_floating("normalize", x);
  normalize_axes("normalize", options.dim, x.shape().size());
  const double p = options.p;
  if (!(p > 0)) fail<ValueError>("normalize: p ", p, " is not positive");
  const Tensor wide = x.to(widened(x.dtype()));
  Tensor norm;
  if (p == 2) {
    const auto [squares, unit] = sum_of_squares(wide, options.dim, true);
    norm = root(squares) * unit;
  } else if (std::isinf(p)) {
    norm = max(abs(wide), options.dim, {true});
  } else {
    const Tensor unit = largest_magnitude(wide, options.dim);
    norm = power(sum(power(wide / unit, p), options.dim, {true}), 1 / p) * unit;
  }
  return (wide / clip(norm, options.eps, {})).to(autocast(op, x.dtype()));
}

Tensor dropout2d(const Tensor& x, double p, bool training) {
  require_floating("dropout2d", x);
  if (x.ndim() < 2) fail<ShapeError>("dropout2d: needs [N, C, ...], not shape ", x.shape());
  const Shape channels = reduced_shape(x.shape(), ~(axis_bit(0) | axis_bit(1)));
  const Tensor scales = dropout(ones(channels, beside(x, widened(x.dtype()))), p, training);
  return training && p > 0 ? (x * scales).to(x.dtype()) : x;
}

}  // namespace frit
