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
  var sum$n = 0.0f;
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
  var sum = 0.0f;
#if UNROLLED
#for k UNROLLED
  sum = fma(fetch_a(a + inner_a(${k}u), true), fetch_b(b + inner_b(${k}u), true), sum);
#end
#else
  for (var k = part; k < $K; k += $PARTS) {
    sum = fma(fetch_a(a + inner_a(k), true), fetch_b(b + inner_b(k), true), sum);
  }
#end
  deliver(part, result_position(batch, m, n), sum);
}
#end
