// Where a matmul's results go. A convolution's columns run over images, each with its own planes.

fn result_position(batch: u32, m: u32, n: u32) -> u32 {
#if IMAGES
  return n / $PLANE * $IMAGE_STRIDE + (batch * $M + m) * $PLANE + n % $PLANE;
#else
  return (batch * $M + m) * $PLANE + n;
#end
}

#if VECTOR_RESULTS
fn deliver(part: u32, at: u32, sums: vec4<f32>) {
#if STORE_PART
  $STORE_PART(part * $RESULTS + at, sums.x, sums.y, sums.z, sums.w);
#else
  finish(at, sums);
#end
}
#else
fn deliver(part: u32, at: u32, sum: f32) {
#if STORE_PART
  $STORE_PART(part * $RESULTS + at, sum);
#else
  finish(at, sum);
#end
}
#end
