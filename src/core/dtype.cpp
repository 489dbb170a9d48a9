#include "core/dtype.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/text.hpp"

namespace frit {
namespace {

struct DTypeFacts {
  std::string_view name;
  std::size_t size;
  int mantissa_bits = 0;
  int exponent_bias = 0;
};

constexpr std::array<DTypeFacts, 17> all_facts{{{"bool", 1},
                                                {"int8", 1},
                                                {"int16", 2},
                                                {"int32", 4},
                                                {"int64", 8},
                                                {"uint8", 1},
                                                {"uint16", 2},
                                                {"uint32", 4},
                                                {"uint64", 8},
                                                {"float8_e4m3fn", 1, 3, 7},
                                                {"float8_e5m2", 1, 2, 15},
                                                {"float16", 2, 10, 15},
                                                {"bfloat16", 2, 7, 127},
                                                {"float32", 4, 23, 127},
                                                {"float64", 8, 52, 1023},
                                                {"complex64", 8},
                                                {"complex128", 16}}};

const DTypeFacts& facts(DType dtype) { return all_facts[static_cast<std::size_t>(dtype)]; }

DType signed_integer(std::size_t size) { return static_cast<DType>(static_cast<int>(int8) + std::countr_zero(size)); }

}  // namespace

std::string_view to_string(DType dtype) { return facts(dtype).name; }

std::size_t item_size(DType dtype) { return facts(dtype).size; }

DType integer_like(DType dtype) { return signed_integer(item_size(dtype)); }

DType result_type(DType a, DType b) {
  if (a == b) return a;
  if (a > b) std::swap(a, b);
  if (is_complex(b)) return a == float64 ? complex128 : b;
  if (kind_rank(a) != kind_rank(b)) return b;
  if (is_floating(a)) {
    // Neither of two formats of one size holds the other.
    if (item_size(a) == item_size(b)) return item_size(a) == 1 ? float16 : float32;
    return b;
  }
  if (is_unsigned(a) == is_unsigned(b)) return b;
  if (b == uint64) fail<DTypeError>("no integer dtype holds both ", a, " and uint64; convert one of the tensors");
  return signed_integer(std::max(item_size(a), 2 * item_size(b)));
}

bool can_cast(DType from, DType to) {
  if (kind_rank(component(from)) != kind_rank(component(to))) return false;
  return (is_unsigned(from) == is_unsigned(to) || (from != uint64 && to != uint64)) && result_type(from, to) == to;
}

FloatInfo finfo(DType dtype) {
  if (!is_inexact(dtype)) fail<DTypeError>("finfo: needs a floating-point dtype, not ", dtype);
  dtype = component(dtype);
  const DTypeFacts& format = facts(dtype);
  const double eps = std::ldexp(1.0, -format.mantissa_bits);
  const double max = dtype == float8_e4m3fn ? 448 : std::ldexp(2 - eps, format.exponent_bias);
  return {dtype, 8 * static_cast<int>(format.size), eps, max, -max, std::ldexp(1.0, 1 - format.exponent_bias)};
}

IntegerInfo iinfo(DType dtype) {
  if (!is_integer(dtype)) fail<DTypeError>("iinfo: needs an integer dtype, not ", dtype);
  const int bits = 8 * static_cast<int>(item_size(dtype));
  const std::uint64_t max = UINT64_MAX >> (64 - bits + int{!is_unsigned(dtype)});
  return {dtype, bits, max, is_unsigned(dtype) ? 0 : -static_cast<std::int64_t>(max) - 1};
}

}  // namespace frit
