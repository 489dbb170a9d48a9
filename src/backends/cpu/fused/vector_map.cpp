#include "backends/cpu/fused/scalar_ops.hpp"
#include "backends/cpu/fused/vector_ops.hpp"
#include "backends/cpu/targets.hpp"
#include "core/dtype.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/fused/vector_map.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/highway.h>

#include "backends/cpu/fused/vector_loops-inl.hpp"
#include "backends/cpu/fused/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

using kernel::Prim;

// Philox4x32-10 with each word in a 64-bit lane. Only the low half of a lane is ever used.
template <class V>
HWY_INLINE V philox(V seed, V stream, V position) {
  const hn::RebindToUnsigned<hn::DFromV<V>> d;
  const hn::Repartition<std::uint32_t, decltype(d)> halves;
  auto key0 = hn::BitCast(d, seed);
  auto key1 = hn::ShiftRight<32>(key0);
  auto x0 = hn::ShiftRight<1>(hn::BitCast(d, position));
  auto x1 = hn::ShiftRight<32>(x0);
  auto x2 = hn::BitCast(d, stream);
  auto x3 = hn::ShiftRight<32>(x2);
  for (int round = 0; round < 10; ++round) {
    const auto low = hn::MulEven(hn::BitCast(halves, x0), hn::Set(halves, 0xD2511F53U));
    const auto high = hn::MulEven(hn::BitCast(halves, x2), hn::Set(halves, 0xCD9E8D57U));
    x0 = hn::Xor3(hn::ShiftRight<32>(high), x1, key0);
    x2 = hn::Xor3(hn::ShiftRight<32>(low), x3, key1);
    x1 = high;
    x3 = low;
    key0 = hn::Add(key0, hn::Set(d, 0x9E3779B9U));
    key1 = hn::Add(key1, hn::Set(d, 0xBB67AE85U));
  }
  const auto is_odd = hn::TestBit(hn::BitCast(d, position), hn::Set(d, 1));
  x0 = hn::IfThenElse(is_odd, x2, x0);
  x1 = hn::IfThenElse(is_odd, x3, x1);
  return hn::BitCast(hn::DFromV<V>(), hn::Or(hn::And(x0, hn::Set(d, 0xFFFFFFFFU)), hn::ShiftLeft<32>(x1)));
}

// C's fmod, but for the sign of a zero. A fused multiply-add gives it exactly while the quotient is an exact integer.
template <class V>
HWY_INLINE V truncated_remainder(V a, V b) {
  using T = hn::TFromV<V>;
  const hn::DFromV<V> d;
  const V quotient = hn::Trunc(hn::Div(a, b));
  const V rest = hn::NegMulAdd(quotient, b, a);
  const auto is_exact = hn::And(hn::Lt(hn::Abs(quotient), hn::Set(d, hwy::MantissaEnd<T>())), hn::IsFinite(rest));
  if (HWY_NATIVE_FMA && hn::AllTrue(d, is_exact)) {
    const auto overshot = hn::And(hn::Ne(rest, hn::Zero(d)), hn::IsNegative(hn::Xor(rest, a)));
    return hn::IfThenElse(overshot, hn::Add(rest, hn::CopySign(b, a)), rest);
  }
  std::array<std::array<T, hn::MaxLanes(d)>, 2> items;
  hn::StoreU(a, d, items[0].data());
  hn::StoreU(b, d, items[1].data());
  for (std::size_t i = 0; i < hn::Lanes(d); ++i) items[0][i] = std::fmod(items[0][i], items[1][i]);
  return hn::LoadU(d, items[0].data());
}

template <class V>
HWY_INLINE auto has_other_sign(V rest, V b) {
  return hn::And(hn::Gt(hn::Abs(rest), hn::Zero(hn::DFromV<V>())), hn::IsNegative(hn::Xor(rest, b)));
}

// Takes the divisor's sign.
template <class V>
HWY_INLINE V floor_remainder(V a, V b) {
  const V rest = truncated_remainder(a, b);
  return hn::CopySign(hn::IfThenElse(has_other_sign(rest, b), hn::Add(rest, b), rest), b);
}

// It rounds as NumPy does, so that it agrees with the remainder.
template <class V>
HWY_INLINE V floor_divide(V a, V b) {
  const hn::DFromV<V> d;
  const V rest = truncated_remainder(a, b);
  const V near = hn::Sub(hn::Div(hn::Sub(a, rest), b), hn::IfThenElseZero(has_other_sign(rest, b), hn::Set(d, 1)));
  const V below = hn::Floor(near);
  const V whole = hn::IfThenElse(hn::Gt(hn::Sub(near, below), hn::Set(d, 0.5)), hn::Add(below, hn::Set(d, 1)), below);
  const V plain = hn::Div(a, b);
  return hn::IfThenElse(hn::Eq(b, hn::Zero(d)), plain, hn::CopySign(whole, plain));
}

template <class T>
MapFunction float_primitive(Prim prim) {
  switch (prim) {
    case Prim::Divide: return vectors<2, T>(FRIT_VECTORS(hn::Div(a, b)));
    case Prim::FloorDivide: return vectors<2, T>(FRIT_VECTORS(floor_divide(a, b)));
    case Prim::Remainder: return vectors<2, T>(FRIT_VECTORS(floor_remainder(a, b)));
    case Prim::Atan2: return vectors<2, T>(FRIT_VECTORS(math::atan2(a, b)));
    case Prim::Copysign: return vectors<2, T>(FRIT_VECTORS(hn::CopySign(a, b)));
    case Prim::Floor: return vectors<1, T>(FRIT_VECTORS(hn::Floor(a)));
    case Prim::Ceil: return vectors<1, T>(FRIT_VECTORS(hn::Ceil(a)));
    case Prim::Round: return vectors<1, T>(FRIT_VECTORS(hn::Round(a)));
    case Prim::Trunc: return vectors<1, T>(FRIT_VECTORS(hn::Trunc(a)));
    case Prim::Sqrt: return vectors<1, T>(FRIT_VECTORS(hn::Sqrt(a)));
    case Prim::Exp: return vectors<1, T>(FRIT_VECTORS(math::exp(a)));
    case Prim::Expm1: return vectors<1, T>(FRIT_VECTORS(math::expm1(a)));
    case Prim::Log: return vectors<1, T>(FRIT_VECTORS(math::log(a)));
    case Prim::Log2: return vectors<1, T>(FRIT_VECTORS(math::log2(a)));
    case Prim::Log1p: return vectors<1, T>(FRIT_VECTORS(math::log1p(a)));
    case Prim::Sin: return vectors<1, T>(FRIT_VECTORS(math::sin(a)));
    case Prim::Cos: return vectors<1, T>(FRIT_VECTORS(math::cos(a)));
    case Prim::Tanh: return vectors<1, T>(FRIT_VECTORS(math::tanh(a)));
    case Prim::Erf:
      if constexpr (sizeof(T) == 4) return vectors<1, T>(FRIT_VECTORS(math::erf(a)));
      return elements<1, double>(FRIT_ELEMENTS(std::erf(a)));
    case Prim::Pow:
      if constexpr (sizeof(T) == 8) return elements<2, T>(FRIT_ELEMENTS(std::pow(a, b)));
      return vectors<2, float, float, double>(FRIT_VECTORS(
          hn::DemoteTo(hn::DFromV<decltype(a)>(), math::pow_of_singles(hn::PromoteTo(d, a), hn::PromoteTo(d, b)))));
    default: return nullptr;
  }
}

template <class T>
MapFunction integer_primitive(Prim prim) {
  switch (prim) {
    case Prim::Pow: return elements<2, T>(FRIT_ELEMENTS(scalar::integer_pow(a, b)));
    case Prim::FloorDivide: return elements<2, T>(FRIT_ELEMENTS(scalar::floor_divide(a, b)));
    case Prim::Remainder: return elements<2, T>(FRIT_ELEMENTS(scalar::remainder(a, b)));
    case Prim::And: return vectors<2, T>(FRIT_VECTORS(hn::And(a, b)));
    case Prim::Or: return vectors<2, T>(FRIT_VECTORS(hn::Or(a, b)));
    case Prim::Xor: return vectors<2, T>(FRIT_VECTORS(hn::Xor(a, b)));
    case Prim::ShiftLeft: return elements<2, T>(FRIT_ELEMENTS(scalar::shifts_out(b) ? T{0} : T(a << b)));
    case Prim::ShiftRight:
      return elements<2, T>(FRIT_ELEMENTS(T(a >> (scalar::shifts_out(b) ? T(8 * sizeof(T) - 1) : b))));
    case Prim::RandomBits: return vectors<3, std::int64_t>(FRIT_VECTORS(philox(a, b, c)));
    default: return nullptr;
  }
}

template <class T>
MapFunction primitive(Prim prim) {
  switch (prim) {
    case Prim::Add: return vectors<2, T>(FRIT_VECTORS(hn::Add(a, b)));
    case Prim::Subtract: return vectors<2, T>(FRIT_VECTORS(hn::Sub(a, b)));
    case Prim::Multiply: return vectors<2, T>(FRIT_VECTORS(hn::Mul(a, b)));
    case Prim::Maximum: return vectors<2, T>(FRIT_VECTORS(math::maximum(a, b)));
    case Prim::Minimum: return vectors<2, T>(FRIT_VECTORS(math::minimum(a, b)));
    case Prim::Negative: return vectors<1, T>(FRIT_VECTORS(hn::Neg(a)));
    case Prim::Abs: return vectors<1, T>(FRIT_VECTORS(hn::Abs(a)));

    case Prim::Sign: return elements<1, T>(FRIT_ELEMENTS(a > 0 || a < 0 ? T(a > 0 ? 1 : -1) : a + T(0)));
    case Prim::Equal: return elements<2, T>(FRIT_ELEMENTS(std::int32_t{a == b}));
    case Prim::NotEqual: return elements<2, T>(FRIT_ELEMENTS(std::int32_t{a != b}));
    case Prim::Less: return elements<2, T>(FRIT_ELEMENTS(std::int32_t{a < b}));
    case Prim::LessEqual: return elements<2, T>(FRIT_ELEMENTS(std::int32_t{a <= b}));
    case Prim::Where: return elements<3, std::int32_t, T>(FRIT_ELEMENTS(a != 0 ? b : c));
    default: break;
  }
  if constexpr (std::is_floating_point_v<T>) {
    return float_primitive<T>(prim);
  } else {
    return integer_primitive<T>(prim);
  }
}

// Those for which the sign makes no difference are int64's.
MapFunction unsigned_primitive(Prim prim) {
  using T = std::uint64_t;
  switch (prim) {
    case Prim::Maximum: return vectors<2, T>(FRIT_VECTORS(hn::Max(a, b)));
    case Prim::Minimum: return vectors<2, T>(FRIT_VECTORS(hn::Min(a, b)));
    case Prim::Abs: return vectors<1, T>(FRIT_VECTORS(a));
    case Prim::Sign: return elements<1, T>(FRIT_ELEMENTS(T{a != 0}));
    case Prim::FloorDivide: return elements<2, T>(FRIT_ELEMENTS(b == 0 ? T{0} : a / b));
    case Prim::Remainder: return elements<2, T>(FRIT_ELEMENTS(b == 0 ? T{0} : a % b));
    case Prim::Pow: return elements<2, T>(FRIT_ELEMENTS(scalar::natural_pow(a, b)));
    case Prim::Less: return elements<2, T>(FRIT_ELEMENTS(std::int32_t{a < b}));
    case Prim::LessEqual: return elements<2, T>(FRIT_ELEMENTS(std::int32_t{a <= b}));
    case Prim::ShiftRight: return elements<2, T>(FRIT_ELEMENTS(scalar::shifts_out(b) ? T{0} : a >> b));
    default: return primitive<std::int64_t>(prim);
  }
}

MapFunction find_primitive(Prim prim, DType dtype) {
  return with_wide_type(dtype, [&]<class T>(T) {
    if constexpr (std::is_unsigned_v<T>) {
      return unsigned_primitive(prim);
    } else {
      return primitive<T>(prim);
    }
  });
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(find_primitive);
HWY_EXPORT(target_name);

MapFunction primitive_function(kernel::Prim prim, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_primitive)(prim, dtype);
}
const char* vector_target() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace frit::cpu
#endif
