// Repeats the swaps of the panel from START to END in the other columns. Each thread takes one.
fn work(group: Index, thread: u32) {
  let job = group * ${THREADS}u + thread;
  let matrix = job / $COLUMNS;
  let column = job % $COLUMNS;
  if ((job >= $COUNT) | ((column >= $START) & (column < $END))) { return; }
  for (var j = $START; j < $END; j += 1u) {
    let place = Index($PIVOTS($PIVOTS_START + matrix * $PIVOT_COUNT + j)) - 1u;
    let chosen = a_at(matrix, place, column);
    a_put(matrix, place, column, a_at(matrix, j, column));
    a_put(matrix, j, column, chosen);
  }
}
