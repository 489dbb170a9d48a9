// What the tensor-core matmuls share. A block's sums get the bias and are rounded, as a library would do it, and are
// staged in shared memory. FINISHERS threads then run the program on them, eight neighbours at a time. The tile of a
// gated pair has two halves of POINTS columns, which lie N apart in the result.
static constexpr u32 staged_pitch = 2 * $WIDTH + 16, staged_bytes = 128 * staged_pitch;

// The compiler's division branches for rare operands, and so keeps a thread's eight quotients from overlapping. This one
// corrects an estimate by its remainder.
static INLINE f32 divide_f32(f32 a, f32 b) {
  f32 estimate, inverse;
  asm("div.full.f32 %0, %2, %3; rcp.approx.ftz.f32 %1, %3;" : "=&f"(estimate), "=f"(inverse) : "f"(a), "f"(b));
  const f32 error = __fmul_rn(fmaf(-b, estimate, a), inverse);
  return fabsf(error) < fabsf(estimate) ? estimate + error : estimate;
}

struct Tile {
  u32 batch, first_m, rows, first_n, begin, end;
  u32 number_down;  // Among the blocks of its column.
  bool is_empty;    // For the whole cluster.
};

INLINE Tile place(u32 group, u32 rank) const {
$PLACE_TILE
  const u32 own_m = first_m + rank * 128;
  return {batch, own_m, min(max(end_m, own_m) - own_m, 128u), first_n, begin, max(begin, end), tile_row * $CLUSTER + rank, first_m >= end_m};
}

INLINE u32 column_of(const Tile& tile, u32 inside) const { return tile.first_n + inside % $POINTS + inside / $POINTS * $N; }

INLINE void stage_bias(const Tile& tile, u32 thread, f32* bias) const {
#if LOAD_BIAS
  for (u32 i = thread; i < $WIDTH; i += $FINISHERS) bias[i] = $LOAD_BIAS($BIAS + min(column_of(tile, i), $COLUMNS - 1));
#end
}

// A warp's 16 x 8 sums.
INLINE void stage_sums(f32 a, f32 b, f32 c, f32 d, u32 row, u32 column, u32 lane, const f32* bias, char* staged) const {
  column += lane % 4 * 2;
#if LOAD_BIAS
  const float2 added = *reinterpret_cast<const float2*>(bias + column);
  a += added.x, b += added.y, c += added.x, d += added.y;
#end
  u32* const at = reinterpret_cast<u32*>(staged + (row + lane / 4) * staged_pitch + 2 * column);
  at[0] = pack_${DTYPE}_pair(a, b);
  at[2 * staged_pitch] = pack_${DTYPE}_pair(c, d);
}

INLINE void finishers_barrier() const { asm volatile("bar.sync 1, $FINISHERS;" ::: "memory"); }

// Threads beyond the edge compute on the last row or column, and write nothing.
INLINE void finish_tile(const Tile& tile, u32 thread, const char* staged, f32* shares) const {
  constexpr u32 across = $POINTS / 8, down = $FINISHERS / across;
  const u32 wanted = tile.first_n + thread % across * 8, column = min(wanted, $N - 8);
  const bool has_column = thread < across * down && wanted < $N;
  const char* const own = staged + 2 * (column - tile.first_n);
$BEFORE_ROWS
  for (u32 done = 0; done < tile.rows; done += $AT_ONCE * down) {
#for u AT_ONCE
    const u32 line$u = min(done + $u * down + thread / across, tile.rows - 1), row$u = tile.first_m + line$u;
    const bool inside$u = has_column && done + $u * down + thread / across < tile.rows;
    const u32 at$u = ($RESULT_BATCH * $M + row$u) * $N + column;
#for half HALVES
    const auto result${u}_$half = load_vector<Format_$DTYPE, 8, true>(own + line$u * staged_pitch + $half * 2 * $POINTS);
#end
#end
$EACH_ROW
  }
$AFTER_ROWS
}
