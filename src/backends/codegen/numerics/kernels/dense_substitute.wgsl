// Forward substitution with a lower triangle of at most 16 rows. Each thread takes one column of b.
fn work(group: Index, thread: u32) {
  let job = group * ${THREADS}u + thread;
  if (job >= $COUNT) { return; }
  let matrix = job / $COLUMNS;
  let column = job % $COLUMNS;
  var known = array<$S, 16>();
  for (var i = Index(0u); i < $WIDTH; i += 1u) {
    var rest = b_at(matrix, i, column);
    for (var j = Index(0u); j < i; j += 1u) { rest = minus(rest, times(t_at(matrix, i, j), known[j])); }
    if ($UNIT == 0u) { rest = quotient(rest, t_at(matrix, i, i)); }
    known[i] = rest;
    b_put(matrix, i, column, rest);
  }
}
