// Eliminates the columns from START to END, with partial pivoting, and touches no others. A workgroup takes a matrix.
var<workgroup> sizes: array<$T, $THREADS>;
var<workgroup> places: array<Index, $THREADS>;
var<workgroup> pivot_row: array<$S, 16>;

// The first of the largest elements, from the diagonal down.
fn find_pivot(matrix: Index, j: Index, thread: u32) -> Index {
  var largest = $T(-1.0);
  var place = j;
  for (var i = j + thread; i < $ROWS; i += ${THREADS}u) {
    let size = size_of(a_at(matrix, i, j));
    if (size > largest) { largest = size; place = i; }
  }
  sizes[thread] = largest;
  places[thread] = place;
  workgroupBarrier();
#for r ROUNDS
  if (thread < (${THREADS}u >> (${r}u + 1u))) {
    let other = thread + (${THREADS}u >> (${r}u + 1u));
    if ((sizes[other] > sizes[thread]) | ((sizes[other] == sizes[thread]) & (places[other] < places[thread]))) {
      sizes[thread] = sizes[other];
      places[thread] = places[other];
    }
  }
  workgroupBarrier();
#end
  return places[0];
}

fn work(matrix: Index, thread: u32) {
  for (var j = $START; j < $END; j += 1u) {
    let place = find_pivot(matrix, j, thread);
    if (thread == 0u) { $PIVOTS($PIVOTS_START + matrix * $PIVOT_COUNT + j, i32(place + 1u)); }
    if ($START + thread < $END) {
      let chosen = a_at(matrix, place, $START + thread);
      a_put(matrix, place, $START + thread, a_at(matrix, j, $START + thread));
      a_put(matrix, j, $START + thread, chosen);
      pivot_row[thread] = chosen;
    }
    storageBarrier();
    workgroupBarrier();
    let pivot = pivot_row[j - $START];
    if (size_of(pivot) != $T(0.0)) {
      for (var i = j + 1u + thread; i < $ROWS; i += ${THREADS}u) {
        let factor = quotient(a_at(matrix, i, j), pivot);
        a_put(matrix, i, j, factor);
        for (var k = j + 1u; k < $END; k += 1u) {
          a_put(matrix, i, k, minus(a_at(matrix, i, k), times(factor, pivot_row[k - $START])));
        }
      }
    }
    storageBarrier();
    workgroupBarrier();
  }
}
