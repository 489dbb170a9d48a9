// One operand of attention, read or written four columns at a time. Past its edges it reads zeros and writes nothing.

fn start_$NAME(batch: u32, head: u32) -> Index { return $START + batch * $STRIDE_0 + head * $STRIDE_1; }

#if WRITTEN
fn put_$NAME(start: Index, row: u32, column: u32, items: vec4<$T>) {
  if ((row >= $LENGTH) | (column >= $SIZE)) { return; }
  let at = start + row * $STRIDE_2 + column;
#if VECTOR
  $ACCESS(at, items.x, items.y, items.z, items.w);
#else
#for j FOUR
  if (column + ${j}u < $SIZE) { $ACCESS(at + ${j}u, items[$j]); }
#end
#end
}
#else
fn get_$NAME(start: Index, row: u32, column: u32) -> vec4<$T> {
  var items = vec4<$T>($ZERO);
  let at = start + row * $STRIDE_2 + column;
#if VECTOR
  if ((row < $LENGTH) & (column < $SIZE)) {
    let loaded = $ACCESS(at);
    items = vec4<$T>(loaded[0], loaded[1], loaded[2], loaded[3]);
  }
#else
#for j FOUR
  if ((row < $LENGTH) & (column + ${j}u < $SIZE)) { items[$j] = $ACCESS(at + ${j}u); }
#end
#end
  return items;
}
#end
