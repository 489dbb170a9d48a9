#include <algorithm>

#include "backends/cpu/fused/vector_ops.hpp"
#include "backends/cpu/targets.hpp"
#include "core/dtype.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/fused/vector_reduce.cpp"
#include <hwy/foreach_target.h>
// Highway itself has to come after foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "backends/cpu/fused/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using kernel::Prim;

template <Prim prim, class T>
struct Reduction {
  using Total = std::conditional_t<prim == Prim::Add && std::is_floating_point_v<T>, double, T>;

  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    if constexpr (prim == Prim::Add) return hn::Add(a, b);
    if constexpr (prim == Prim::Multiply) return hn::Mul(a, b);
    return prim == Prim::Maximum ? math::maximum(a, b) : math::minimum(a, b);
  }

  // Combines the lanes pairwise.
  template <class V>
  static HWY_INLINE T fold(V v) {
    const hn::DFromV<V> d;
    if constexpr (hn::MaxLanes(d) == 1) {
      return hn::GetLane(v);
    } else {
      const hn::Half<decltype(d)> half;
      return fold(combine(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
    }
  }

  template <class Item>
  static HWY_INLINE void absorb(Total* totals, const Item* items, std::int64_t count, std::int64_t ahead = 0) {
    const hn::ScalableTag<Total> d;
    const hn::Rebind<Item, decltype(d)> d_items;
    const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
    const auto widen = [d](auto loaded) HWY_ATTR {
      if constexpr (std::is_same_v<Item, Total>) {
        return loaded;
      } else {
        return hn::PromoteTo(d, loaded);
      }
    };
    std::int64_t i = 0;
    for (; i + lanes <= count; i += lanes) {
      if (ahead != 0) hwy::Prefetch(items + ahead + i);
      hn::StoreU(combine(hn::LoadU(d, totals + i), widen(hn::LoadU(d_items, items + i))), d, totals + i);
    }
    if (const std::int64_t rest = count - i; rest > 0)
      hn::StoreN(combine(hn::LoadN(d, totals + i, rest), widen(hn::LoadN(d_items, items + i, rest))), d, totals + i,
                 rest);
  }

  static void start(void* totals, std::int64_t count, Scalar identity) {
    std::fill_n(static_cast<Total*>(totals), count, identity.as<Total>());
  }

  static HWY_INLINE T reduced(const T* items, std::int64_t count, std::int64_t ahead, T identity) {
    const hn::ScalableTag<T> d;
    const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
    const auto neutral = hn::Set(d, identity);
    std::array parts{neutral, neutral, neutral, neutral};
    std::int64_t i = 0;
    for (; i + 4 * lanes <= count; i += 4 * lanes) {
      HWY_UNROLL(4)
      for (std::int64_t k = 0; k < 4; ++k) {
        hwy::Prefetch(items + ahead + i + k * lanes);
        parts[k] = combine(parts[k], hn::LoadU(d, items + i + k * lanes));
      }
    }
    for (; i < count; i += lanes) parts[0] = combine(parts[0], hn::LoadNOr(neutral, d, items + i, count - i));
    return fold(combine(combine(parts[0], parts[1]), combine(parts[2], parts[3])));
  }

  static void add_rows(void* totals, const ReducedTile& tile, Scalar identity) {
    constexpr std::int64_t stint = 1024;  // Then the wider total takes over, so that rounding errors stay small.
    const auto [first, rows, columns, ahead] = tile;
    const hn::CappedTag<Total, 1> one;
    const T neutral = identity.as<T>();
    for (std::int64_t row = 0; row < rows; ++row) {
      const T* items = static_cast<const T*>(first) + row * columns;
      auto total = hn::Set(one, static_cast<Total*>(totals)[row]);
      for (std::int64_t i = 0; i < columns; i += stint)
        total = combine(total, hn::Set(one, reduced(items + i, std::min(stint, columns - i), ahead, neutral)));
      static_cast<Total*>(totals)[row] = hn::GetLane(total);
    }
  }

  static void add_columns(void* totals, const ReducedTile& tile, Scalar identity) {
    const std::int64_t rows = tile.rows;
    const std::int64_t columns = tile.columns;
    const std::int64_t ahead = tile.ahead;
    const hn::ScalableTag<T> d;
    const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
    const T* items = static_cast<const T*>(tile.items);
    std::array<T, hn::MaxLanes(d)> results;
    if (rows == 1) {
      absorb(static_cast<Total*>(totals), items, columns, ahead);
      return;
    }
    const auto add_band = [&](std::int64_t i, std::int64_t count) HWY_ATTR {
      auto part = hn::Set(d, identity.as<T>());
      for (std::int64_t row = 0; row < rows; ++row) {
        const T* from = items + row * columns + i;
        hwy::Prefetch(from + ahead);
        part = combine(part, count == lanes ? hn::LoadU(d, from) : hn::LoadN(d, from, count));
      }
      hn::StoreU(part, d, results.data());
      absorb(static_cast<Total*>(totals) + i, results.data(), count);
    };
    std::int64_t i = 0;
    for (; i + lanes <= columns; i += lanes) add_band(i, lanes);
    if (i < columns) add_band(i, columns - i);
  }

  static void merge(void* totals, const void* others, std::int64_t count) {
    absorb(static_cast<Total*>(totals), static_cast<const Total*>(others), count);
  }

  static void finish(void* out, const void* totals, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i)
      static_cast<T*>(out)[i] = static_cast<T>(static_cast<const Total*>(totals)[i]);
  }

  static constexpr Reducer routines{start, add_rows, add_columns, merge, finish};
};

Reducer find_reducer(Prim prim, DType dtype) {
  return with_wide_type(dtype, [&]<class T>(T) {
    switch (prim) {
      case Prim::Add: return Reduction<Prim::Add, T>::routines;
      case Prim::Multiply: return Reduction<Prim::Multiply, T>::routines;
      case Prim::Maximum: return Reduction<Prim::Maximum, T>::routines;
      default: return Reduction<Prim::Minimum, T>::routines;
    }
  });
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(find_reducer);

Reducer reducer(kernel::Prim prim, DType dtype) { return HWY_DYNAMIC_DISPATCH(find_reducer)(prim, dtype); }

}  // namespace frit::cpu
#endif
