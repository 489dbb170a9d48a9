// Householder reflections by a whole workgroup. A thread always has the same rows, so it reads only its own writes.
var<workgroup> shares: array<$S, $THREADS>;
var<workgroup> subtotals: array<$S, 16>;

fn joined(a: $S, b: $S, takes_larger: bool) -> $S { return select(a + b, max(a, b), takes_larger); }

// The sum or the largest of the threads' values.
fn over_threads(value: $S, thread: u32, takes_larger: bool) -> $S {
  shares[thread] = value;
  workgroupBarrier();
  if (thread < 16u) {
    var subtotal = nothing();
#for i SHARE
    subtotal = joined(subtotal, shares[thread + 16u * ${i}u], takes_larger);
#end
    subtotals[thread] = subtotal;
  }
  workgroupBarrier();
  var total = nothing();
#for i SIXTEEN
  total = joined(total, subtotals[$i], takes_larger);
#end
  return total;
}

// Vector k has a 1 in row k, and zeros above it.
fn vector_at(matrix: Index, row: Index, k: Index) -> $S { return select(v_at(matrix, row, k), of_real($T(1.0)), row == k); }

// Multiplies a column of c by 1 - factor v v^H.
fn reflect_column(matrix: Index, k: Index, factor: $S, column: Index, thread: u32) {
  var own = nothing();
  for (var i = Index(thread); i < $ROWS; i += ${THREADS}u) {
    if (i >= k) { own = own + times(conjugate(vector_at(matrix, i, k)), c_at(matrix, i, column)); }
  }
  let amount = times(factor, over_threads(own, thread, false));
  for (var i = Index(thread); i < $ROWS; i += ${THREADS}u) {
    if (i >= k) { c_put(matrix, i, column, minus(c_at(matrix, i, column), times(vector_at(matrix, i, k), amount))); }
  }
}
