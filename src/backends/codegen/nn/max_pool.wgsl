// Max pooling and its gradient, with LANES results that are neighbours in memory for each thread. Coordinates outside
// the image have wrapped around, and fail the test against its size.

fn pool(group: Index, thread: u32) {
  let first = (group * 256u + thread) * ${LANES}u;
  if (first >= $RESULTS) { return; }
#if CHANNELS_LAST
  let pixels = first / $CHANNELS;
#else
  let pixels = first;
#end
  let line = pixels / $WIDTH;
  let planes = line / $HEIGHT;
  let y = u32(line - planes * $HEIGHT);
#for j LANES
#if CHANNELS_LAST
  let image$j = planes;
  let channel$j = first - pixels * $CHANNELS + ${j}u;
  let x$j = u32(pixels - line * $WIDTH);
#else
  let image$j = planes / $CHANNELS;
  let channel$j = planes % $CHANNELS;
  let x$j = u32(pixels - line * $WIDTH) + ${j}u;
#end
  var value$j = $START;
  var position$j = i32(-1);
#end

#for t UNROLLED
#if LOOPED
  for (var tap = 0u; tap < $TAPS; tap++) {
#else
  {
    let tap = ${t}u;
#end
#for j LANES
    {
#if GRADIENT
      let row = (y + $PADDING_Y) / $STRIDE_Y - tap / $TAPS_WIDE;
      let column = (x$j + $PADDING_X) / $STRIDE_X - tap % $TAPS_WIDE;
#else
      let row = y * $STRIDE_Y - $PADDING_Y + tap / $TAPS_WIDE * $DILATION_Y;
      let column = x$j * $STRIDE_X - $PADDING_X + tap % $TAPS_WIDE * $DILATION_X;
#end
#if PADDED
      if ((row < $SOURCE_HEIGHT) & (column < $SOURCE_WIDTH))
#end
      {
        let item = $LOAD_0($START_0 + image$j * $STRIDE_0_0 + channel$j * $STRIDE_0_1 + row * $STRIDE_0_2 + column * $STRIDE_0_3);
#if GRADIENT
// A pixel gathers from the windows whose maximum it was. That needs no atomics, even where windows overlap.
        let chosen = $LOAD_1($START_1 + image$j * $STRIDE_1_0 + channel$j * $STRIDE_1_1 + row * $STRIDE_1_2 + column * $STRIDE_1_3);
        value$j += select($START, item, u32(chosen) == y * $WIDTH + x$j);
#else
// The first maximum wins, and the last NaN, as in PyTorch.
        let wins = (position$j < 0) | (not_equal_$T(item, item) != 0) | (less_$T(value$j, item) != 0);
        value$j = select(value$j, item, wins);
        position$j = select(position$j, i32(row * $SOURCE_WIDTH + column), wins);
#end
      }
    }
#end
  }
#end

#if LANES == 4
  finish(first, vec4<$T>(value0, value1, value2, value3), vec4<i32>(position0, position1, position2, position3));
#else
  finish(first, value0, position0);
#end
}
