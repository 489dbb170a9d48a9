// Finds a panel's reflections, with LAPACK's signs and storage. A workgroup takes a matrix.
var<workgroup> panel_factors: array<$S, 16>;

// The column is divided by its largest element, so that its squares stay in range.
fn make_reflector(matrix: Index, j: Index, thread: u32) -> $S {
  var own_largest = $LEAST;
  var own_top = nothing();
  for (var i = Index(thread); i < $ROWS; i += ${THREADS}u) {
    if (i >= j) { own_largest = max(own_largest, size_of(c_at(matrix, i, j))); }
    if (i == j) { own_top = c_at(matrix, i, j); }
  }
  let scale = real_part(over_threads(of_real(own_largest), thread, true));
  let top = over(over_threads(own_top, thread, false), scale);
  var own_squares = $T(0.0);
  for (var i = Index(thread); i < $ROWS; i += ${THREADS}u) {
    if (i > j) { own_squares += squared(over(c_at(matrix, i, j), scale)); }
  }
  let below = real_part(over_threads(of_real(own_squares), thread, false));
  if ((below == $T(0.0)) & (imaginary_part(top) == $T(0.0))) { return nothing(); }

  let image = -copysign_$T(sqrt_$T(squared(top) + below), real_part(top));
  let divisor = minus(top, of_real(image));
  for (var i = Index(thread); i < $ROWS; i += ${THREADS}u) {
    if (i > j) { c_put(matrix, i, j, quotient(over(c_at(matrix, i, j), scale), divisor)); }
    if (i == j) { c_put(matrix, i, j, of_real(image * scale)); }
  }
  return over(divisor, -image);
}

fn work(matrix: Index, thread: u32) {
  for (var j = Index(0u); j < $WIDTH; j += 1u) {
    for (var k = Index(0u); k < j; k += 1u) { reflect_column(matrix, k, conjugate(panel_factors[k]), j, thread); }
    let factor = make_reflector(matrix, j, thread);
    if (thread == 0u) {
      panel_factors[j] = factor;
      factors_put(matrix, j, 0u, factor);
    }
    workgroupBarrier();
  }
}
