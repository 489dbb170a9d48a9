// A matmul with too few rows for tiles, such as a depthwise convolution: one thread for each result and part.
// The parts of a sum are interleaved, so that neighbouring threads read neighbouring elements.

#if COLUMNS
// A long sum for a few columns, as in a depthwise weight gradient. A thread takes them all, and finds each step once.
fn multiply(group: u32, thread: u32) {
  let item = group * 256u + thread;
  if (item >= $ITEMS) { return; }
  let part = item % $PARTS;
  let m = item / $PARTS % $M;
  let batch = item / $PARTS / $M;
  let a = outer_a(batch, m);
#for n COLUMNS
  let b$n = outer_b(batch, ${n}u);
  var sum$n = $T(0);
#end
  for (var k = part; k < $K; k += $PARTS) {
    let factor = fetch_a(a + inner_a(k), true);
    let place = inner_b(k);
#for n COLUMNS
    sum$n = fma(factor, fetch_b(b$n + place, true), sum$n);
#end
  }
#for n COLUMNS
  deliver(part, result_position(batch, m, ${n}u), sum$n);
#end
}
#elif UNROLLED
// A short sum over a filter's taps. A thread takes LANES neighbouring pixels, and reads each weight once for them.
fn multiply(group: u32, thread: u32) {
  let item = group * 256u + thread;
  if (item >= $ITEMS) { return; }
  let row = item / ($N / ${LANES}u);
  let n = item * ${LANES}u - row * $N;
  let batch = row / $M;
  let m = row - batch * $M;
  let a = outer_a(batch, m);
#for j LANES
  let b$j = outer_b(batch, n + ${j}u);
  var sum$j = $T(0);
#end
#for k UNROLLED
  let weight$k = fetch_a(a + inner_a(${k}u), true);
#for j LANES
  sum$j = fma(weight$k, fetch_b(b$j + inner_b(${k}u), true), sum$j);
#end
#end
#if LANES == 4
  deliver(0u, result_position(batch, m, n), vec4<$T>(sum0, sum1, sum2, sum3));
#else
  deliver(0u, result_position(batch, m, n), sum0);
#end
}
#else
fn multiply(group: u32, thread: u32) {
  let item = group * 256u + thread;
  if (item >= $ITEMS) { return; }
  let part = item % $PARTS;
  let n = item / $PARTS % $N;
  let m = item / $PARTS / $N % $M;
  let batch = item / $PARTS / $N / $M;
  let a = outer_a(batch, m);
  let b = outer_b(batch, n);
  var sum = $T(0);
  for (var k = part; k < $K; k += $PARTS) {
    sum = fma(fetch_a(a + inner_a(k), true), fetch_b(b + inner_b(k), true), sum);
  }
  deliver(part, result_position(batch, m, n), sum);
}
#end
