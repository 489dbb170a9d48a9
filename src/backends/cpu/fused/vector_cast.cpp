#include "backends/cpu/fused/float8.hpp"
#include "backends/cpu/fused/vector_ops.hpp"
#include "backends/cpu/targets.hpp"
#include "core/dtype.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/fused/vector_cast.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/highway.h>

#include "backends/cpu/fused/vector_loops-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

template <class From, class To>
MapFunction convert() {
  return elements<1, From>(FRIT_ELEMENTS(static_cast<To>(a)));
}

struct Narrow {
  MapFunction pack;
  MapFunction unpack;
  MapFunction round;  // Both in turn.
};

template <class Stored, class Wide>
Narrow narrow_integer() {
  return {convert<Wide, Stored>(), convert<Stored, Wide>(),
          elements<1, Wide>(FRIT_ELEMENTS(Wide{static_cast<Stored>(a)}))};
}

template <class Half>
Narrow half_float() {
  return {vectors<1, float, Half>(FRIT_VECTORS(hn::DemoteTo(hn::Rebind<Half, decltype(d)>(), a))),
          vectors<1, Half, float, float>(FRIT_VECTORS(hn::PromoteTo(d, a))),
          vectors<1, float>(FRIT_VECTORS(hn::PromoteTo(d, hn::DemoteTo(hn::Rebind<Half, decltype(d)>(), a))))};
}

template <class Format>
Narrow quarter_float() {
  return {elements<1, float>(FRIT_ELEMENTS(Format::pack(a))),
          elements<1, std::uint8_t>(FRIT_ELEMENTS(Format::unpack(a))),
          elements<1, float>(FRIT_ELEMENTS(Format::unpack(Format::pack(a))))};
}

Narrow narrow(DType dtype) {
  switch (dtype) {
    case DType::I8: return narrow_integer<std::int8_t, std::int32_t>();
    case DType::I16: return narrow_integer<std::int16_t, std::int32_t>();
    case DType::U8: return narrow_integer<std::uint8_t, std::int32_t>();
    case DType::U16: return narrow_integer<std::uint16_t, std::int32_t>();
    case DType::U32: return narrow_integer<std::uint32_t, std::int64_t>();
    case DType::F8E4M3: return quarter_float<E4M3>();
    case DType::F8E5M2: return quarter_float<E5M2>();
    case DType::F16: return half_float<hwy::float16_t>();
    case DType::BF16: return half_float<hwy::bfloat16_t>();
    default:
      // Outside memory may spell true with any non-zero byte.
      return {convert<std::int32_t, std::uint8_t>(), elements<1, std::uint8_t>(FRIT_ELEMENTS(std::int32_t{a != 0})),
              nullptr};
  }
}

MapFunction find_cast(DType from, DType to) {
  if (to != widened(to)) return narrow(to).round;
  return with_wide_type(
      from, [&]<class From>(From) { return with_wide_type(to, []<class To>(To) { return convert<From, To>(); }); });
}

MapFunction find_packing(DType dtype, bool pack) { return pack ? narrow(dtype).pack : narrow(dtype).unpack; }

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(find_cast);
HWY_EXPORT(find_packing);

MapFunction cast_function(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(find_cast)(from, to); }
MapFunction unpack_function(DType narrow) { return HWY_DYNAMIC_DISPATCH(find_packing)(narrow, false); }
MapFunction pack_function(DType narrow) { return HWY_DYNAMIC_DISPATCH(find_packing)(narrow, true); }

}  // namespace frit::cpu
#endif
