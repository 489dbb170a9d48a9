#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include "kernel/primitive.hpp"

// Primitives that are spelled for one element; the compiler vectorises the loops around them where it can.
namespace frit::cpu::scalar {

template <class T>
T wrapping_multiply(T a, T b) {
  return static_cast<T>(static_cast<std::make_unsigned_t<T>>(a) * static_cast<std::make_unsigned_t<T>>(b));
}

// Takes the divisor's sign. An integer divided by zero gives zero, as in NumPy.
template <std::integral T>
T remainder(T a, T b) {
  const T rest = b != 0 && b != -1 ? a % b : 0;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <std::integral T>
T floor_divide(T a, T b) {
  if (b == 0 || b == -1) return wrapping_multiply(a, b);
  return a / b - T(a % b != 0 && (a < 0) != (b < 0));
}

// `power` is not negative.
template <class T>
T natural_pow(T base, T power) {
  T result = 1;
  for (; power != 0; power >>= 1) {
    if ((power & 1) != 0) result = wrapping_multiply(result, base);
    base = wrapping_multiply(base, base);
  }
  return result;
}

// A negative power truncates to 0, but for the bases 1 and -1.
template <class T>
T integer_pow(T base, T power) {
  if (power < 0 && base != 1 && base != -1) return 0;
  return natural_pow<T>(base, power < 0 ? power & 1 : power);
}

// Calls `visit` with the function of two `T` that a reduction with `prim` applies.
template <class T, class Visit>
void with_reduction(kernel::Prim prim, Visit visit) {
  using Wrapping =
      typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;
  switch (prim) {
    case kernel::Prim::Add: visit([](T a, T b) { return static_cast<T>(Wrapping(a) + Wrapping(b)); }); break;
    case kernel::Prim::Multiply: visit([](T a, T b) { return static_cast<T>(Wrapping(a) * Wrapping(b)); }); break;
    case kernel::Prim::Maximum: visit([](T a, T b) { return std::isnan(a) || a > b ? a : b; }); break;
    default: visit([](T a, T b) { return std::isnan(a) || a < b ? a : b; }); break;
  }
}

template <class T>
bool shifts_out(T count) {
  return static_cast<std::make_unsigned_t<T>>(count) >= 8 * sizeof(T);
}

}  // namespace frit::cpu::scalar
