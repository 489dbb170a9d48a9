// Flash attention on cooperative matrices. A workgroup owns OWN rows of one head, and each subgroup ROWS matrices of
// those. It goes over the other side's rows a BLOCK at a time, and has the scores of a CHUNK of that in registers.
const chunk_columns = ${CHUNK}u / ${WIDE}u;
const chunk_steps = ${CHUNK}u / ${DEEP}u;
var<private> weights: array<Left, $ROWS * chunk_steps>;

// Where a thread's elements lie: in the tile's own rows, and in a chunk.
fn slot_of(element: u32) -> u32 { return $ELEMENT_SLOT; }
fn subgroup_row() -> u32 { return subgroup * ${ROWS}u * ${HIGH}u; }
fn own_row(thread: u32, matrix: u32, slot: u32) -> u32 { return subgroup_row() + ($LANE_ROW) + (matrix * ${HIGH}u + $SLOT_ROW); }
fn chunk_column(thread: u32, matrix: u32, element: u32) -> u32 { return ($LANE_COLUMN) + (matrix * ${WIDE}u + $ELEMENT_COLUMN); }

#if DTYPE == bfloat16
// NVIDIA's driver truncates to bfloat16, which would shrink every weight. The sum here rounds the low 16 bits away.
@glsl fn narrowed(x: f32) -> Narrow { precise float rounded = fma(x, -65536.0, fma(x, 65536.0, x)); return Narrow(rounded); }
#else
@glsl fn narrowed(x: f32) -> Narrow { return Narrow(x); }
#end

#if LEFT_ALIKE
@glsl fn as_left(from: Sums) -> Left {
  Left to;
#for i ELEMENTS
  to[$i] = narrowed(from[$i]);
#end
  return to;
}
#else
const weights_pitch = ${CHUNK}u + 8u;
var<workgroup> narrow_weights: array<Narrow, $OWN * weights_pitch>;
@glsl fn weights_at(at: u32) -> Left { Left loaded; coopMatLoad(loaded, narrow_weights, at, weights_pitch, by_rows); return loaded; }
#end

#if MASKED
const unit = 1.0f;
fn power(x: f32) -> f32 { return exp(x); }
#else
const unit = 1.44269504f;
fn power(x: f32) -> f32 { return exp2(x); }
#end

#if PASS == keys
fn own_rows() -> u32 { return $KEYS; }
fn other_rows() -> u32 { return $QUERIES; }
#else
fn own_rows() -> u32 { return $QUERIES; }
fn other_rows() -> u32 { return $KEYS; }
#end

// Whether a chunk has a score that counts for a subgroup's rows, and whether it has only such.
#if LOCAL
// The other rows that any of the subgroup's rows sees, and those that all of them see.
var<private> seen: vec4<u32>;
fn has_any(own: u32, other: u32) -> bool { return (other + ${CHUNK}u > seen.x) & (other < seen.y); }
fn has_all(own: u32, other: u32) -> bool { return (other >= seen.z) & (other + ${CHUNK}u <= seen.w); }
#elif PASS == keys
fn has_any(own: u32, other: u32) -> bool { return (other < $QUERIES) & (($CAUSAL == 0) | (other + ${CHUNK}u > own)); }
fn has_all(own: u32, other: u32) -> bool { return (other + ${CHUNK}u <= $QUERIES) & (($CAUSAL == 0) | (other + 1u >= own + ${ROWS}u * ${HIGH}u)); }
#else
fn has_any(own: u32, other: u32) -> bool { return (other < $KEYS) & (($CAUSAL == 0) | (other < own + ${ROWS}u * ${HIGH}u)); }
fn has_all(own: u32, other: u32) -> bool { return (other + ${CHUNK}u <= $KEYS) & (($CAUSAL == 0) | (other + ${CHUNK}u <= own + 1u)); }
#end

// `corner` has the tile's first own row, and the chunk's first other one.
struct Place { batch: u32, head: u32, corner: vec2<u32>, thread: u32 }

// The query and the key of an element of the products.
fn pair_of(place: Place, i: u32, element: u32) -> vec2<u32> {
  let pair = place.corner + vec2(own_row(place.thread, i / chunk_columns, slot_of(element)), chunk_column(place.thread, i % chunk_columns, element));
#if PASS == keys
  return pair.yx;
#else
  return pair;
#end
}

fn first_row(place: Place) -> u32 { return (place.batch * $HEADS + place.head) * $QUERIES; }

#if DROPOUT
// A bit for each of a thread's elements of the products. Unrolled, so many draws would take the driver seconds to compile.
var<private> kept_bits: array<u32, ($ROWS * chunk_columns * $ELEMENTS + 31) / 32>;

fn draw_dropout(place: Place) {
  @unroll for (var first = 0u; first < ${ROWS}u * chunk_columns * ${ELEMENTS}u; first += 32u) {
    var word = 0u;
    var drawn = vec2(0xffffffffu);
    var block = vec4(0u);
    for (var bit = 0u; bit < min(32u, ${ROWS}u * chunk_columns * ${ELEMENTS}u - first); bit++) {
      let pair = pair_of(place, (first + bit) / ${ELEMENTS}u, (first + bit) % ${ELEMENTS}u);
      let position = vec2(pair.y & ~1u, first_row(place) + pair.x);
      if (any(position != drawn)) { block = random_block($SEED_0, $SEED_1, position); }
      drawn = position;
      word |= u32(is_kept(select(block.x, block.z, pair.y % 2u == 1u))) << bit;
    }
    kept_bits[first / 32u] = word;
  }
}

fn dropped(weight: f32, i: u32, element: u32) -> f32 {
  let number = i * ${ELEMENTS}u + element;
  return weight * select(0.0, $KEPT_SCALE, (kept_bits[number / 32u] >> number % 32u & 1u) != 0u);
}
#else
fn draw_dropout(place: Place) {}
fn dropped(weight: f32, i: u32, element: u32) -> f32 { return weight; }
#end

fn make_scores(place: Place) {
  if (($MASKED == 0) & has_all(place.corner.x + subgroup_row(), place.corner.y)) {
    @unroll for (var i = 0u; i < ${ROWS}u * chunk_columns; i++) {
      @unroll for (var element = 0u; element < ${ELEMENTS}u; element++) { products0[i][element] = scaled(products0[i][element]); }
    }
  } else {
    @unroll for (var i = 0u; i < ${ROWS}u * chunk_columns; i++) {
      @unroll for (var element = 0u; element < ${ELEMENTS}u; element++) {
        let pair = pair_of(place, i, element);
        products0[i][element] = score_of(products0[i][element], place.batch, place.head, pair.x, pair.y);
      }
    }
  }
}

#if PASS == forward
// For each of a thread's rows: the largest score so far, and the thread's share of the weights below that.
var<private> tops: array<f32, $ROWS * $SLOTS>;
var<private> totals: array<f32, $ROWS * $SLOTS>;

fn over_row(own: f32, takes_larger: bool) -> f32 {
  var all = own;
  @unroll for (var bit = 1u; bit < ${SUBGROUP}u; bit *= 2u) {
    if ((bit & ${ROW_MATES}u) != 0u) {
      let other = subgroupShuffleXor(all, bit);
      all = select(all + other, max(all, other), takes_larger);
    }
  }
  return all;
}

fn scale_rows(factors: array<f32, $ROWS * $SLOTS>) {
  @unroll for (var i = 0u; i < ${ROWS}u * columns1; i++) {
    @unroll for (var element = 0u; element < ${ELEMENTS}u; element++) { sums1[i][element] *= factors[i / columns1 * ${SLOTS}u + slot_of(element)]; }
  }
}

fn take_chunk(place: Place, stage: u32, first: u32) {
  draw_dropout(place);
  multiply0(stage, first);
  make_scores(place);
  var shifts = tops;
  @unroll for (var i = 0u; i < ${ROWS}u * chunk_columns; i++) {
    @unroll for (var element = 0u; element < ${ELEMENTS}u; element++) {
      let row = i / chunk_columns * ${SLOTS}u + slot_of(element);
      shifts[row] = max(shifts[row], products0[i][element]);
    }
  }
  var fading = tops;
  @unroll for (var row = 0u; row < ${ROWS}u * ${SLOTS}u; row++) {
    tops[row] = over_row(shifts[row], true);
    shifts[row] = finite_top(tops[row]);
    fading[row] = power(fading[row] - shifts[row]);
    totals[row] *= fading[row];
  }
  @unroll for (var i = 0u; i < ${ROWS}u * chunk_columns; i++) {
    @unroll for (var element = 0u; element < ${ELEMENTS}u; element++) {
      let row = i / chunk_columns * ${SLOTS}u + slot_of(element);
      let weight = power(products0[i][element] - shifts[row]);
      totals[row] += weight;
      products0[i][element] = dropped(weight, i, element);
    }
  }
  scale_rows(fading);
  weigh_by0(place.thread);
  accumulate1(stage, first);
}

fn finish_rows(place: Place) {
  var shares = totals;
  @unroll for (var row = 0u; row < ${ROWS}u * ${SLOTS}u; row++) {
    let total = over_row(totals[row], false);
    shares[row] = select(divide_f32(1.0, total), 0.0, equal_f32(total, 0.0) != 0);
    let query = place.corner.x + own_row(place.thread, row / ${SLOTS}u, row % ${SLOTS}u);
    if (((place.thread & ${ROW_MATES}u) == 0u) & (query < $QUERIES)) {
#if SPLITS
      $STORE_LOG_SUM(first_row(place) + query, tops[row] * (1.0 / unit));
      $STORE_LOG_SUM($MATRICES * $QUERIES + first_row(place) + query, log_f32(total));
#else
      $STORE_LOG_SUM(first_row(place) + query, tops[row] * (1.0 / unit) + log_f32(total));
#end
    }
  }
  scale_rows(shares);
}
#else
// A query's logarithmic sum, and the product of its output and the output's gradient.
fn note_of(place: Place, query: u32) -> vec2<f32> { return vec2(raw_log_sum_of(first_row(place), query), delta_of(first_row(place), query)); }
// Apart from the loads, so that nothing waits for those.
fn prepared(note: vec2<f32>) -> vec2<f32> { return vec2(finite_top(note.x) * unit, note.y); }
#if PASS == queries
var<private> notes: array<vec2<f32>, $ROWS * $SLOTS>;
#end

fn take_chunk(place: Place, stage: u32, first: u32) {
  draw_dropout(place);
  multiply0(stage, first);
  multiply1(stage, first);
#if CAPPED
#else
  make_scores(place);
#end
  @unroll for (var i = 0u; i < ${ROWS}u * chunk_columns; i++) {
    @unroll for (var element = 0u; element < ${ELEMENTS}u; element++) {
#if PASS == queries
      let note = notes[i / chunk_columns * ${SLOTS}u + slot_of(element)];
#else
      let query = first + chunk_column(place.thread, i % chunk_columns, element);
      let two_notes = floats_at(stage + ${NOTES}u + query / 2u);
      let note = select(two_notes.xy, two_notes.zw, query % 2u == 1u);
#end
#if CAPPED
      let pair = pair_of(place, i, element);
      let slope = cap_slope(products0[i][element]);
      products0[i][element] = score_of(products0[i][element], place.batch, place.head, pair.x, pair.y);
#end
      let weight = power(products0[i][element] - note.x);
      let kept = dropped(1.0, i, element);
      products0[i][element] = weight * kept;
      products1[i][element] = weight * (products1[i][element] * kept - note.y);
#if CAPPED
      products1[i][element] *= slope;
#end
    }
  }
#if PASS == keys
  weigh_by0(place.thread);
  accumulate1(stage, first);
#end
  weigh_by1(place.thread);
  accumulate0(stage, first);
}
#end

// Takes the other rows that the tile sees.
fn take_blocks(tile: Place, other_head: u32) {
  var place = tile;
  let thread = tile.thread;
#if LOCAL
#if PAGED
  let begin = first_neighbour(tile.batch, tile.corner.x, true) / ${BLOCK}u * ${BLOCK}u;
#else
  let begin = first_neighbour(tile.batch, tile.corner.x, $OWNS_QUERIES);
#end
  let end = end_of_neighbours(tile.batch, tile.corner.x + ${OWN}u - 1u, $OWNS_QUERIES);
  let top_row = tile.corner.x + subgroup_row();
  let last_row = top_row + ${ROWS}u * ${HIGH}u - 1u;
  seen = vec4(first_neighbour(tile.batch, top_row, $OWNS_QUERIES), end_of_neighbours(tile.batch, last_row, $OWNS_QUERIES),
              first_neighbour(tile.batch, last_row, $OWNS_QUERIES), end_of_neighbours(tile.batch, top_row, $OWNS_QUERIES));
#elif PASS == keys
  let begin = tile.corner.x * ${CAUSAL}u;
  let end = $QUERIES;
#else
  let begin = 0u;
  let end = select($KEYS, min($KEYS, tile.corner.x + ${OWN}u), $CAUSAL != 0);
#end
  prefetch0(place.batch, other_head, begin, thread);
  prefetch1(place.batch, other_head, begin, thread);
#if PASS == keys
  let noted = thread % (${BLOCK}u / 2u) * 2u;
  var two_notes = vec4(note_of(place, begin + noted), note_of(place, begin + noted + 1u));
#end
  var stage = 0u;
  for (var first = begin; first < end; first += ${BLOCK}u) {
    keep0(stage, thread);
    keep1(stage, thread);
#if PASS == keys
    if (thread < ${BLOCK}u / 2u) { tiles[stage + ${NOTES}u + thread] = bitcast<vec4<u32>>(vec4(prepared(two_notes.xy), prepared(two_notes.zw))); }
#end
    let next = first + ${BLOCK}u;
    prefetch0(place.batch, other_head, next, thread);
    prefetch1(place.batch, other_head, next, thread);
#if PASS == keys
    two_notes = vec4(note_of(place, next + noted), note_of(place, next + noted + 1u));
#end
    workgroupBarrier();
// lavapipe takes a subgroup's barrier for the workgroup's, so where there are any, no subgroup skips a chunk.
    for (var within = 0u; within < ${BLOCK}u; within += ${CHUNK}u) {
      place.corner.y = first + within;
      if (($LEFT_ALIKE == 0) | has_any(place.corner.x + subgroup_row(), place.corner.y)) { take_chunk(place, stage, within); }
    }
#if STAGES == 2
    stage = ${STAGE}u - stage;
  }
  workgroupBarrier();
#else
    workgroupBarrier();
  }
#end
}

// Under a causal mask, the tiles with the most work start first.
fn attend(group: u32, thread: u32) {
  let matrix = group % $MATRICES;
#if PASS == keys
  let first = group / $MATRICES * ${OWN}u;
  let batch = matrix / ($HEADS / $SHARING);
  let key_head = matrix % ($HEADS / $SHARING);
  load_own0(batch, key_head, first, thread);
  load_own1(batch, key_head, first, thread);
  clear0();
  clear1();
  for (var head = key_head * $SHARING; head < (key_head + 1u) * $SHARING; head++) {
    take_blocks(Place(batch, head, vec2(first, 0u), thread), head);
  }
  write_result0(batch, key_head, first, $PLAIN_SCALE, thread);
  write_result1(batch, key_head, first, 1.0, thread);
#else
  let first = ($TILES - 1u - group / $MATRICES) * ${OWN}u;
  let place = Place(matrix / $HEADS, matrix % $HEADS, vec2(first, 0u), thread);
  load_own0(place.batch, place.head, first, thread);
  @unroll for (var row = 0u; row < ${ROWS}u * ${SLOTS}u; row++) {
#if PASS == forward
    tops[row] = $LOWEST;
  }
  clear1();
#else
    notes[row] = prepared(note_of(place, first + own_row(thread, row / ${SLOTS}u, row % ${SLOTS}u)));
  }
  load_own1(place.batch, place.head, first, thread);
  clear0();
#end
  take_blocks(place, place.head / $SHARING);
#if PASS == forward
  finish_rows(place);
  write_result1(place.batch, place.head, first, 1.0, thread);
#else
  write_result0(place.batch, place.head, first, $PLAIN_SCALE, thread);
#end
#end
}
