// The elements of a strided batch of matrices. A negative stride wraps around.
fn ${NAME}_at(matrix: Index, row: Index, column: Index) -> $S {
  let at = $START + matrix * $STEP + row * $DOWN + column * $ACROSS;
#if COMPLEX
  return number($LOAD(at), $SIGN * $LOAD(at + 1u));
#else
  return $LOAD(at);
#end
}

#if STORE
fn ${NAME}_put(matrix: Index, row: Index, column: Index, value: $S) {
  let at = $START + matrix * $STEP + row * $DOWN + column * $ACROSS;
  $STORE(at, real_part(value));
#if COMPLEX
  $STORE(at + 1u, $SIGN * imaginary_part(value));
#end
}
#end
