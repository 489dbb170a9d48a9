// Constants, ranges and random numbers.
#include <cmath>

#include "frit/random.hpp"
#include "onnx/operators/common.hpp"
#include "onnx/operators/host.hpp"

namespace frit::onnx::importer {
namespace {

using Kind = Attribute::Kind;

Value value_of(const SourceTensor& tensor) { return constant_value(tensor.values, *find_element(tensor.element)); }

Value run_constant(NodeContext& c) {
  if (const Attribute* given = c.attribute("value", Kind::Tensor)) return value_of(given->tensor);
  if (const Attribute* given = c.attribute("sparse_value", Kind::Tensor)) return value_of(given->tensor);
  if (c.has_attribute("value_int")) return {int64, {}, {c.integer("value_int")}};
  if (c.has_attribute("value_float")) return {float32, {}, {c.real("value_float")}};
  if (c.has_attribute("value_ints")) return constant_value(asarray(c.integers("value_ints")), element_of(int64));
  const Attribute* const reals = c.attribute("value_floats", Kind::Reals);
  if (reals == nullptr) fail<ValueError>("it has no value");
  return constant_value(asarray(reals->reals, {.dtype = float32}), element_of(float32));
}

Value filling_of(const NodeContext& c) {
  const Attribute* const given = c.attribute("value", Kind::Tensor);
  if (given == nullptr) return {float32, {}, {0.0}};
  if (!given->tensor.number) fail<ShapeError>("its value must be one real number, not shape ", given->tensor.shape);
  const ElementType& type = *find_element(given->tensor.element);
  Value filling(type.dtype, {}, {*given->tensor.number});
  filling.widened = type.widened ? &type : nullptr;
  return filling;
}

Value run_constant_of_shape(NodeContext& c) {
  const Value filling = filling_of(c);
  const Shape shape = c.read_integers(0);
  Value result = c.on_host() ? host::expanded(*filling.known, shape) : Value();
  if (!result.defined()) result = full(shape, filling.known->items[0], {filling.dtype()});
  result.widened = filling.widened;
  return result;
}

Value run_range(NodeContext& c) {
  const DType dtype = c.value(0).dtype();
  const Scalar start = c.read_number(0);
  const Scalar stop = c.read_number(1);
  const Scalar step = c.read_number(2);
  const double count = std::ceil((stop.as<double>() - start.as<double>()) / step.as<double>());
  const bool is_exact = std::abs(start.as<double>()) < 0x1p30 && std::abs(step.as<double>()) < 0x1p20;
  if (c.on_host() && dtype == int64 && is_exact && count >= 0 && count <= most_known) {
    Shape values;
    while (std::ssize(values) < static_cast<std::int64_t>(count))
      values.push_back(start.as<std::int64_t>() + std::ssize(values) * step.as<std::int64_t>());
    return host::integers(values);
  }
  if (!is_floating(dtype) || dtype == float64) return arange(start, stop, step, {dtype});
  return arange(start, stop, step, {float32}).to(dtype);
}

// The attribute "dtype", which must be one that frit has.
DType dtype_of(const NodeContext& c, DType usual) {
  const ElementType& type = c.element("dtype", element_of(usual));
  if (type.widened) fail<DTypeError>("it cannot make ", type.name);
  return type.dtype;
}

Value run_eye_like(NodeContext& c) {
  const Shape shape = sized("the input's shape", c.shape(0), 2);
  return eye(shape[0], shape[1], c.integer("k"), {dtype_of(c, c.value(0).dtype())});
}

Value run_one_hot(NodeContext& c) {
  const std::int64_t depth = c.read_integer(1);
  const std::int64_t rank = c.rank(0) + 1;
  const std::int64_t axis = axis_in(c.integer("axis", -1), rank);
  const Tensor labels = expand_dims(c[0].to(int64), axis);
  const Tensor values = reshape(c[2], {2});
  return where(where(labels < 0, labels + depth, labels) == along(arange(depth), axis, rank), values[1], values[0]);
}

Shape shape_of_draws(const NodeContext& c) { return c.has(0) ? c.shape(0) : c.integers("shape"); }
TensorOptions dtype_of_draws(const NodeContext& c) { return {dtype_of(c, c.has(0) ? c.value(0).dtype() : float32)}; }

Value run_normal(NodeContext& c) {
  return normal(shape_of_draws(c), c.real("mean"), c.real("scale", 1), dtype_of_draws(c));
}
Value run_uniform(NodeContext& c) {
  return uniform(shape_of_draws(c), c.real("low"), c.real("high", 1), dtype_of_draws(c));
}
Value run_bernoulli(NodeContext& c) { return (rand(c.shape(0)) < c[0]).to(dtype_of(c, c.value(0).dtype())); }

// The class with the highest log-probability plus Gumbel noise is a draw.
Value run_multinomial(NodeContext& c) {
  const Tensor logits = wide(c.ranked(0, 2));
  const Tensor noise = -log(-log(rand({logits.size(0), c.integer("sample_size", 1), logits.size(1)})));
  return argmax(expand_dims(logits, 1) + noise, 2).to(dtype_of(c, int32));
}

Value run_dropout(NodeContext& c) {
  const Tensor x = c[0];
  const bool is_training = c.has(2) && c.read_number(2).as<bool>();
  const double ratio = !is_training ? 0 : c.has(1) ? c.read_number(1).as<double>() : 0.5;
  if (ratio == 0) {
    if (c.wants(1)) c.set(1, ones(x.shape(), {c.opset() < 10 ? x.dtype() : bool_}));
    return x;
  }
  if (std::isnan(ratio) || ratio <= 0 || ratio >= 1) fail<ValueError>("the ratio ", ratio, " is not in [0, 1)");
  if (c.has_attribute("seed")) fail<ValueError>("frit does not support a seed while training; use manual_seed");
  const Tensor kept = rand(x.shape()) >= ratio;
  c.set(1, kept);
  return where(kept, x / (1 - ratio), 0);
}

// No operator takes a seed of its own: the draws follow `manual_seed`.
constexpr Operator table[]{
    {"Bernoulli", run_bernoulli, 1, 1, "dtype"},
    {"Constant", run_constant, 0, 0, "value sparse_value value_int value_ints value_float value_floats",
     Folds | WideIntegers},
    {"ConstantOfShape", run_constant_of_shape, 1, 1, "value", Grows, 0b1},
    {"Dropout", run_dropout, 1, 3, "ratio seed", WideIntegers, 0b110},
    {"EyeLike", run_eye_like, 1, 1, "dtype k", Folds},
    {"Multinomial", run_multinomial, 1, 1, "dtype sample_size"},
    {"OneHot", run_one_hot, 3, 3, "axis", Folds, 0b10},
    {"RandomNormal", run_normal, 0, 0, "dtype mean scale shape!"},
    {"RandomNormalLike", run_normal, 1, 1, "dtype mean scale"},
    {"RandomUniform", run_uniform, 0, 0, "dtype low high shape!"},
    {"RandomUniformLike", run_uniform, 1, 1, "dtype low high"},
    {"Range", run_range, 3, 3, "stash_type", Grows, 0b111},
};

}  // namespace

Operators creation_operators() { return table; }

}  // namespace frit::onnx::importer
