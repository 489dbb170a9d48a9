// What the sampling kernels share. Logits are compared by their ranks, which are integers in the same order. A token's
// bin is the whole part of its depth. A bin has a count, and the sum of its tokens' shortfalls from the weight at its top.
var<workgroup> cells: array<atomic<u32>, 8>;

fn setting(row: Index, word: u32) -> u32 { return u32($SETTING($SETTINGS_AT + row * ${SETTING_WORDS}u + word)); }
fn scale_of(row: Index) -> f32 { return from_bits(setting(row, 0u)); }
fn top_k_of(row: Index) -> u32 { return setting(row, 1u); }
fn top_p_of(row: Index) -> f32 { return from_bits(setting(row, 2u)); }
fn most_depth_of(row: Index) -> f32 { return from_bits(setting(row, 3u)); }
fn needs_histogram(row: Index) -> bool { return (top_k_of(row) > 0u) | (top_p_of(row) < 1.5f); }

fn counts_at(row: Index) -> Index { return $START + row * $PITCH; }
fn shortfalls_at(row: Index) -> Index { return counts_at(row) + 1024u; }
// The weight before each bin, and after the last.
fn masses_at(row: Index) -> Index { return counts_at(row) + 2048u; }
// The bin of the k-th token, and how many of that bin make up k.
fn kth_at(row: Index) -> Index { return counts_at(row) + 3076u; }
// Each tile's: 0 highest rank, 1 first token with it, 2 best sure time, 3 its token, 4 best doubtful time, 5 list's length.
fn notes_at(row: Index, note: u32) -> Index { return counts_at(row) + 3080u + note * $TILES; }
fn list_at(row: Index, tile: u32) -> Index { return counts_at(row) + $LISTS + tile * ${TILE}u; }
fn word_at(at: Index) -> u32 { return u32($LOAD(at)); }

// NaN ranks highest, and both zeros alike. Past the row's end it is 0.
fn rank_at(row: Index, token: u32) -> u32 {
  let bits = pack_float32($LOGIT($LOGITS_AT + row * $SIZE + min(token, $SIZE - 1u)));
  let size = bits & 0x7fffffffu;
  let rank = select(0x80000000u - size, 0x80000000u + size, (bits == size) | (size > 0x7f800000u));
  return select(0u, rank, token < $SIZE);
}
fn is_finite_rank(rank: u32) -> bool { return (rank > 0x00800000u) & (rank < 0xff800000u); }
fn logit_of(rank: u32) -> f32 { return from_bits(select(0u - rank, rank - 0x80000000u, rank >= 0x80000000u)); }

fn depth_of(rank: u32, highest: u32, scale: f32) -> f32 {
  return select(1024.0f, min((logit_of(highest) - logit_of(rank)) * scale, 1024.0f), is_finite_rank(rank));
}
fn shortfall_of(depth: f32) -> u32 {
  let x = (depth - floor(depth)) * ($DEPTH_BITS * 0.69314718f);
  return u32(x * (1.0f - x * (0.5f - x * 0.16666667f)) * $UNIT + 0.5f);
}
fn mass_of(bin: u32, count: u32, shortfalls: u32) -> f32 {
  return exp2(f32(bin) * -$DEPTH_BITS) * (f32(count) - f32(shortfalls) / $UNIT);
}

// MurmurHash3's finalizer.
fn mixed(bits: u32) -> u32 {
  let once = (bits ^ (bits >> 16u)) * 0x85ebca6bu;
  let twice = (once ^ (once >> 13u)) * 0xc2b2ae35u;
  return twice ^ (twice >> 16u);
}

// The bits of a positive float, which are in the same order.
fn time_of(token: u32, depth: f32, key0: u32, key1: u32) -> u32 {
  let u = min((f32(mixed(mixed(token ^ key0) + key1)) + 0.5f) * 2.3283064e-10f, 0.99999994f);
  return pack_float32(-log1p_f32(-u) * exp2(depth * $DEPTH_BITS));
}

// Cells 0 to 3 start at 0, for maxima and sums, and the others at all ones, for minima.
fn reset_cells(thread: u32) {
  if (thread < 8u) { atomicStore(&cells[thread], select(0u, 0xffffffffu, thread >= 4u)); }
}

// It resets the cells, and uses the first.
fn highest_rank(row: Index, thread: u32) -> u32 {
  var own = 0u;
  for (var tile = thread; tile < $TILES; tile += 256u) { own = max(own, word_at(notes_at(row, 0u) + tile)); }
  reset_cells(thread);
  workgroupBarrier();
  if (own > 0u) { atomicMax(&cells[0], own); }
  workgroupBarrier();
  return atomicLoad(&cells[0]);
}
