#include "onnx/operators/host.hpp"

#include <cmath>

#include "frit/ops/manipulation.hpp"
#include "onnx/operators/common.hpp"

namespace frit::onnx::importer::host {
namespace {

using Number = std::optional<Scalar>;

bool has_arithmetic(DType dtype) {
  return dtype == bool_ || dtype == int32 || dtype == int64 || dtype == float32 || dtype == float64;
}

// The number as `dtype` stores it.
Scalar stored(Scalar number, DType dtype) {
  if (dtype == bool_) return number.as<bool>();
  if (dtype == int32) return number.as<std::int32_t>();
  if (dtype == int64) return number.as<std::int64_t>();
  return dtype == float32 ? Scalar(number.as<float>()) : Scalar(number.as<double>());
}

template <class T>
Number compare(Binary op, T a, T b) {
  switch (op) {
    case Binary::Max: return a > b || std::isnan(static_cast<double>(a)) ? a : b;
    case Binary::Min: return a < b || std::isnan(static_cast<double>(a)) ? a : b;
    case Binary::Equal: return a == b;
    case Binary::Less: return a < b;
    case Binary::LessEqual: return a <= b;
    case Binary::Greater: return a > b;
    case Binary::GreaterEqual: return a >= b;
    case Binary::And: return a != 0 && b != 0;
    case Binary::Or: return a != 0 || b != 0;
    default: return {};
  }
}

Number on_integers(Binary op, std::int64_t a, std::int64_t b) {
  const auto x = static_cast<std::uint64_t>(a);  // These wrap around.
  const auto y = static_cast<std::uint64_t>(b);
  const bool divides = b != 0 && (b != -1 || a != INT64_MIN);
  switch (op) {
    case Binary::Add: return x + y;
    case Binary::Subtract: return x - y;
    case Binary::Multiply: return x * y;
    case Binary::Divide: return divides ? Number(a / b) : Number();
    case Binary::Remainder: return divides ? Number(a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0)) : Number();
    default: return compare(op, a, b);
  }
}

Number on_reals(Binary op, double a, double b) {
  switch (op) {
    case Binary::Add: return a + b;
    case Binary::Subtract: return a - b;
    case Binary::Multiply: return a * b;
    case Binary::Divide: return a / b;
    case Binary::Power: return std::pow(a, b);
    default: return compare(op, a, b);
  }
}

Number on_number(Unary op, Scalar x) {
  const auto real = x.as<double>();
  if (op == Unary::Not) return real == 0;
  if (op == Unary::Negative || op == Unary::Abs) {
    if (op == Unary::Abs && !std::signbit(real)) return x;
    return is_floating(x.dtype()) ? Scalar(-real) : Scalar(0 - x.as<std::uint64_t>());
  }
  if (!is_floating(x.dtype())) return {};
  if (op == Unary::Floor) return std::floor(real);
  if (op == Unary::Ceil) return std::ceil(real);
  return op == Unary::Sqrt ? std::sqrt(real) : 1 / real;
}

Scalars strided_items(const Known& x, const Shape& shape, const Shape& strides, std::int64_t offset) {
  Scalars items(numel(shape));
  for (std::int64_t i = 0; i < std::ssize(items); ++i) {
    std::int64_t at = offset;
    for (std::int64_t axis = std::ssize(shape), rest = i; axis-- > 0; rest /= shape[axis])
      at += rest % shape[axis] * strides[axis];
    items[i] = x.items[at];
  }
  return items;
}

Scalars broadcast_items(const Known& x, const Shape& shape) {
  if (x.shape == shape) return x.items;
  Shape strides = strides_of(x.shape);
  for (std::size_t axis = 0; axis < strides.size(); ++axis) strides[axis] *= x.shape[axis] == 1 ? 0 : 1;
  return strided_items(x, shape, joined(Shape(shape.size() - strides.size(), 0), strides), 0);
}

}  // namespace

Value apply(Binary op, const Known& a, const Known& b) {
  const Shape shape = a.shape == b.shape ? a.shape : broadcast_shapes({a.shape, b.shape});
  if (a.dtype != b.dtype || !has_arithmetic(a.dtype) || product(shape) > most_known) return {};
  const DType dtype = op >= Binary::Equal ? bool_ : a.dtype;
  Scalars items = broadcast_items(a, shape);
  const Scalars others = broadcast_items(b, shape);
  for (std::size_t i = 0; i < items.size(); ++i) {
    const Number result = is_floating(a.dtype)
                              ? on_reals(op, items[i].as<double>(), others[i].as<double>())
                              : on_integers(op, items[i].as<std::int64_t>(), others[i].as<std::int64_t>());
    if (!result) return {};
    items[i] = stored(*result, dtype);
  }
  return {dtype, shape, std::move(items)};
}

Value apply(Unary op, const Known& x) {
  if (!has_arithmetic(x.dtype)) return {};
  const DType dtype = op == Unary::Not ? bool_ : x.dtype;
  Scalars items = x.items;
  for (Scalar& item : items) {
    const Number result = on_number(op, item);
    if (!result) return {};
    item = stored(*result, dtype);
  }
  return {dtype, x.shape, std::move(items)};
}

Value choose(const Known& condition, const Known& a, const Known& b) {
  const Shape shape = broadcast_shapes({condition.shape, a.shape, b.shape});
  if (a.dtype != b.dtype || product(shape) > most_known) return {};
  Scalars items = broadcast_items(a, shape);
  const Scalars others = broadcast_items(b, shape);
  const Scalars holds = broadcast_items(condition, shape);
  for (std::size_t i = 0; i < items.size(); ++i) items[i] = holds[i].as<bool>() ? items[i] : others[i];
  return {a.dtype, shape, std::move(items)};
}

Value cast(const Known& x, DType dtype) {
  if (!has_arithmetic(dtype)) return {};
  Scalars items = x.items;
  for (Scalar& item : items) {
    const double limit = dtype == int32 ? 0x1p31 : 0x1p63;
    if (is_floating(x.dtype) && is_integer(dtype) && !(std::abs(item.as<double>()) < limit)) return {};
    item = stored(item, dtype);
  }
  return {dtype, x.shape, std::move(items)};
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Value strided(const Known& x, const Shape& shape, const Shape& strides, std::int64_t offset) {
  return {x.dtype, shape, strided_items(x, shape, strides, offset)};
}

Value expanded(const Known& x, const Shape& shape) {
  if (product(shape) > most_known || shape.size() > max_rank) return {};
  return {x.dtype, shape, broadcast_items(x, shape)};
}

Value integers(const Shape& values) { return {int64, {std::ssize(values)}, {values.begin(), values.end()}}; }

}  // namespace frit::onnx::importer::host
