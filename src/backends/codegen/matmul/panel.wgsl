// One factor's part of a step, on its way from memory through registers to workgroup memory. It has LINES lines of LINE
// vectors, and each thread moves TURNS of those.
var<private> origins_$SIDE: array<Origin_$SIDE, $TURNS>;
var<private> fetched_$SIDE: array<Fetched_$SIDE, $TURNS>;
const pitch_$SIDE = ${LINE}u + 1u;

// A vector's line, and its place in that. Eight neighbouring threads store at once, so where they span two lines they
// take lines that are four apart, which share no memory bank.
fn place_$SIDE(thread: u32, turn: u32) -> vec2<u32> {
  let line = thread % (${LINES}u * ${LINE}u) / ${LINE}u;
#if LINE == 4
  return vec2((line & ~7u) + line % 8u / 2u + line % 2u * 4u + turn * (${THREADS}u / 4u), thread % 4u);
#else
  return vec2(line + turn * (${THREADS}u / ${LINE}u), thread % ${LINE}u);
#end
}

// The same as a row or column of the tile, and a place in the step.
fn element_$SIDE(thread: u32, turn: u32) -> vec2<u32> {
  let place = place_$SIDE(thread, turn) * vec2(1u, 8u);
  return select(place.yx, place, $ALONG_K != 0);
}

fn begin_$SIDE(batch: u32, first: u32, thread: u32) {
  @unroll for (var turn = 0u; turn < ${TURNS}u; turn++) { origins_$SIDE[turn] = origin_$SIDE(batch, first + element_$SIDE(thread, turn).x); }
}

fn prefetch_$SIDE(k: u32, end: u32, thread: u32) {
  @unroll for (var turn = 0u; turn < ${TURNS}u; turn++) {
    fetched_$SIDE[turn] = fetch_$SIDE(origins_$SIDE[turn], k + element_$SIDE(thread, turn).y, end);
  }
}

fn keep_$SIDE(stage: u32, thread: u32) {
  @unroll for (var turn = 0u; turn < ${TURNS}u; turn++) {
    let place = place_$SIDE(thread, turn);
    tiles[stage + ${START}u + place.x * pitch_$SIDE + place.y] = words_$SIDE(fetched_$SIDE[turn]);
  }
}

// Where the matrix from a row or column of the tile, and a place in the step, starts.
fn start_$SIDE(i: u32, k: u32) -> u32 { return ${START}u + select(k * pitch_$SIDE + i / 8u, i * pitch_$SIDE + k / 8u, $ALONG_K != 0); }
