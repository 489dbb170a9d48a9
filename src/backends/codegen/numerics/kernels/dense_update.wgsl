// c -= a b for a short DEPTH, so memory bounds it and the factors stay in the cache. A workgroup takes 64 x 64 results,
// and a thread 4 x 4 of them, 16 apart.
fn work(group: Index, thread: u32) {
  let tiles_down = ($ROWS + 63u) / 64u;
  let tiles_across = ($COLUMNS + 63u) / 64u;
  let matrix = group / (tiles_down * tiles_across);
  let row = group % tiles_down * 64u + thread % 16u;
  let column = group / tiles_down % tiles_across * 64u + thread / 16u;
  if ((row >= $ROWS) | (column >= $COLUMNS) | (($LOWER_ONLY != 0u) & (row / 64u < column / 64u))) { return; }
#for i FOUR
#for j FOUR
  var sum$i$j = nothing();
#end
#end
  for (var k = Index(0u); k < $DEPTH; k += 1u) {
#for i FOUR
    let left$i = a_at(matrix, min(row + 16u * ${i}u, $ROWS - 1u), k);
    let right$i = b_at(matrix, k, min(column + 16u * ${i}u, $COLUMNS - 1u));
#end
#for i FOUR
#for j FOUR
    sum$i$j = sum$i$j + times(left$i, right$j);
#end
#end
  }
#for j FOUR
#for i FOUR
  subtract_from(matrix, row + 16u * ${i}u, column + 16u * ${j}u, sum$i$j);
#end
#end
}

fn subtract_from(matrix: Index, row: Index, column: Index, sum: $S) {
  if ((row < $ROWS) & (column < $COLUMNS)) { c_put(matrix, row, column, minus(c_at(matrix, row, column), sum)); }
}
