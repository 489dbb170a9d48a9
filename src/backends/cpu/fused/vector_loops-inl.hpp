// The loops that turn a function of vectors, or of elements, into a routine over a tile. Compiled once for each target.
#if defined(FRIT_VECTOR_LOOPS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_VECTOR_LOOPS_INL
#undef FRIT_VECTOR_LOOPS_INL
#else
#define FRIT_VECTOR_LOOPS_INL
#endif

#include <hwy/highway.h>

#include "backends/cpu/fused/vector_ops.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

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

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
