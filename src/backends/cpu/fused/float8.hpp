#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace frit::cpu {

// An 8-bit float. Finite sizes round to nearest even and stop at the pattern `top`; 0x7F is NaN.
template <unsigned mantissa_bits, unsigned bias, unsigned top>
struct Float8 {
  static constexpr unsigned shift = 23 - mantissa_bits;
  static constexpr float subnormal_steps = 1U << (bias - 1 + mantissa_bits);

  static std::uint8_t pack(float a) {
    const auto bits = std::bit_cast<std::uint32_t>(a);
    const std::uint32_t size = bits & 0x7FFFFFFFU;
    const std::uint32_t rounded = size + (1U << (shift - 1)) - 1 + (size >> shift & 1U);
    const std::uint32_t normal = std::min((rounded - ((127 - bias) << 23)) >> shift, top);
    // Adding 2^23 leaves a rounded integer in the low bits.
    const std::uint32_t subnormal = std::bit_cast<std::uint32_t>(std::abs(a) * subnormal_steps + 0x1p23F) & 0xFFU;
    const std::uint32_t number = size < (128 - bias) << 23 ? subnormal : normal;
    return (size > 0x7F800000U ? 0x7FU : number) | (bits >> 24 & 0x80U);
  }

  static float unpack(std::uint32_t bits) {
    const std::uint32_t size = bits & 0x7FU;
    const auto subnormal = std::bit_cast<std::uint32_t>(static_cast<float>(size) / subnormal_steps);
    const std::uint32_t number = size < 1U << mantissa_bits ? subnormal : (size << shift) + ((127 - bias) << 23);
    const std::uint32_t finite_or_infinite = top == 0x7C && size == top ? 0x7F800000U : number;
    return std::bit_cast<float>((size > top ? 0x7FC00000U : finite_or_infinite) | (bits & 0x80U) << 24);
  }
};

using E4M3 = Float8<3, 7, 0x7E>;
using E5M2 = Float8<2, 15, 0x7C>;

}  // namespace frit::cpu
