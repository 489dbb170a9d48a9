// Paged attention on the tensor cores, for 16 neighbouring tokens of one sequence. A warp takes one head, and every
// PARTS-th page. The order of keys and of elements is free, so each thread reads four neighbours straight from the cache.

// The i-th of the four narrow floats in each of `a` and `b`.
INLINE u32 pair_at(array<i32, 2> a, array<i32, 2> b, u32 i) const { return __byte_perm(a[i / 2], b[i / 2], i % 2 ? 0x7632 : 0x5410); }

#if QUANTIZED
INLINE array<i32, 2> narrowed(i32 codes, i32 scale) const {
  const vec4<f32> four = dequantized(codes, scale);
  return {{i32(pack_${DTYPE}_pair(four.x, four.y)), i32(pack_${DTYPE}_pair(four.z, four.w))}};
}
#end

INLINE void attend(Index group, u32 thread) const {
  constexpr u32 size = $SIZE, all = 0xffffffffu;
  const u32 across = thread % 32 / 4, along = thread % 4;
  const u32 part = (group * 4 + thread / 32) % $PARTS;
  const Index item = (group * 4 + thread / 32) / $PARTS, head = item % $HEADS;
  if (item / $HEADS >= $TOKENS / 16) return;
  const Index first = ($TOKENS / 16 - 1 - item / $HEADS) * 16;  // The longest start first.
  const Index table = $LOAD_BLOCK_TABLE($BLOCK_TABLE + first);
  if (table != Index($LOAD_BLOCK_TABLE($BLOCK_TABLE + first + 15))) return;
  const u32 longest = $LOAD_BLOCK_TABLE($BLOCK_TABLE + $TOKENS + first + 15);
  u32 queries[size / 16][4], lengths[2];
  Index rows[2];
#pragma unroll
  for (u32 r = 0; r < 2; ++r) {
    rows[r] = ((first + across + 8 * r) * $HEADS + head) * size;
    lengths[r] = $LOAD_BLOCK_TABLE($BLOCK_TABLE + $TOKENS + first + across + 8 * r);
#pragma unroll
    for (u32 step = 0; step < size / 16; ++step) {
      const auto four = $LOAD_QUERY(($QUERY + rows[r] + step * 16 + along * 4) / 2);
      queries[step][r] = four[0];
      queries[step][2 + r] = four[1];
    }
  }

  f32 sums[size / 8][4] = {}, tops[2] = {-1e30f, -1e30f}, totals[2] = {};
#if WINDOW
  // A row that sees nothing of the first page adds up nonsense there, which its first real score multiplies by 0.
  const u32 window = $WINDOW, shortest = longest < 16 ? 1 : longest - 15;
  const u32 first_page = (shortest - min(shortest, window)) / 32;
#else
  constexpr u32 first_page = 0;
#end
  Index next_page = $LOAD_BLOCK_TABLE($BLOCK_TABLE + table + min(first_page + part, (longest - 1) / 32));
  for (u32 start = (first_page + part) * 32; start < longest; start += 32 * $PARTS) {
    const Index page = (next_page * $KEY_HEADS + head / ($HEADS / $KEY_HEADS)) * $STORED * 32;
    next_page = $LOAD_BLOCK_TABLE($BLOCK_TABLE + table + min(start + 32 * $PARTS, longest - 1) / 32);
    // What lies past the last key is another sequence's, and might not be finite, so the last key is read in its place.
    array<i32, 2> values[size / 32][8];
#pragma unroll
    for (u32 i = 0; i < size / 4; ++i) {
      const u32 key = min(along * 8 + i % 8, longest - start - 1);
#if QUANTIZED
      const Index at = $VALUES + page + key * $STORED;
      values[i / 8][i % 8] = narrowed($LOAD_VALUES(at + i / 8 * 8 + across), $LOAD_VALUES(at + size / 4));
#else
      values[i / 8][i % 8] = $LOAD_VALUES(($VALUES + page + key * size + i / 8 * 32 + across * 4) / 2);
#end
    }
    f32 scores[4][4] = {};  // For row r, the key `8 * along + j` is at [j % 4][2 * r + j / 4].
#pragma unroll
    for (u32 step = 0; step < size / 16; ++step) {
#if QUANTIZED
#pragma unroll
      for (u32 i = 0; i < 4; ++i) {
        const Index at = $KEYS + page + across * 4 + i;
        const auto key = narrowed($LOAD_KEYS(at + (step * 4 + along) * 32), $LOAD_KEYS(at + size / 4 * 32));
        add_product(scores[i], queries[step], key[0], key[1]);
      }
#else
      array<i32, 2> keys[4];
#pragma unroll
      for (u32 d = 0; d < 4; ++d) keys[d] = $LOAD_KEYS(($KEYS + page + (step * 16 + along * 4 + d) * 32 + across * 4) / 2);
#pragma unroll
      for (u32 i = 0; i < 4; ++i) add_product(scores[i], queries[step], pair_at(keys[0], keys[1], i), pair_at(keys[2], keys[3], i));
#end
    }

    u32 weights[2][4];
#pragma unroll
    for (u32 r = 0; r < 2; ++r) {
      f32 own[8], top = tops[r];
#pragma unroll
      for (u32 j = 0; j < 8; ++j) {
        const u32 key = start + along * 8 + j;
        own[j] = scores[j % 4][2 * r + j / 4] * $SCALE;
#if CAP
        own[j] = tanhf(own[j] / $CAP) * $CAP;
#end
#if WINDOW
        if (key + window < lengths[r]) own[j] = -1e30f;
#end
        if (key >= lengths[r]) own[j] = -1e30f;
        top = fmaxf(top, own[j]);
      }
      top = fmaxf(top, __shfl_xor_sync(all, top, 1));
      top = fmaxf(top, __shfl_xor_sync(all, top, 2));
      const f32 kept = __expf(tops[r] - top);
      tops[r] = top;
      totals[r] *= kept;
#pragma unroll
      for (u32 i = 0; i < size / 4; ++i) sums[i / 2][2 * r + i % 2] *= kept;
#pragma unroll
      for (u32 j = 0; j < 8; j += 2) {
        const f32 low = __expf(own[j] - top), high = __expf(own[j + 1] - top);
        totals[r] += low + high;
        weights[j / 4][j % 4 + r] = pack_${DTYPE}_pair(low, high);
      }
    }
#pragma unroll
    for (u32 i = 0; i < size / 4; ++i) {
      const array<i32, 2>* four = values[i / 8] + i % 2 * 4;
      add_product(sums[i / 2], weights[i % 2], pair_at(four[0], four[1], i / 2 % 4), pair_at(four[2], four[3], i / 2 % 4));
    }
  }

#pragma unroll
  for (u32 r = 0; r < 2; ++r) {
    totals[r] += __shfl_xor_sync(all, totals[r], 1);
    totals[r] += __shfl_xor_sync(all, totals[r], 2);
#if PARTS == 1
    const f32 share = 1 / totals[r];
    const Index row = $RESULT + rows[r];
#else
    constexpr f32 share = 1;
    const Index row = (rows[r] / size * $PARTS + part) * (size + 4);
    if (along == 0) $STORE(row + size, tops[r], totals[r], 0.0f, 0.0f);
#end
#pragma unroll
    for (u32 i = 0; i < size / 16; ++i) {
      const u32 tile = i / 2 * 4, at = 2 * r + i % 2;
      $STORE(row + i / 2 * 32 + along * 8 + i % 2 * 4, sums[tile][at] * share, sums[tile + 1][at] * share,
             sums[tile + 2][at] * share, sums[tile + 3][at] * share);
    }
  }
}
