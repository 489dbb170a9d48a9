// A block multiplies FRAGMENTS x 8 rows of x by TILES tiles of quantized weights on the tensor cores, and its warps share
// out the sum in units of 32 steps. A code less its zero point is exact in 16 bits, so the scales are applied afterwards,
// in float32. A float32 x is split into three bfloat16 pieces, which hold all of its bits. The order of the steps within a
// unit is free, so each thread takes eight neighbouring ones, for two neighbouring rows of the weights.
var<workgroup> shares: array<f32, $WARPS * $TILES * $FRAGMENTS * 128>;

// A code in the mantissa of 2^23 is a float without a conversion.
INLINE u32 pair_of(u32 word, u32 pair, f32 origin) const {
  word >>= pair * $BITS;
  return pack_${DTYPE}_pair(from_bits(word & $MASK | 0x4b000000u) - origin, from_bits(word >> 16 & $MASK | 0x4b000000u) - origin);
}

// Adds a unit of two rows of weights times x, each row with its factor.
template <u32 pieces>
INLINE void add_scaled(f32 (&totals)[$FRAGMENTS][4], const u32 (&weights)[2][4], const u32 (&x)[$FRAGMENTS][pieces][4], f32 first, f32 second) const {
#pragma unroll
  for (u32 f = 0; f < $FRAGMENTS; ++f) {
    f32 sums[4] = {};
#pragma unroll
    for (u32 i = 0; i < 2 * pieces; ++i) {
      const u32 (&piece)[4] = x[f][pieces - 1 - i / 2];
      add_product(sums, weights[i % 2], piece[i % 2 * 2], piece[i % 2 * 2 + 1]);
    }
#pragma unroll
    for (u32 i = 0; i < 4; ++i) totals[f][i] = fma(sums[i], i < 2 ? first : second, totals[f][i]);
  }
}

INLINE void multiply(Index group, u32 thread) const {
  constexpr u32 words = $WORDS_IN_UNIT / 4, pairs = $PER_WORD / 2, pieces = $WIDE ? 3 : 1;
  const u32 warp = thread / 32, across = thread % 32 / 4, along = thread % 4;
  const Index first_tile = group / $BANDS * $TILES, first_row = group % $BANDS * $FRAGMENTS * 8;
  f32 totals[$TILES][$FRAGMENTS][4] = {};
  // No branch comes between the units of a round, so all of their loads are under way at once.
  for (Index round = warp; round < $UNITS; round += $UNROLLED * $WARPS)
#pragma unroll
  for (u32 turn = 0; turn < $UNROLLED; ++turn) {
    const bool counts = round + turn * $WARPS < $UNITS;
    const Index unit = counts ? round + turn * $WARPS : round;
    u32 x[$FRAGMENTS][pieces][4];
#pragma unroll
    for (u32 f = 0; f < $FRAGMENTS; ++f) {
      const Index at = $X + (min(first_row + f * 8 + across, $M - 1) * $UNITS + unit) * 32 + along * 8;
#if WIDE
      auto rest = $LOAD_X(at);
#pragma unroll
      for (u32 i = 0; i < 4 * pieces; ++i) {
        const u32 pair = x[f][i / 4][i % 4] = pack_bfloat16_pair(rest[i % 4 * 2], rest[i % 4 * 2 + 1]);
        rest[i % 4 * 2] -= from_bits(pair << 16);
        rest[i % 4 * 2 + 1] -= from_bits(pair & 0xffff0000u);
      }
#else
      const auto loaded = $LOAD_X(at / 2);
#pragma unroll
      for (u32 i = 0; i < 4; ++i) x[f][0][i] = loaded[i];
#end
    }
#pragma unroll
    for (u32 t = 0; t < $TILES; ++t) {
      const Index tile = min(first_tile + t, ($N - 1) / 16);
      const Index in_groups = (tile * $GROUPS + unit * $GROUPS_IN_UNIT / $UNITS_IN_GROUP) * 16 + across * 2;
#for g GROUPS_IN_UNIT
      const auto scales$g = $LOAD_SCALES($SCALES + in_groups + $g * 16);
#end
#if LOAD_POINTS
      const f32 origins[2] = {from_bits(0x4b000000u | $LOAD_POINTS($POINTS + in_groups)), from_bits(0x4b000000u | $LOAD_POINTS($POINTS + in_groups + 1))};
#else
      const f32 origins[2] = {8388608.0f + $MIDDLE_CODE, 8388608.0f + $MIDDLE_CODE};
#end
      u32 weights[2][4];
#pragma unroll
      for (u32 w = 0; w < words; ++w) {
        const auto codes = $LOAD_CODES($CODES + ((tile * $UNITS + unit) * $WORDS_IN_UNIT + along * words + w) * 16 + across * 2);
#pragma unroll
        for (u32 i = 0; i < 2 * pairs; ++i) {
          const u32 pair = w * pairs + i / 2;
          weights[pair / 2][pair % 2 * 2 + i % 2] = pair_of(codes[i % 2], i / 2, origins[i % 2]);
        }
      }
#if GROUPS_IN_UNIT == 2
      // Half of the threads hold each group's steps. The others give zeros.
#for g GROUPS_IN_UNIT
      {
        u32 own[2][4];
#pragma unroll
        for (u32 i = 0; i < 8; ++i) own[i / 4][i % 4] = along / 2 == $g ? weights[i / 4][i % 4] : 0;
        add_scaled(totals[t], own, x, counts ? scales$g[0] : 0.0f, counts ? scales$g[1] : 0.0f);
      }
#end
#else
      add_scaled(totals[t], weights, x, counts ? scales0[0] : 0.0f, counts ? scales0[1] : 0.0f);
#end
#if OFFSETS
      const auto offsets = offsets_at(in_groups);
      const u32 one = pack_${DTYPE}_pair(1.0f, 1.0f), ones[2][4] = {{one, one, one, one}, {one, one, one, one}};
      add_scaled(totals[t], ones, x, counts ? offsets[0] : 0.0f, counts ? offsets[1] : 0.0f);
#end
    }
  }

  constexpr u32 columns = $TILES * 16, results = $FRAGMENTS * 8 * columns;
#pragma unroll
  for (u32 i = 0; i < $TILES * $FRAGMENTS * 4; ++i) {
    const u32 t = i / 4 / $FRAGMENTS, f = i / 4 % $FRAGMENTS;
    shares[warp * results + (f * 8 + along * 2 + i % 2) * columns + t * 16 + across * 2 + i % 4 / 2] = totals[t][f][i % 4];
  }
  __syncthreads();
  for (u32 i = thread; i < results; i += $WARPS * 32) {
    const Index row = first_row + i / columns, column = first_tile * 16 + i % columns;
    if (row >= $M || column >= $N) continue;
    f32 sum = 0;
#pragma unroll
    for (u32 w = 0; w < $WARPS; ++w) sum += shares[w * results + i];
    finish(row * $N + column, sum);
  }
}
