// Each thread follows one row through all swaps: forwards to where it goes, or backwards to where it came from. A pivot
// out of range swaps nothing.
fn work(group: Index, thread: u32) {
  let job = group * ${THREADS}u + thread;
  if (job >= $COUNT) { return; }
  let first = $PIVOTS_START + job / $COLUMNS * $PIVOT_COUNT;
  var place = job % $COLUMNS;
  for (var turn = Index(0u); turn < $PIVOT_COUNT; turn += 1u) {
    let row = select($PIVOT_COUNT - 1u - turn, turn, $INVERSE != 0u);
    let named = Index($PIVOTS(first + row)) - 1u;
    let other = select(row, named, named < $COLUMNS);
    place = select(select(place, row, place == other), other, place == row);
  }
  $ORDER($ORDER_START + job, i32(place));
}
