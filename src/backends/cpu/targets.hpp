#pragma once

// Included before Highway. Each target multiplies the build time, and the ones left out add little: those that stay
// are AVX-512, AVX2, NEON and each platform's baseline. A file that multiplies integers asks for VNNI too.
#define FRIT_UNUSED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE | HWY_NEON_BF16 | HWY_RVV)
#ifdef FRIT_WITH_VNNI
#define HWY_DISABLED_TARGETS FRIT_UNUSED_TARGETS
#else
#define HWY_DISABLED_TARGETS (FRIT_UNUSED_TARGETS | HWY_AVX3_DL)
#endif
