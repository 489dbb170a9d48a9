#include "ops/recording/autocast.hpp"

#include "core/text.hpp"

namespace frit {
namespace {

thread_local std::optional<DType> thread_dtype;
thread_local Float8 thread_float8 = Float8::Off;

}  // namespace

std::optional<DType> autocast_dtype() { return thread_dtype; }

void set_autocast_dtype(std::optional<DType> dtype) {
  if (dtype && dtype != float16 && dtype != bfloat16)
    fail<DTypeError>("autocast: casts to bfloat16 or float16, not ", *dtype);
  thread_dtype = dtype;
}

Float8 autocast_float8() { return thread_float8; }
void set_autocast_float8(Float8 float8) { thread_float8 = float8; }

DType ops::autocast(const Op& op, DType dtype) {
  if (!thread_dtype || !is_floating(dtype) || dtype == float64) return dtype;
  if (op.autocast == AutocastClass::Narrow) return *thread_dtype;
  return op.autocast == AutocastClass::Wide && item_size(dtype) == 2 ? float32 : dtype;
}

Tensor ops::autocast(const Op& op, const Tensor& x) {
  return thread_dtype && x.defined() ? x.to(autocast(op, x.dtype())) : x;
}

}  // namespace frit
