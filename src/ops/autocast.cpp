#include "ops/autocast.hpp"

#include "core/text.hpp"

namespace frit {
namespace {

thread_local std::optional<DType> thread_dtype;

}  // namespace

std::optional<DType> autocast_dtype() { return thread_dtype; }

void set_autocast_dtype(std::optional<DType> dtype) {
  if (dtype && dtype != float16 && dtype != bfloat16)
    fail<DTypeError>("autocast: casts to bfloat16 or float16, not ", *dtype);
  thread_dtype = dtype;
}

Tensor ops::autocast_narrow(const Tensor& x) {
  return thread_dtype && x.defined() && is_floating(x.dtype()) && x.dtype() != float64 ? x.to(*thread_dtype) : x;
}

DType ops::autocast_wide(DType dtype) {
  return thread_dtype && (dtype == float16 || dtype == bfloat16) ? float32 : dtype;
}

Tensor ops::autocast_wide(const Tensor& x) { return x.defined() ? x.to(autocast_wide(x.dtype())) : x; }

}  // namespace frit
