// One sweep over the Hermitian matrix of a pair of blocks: their part of `a`, or else their columns' inner products. It
// writes the product of its rotations. In each step, a thread turns 2 x 2 elements of both.
var<workgroup> inner: array<$S, $SQUARE>;
var<workgroup> turned: array<$S, $SQUARE>;
var<workgroup> cosines: array<$T, $BLOCK>;
var<workgroup> sines: array<$S, $BLOCK>;

fn element_at(matrix: Index, row: Index, column: Index) -> $S {
  return select(nothing(), a_at(matrix, min(row, $N - 1u), min(column, $N - 1u)), (row < $N) & (column < $N));
}

fn gather_pair(matrix: Index, pair: Index, down: Index, across: Index) {
#for i TWO
  let row$i = column_for(pair, down + ${i}u * ${BLOCK}u);
  let column$i = column_for(pair, across + ${i}u * ${BLOCK}u);
#end
#for i TWO
#for j TWO
#if HERMITIAN
  let sum$i$j = (element_at(matrix, row$i, column$j) + conjugate(element_at(matrix, column$j, row$i))) * $T(0.5);
#else
  var sum$i$j = nothing();
#end
#end
#end
#if HERMITIAN
#else
  for (var k = Index(0u); k < $N; k += 4u) {
#for u FOUR
#for i TWO
    let left$u$i = conjugate(element_at(matrix, k + ${u}u, row$i));
    let right$u$i = element_at(matrix, k + ${u}u, column$i);
#end
#end
#for i TWO
#for j TWO
    sum$i$j = sum$i$j + (times(left0$i, right0$j) + times(left1$i, right1$j) + times(left2$i, right2$j) + times(left3$i, right3$j));
#end
#end
  }
#end
#for i TWO
#for j TWO
  let at$i$j = (down + ${i}u * ${BLOCK}u) * ${PAIR}u + across + ${j}u * ${BLOCK}u;
  inner[at$i$j] = sum$i$j;
  turned[at$i$j] = of_real(select($T(0.0), $T(1.0), at$i$j % (${PAIR}u + 1u) == 0u));
#end
#end
}

// Whether the element counts against convergence. One that does not is still rotated away if the angle is small; a wide
// angle would only stir up the rounding among equal values.
fn choose_rotation(slot: Index, p: Index, q: Index) -> bool {
  let upper = real_part(inner[p * ${PAIR}u + p]);
  let lower = real_part(inner[q * ${PAIR}u + q]);
  let coupling = inner[p * ${PAIR}u + q];
  let mean = sqrt(abs(upper)) * sqrt(abs(lower));
#if HERMITIAN
  let counts = size_of(coupling) > $TOLERANCE * max(mean, $T(0.1));
#else
  let counts = (size_of(coupling) > $TOLERANCE * mean) & (min(upper, lower) > $T($NEGLIGIBLE));
#end
  let gap = (lower - upper) * $T(0.5);
  var tangent = nothing();
  if ((size_of(coupling) > $T($TINY)) & (counts | (size_of(coupling) < $T(0.02) * abs(gap)))) {
    let scale = $T(1.0) / max(abs(gap), size_of(coupling));
    let run = gap * scale;
    tangent = over(coupling * scale, run + copysign_$T(sqrt(run * run + squared(coupling * scale)), run));
  }
  cosines[slot] = divide_$T($T(1.0), sqrt_$T($T(1.0) + squared(tangent)));
  sines[slot] = tangent * cosines[slot];
  return counts;
}

fn first_turned(x: $S, y: $S, cosine: $T, sine: $S) -> $S { return minus(x * cosine, times(y, conjugate(sine))); }
fn second_turned(x: $S, y: $S, cosine: $T, sine: $S) -> $S { return times(x, sine) + y * cosine; }

fn work(group: Index, thread: u32) {
  let matrix = group / $PAIRS;
  if (has_converged(matrix)) { return; }
  let down = Index(thread / ${BLOCK}u);
  let across = Index(thread % ${BLOCK}u);
  gather_pair(matrix, group % $PAIRS, down, across);
  workgroupBarrier();
  var has_work = false;
  for (var turn = Index(0u); turn + 1u < ${PAIR}u; turn += 1u) {
    let p = player(${BLOCK}u, turn, across, 0u);
    let q = player(${BLOCK}u, turn, across, 1u);
    if (down == 0u) { has_work = choose_rotation(across, p, q) | has_work; }
    workgroupBarrier();
    let cosine = cosines[across];
    let sine = sines[across];
#for i TWO
    let start$i = player(${BLOCK}u, turn, down, ${i}u) * ${PAIR}u;
    let left$i = first_turned(inner[start$i + p], inner[start$i + q], cosine, sine);
    let right$i = second_turned(inner[start$i + p], inner[start$i + q], cosine, sine);
    let before$i = turned[start$i + p];
    turned[start$i + p] = first_turned(before$i, turned[start$i + q], cosine, sine);
    turned[start$i + q] = second_turned(before$i, turned[start$i + q], cosine, sine);
#end
    inner[start0 + p] = first_turned(left0, left1, cosines[down], conjugate(sines[down]));
    inner[start0 + q] = first_turned(right0, right1, cosines[down], conjugate(sines[down]));
    inner[start1 + p] = second_turned(left0, left1, cosines[down], conjugate(sines[down]));
    inner[start1 + q] = second_turned(right0, right1, cosines[down], conjugate(sines[down]));
    workgroupBarrier();
  }
#for i FOUR
  let at$i = thread + ${i}u * ${THREADS}u;
  product_put(group, at$i / ${PAIR}u, at$i % ${PAIR}u, turned[at$i]);
#end
  if (has_work) { $MARK($MARK_START + matrix, i32($SWEEP + 1u)); }
}
