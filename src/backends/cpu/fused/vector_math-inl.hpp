// Float functions over whole vectors, right on their whole domain. Compiled once for each Highway target.
#if defined(FRIT_VECTOR_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_VECTOR_MATH_INL
#undef FRIT_VECTOR_MATH_INL
#else
#define FRIT_VECTOR_MATH_INL
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE::math {

namespace hn = hwy::HWY_NAMESPACE;

template <class V>
constexpr bool is_single = sizeof(hn::TFromV<V>) == 4;

template <class V>
HWY_INLINE V splat(V, double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(value));
}

// Lowest power first.
template <class V, class... Higher>
HWY_INLINE V polynomial(V x, double lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(x, lowest);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(x, lowest));
  }
}

// Replaces the lanes of `result` outside `valid` by the C library's answer, so that no lane depends on its neighbours.
template <class V, class M, class Exact>
HWY_INLINE V patched(V result, M valid, V a, V b, Exact exact) {
  const hn::DFromV<V> d;
  if (HWY_LIKELY(hn::AllTrue(d, valid))) return result;
  std::array<std::array<hn::TFromV<V>, hn::MaxLanes(d)>, 2> lanes;
  hn::StoreU(a, d, lanes[0].data());
  hn::StoreU(b, d, lanes[1].data());
  for (std::size_t i = 0; i < hn::Lanes(d); ++i) lanes[0][i] = exact(lanes[0][i], lanes[1][i]);
  return hn::IfThenElse(valid, result, hn::LoadU(d, lanes[0].data()));
}

template <class V>
HWY_INLINE auto is_positive_normal(V x) {
  return hn::And(hn::Ge(x, splat(x, std::numeric_limits<hn::TFromV<V>>::min())), hn::IsFinite(x));
}

template <class V>
HWY_INLINE V maximum(V a, V b) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return hn::IfThenElse(hn::Or(hn::IsNaN(a), hn::Gt(a, b)), a, b);
  } else {
    return hn::Max(a, b);
  }
}

template <class V>
HWY_INLINE V minimum(V a, V b) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return hn::IfThenElse(hn::Or(hn::IsNaN(a), hn::Lt(a, b)), a, b);
  } else {
    return hn::Min(a, b);
  }
}

template <class V>
HWY_INLINE V exp(V x) {
  const hn::DFromV<V> d;
  // Underflowing lanes compute exp(0): a product that underflows is very slow on some processors.
  const auto vanishes = hn::Lt(x, splat(x, is_single<V> ? -104 : -746));
  const V kept = hn::IfThenZeroElse(vanishes, x);
  if constexpr (is_single<V>) {
    const hn::RebindToSigned<decltype(d)> di;
    const V bounded = hn::IfThenElse(hn::Gt(kept, splat(x, 89)), splat(x, 89), kept);
    const V rounder = splat(x, 0x1.8p23);
    const V shifted = hn::MulAdd(bounded, splat(x, std::numbers::log2e), rounder);
    const V n = hn::Sub(shifted, rounder);
    const V r =
        hn::NegMulAdd(n, splat(x, std::numbers::ln2 - 0.693359375), hn::NegMulAdd(n, splat(x, 0.693359375), bounded));
    const V p = polynomial(r, 1.0, 1.0, 0.50000001, 0.166665188, 0.041666205, 0.0083688889, 0.00139505578);
    // 2^n in two factors, since it need not be a normal number itself.
    const auto twice_biased = hn::Add(hn::Sub(hn::BitCast(di, shifted), hn::BitCast(di, rounder)), hn::Set(di, 254));
    const auto half = hn::ShiftRight<1>(twice_biased);
    const V first = hn::BitCast(d, hn::ShiftLeft<23>(half));
    const V second = hn::BitCast(d, hn::ShiftLeft<23>(hn::Sub(twice_biased, half)));
    return hn::IfThenZeroElse(vanishes, hn::Mul(hn::Mul(p, first), second));
  } else {
    const V result = patched(hn::Exp(d, kept), hn::Le(hn::Abs(kept), splat(x, 700)), kept, kept,
                             [](auto a, auto) { return std::exp(a); });
    return hn::IfThenZeroElse(vanishes, result);
  }
}

template <class V>
HWY_INLINE V expm1(V x) {
  const auto valid = hn::Le(hn::Abs(x), splat(x, 80));
  return patched(hn::CopySign(hn::Expm1(hn::DFromV<V>(), x), x), valid, x, x,
                 [](auto a, auto) { return std::expm1(a); });
}

template <class V>
HWY_INLINE V log(V x) {
  return patched(hn::Log(hn::DFromV<V>(), x), is_positive_normal(x), x, x, [](auto a, auto) { return std::log(a); });
}

// The exponent is split off first, so that powers of two come out exact.
template <class V>
HWY_INLINE V log2(V x) {
  const hn::DFromV<V> d;
  const hn::RebindToSigned<decltype(d)> di;
  constexpr int mantissa_bits = hwy::MantissaBits<hn::TFromV<V>>();
  const auto exponent = hn::ShiftRight<mantissa_bits>(hn::Sub(hn::BitCast(di, x), hn::BitCast(di, splat(x, 0.75))));
  const V mantissa = hn::BitCast(d, hn::Sub(hn::BitCast(di, x), hn::ShiftLeft<mantissa_bits>(exponent)));
  const V result = hn::MulAdd(hn::Log(d, mantissa), splat(x, std::numbers::log2e), hn::ConvertTo(d, exponent));
  return patched(result, is_positive_normal(x), x, x, [](auto a, auto) { return std::log2(a); });
}

template <class V>
HWY_INLINE V log1p(V x) {
  const auto valid = is_positive_normal(hn::Add(x, splat(x, 1)));
  return patched(hn::CopySign(hn::Log1p(hn::DFromV<V>(), x), x), valid, x, x,
                 [](auto a, auto) { return std::log1p(a); });
}

template <class V>
HWY_INLINE V sin(V x) {
  const auto valid = hn::Le(hn::Abs(x), splat(x, 8192));
  const V result = hn::IfThenElse(hn::Eq(x, splat(x, 0)), x, hn::Sin(hn::DFromV<V>(), x));  // -0 keeps its sign.
  return patched(result, valid, x, x, [](auto a, auto) { return std::sin(a); });
}

template <class V>
HWY_INLINE V cos(V x) {
  const auto valid = hn::Le(hn::Abs(x), splat(x, 8192));
  const V result = hn::IfThenElse(hn::Lt(hn::Abs(x), splat(x, 1e-8)), splat(x, 1), hn::Cos(hn::DFromV<V>(), x));
  return patched(result, valid, x, x, [](auto a, auto) { return std::cos(a); });
}

template <class V>
HWY_INLINE V atan2(V y, V x) {
  const auto valid = hn::And(is_positive_normal(hn::Abs(x)), is_positive_normal(hn::Abs(hn::Div(y, x))));
  return patched(hn::Atan2(hn::DFromV<V>(), y, x), valid, y, x, [](auto a, auto b) { return std::atan2(a, b); });
}

template <class V>
HWY_INLINE V tanh(V x) {
  if constexpr (is_single<V>) {
    const V square = hn::Mul(x, x);
    const V near =
        hn::Mul(x, polynomial(square, 1.0, -0.333332783, 0.133313289, -0.053729227, 0.0206019992, -0.00566078047));
    const V far =
        hn::Sub(splat(x, 1), hn::Div(splat(x, 2), hn::Add(exp(hn::Mul(splat(x, 2), hn::Abs(x))), splat(x, 1))));
    return hn::IfThenElse(hn::Lt(square, splat(x, 0.4)), near, hn::CopySignToAbs(far, x));
  } else {
    return patched(hn::Tanh(hn::DFromV<V>(), x), hn::IsFinite(x), x, x, [](auto a, auto) { return std::tanh(a); });
  }
}

template <class V>
HWY_INLINE V erf(V x) {
  const V size = minimum(hn::Abs(x), splat(x, 4));
  const V near = hn::Mul(x, polynomial(hn::Mul(x, x), 1.12837917, -0.376126271, 0.112836002, -0.0268544446,
                                       0.00518953534, -0.000802084128, 7.88911954e-05));
  const V log_rest = polynomial(size, -0.000353708929, -1.12704008, -0.638225602, -0.103037436, 0.0218053512,
                                -0.00293961574, 0.000185574893);
  return hn::IfThenElse(hn::Lt(size, splat(x, 1)), near, hn::CopySignToAbs(hn::Sub(splat(x, 1), exp(log_rest)), x));
}

// For floats that have been promoted to doubles, which absorb the error of the logarithm.
template <class V>
HWY_INLINE V pow_of_singles(V base, V power) {
  const V size = exp(hn::Mul(power, hn::Log(hn::DFromV<V>(), hn::Abs(base))));
  const V half = hn::Mul(power, splat(base, 0.5));
  const V result = hn::IfThenElse(hn::Eq(hn::Floor(half), half), size, hn::CopySignToAbs(size, base));
  const auto real = hn::Or(hn::Gt(base, splat(base, 0)), hn::Eq(hn::Floor(power), power));
  const auto valid = hn::And(hn::And(is_positive_normal(hn::Abs(base)), hn::IsFinite(power)), real);
  return patched(result, valid, base, power, [](auto a, auto b) { return std::pow(a, b); });
}

}  // namespace frit::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
