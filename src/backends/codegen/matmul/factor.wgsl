// One factor of a matmul, as a matrix whose elements are found by adding two parts: outer(batch, i), for its row or
// column of the result, and inner(k), for the place in the sum. A part is a position and, for images, a row and a column.

#if KIND == matrix
fn outer_$SIDE(batch: u32, i: u32) -> vec3<u32> { return vec3($BATCH_START + i * $OUTER_STRIDE, 0u, 0u); }
fn inner_$SIDE(k: u32) -> vec3<u32> { return vec3(k * $INNER_STRIDE, 0u, 0u); }
#elif KIND == transposed_filters
fn outer_$SIDE(batch: u32, i: u32) -> vec3<u32> { return vec3($BATCH_START + i * $TAPS, 0u, 0u); }
fn inner_$SIDE(k: u32) -> vec3<u32> { return vec3(k / $TAPS * $FILTER_STRIDE + k % $TAPS, 0u, 0u); }
#else
// The im2col matrix of an image. `pixel` numbers the windows of the whole batch, and `tap` the elements of one.
fn pixel_$SIDE(pixel: u32) -> vec3<u32> {
  let line = pixel / $OUTPUT_WIDE;
  let image = line / $OUTPUT_HIGH;
  let place = vec2(line - image * $OUTPUT_HIGH, pixel - line * $OUTPUT_WIDE) * vec2($STRIDE_Y, $STRIDE_X) + vec2($START_Y, $START_X);
  return vec3(image * $IMAGE_STRIDE + shift_$SIDE(place), place.x, place.y);
}

fn tap_$SIDE(tap: u32) -> vec3<u32> {
  let cell = vec2(tap % $TAPS / $TAPS_WIDE, tap % $TAPS_WIDE) * vec2($DILATION_Y, $DILATION_X);
  return vec3(tap / $TAPS * $CHANNEL_STRIDE + shift_$SIDE(cell), cell.x, cell.y);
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

#if VECTOR
fn fetch_$SIDE(at: vec3<u32>, wanted: bool) -> vec4<f32> {
  var items = array<f32, 4>();
#if WHOLE
  items = $LOAD(at.x);
#else
  if (wanted) { items = $LOAD(at.x); }
#end
  return vec4(items[0], items[1], items[2], items[3]);
}
#else
fn fetch_$SIDE(at: vec3<u32>, wanted: bool) -> f32 {
  var item = 0.0f;
#if SPREAD
  // The gradient of a strided convolution reads an image with gaps between its pixels.
  let place = vec2(at.y / $SPREAD_Y, at.z / $SPREAD_X);
  if (wanted & (place.x * $SPREAD_Y == at.y) & (place.y * $SPREAD_X == at.z) & (place.x < $HEIGHT) & (place.y < $WIDTH)) {
    item = $LOAD(at.x + place.x * $ROW_STRIDE + place.y * $COLUMN_STRIDE);
  }
#elif PADDED
  // Negative coordinates have wrapped around, and fail the same test.
  if (wanted & (at.y < $HEIGHT) & (at.z < $WIDTH)) { item = $LOAD(at.x); }
#else
  if (wanted) { item = $LOAD(at.x); }
#end
  return item;
}
#end
