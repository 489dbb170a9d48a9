#pragma once

#include <cstdint>

// Paged attention's keys and values in 8 bits, which it knows by their dtype, int32. One token's vector in one head is
// size / 4 words of four int8, the first in the low byte, and then a word e for their scale, 2^(e / `scale_steps`).
// Keys are [pages, key heads, words, page size], and values [pages, key heads, page size, words].
namespace frit::kernel::quantized_cache {

// The scale is an integer so that one fused kernel can write it with the codes.
inline constexpr int scale_steps = 256;

constexpr std::int64_t words(std::int64_t size) { return size / 4 + 1; }

}  // namespace frit::kernel::quantized_cache
