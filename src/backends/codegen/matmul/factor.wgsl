// One factor of a matmul, as a matrix whose elements are found by adding two parts: outer(batch, i), for its row or
// column of the result, and inner(k), for the place in the sum. A part is a position and, for images, a row and a column.

#if KIND == matrix
fn outer_$SIDE(batch: u32, i: u32) -> vec3<u32> { return vec3($BATCH_START + i * $OUTER_STRIDE, 0u, 0u); }
fn inner_$SIDE(k: u32) -> vec3<u32> { return vec3(k * $INNER_STRIDE, 0u, 0u); }
#elif KIND == transposed_filters
fn outer_$SIDE(batch: u32, i: u32) -> vec3<u32> { return vec3($BATCH_START + i * $CHANNEL_STRIDE, 0u, 0u); }
fn inner_$SIDE(k: u32) -> vec3<u32> {
  let slow = k / $FAST;
#if TAPS_WIDE
  return vec3(slow / $TAPS_WIDE * $TAP_ROW_STRIDE + slow % $TAPS_WIDE * $SLOW_STRIDE + k % $FAST * $FAST_STRIDE, 0u, 0u);
#else
  return vec3(slow * $SLOW_STRIDE + k % $FAST * $FAST_STRIDE, 0u, 0u);
#end
}
#else
// The im2col matrix of an image. `pixel` numbers the windows of the whole batch, and `tap` the elements of one.
fn pixel_$SIDE(pixel: u32) -> vec3<u32> {
  let line = pixel / $OUTPUT_WIDE;
  let image = line / $OUTPUT_HIGH;
  let place = vec2(line - image * $OUTPUT_HIGH, pixel - line * $OUTPUT_WIDE) * vec2($STRIDE_Y, $STRIDE_X) + vec2($START_Y, $START_X);
  return vec3(image * $IMAGE_STRIDE + shift_$SIDE(place), place.x, place.y);
}

fn tap_$SIDE(tap: u32) -> vec3<u32> {
#if CHANNELS
  let number = tap / $CHANNELS;
  let channel = tap - number * $CHANNELS;
#else
  let number = tap % $TAPS;
  let channel = tap / $TAPS;
#end
  let cell = vec2(number / $TAPS_WIDE, number % $TAPS_WIDE) * vec2($DILATION_Y, $DILATION_X);
  return vec3(channel * $CHANNEL_STRIDE + shift_$SIDE(cell), cell.x, cell.y);
}

fn shift_$SIDE(place: vec2<u32>) -> u32 {
#if SPREAD
  return 0u;
#else
  return place.x * $ROW_STRIDE + place.y * $COLUMN_STRIDE;
#end
}

fn outer_$SIDE(batch: u32, i: u32) -> vec3<u32> { return ${OUTER}_$SIDE(i) + vec3($BATCH_START, 0u, 0u); }
fn inner_$SIDE(k: u32) -> vec3<u32> { return ${INNER}_$SIDE(k); }
#end

#if SPREAD
// The gradient of a strided convolution reads an image with gaps between its pixels.
fn is_inside_$SIDE(at: vec3<u32>) -> bool {
  return (at.y % $SPREAD_Y == 0u) & (at.z % $SPREAD_X == 0u) & (at.y / $SPREAD_Y < $HEIGHT) & (at.z / $SPREAD_X < $WIDTH);
}
fn position_$SIDE(at: vec3<u32>) -> u32 { return at.x + at.y / $SPREAD_Y * $ROW_STRIDE + at.z / $SPREAD_X * $COLUMN_STRIDE; }
#else
#if PADDED
// Negative coordinates have wrapped around, and fail the same test.
fn is_inside_$SIDE(at: vec3<u32>) -> bool { return (at.y < $HEIGHT) & (at.z < $WIDTH); }
#else
fn is_inside_$SIDE(at: vec3<u32>) -> bool { return true; }
#end
fn position_$SIDE(at: vec3<u32>) -> u32 { return at.x; }
#end
