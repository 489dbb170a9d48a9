// The matmul for cards from Ampere on. A block has a tile of 128 x 128, and each of its eight warps 64 x 32 sums. It
// copies 32 terms at a time, two steps ahead. Two blocks share a multiprocessor, so one multiplies while one finishes.
static constexpr u32 panel_bytes = 128 * 32 * 2, stage_bytes = 2 * panel_bytes;

// Where eight neighbours lie in a panel. The swizzle gives each of eight lines its own banks.
template <bool along_k>
static INLINE u32 place_in_panel(u32 outer, u32 k) {
  return along_k ? outer * 64 + (k / 8 ^ outer / 2 % 4) * 16 : k * 256 + (outer / 8 ^ k % 8) * 16;
}

// What lies beyond `count` or the tile's last term becomes zero.
template <bool along_k, class Outer>
static INLINE void copy_panel(u32 panel, const unsigned short* matrix, u32 pitch, u32 count, u32 k, u32 end, u32 thread, Outer outer_of) {
#pragma unroll
  for (u32 i = 0; i < 2; ++i) {
    const u32 item = thread + 256 * i, inside = along_k ? item / 4 : item % 16 * 8, step = along_k ? item % 4 * 8 : item / 16;
    const u32 outer = outer_of(inside), term = k + step;
    const u32 elements = outer < count && term < end ? min(along_k ? end - term : count - outer, 8u) : 0;
    const u32 at = elements == 0 ? 0 : along_k ? outer * pitch + term : term * pitch + outer;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(panel + place_in_panel<along_k>(inside, step)), "l"(matrix + at), "r"(2 * elements) : "memory");
  }
}

// 16 x 16 elements, in the order of a left factor's registers.
template <bool along_k>
static INLINE void load_fragment(u32 (&to)[4], u32 panel, u32 outer, u32 k, u32 lane) {
  const u32 at = panel + place_in_panel<along_k>(outer + lane / 8 % 2 * 8 + (along_k ? lane % 8 : 0), k + lane / 16 * 8 + (along_k ? 0 : lane % 8));
  if (along_k) asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(at));
  else asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(at));
}

INLINE void multiply(u32 group, u32 thread) const {
  extern __shared__ __align__(1024) char swizzled_shared[];
  static_assert(staged_bytes + 4 * (8 * $FINISHERS + $WIDTH) <= $SHARED_BYTES);
  const Tile tile = place(group, 0);
  if (tile.is_empty) return;
  const u32 first = __cvta_generic_to_shared(swizzled_shared), lane = thread % 32, row = thread / 128 * 64, column = thread / 32 % 4 * 32;
  const unsigned short* const left = static_cast<const unsigned short*>($ADDRESS_A) + ($START_A + $BATCH_A * $BATCH_STRIDE_A);
  const unsigned short* const right = static_cast<const unsigned short*>($ADDRESS_B) + ($START_B + $BATCH_B * $BATCH_STRIDE_B);
  const auto copy_step = [&](u32 stage, u32 k) {
    copy_panel<$ALONG_K_A>(first + stage * stage_bytes, left, $PITCH_A, $M, k, tile.end, thread, [&](u32 i) { return tile.first_m + i; });
    copy_panel<$ALONG_K_B>(first + stage * stage_bytes + panel_bytes, right, $PITCH_B, $COLUMNS, k, tile.end, thread, [&](u32 i) { return column_of(tile, i); });
    asm volatile("cp.async.commit_group;" ::: "memory");
  };
  copy_step(0, tile.begin);
  copy_step(1, tile.begin + 32);
  f32 sums[4][4][4] = {};
  for (u32 k = tile.begin, stage = 0; k < tile.end; k += 32, stage = stage == 2 ? 0 : stage + 1) {
    asm volatile("cp.async.wait_group 1;" ::: "memory");
    __syncthreads();
    copy_step(stage == 0 ? 2 : stage - 1, k + 64);
#pragma unroll
    for (u32 slice = 0; slice < 32; slice += 16) {
      u32 rights[2][4], lefts[4];
#pragma unroll
      for (u32 j = 0; j < 2; ++j) load_fragment<$ALONG_K_B>(rights[j], first + stage * stage_bytes + panel_bytes, column + 16 * j, slice, lane);
#pragma unroll
      for (u32 i = 0; i < 4; ++i) {
        load_fragment<$ALONG_K_A>(lefts, first + stage * stage_bytes, row + 16 * i, slice, lane);
#pragma unroll
        for (u32 j = 0; j < 4; ++j) add_product(sums[i][j], lefts, rights[j / 2][j % 2], rights[j / 2][j % 2 + 2]);
      }
    }
  }
  asm volatile("cp.async.wait_group 0;" ::: "memory");
  __syncthreads();
  f32* const shares = reinterpret_cast<f32*>(swizzled_shared + staged_bytes);
  f32* const bias = shares + 8 * $FINISHERS;
  stage_bias(tile, thread, bias);
  __syncthreads();
#pragma unroll
  for (u32 i = 0; i < 16; ++i) {
    const f32 (&own)[4] = sums[i / 4][i % 4];
    stage_sums(own[0], own[1], own[2], own[3], row + i / 4 * 16, column + i % 4 * 8, lane, bias, swizzled_shared);
  }
  __syncthreads();
  finish_tile(tile, thread, swizzled_shared, shares);
}
