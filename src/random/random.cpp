#include "frit/random.hpp"

#include <bit>
#include <cmath>

#include "autograd/tape.hpp"
#include "core/dtype.hpp"
#include "frit/ops.hpp"
#include "frit/ops/creation.hpp"
#include "ops/array/creation.hpp"
#include "ops/recording/faults.hpp"
#include "ops/recording/formula_op.hpp"
#include "ops/recording/operation_with.hpp"
#include "random/generator.hpp"

namespace frit {
namespace {

using kernel::Formula;
using namespace ops;
using Key = RandomKey;

Value positions_of(const Call& call) { return plan::positions(call.shape, ~AxisMask{0}); }

// Each operation's first two scalars are its key. An element's 64 bits depend on those and its position alone.
Value random_bits(Builder& builder, const Call& call, const Formula& draw) {
  return builder.map(draw, int64, {call.scalars[0], call.scalars[1], positions_of(call)});
}

Value random_bits(Builder& builder, const Call& call) {
  static const Formula own(kernel::Prim::RandomBits);
  return random_bits(builder, call, own);
}

// `count` of the bits, from bit `lowest` up, as a fraction in [0, 1).
Value fraction(Builder& builder, const Value& bits, int lowest, int count, DType dtype) {
  static const Formula field("bits, lowest, mask", "shift_right(bits, lowest) & mask");
  static const Formula scaled(kernel::Prim::Multiply);
  const Value whole =
      builder.map(field, count < 32 ? int32 : int64,
                  {bits, builder.constant(lowest), builder.constant((std::int64_t{1} << count) - 1)}, int64);
  return builder.map(scaled, widened(dtype), {whole, builder.constant(std::ldexp(1.0, -count))});
}

int significant_bits(DType dtype) { return 1 - std::ilogb(finfo(dtype).eps); }

// Adding before multiplying leaves a GPU nothing to contract, so every device rounds alike.
constexpr Operation uniform_op{
    {.name = "uniform", .traced_as = TracedAs::RandomDraw}, [](Builder& builder, const Call& call) -> Values {
      static const Formula stretched("u, start, width", "(u + start) * width");
      static const Formula bounded("x, low, high", "where((x < low) | (x >= high), low, x)");
      const int count = significant_bits(call.dtype);
      const Value unit = fraction(builder, random_bits(builder, call), 64 - count, count, call.dtype);
      return {builder.map(bounded, call.dtype,
                          {builder.map(stretched, call.dtype, {unit, call.scalars[2], call.scalars[3]}),
                           call.scalars[4], call.scalars[5]})};
    }};

struct Polar {
  Value square, sine, cosine;  // Of the radius, and of the angle.
};

Polar polar_doubles(Builder& builder, const Value& bits, const Value& more_bits) {
  static const Formula square("u", "-2 * log(u + 1.1102230246251565e-16)");
  static const Formula sine("v", "sin(0.7853981633974483 * (v + 1.1102230246251565e-16))");
  static const Formula cosine("s", "sqrt(1 - s * s)");
  const Value sines = builder.map(sine, float64, {fraction(builder, more_bits, 3, 52, float64)});
  return {builder.map(square, float64, {fraction(builder, bits, 12, 52, float64)}), sines,
          builder.map(cosine, float64, {sines})};
}

// Arithmetic bounds this kernel, so its shifts are literals. Within an octant, Taylor's series are exact to float32.
Polar polar_floats(Builder& builder, const Value& bits) {
  static const Formula high("bits", "shift_right(bits, 33) & 2147483647");
  static const Formula low("bits", "shift_right(bits, 3) & 1073741823");
  static const Formula square("u", "-2 * log(u * 4.656612873077393e-10 + 2.3283064365386963e-10)");
  static const Formula angle("v", "(v + 0.25) * 7.314590396335798e-10");
  static const Formula sine(
      "a", "q = a * a; a + a * q * (-0.16666666667 + q * (8.3333333e-3 + q * (-1.984127e-4 + q * 2.755732e-6)))");
  static const Formula cosine(
      "a", "q = a * a; 1 + q * (-0.5 + q * (4.16666667e-2 + q * (-1.3888889e-3 + q * 2.480159e-5)))");
  const Value angles = builder.map(angle, float32, {builder.map(low, int32, {bits}, int64)});
  return {builder.map(square, float32, {builder.map(high, int32, {bits}, int64)}), builder.map(sine, float32, {angles}),
          builder.map(cosine, float32, {angles})};
}

// Box and Muller's method, in which two neighbours share a radius and an angle. The angle lies in the first octant,
// where a sine is cheapest, and three more bits mirror it into the others. Doubles need a second draw for it.
constexpr Operation normal_op{
    {.name = "normal", .traced_as = TracedAs::RandomDraw}, [](Builder& builder, const Call& call) -> Values {
      static const Formula of_pair("seed, stream, i", "random_bits(seed, stream, shift_right(i, 1))");
      static const Formula again("seed, stream, i", "random_bits(seed, stream, -1 - shift_right(i, 1))");
      static const Formula takes_sine("bits, i", "(bitwise_xor(bits, i) & 1) != 0");
      static const Formula is_negative("bits, i", "(bits & (2 + 2 * (i & 1))) != 0");
      static const Formula box_muller(
          "square, sine, cosine, takes_sine, is_negative, mean, deviation",
          "z = deviation * sqrt(square) * where(takes_sine, sine, cosine); mean + where(is_negative, -z, z)");
      const Value bits = random_bits(builder, call, of_pair);
      const Polar point = call.dtype == float64 ? polar_doubles(builder, bits, random_bits(builder, call, again))
                                                : polar_floats(builder, bits);
      const Values mirrors{builder.cast(bits, int32), builder.cast(positions_of(call), int32)};
      return {builder.map(box_muller, call.dtype,
                          {point.square, point.sine, point.cosine, builder.map(takes_sine, bool_, mirrors, int32),
                           builder.map(is_negative, bool_, mirrors, int32), call.scalars[2], call.scalars[3]})};
    }};

struct RandintAttributes {
  std::int64_t draws;
};

// A remainder favours the low numbers of a wide range. The sum of several draws, modulo the range, is ever more even.
constexpr OperationWith<RandintAttributes> randint_op{
    {.name = "randint", .traced_as = TracedAs::RandomDraw},
    [](Builder& builder, const Call& call, const RandintAttributes& attributes) -> Values {
      static const Formula further(
          "sum, seed, stream, i, start, count",
          "r = sum - count + remainder(random_bits(seed, stream, start + i), count); where(r < 0, r + count, r)");
      static const Formula within(kernel::Prim::Remainder);
      static const Formula shifted(kernel::Prim::Add);
      const Value& count = call.scalars[3];
      Value sum = builder.map(within, int64, {random_bits(builder, call), count});
      for (std::int64_t draw = 1; draw < attributes.draws; ++draw) {
        sum = builder.map(
            further, int64,
            {sum, call.scalars[0], call.scalars[1], positions_of(call), builder.constant(draw << 58), count});
      }
      return {builder.map(shifted, call.dtype, {sum, call.scalars[2]}, int64)};
    }};

constexpr Operation dropout_op{
    {.name = "dropout", .traced_as = TracedAs::RandomDraw}, [](Builder& builder, const Call& call) -> Values {
      static const Formula dropped("x, u, p, scale", "x * where(u < p, 0, scale)");
      const Value unit = fraction(builder, random_bits(builder, call), 40, 24, float32);
      return {builder.map(dropped, call.dtype, {call.inputs[0], unit, call.scalars[2], call.scalars[3]})};
    }};

Record keyed(Record record, Key key = random::next_node_key()) {
  record.scalar(key.seed).scalar(key.stream);
  return record;
}

Record new_reals(const Operation& op, const Shape& shape, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(float32);
  if (!is_floating(dtype)) fail<DTypeError>(op.name, ": makes floating-point numbers, not ", dtype, "; use randint");
  return keyed(new_tensor(op, shape, float32, options));
}

// The gradient draws the same mask again, so none is stored.
Tensor drop(const Tensor& x, double p, Key key) {
  const Tensor y = keyed(Record(dropout_op, x.shape(), x.dtype()), key)
                       .input(x)
                       .scalar(p)
                       .scalar(p < 1 ? 1 / (1 - p) : 0.0)
                       .submit();
  return autograd::differentiable("dropout", y, {x}, {},
                                  [p, key](const autograd::Backward& backward) { return drop(backward.grad, p, key); });
}

}  // namespace

Tensor uniform(const Shape& shape, double low, double high, const TensorOptions& options) {
  const double width = high - low;
  if (!(width >= 0) || std::isinf(width)) fail<ValueError>("uniform: [", low, ", ", high, ") is not a finite range");
  return as_leaf(new_reals(uniform_op, shape, options)
                     .scalar(width > 0 ? low / width : 0.0)
                     .scalar(width)
                     .scalar(low)
                     .scalar(high)
                     .submit(),
                 options);
}

Tensor rand(const Shape& shape, const TensorOptions& options) { return uniform(shape, 0, 1, options); }

Tensor normal(const Shape& shape, double mean, double deviation, const TensorOptions& options) {
  if (!(deviation >= 0)) fail<ValueError>("normal: the standard deviation ", deviation, " is not 0 or more");
  return as_leaf(new_reals(normal_op, shape, options).scalar(mean).scalar(deviation).submit(), options);
}

Tensor randn(const Shape& shape, const TensorOptions& options) { return normal(shape, 0, 1, options); }

Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, const TensorOptions& options) {
  if (low >= high || (low < 0 && high > INT64_MAX + low)) {
    fail<ValueError>("randint: [", low, ", ", high, ") must hold between 1 and 2^63 - 1 numbers");
  }
  for (const std::int64_t end : {low, high - 1}) check_fits("randint", end, options.dtype.value_or(int64));
  // Each draw shrinks the unevenness by this many bits, and 24 are enough.
  const auto count = static_cast<std::uint64_t>(high - low);
  const std::int64_t draws = std::has_single_bit(count) ? 1 : ceil_div(24, 65 - std::bit_width(count));
  return as_leaf(keyed(new_tensor(randint_op, shape, int64, options, RandintAttributes{draws}))
                     .scalar(low)
                     .scalar(high - low)
                     .submit(),
                 options);
}

Tensor multinomial(const Tensor& weights, std::int64_t count, bool replacement) {
  const Tensor drawn = random::categorical(weights, count, replacement);
  const Tensor are_valid = all((weights >= 0) & isfinite(weights), -1, {.keepdims = true});
  return unless_negative(where(are_valid, drawn, -1),
                         "multinomial: a row's weights must be finite and not negative, and enough of them above 0");
}

Tensor dropout(const Tensor& x, double p, bool training) {
  require_floating("dropout", x);
  if (std::isnan(p) || p < 0 || p > 1) fail<ValueError>("dropout: the probability ", p, " is not between 0 and 1");
  const DropoutDraws own_to_the_rank;
  return training && p > 0 ? drop(x, p, random::next_node_key()) : x;
}

}  // namespace frit
