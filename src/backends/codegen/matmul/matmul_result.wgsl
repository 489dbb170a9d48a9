// Where a matmul's results go. A convolution's columns run over images, each with its own planes.

fn result_position(batch: u32, m: u32, n: u32) -> u32 {
#if IMAGES
  return n / $PLANE * $IMAGE_STRIDE + (batch * $M + m) * $PLANE + n % $PLANE;
#elif PHASE
  let line = m / $PHASE_WIDE;
  return $PHASE_START + line / $PHASE_HIGH * $IMAGE_STRIDE + line % $PHASE_HIGH * $ROW_STRIDE + m % $PHASE_WIDE * $COLUMN_STRIDE + n;
#elif GROUPING == rows
  return m * $PLANE + n;
#else
  return (batch * $M + m) * $PLANE + n;
#end
}

fn deliver(part: u32, at: u32, sums: $SUMS) {
#if STORE_PART
#if LANES == 4
  $STORE_PART(part * $RESULTS + at, sums.x, sums.y, sums.z, sums.w);
#else
  $STORE_PART(part * $RESULTS + at, sums);
#end
#else
  finish(at, sums);
#end
}
