// Arithmetic on the elements' type S. A complex number is the first two lanes of a vector, whose sum and real multiples
// both dialects have.
#if ONE_BARRIER
fn storageBarrier() {}
#end
#if COMPLEX
fn number(re: $T, im: $T) -> $S { return $S(re, im, $T(0.0), $T(0.0)); }
fn real_part(a: $S) -> $T { return a.x; }
fn imaginary_part(a: $S) -> $T { return a.y; }
fn times(a: $S, b: $S) -> $S { return number(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }
#else
fn number(re: $T, im: $T) -> $S { return re; }
fn real_part(a: $S) -> $T { return a; }
fn imaginary_part(a: $S) -> $T { return $T(0.0); }
fn times(a: $S, b: $S) -> $S { return a * b; }
#end
fn of_real(re: $T) -> $S { return number(re, $T(0.0)); }
fn nothing() -> $S { return of_real($T(0.0)); }
fn conjugate(a: $S) -> $S { return number(real_part(a), -imaginary_part(a)); }
fn minus(a: $S, b: $S) -> $S { return a + b * $T(-1.0); }
fn over(a: $S, b: $T) -> $S { return number(divide_$T(real_part(a), b), divide_$T(imaginary_part(a), b)); }
fn squared(a: $S) -> $T { return real_part(times(a, conjugate(a))); }
// It is within a factor of 1.5 of the magnitude, and is what LAPACK picks pivots by.
fn size_of(a: $S) -> $T { return abs_$T(real_part(a)) + abs_$T(imaginary_part(a)); }

fn quotient(a: $S, b: $S) -> $S {
#if COMPLEX
  let direction = over(b, size_of(b));
  return over(times(over(a, size_of(b)), conjugate(direction)), squared(direction));
#else
  return over(a, b);
#end
}
