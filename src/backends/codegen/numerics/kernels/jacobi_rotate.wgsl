// Multiplies the columns of each pair of blocks by its rotations. A thread takes one row of a pair.
var<workgroup> turned: array<$S, $SQUARE>;

fn work(group: Index, thread: u32) {
  let tiles = ($ROWS + ${THREADS}u - 1u) / ${THREADS}u;
  let job = group / tiles;
  let matrix = job / $PAIRS;
  if (has_converged(matrix)) { return; }
  for (var at = thread; at < ${SQUARE}u; at += ${THREADS}u) { turned[at] = product_at(job, at % ${PAIR}u, at / ${PAIR}u); }
  workgroupBarrier();
  let row = group % tiles * ${THREADS}u + thread;
  if (row >= $ROWS) { return; }
  let starts = array<Index, 2>(column_for(job % $PAIRS, 0u), column_for(job % $PAIRS, ${BLOCK}u));
#for side TWO
#for i BLOCK
  let x${side}_$i = select(nothing(), a_at(matrix, row, min(starts[$side] + ${i}u, $N - 1u)), starts[$side] + ${i}u < $N);
#end
#end
  for (var place = 0u; place < ${PAIR}u; place += 1u) {
    let column = select(starts[0], starts[1], place >= ${BLOCK}u) + place % ${BLOCK}u;
    if (column >= $N) { continue; }
    var sum = nothing();
#for side TWO
#for i BLOCK
    sum = sum + times(x${side}_$i, turned[place * ${PAIR}u + ${side}u * ${BLOCK}u + ${i}u]);
#end
#end
    a_put(matrix, row, column, sum);
  }
}
