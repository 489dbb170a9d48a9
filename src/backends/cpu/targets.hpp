#pragma once

// Included before Highway. Each target multiplies the build time, and the ones left out add little: those that stay
// are AVX-512, AVX2, NEON and each platform's baseline.
#define HWY_DISABLED_TARGETS                                                                                       \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE | HWY_NEON_BF16 | \
   HWY_RVV)
