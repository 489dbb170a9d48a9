// Casts, quantization and the packing of bits.
#include <bit>
#include <cmath>

#include "onnx/operators/host.hpp"
#include "onnx/operators/quantization.hpp"

namespace frit::onnx::importer {
namespace {

using NaN = SmallFloat::NaN;

// The power of two at or below the size of a float32.
Tensor leading_bit(const Tensor& x) { return bitcast(bitcast(x, int32) & 0x7F800000, float32); }

Tensor to_exponent(const Tensor& x, const ElementType& type, bool saturate, std::string_view mode) {
  constexpr double least = 0x1p-127;
  const Tensor size = abs(x);
  const Tensor below = maximum(leading_bit(size), least);
  const Tensor goes_up = mode == "nearest" ? size >= below * 1.5 : (size > below) & (mode == "up");
  const Tensor rounded = where(goes_up, below * 2, below);
  if (saturate) return where(isnan(x), x, minimum(rounded, type.format.max));
  return where((size > 0) & (size >= least) & (size <= type.format.max), rounded, NAN);
}

Tensor to_small_float(const Tensor& x, const ElementType& type, bool saturate) {
  const SmallFloat& format = type.format;
  const Tensor bounded = clip(x, -2 * format.max, 2 * format.max);
  const Tensor unit =
      maximum(leading_bit(bounded), std::ldexp(1.0, 1 - format.bias)) * std::ldexp(1.0, -format.mantissa_bits);
  Tensor rounded = round(bounded / unit) * unit;
  if (format.nan == NaN::NegativeZero) rounded = where(rounded == 0, 0, rounded);
  if (format.nan == NaN::None) return where(isnan(x), 0, clip(rounded, -format.max, format.max));
  if (saturate) return clip(rounded, -format.max, format.max);
  return where(abs(rounded) > format.max, copysign(format.nan == NaN::Ieee ? infinity : NAN, x), rounded);
}

// The least and the greatest value of an integer type of up to 32 bits.
std::pair<std::int64_t, std::int64_t> range_of(const ElementType& type) {
  const std::int64_t count = std::int64_t{1} << type.bits;
  return is_unsigned(type.dtype) ? std::pair<std::int64_t, std::int64_t>(0, count - 1)
                                 : std::pair(-count / 2, count / 2 - 1);
}

Value typed(const Tensor& values, const ElementType& type) {
  Value result(values.to(type.dtype));
  if (type.widened) result.widened = &type;
  return result;
}

Value converted(const NodeContext& c, const Tensor& x, const ElementType& type) {
  const bool saturate = c.flag("saturate", true);
  if (type.is_exponent()) return typed(to_exponent(x.to(float32), type, saturate, c.word("round_mode", "up")), type);
  if (type.is_small_float()) return typed(to_small_float(x.to(float32), type, saturate), type);
  if (!type.widened) return x.to(type.dtype);
  const auto [least, most] = range_of(type);
  const Tensor whole = x.to(int32);
  // Integers lose their high bits. ONNX leaves open what becomes of a float that is out of range, and tests for 0.
  if (is_floating(x.dtype())) return typed(where((whole >= least) & (whole <= most), whole, 0), type);
  return typed(((whole - least) & (most - least)) + least, type);
}

Value cast_to(const NodeContext& c, const ElementType& type) {
  const Value& x = c.value(0);
  if (&x.element() == &type) return x;
  // The input that CastLike takes its type from need not be known.
  const bool on_host = x.known && !type.widened && (c.step().prefers_host || x.is_number());
  if (Value result = on_host ? host::cast(*x.known, type.dtype) : Value(); result.defined()) return result;
  return converted(c, c[0], type);
}

const ElementType& target_of(const NodeContext& c) {
  positive("the element type", c.integer("to"));
  return c.element("to", element_of(float32));
}

Value run_bit_cast(NodeContext& c) {
  for (const ElementType* type : {&c.value(0).element(), &target_of(c)}) {
    if (type->widened) fail<DTypeError>("frit does not support the bits of ", type->name);
  }
  return bitcast(c[0], target_of(c).dtype);
}

// A scale or a zero point: one for all, one for each position along the axis, or one for each block along it.
Tensor spread(const NodeContext& c, const Tensor& given) {
  if (given.numel() == 1 && given.ndim() <= std::max<std::int64_t>(c.rank(0), 1)) return reshape(given, {});
  const std::int64_t axis = axis_in(c.integer("axis", 1), c.rank(0));
  const std::int64_t size = c.shape(0)[axis];
  const std::int64_t block = c.integer("block_size");
  const Shape wanted = block > 0 ? with_size(c.shape(0), axis, ceil_div(size, block)) : Shape{size};
  if (given.shape() != wanted) fail<ShapeError>("a scale or zero point needs shape ", wanted, ", not ", given.shape());
  if (block <= 0) return along(given, axis, c.rank(0));
  return sliced(repeated(given, axis, std::min(block, size)), axis, Slice{0, size});
}

Value run_quantize(NodeContext& c) {
  const ElementType& type = c.element("output_dtype", c.has(2) ? c.value(2).element() : element_of(uint8));
  const DType precision = c.element("precision", c.value(1).element()).dtype;
  const Tensor scaled = (c[0].to(precision) / spread(c, c[1].to(precision))).to(float32);
  const Tensor zero = c.has(2) ? spread(c, c[2].to(float32)) : zeros({});
  if (type.is_small_float()) return converted(c, scaled + zero, type);
  if (!is_integer(type.dtype) || type.bits > 16) fail<DTypeError>("it cannot make ", type.name);
  const auto [least, most] = range_of(type);
  return typed(clip(round(scaled) + zero, least, most), type);
}

Value run_dequantize(NodeContext& c) {
  const Tensor x = c[0].to(float32);
  const Tensor shifted = c.has(2) ? x - spread(c, c[2].to(float32)) : x;
  return (shifted * spread(c, c[1].to(float32))).to(c.element("output_dtype", c.value(1).element()).dtype);
}

Value run_dynamic_quantize(NodeContext& c) {
  const Tensor x = c[0];
  const Tensor low = minimum(min(x), 0);
  const Tensor high = maximum(max(x), 0);
  const Tensor scale = where(high == low, 1, (high - low) / 255);
  const Tensor zero = round(clip(0 - low / scale, 0, 255));
  c.set(1, scale);
  c.set(2, zero.to(uint8));
  return clip(round(x / scale) + zero, 0, 255).to(uint8);
}

// Groups of digits, each of which is stored as one number of `width` bits.
struct Packing {
  explicit Packing(const NodeContext& c) : radix(c.integer("radix")), digits(c.integer("group_size", 1)) {
    if (const std::int64_t bits = c.integer("bits"); bits >= 1 && bits <= 8) radix = std::int64_t{1} << bits;
    if (radix < 2 || radix > 256 || digits < 1)
      fail<ValueError>("it needs bits from 1 to 8, or a radix and a group_size");
    std::int64_t next = 1;
    for (; std::ssize(powers) < digits; next *= radix) {
      if (next > INT64_MAX / radix) fail<ValueError>("a group does not fit 63 bits");
      powers.push_back(next);
    }
    width = static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(next - 1)));
  }

  std::int64_t radix;
  std::int64_t digits;
  std::int64_t width = 0;
  Shape powers;
};

// The last axis as `rows` runs of `length`, cut or filled up with zeros.
Tensor in_runs(const Tensor& x, std::int64_t rows, std::int64_t length) {
  std::vector<PadWidth> widths(x.ndim());
  widths.back().after = product({rows, length}) - x.size(-1);
  return reshape(crop_or_pad(x, widths), joined(part_of(x.shape(), 0, x.ndim() - 1), {rows, length}));
}

// Reads the numbers of `from` bits along the last axis as `count` numbers of `to` bits.
Tensor regrouped(const Tensor& x, std::int64_t from, std::int64_t to, std::int64_t count) {
  const Tensor bits = flatten(bitwise_right_shift(expand_dims(x, -1), arange(from)) & 1, -2, -1);
  return sum(bitwise_left_shift(in_runs(bits, count, to), arange(to)), -1);
}

Value run_pack(NodeContext& c) {
  const Packing packing(c);
  const ElementType& word = c.element("output_type", element_of(uint8));
  if (word.widened || (word.dtype != uint8 && word.dtype != uint32)) fail<DTypeError>("it cannot make ", word.name);
  const std::int64_t axis = axis_in(c.integer("axis", -1), c.rank(0));
  const Tensor x = moveaxis(c[0].to(int64), axis, -1);
  const std::int64_t groups = ceil_div(x.size(-1), packing.digits);
  const Tensor codes = sum(in_runs(x, groups, packing.digits) * asarray(packing.powers), -1);
  const std::int64_t words = ceil_div(product({groups, packing.width}), word.bits);
  return moveaxis(regrouped(codes, packing.width, word.bits, words), -1, axis).to(word.dtype);
}

Value run_unpack(NodeContext& c) {
  const Packing packing(c);
  const std::int64_t axis = axis_in(c.integer("axis", -1), c.rank(0));
  const std::int64_t count = product({c.read_integer(1)});
  const std::int64_t groups = ceil_div(count, packing.digits);
  const int bits = c.value(0).element().bits;
  if (c.shape(0)[axis] != ceil_div(product({groups, packing.width}), bits))
    fail<ShapeError>("axis ", axis, " of shape ", c.shape(0), " does not hold ", count, " codes");
  const Tensor codes = regrouped(moveaxis(c[0].to(int64), axis, -1), bits, packing.width, groups);
  const Tensor digits = floor_divide(expand_dims(codes, -1), asarray(packing.powers)) % packing.radix;
  return moveaxis(sliced(flatten(digits, -2, -1), -1, Slice{0, count}), -1, axis).to(uint8);
}

constexpr Operator table[]{
    {"BitCast", run_bit_cast, 1, 1, "to!", Folds},
    {"Cast", [](NodeContext& c) { return cast_to(c, target_of(c)); }, 1, 1, "to! saturate round_mode=up|down|nearest",
     Host},
    {"CastLike", [](NodeContext& c) { return cast_to(c, c.value(1).element()); }, 2, 2,
     "saturate round_mode=up|down|nearest", Host},
    {"DequantizeLinear", run_dequantize, 2, 3, "axis block_size output_dtype", Folds},
    {"DynamicQuantizeLinear", run_dynamic_quantize, 1, 1, "", Folds},
    {"Pack", run_pack, 1, 1, "axis bits group_size output_type radix"},
    {"QuantizeLinear", run_quantize, 2, 3, "axis block_size output_dtype precision saturate", Folds},
    {"Unpack", run_unpack, 2, 2, "axis bits group_size radix", Folds, 0b10},
};

}  // namespace

Tensor centred(const NodeContext& c, std::size_t input, std::size_t zero_point, std::int64_t axis) {
  if (c.value(input).dtype() != int8 && c.value(input).dtype() != uint8)
    fail<DTypeError>("frit supports int8 and uint8 here, not ", c.value(input).dtype());
  Tensor x = c[input].to(float32);
  if (!c.has(zero_point)) return x;
  const Tensor zero = c[zero_point].to(float32);
  if (zero.numel() == 1) return x - reshape(zero, {});
  return x - (zero.ndim() == 1 ? along(zero, axis, x.ndim()) : zero);
}

Tensor requantized(const Tensor& sums, const Tensor& scale, const Tensor& zero_point) {
  const DType dtype = zero_point.dtype();
  const Tensor zero = reshape(zero_point, {}).to(float32);
  return clip(round(sums.to(float32) * scale) + zero, iinfo(dtype).min, iinfo(dtype).max).to(dtype);
}

Operators conversion_operators() { return table; }

}  // namespace frit::onnx::importer
