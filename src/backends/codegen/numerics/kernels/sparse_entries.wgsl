// Each entry of a sparse result is a sum, which a team of LANES threads shares. With MASKED, its terms are where a row
// of one sparse matrix meets a row of another; otherwise they are those of two dense rows, WIDTH at a time.
#if ROUNDS
var<workgroup> totals: array<$TYPE, $THREADS>;
#end

#if MASKED
fn structure0(at: Index) -> u32 { return u32($LEFT($LEFT_AT + at)); }
fn index0(k: u32) -> u32 { return structure0($LEFT_INDICES + k); }
fn value0(k: u32) -> $TYPE { return $LEFT_VALUES($LEFT_VALUES_AT + k); }
fn structure1(at: Index) -> u32 { return u32($RIGHT($RIGHT_AT + at)); }
fn index1(k: u32) -> u32 { return structure1($RIGHT_INDICES + k); }
fn value1(k: u32) -> $TYPE { return $RIGHT_VALUES($RIGHT_VALUES_AT + k); }

// It walks the shorter row, and finds each of its columns in the longer one by bisection.
fn share_of(row: Index, column: Index, lane: u32) -> $TYPE {
  let flips = structure0(row + 1u) - structure0(row) > structure1(column + 1u) - structure1(column);
  let end = select(structure0(row + 1u), structure1(column + 1u), flips);
  let other_end = select(structure1(column + 1u), structure0(row + 1u), flips);
  var low = select(structure1(column), structure0(row), flips);
  var total = $ZERO;
  for (var k = select(structure0(row), structure1(column), flips) + lane; k < end; k += ${LANES}u) {
    var wanted = 0u;
    if (flips) { wanted = index1(k); } else { wanted = index0(k); }
    var high = other_end;
    while (low < high) {
      let middle = low + (high - low) / 2u;
      var found = 0u;
      if (flips) { found = index0(middle); } else { found = index1(middle); }
      if (found == wanted) { total += value0(select(k, middle, flips)) * value1(select(middle, k, flips)); }
      low = select(low, middle + 1u, found <= wanted);
      high = select(high, middle, found >= wanted);
    }
  }
  return total;
}
#else
fn share_of(row: Index, column: Index, lane: u32) -> $TYPE {
  var total = $ZERO;
  for (var i = Index(lane * ${WIDTH}u); i < $DEPTH; i += ${LANES}u * ${WIDTH}u) {
    let u = $LEFT($LEFT_AT + row * $DEPTH + i);
    let v = $RIGHT($RIGHT_AT + column * $DEPTH + i);
#if WIDTH == 1
    total += u * v;
#else
    total += (u[0] * v[0] + u[1] * v[1]) + (u[2] * v[2] + u[3] * v[3]);
#end
  }
  return total;
}
#end

fn entries(group: Index, thread: u32) {
  let entry = group * (${THREADS}u / ${LANES}u) + thread / ${LANES}u;
  let lane = thread % ${LANES}u;
  var total = $ZERO;
  if (entry < $ENTRIES) {
    total = share_of(Index($ROWS($ROWS_AT + entry)), Index($STRUCTURE($STRUCTURE_AT + $INDICES + entry)), lane);
  }
#for r ROUNDS
  if ((lane >= (${LANES}u >> ${r}u) / 2u) & (lane < (${LANES}u >> ${r}u))) { totals[thread] = total; }
  workgroupBarrier();
  if (lane < (${LANES}u >> ${r}u) / 2u) { total += totals[thread + (${LANES}u >> ${r}u) / 2u]; }
#end
  if ((entry < $ENTRIES) & (lane == 0u)) { $STORE($RESULT_AT + entry, total); }
}
