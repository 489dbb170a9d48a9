#pragma once

#include <cmath>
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
template <class T>
T remainder(T a, T b) {
  T rest = 0;
  if constexpr (std::is_floating_point_v<T>) {
    rest = std::fmod(a, b);
    if (rest == 0) return std::copysign(T{0}, b);
  } else if (b != 0 && b != -1) {
    rest = a % b;
  }
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T>
T floor_divide(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (b == 0) return a / b;
    const T rest = std::fmod(a, b);
    const T quotient = std::round((a - rest) / b) - T(rest != 0 && (rest < 0) != (b < 0));
    return quotient == 0 ? std::copysign(T{0}, a / b) : quotient;
  } else {
    if (b == 0 || b == -1) return wrapping_multiply(a, b);
    return a / b - T(a % b != 0 && (a < 0) != (b < 0));
  }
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
