// A matrix product with too few rows for tiles, such as a depthwise convolution: one thread for each result and part.
// The parts of a sum are interleaved, so that neighbouring threads read neighbouring elements.

fn multiply(group: u32, thread: u32) {
  let item = group * 256u + thread;
  if (item >= $ITEMS) { return; }
  let part = item % $PARTS;
  let n = item / $PARTS % $N;
  let m = item / $PARTS / $N % $M;
  let batch = item / $PARTS / $N / $M;
  let a = outer_a(batch, m);
  let b = outer_b(batch, n);
  var sum = 0.0;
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
