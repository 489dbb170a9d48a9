#include "backends/cpu/scalar_ops.hpp"
#include "backends/cpu/targets.hpp"
#include "backends/cpu/vector_ops.hpp"
#include "core/dtype.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector_map.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/highway.h>

#include "backends/cpu/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using kernel::Prim;

// Loads vectors of `In`, as many lanes as fit a vector of `Wide`, and stores the `Out` that `Op` makes of them.
template <class Op, class In, class Out, class Wide, int arity>
void map_vectors(const MapArgs& args) {
  const hn::CappedTag<Wide, block> d;
  const hn::Rebind<In, decltype(d)> d_in;
  const hn::Rebind<Out, decltype(d)> d_out;
  const auto [out, in, mask, count] = args;
  for (std::size_t i = 0; i < count; i += block) {
    HWY_UNROLL(2)
    for (std::size_t lane = 0; lane < block; lane += hn::Lanes(d)) {
      std::array<hn::Vec<decltype(d_in)>, 3> v;
      for (int k = 0; k < 3; ++k)
        v[k] = k < arity ? hn::LoadU(d_in, static_cast<const In*>(in[k]) + (i & mask[k]) + lane) : v[0];
      hn::StoreU(Op()(d, v[0], v[1], v[2]), d_out, static_cast<Out*>(out) + i + lane);
    }
  }
}

template <class Op, class First, class Rest, int arity>
void map_elements(const MapArgs& args) {
  using Out = decltype(Op()(First(), Rest(), Rest()));
  const auto [out, in, mask, count] = args;
  for (std::size_t i = 0; i < count; i += block) {
    const First* a = static_cast<const First*>(in[0]) + (i & mask[0]);
    const Rest* b = arity > 1 ? static_cast<const Rest*>(in[1]) + (i & mask[1]) : nullptr;
    const Rest* c = arity > 2 ? static_cast<const Rest*>(in[2]) + (i & mask[2]) : nullptr;
    Out* result = static_cast<Out*>(out) + i;
#pragma omp simd
    for (std::int64_t j = 0; j < block; ++j)
      result[j] = Op()(a[j], arity > 1 ? b[j] : Rest(), arity > 2 ? c[j] : Rest());
  }
}

template <int arity, class In, class Out = In, class Wide = In, class Op>
MapFunction vectors(Op) {
  return map_vectors<Op, In, Out, Wide, arity>;
}

template <int arity, class First, class Rest = First, class Op>
MapFunction elements(Op) {
  return map_elements<Op, First, Rest, arity>;
}

#define FRIT_VECTORS(...) \
  []([[maybe_unused]] auto d, auto a, [[maybe_unused]] auto b, [[maybe_unused]] auto c) HWY_ATTR { return __VA_ARGS__; }
#define FRIT_ELEMENTS(...) [](auto a, [[maybe_unused]] auto b, [[maybe_unused]] auto c) HWY_ATTR { return __VA_ARGS__; }

// Philox4x32-10 with each word in a 64-bit lane. Only the low half of a lane is ever used.
template <class V>
HWY_INLINE V philox(V seed, V stream, V position) {
  const hn::RebindToUnsigned<hn::DFromV<V>> d;
  const hn::Repartition<std::uint32_t, decltype(d)> halves;
  auto key0 = hn::BitCast(d, seed);
  auto key1 = hn::ShiftRight<32>(key0);
  auto x0 = hn::BitCast(d, position);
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
  return hn::BitCast(hn::DFromV<V>(), hn::Or(hn::And(x0, hn::Set(d, 0xFFFFFFFFU)), hn::ShiftLeft<32>(x1)));
}

template <class T>
MapFunction float_primitive(Prim prim) {
  switch (prim) {
    case Prim::Divide: return vectors<2, T>(FRIT_VECTORS(hn::Div(a, b)));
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
    case Prim::FloorDivide: return elements<2, T>(FRIT_ELEMENTS(scalar::floor_divide(a, b)));
    case Prim::Remainder: return elements<2, T>(FRIT_ELEMENTS(scalar::remainder(a, b)));
    case Prim::Sign: return elements<1, T>(FRIT_ELEMENTS(a > 0 || a < 0 ? T(a > 0 ? 1 : -1) : a));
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

MapFunction find_primitive(Prim prim, DType dtype) {
  return with_wide_type(dtype, [&]<class T>(T) { return primitive<T>(prim); });
}

template <class From, class To>
MapFunction convert() {
  return elements<1, From>(FRIT_ELEMENTS(static_cast<To>(a)));
}

template <class Half>
MapFunction round_to() {
  return vectors<1, float>(FRIT_VECTORS(hn::PromoteTo(d, hn::DemoteTo(hn::Rebind<Half, decltype(d)>(), a))));
}

MapFunction find_cast(DType from, DType to) {
  if (to == float16) return round_to<hwy::float16_t>();
  if (to == bfloat16) return round_to<hwy::bfloat16_t>();
  if (to == uint8) return elements<1, std::int32_t>(FRIT_ELEMENTS(a & 0xFF));
  return with_wide_type(
      from, [&]<class From>(From) { return with_wide_type(to, []<class To>(To) { return convert<From, To>(); }); });
}

template <class Half>
MapFunction half_packing(bool pack) {
  if (pack) return vectors<1, float, Half>(FRIT_VECTORS(hn::DemoteTo(hn::Rebind<Half, decltype(d)>(), a)));
  return vectors<1, Half, float, float>(FRIT_VECTORS(hn::PromoteTo(d, a)));
}

MapFunction find_packing(DType narrow, bool pack) {
  if (narrow == float16) return half_packing<hwy::float16_t>(pack);
  if (narrow == bfloat16) return half_packing<hwy::bfloat16_t>(pack);
  if (pack) return convert<std::int32_t, std::uint8_t>();
  // Outside memory may spell true with any non-zero byte.
  return narrow == bool_ ? elements<1, std::uint8_t>(FRIT_ELEMENTS(std::int32_t{a != 0}))
                         : convert<std::uint8_t, std::int32_t>();
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(find_primitive);
HWY_EXPORT(find_cast);
HWY_EXPORT(find_packing);
HWY_EXPORT(target_name);

MapFunction primitive_function(kernel::Prim prim, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_primitive)(prim, dtype);
}
MapFunction cast_function(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(find_cast)(from, to); }
MapFunction unpack_function(DType narrow) { return HWY_DYNAMIC_DISPATCH(find_packing)(narrow, false); }
MapFunction pack_function(DType narrow) { return HWY_DYNAMIC_DISPATCH(find_packing)(narrow, true); }
const char* vector_target() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace frit::cpu
#endif
