// Max pooling and its gradient, with LANES neighbouring results for each thread.

const STRIDE = vec2($STRIDE_Y, $STRIDE_X);
const PADDING = vec2($PADDING_Y, $PADDING_X);

struct Found { value: f32, position: i32 }

#if GRADIENT
// Adds the gradient of one of the windows that may cover the pixel, if the pixel was its maximum. Gathering needs no
// atomics, even where windows overlap.
fn visit(found: Found, plane: vec2<u32>, pixel: vec2<u32>, tap: u32) -> Found {
  let at = (pixel + PADDING) / STRIDE - vec2(tap / $TAPS_WIDE, tap % $TAPS_WIDE);
  if ((at.x >= $SOURCE_HEIGHT) | (at.y >= $SOURCE_WIDTH)) { return found; }
  let chosen = $LOAD_1($START_1 + plane.x * $STRIDE_1_0 + plane.y * $STRIDE_1_1 + at.x * $STRIDE_1_2 + at.y * $STRIDE_1_3);
  let share = $LOAD_0($START_0 + plane.x * $STRIDE_0_0 + plane.y * $STRIDE_0_1 + at.x * $STRIDE_0_2 + at.y * $STRIDE_0_3);
  return Found(found.value + select(0.0, share, u32(chosen) == pixel.x * $WIDTH + pixel.y), 0i);
}
#else
// The first maximum wins, and the last NaN, as in PyTorch.
fn visit(found: Found, plane: vec2<u32>, pixel: vec2<u32>, tap: u32) -> Found {
  let at = pixel * STRIDE - PADDING + vec2(tap / $TAPS_WIDE, tap % $TAPS_WIDE) * vec2($DILATION_Y, $DILATION_X);
#if PADDED
  if ((at.x >= $SOURCE_HEIGHT) | (at.y >= $SOURCE_WIDTH)) { return found; }
#end
  let item = $LOAD_0($START_0 + plane.x * $STRIDE_0_0 + plane.y * $STRIDE_0_1 + at.x * $STRIDE_0_2 + at.y * $STRIDE_0_3);
  let wins = (found.position < 0i) | is_nan(item) | (less_f32(found.value, item) != 0i);
  return Found(select(found.value, item, wins), select(found.position, i32(at.x * $SOURCE_WIDTH + at.y), wins));
}
#end

fn search(plane: vec2<u32>, pixel: vec2<u32>) -> Found {
#if GRADIENT
  var found = Found(0.0, 0i);
#else
  var found = Found(from_bits(0xff800000u), -1i);
#end
#if UNROLLED
#for tap UNROLLED
  found = visit(found, plane, pixel, ${tap}u);
#end
#else
  for (var tap = 0u; tap < $TAPS; tap++) { found = visit(found, plane, pixel, tap); }
#end
  return found;
}

fn pool(group: u32, thread: u32) {
  let first = (group * 256u + thread) * ${LANES}u;
  if (first >= $RESULTS) { return; }
  let line = first / $WIDTH;
  let planes = line / $HEIGHT;
  let plane = vec2(planes / $CHANNELS, planes % $CHANNELS);
#for j LANES
  let found$j = search(plane, vec2(line - planes * $HEIGHT, first - line * $WIDTH + ${j}u));
#end
#if LANES == 4
  finish(first, vec4(found0.value, found1.value, found2.value, found3.value),
         vec4(found0.position, found1.position, found2.position, found3.position));
#else
  finish(first, found0.value, found0.position);
#end
}
