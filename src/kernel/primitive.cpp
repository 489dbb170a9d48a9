#include "kernel/primitive.hpp"

#include <limits>

#include "core/dtype.hpp"

namespace frit::kernel {
namespace {

constexpr std::array table{
#define FRIT_ROW(id, name, arity, accepts, yields_bool, ...) \
  PrimInfo{#name, arity, Accepts::accepts, yields_bool, {__VA_ARGS__}},
    FRIT_PRIMITIVES(FRIT_ROW)
#undef FRIT_ROW
};

}  // namespace

const PrimInfo& info(Prim prim) { return table[static_cast<std::size_t>(prim)]; }

std::optional<Prim> find_primitive(std::string_view name) {
  for (std::size_t i = 0; i < table.size(); ++i) {
    if (table[i].name == name) return static_cast<Prim>(i);
  }
  return std::nullopt;
}

Scalar identity(Prim prim, DType dtype) {
  if (prim == Prim::Add) return 0;
  if (prim == Prim::Multiply) return 1;
  if (dtype == bool_) return prim == Prim::Minimum;
  return with_wide_type(dtype, [&]<class T>(T) -> Scalar {
    using Limits = std::numeric_limits<T>;
    if constexpr (Limits::has_infinity) {
      return prim == Prim::Minimum ? Limits::infinity() : -Limits::infinity();
    } else {
      return prim == Prim::Minimum ? Limits::max() : Limits::min();
    }
  });
}

}  // namespace frit::kernel
