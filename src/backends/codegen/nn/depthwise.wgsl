// A depthwise convolution of channels-last images. A thread has four channels of a run of PIXELS neighbours in a row, so
// it reads each pixel under a row of the filter once for all of them.
fn image_at(start: u32, x: u32) -> vec4<f32> {
  var items = array<f32, 4>();
  if (x < $WIDTH) { items = $LOAD_IMAGE($IMAGE + start + x * $CHANNELS); }
  return vec4(items[0], items[1], items[2], items[3]);
}

fn other_at(at: u32, is_inside: bool) -> vec4<f32> {
  var items = array<f32, 4>();
  if (is_inside) { items = $LOAD_OTHER($OTHER + at); }
  return vec4(items[0], items[1], items[2], items[3]);
}

#if OF_WEIGHT
// A thread sums one row of the filter over a share of the gradient's rows.
fn convolve(item: u32) {
  let channel = item % ($CHANNELS / 4u) * 4u;
  let tap_y = item / ($CHANNELS / 4u) % ${TAPS_HIGH}u;
  let part = item / ($CHANNELS / 4u) / ${TAPS_HIGH}u;
#for t TAPS_WIDE
  var tap$t = vec4<f32>(0.0f);
#end
  for (var line = part * $SHARE; line < min($LINES, (part + 1u) * $SHARE); line++) {
    let y = line % $OWN_HEIGHT * ${STRIDE_Y}u + tap_y * ${DILATION_Y}u - ${PAD_Y}u;
    if (y >= $HEIGHT) { continue; }
    let start = (line / $OWN_HEIGHT * $HEIGHT + y) * $WIDTH * $CHANNELS + channel;
    for (var first = 0u; first < $OWN_WIDTH; first += ${PIXELS}u) {
      let x = first * ${STRIDE_X}u;
#for p PIXELS
      let has$p = first + ${p}u < $OWN_WIDTH;
      let pixel$p = other_at((line * $OWN_WIDTH + first + ${p}u) * $CHANNELS + channel, has$p);
#end
$PRODUCTS
    }
  }
#for t TAPS_WIDE
  $STORE_PART(((part * ${TAPS_HIGH}u + tap_y) * ${TAPS_WIDE}u + ${t}u) * $CHANNELS + channel, tap$t.x, tap$t.y, tap$t.z, tap$t.w);
#end
}
#else
fn convolve(item: u32) {
  let channel = item % ($CHANNELS / 4u) * 4u;
  let run = item / ($CHANNELS / 4u);
  let line = run / $RUNS;
  let first = run % $RUNS * ${PIXELS}u;
#for p PIXELS
  var pixel$p = vec4<f32>(0.0f);
#end
  for (var tap_y = 0u; tap_y < ${TAPS_HIGH}u; tap_y++) {
#if OF_INPUT
    let spread = line % $OWN_HEIGHT + ${PAD_Y}u - tap_y * ${DILATION_Y}u;
    let y = select($HEIGHT, spread / ${STRIDE_Y}u, spread % ${STRIDE_Y}u == 0u);
    let x = first / ${STRIDE_X}u;
#else
    let y = line % $OWN_HEIGHT * ${STRIDE_Y}u + tap_y * ${DILATION_Y}u - ${PAD_Y}u;
    let x = first * ${STRIDE_X}u;
#end
    if (y >= $HEIGHT) { continue; }
    let start = (line / $OWN_HEIGHT * $HEIGHT + y) * $WIDTH * $CHANNELS + channel;
#for t TAPS_WIDE
    let tap$t = other_at((tap_y * ${TAPS_WIDE}u + ${t}u) * $CHANNELS + channel, true);
#end
$PRODUCTS
  }
#for p PIXELS
  if (first + ${p}u < $OWN_WIDTH) {
    let at = (line * $OWN_WIDTH + first + ${p}u) * $CHANNELS + channel;
#if LANES == 4
    finish(at, pixel$p);
#else
    for (var i = 0u; i < 4u; i++) { finish(at + i, pixel$p[i]); }
#end
  }
#end
}
#end
