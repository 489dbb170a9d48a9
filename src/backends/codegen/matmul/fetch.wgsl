// Reads an element of a factor, or a vector of four. What is not wanted, or is padding, is zero.
#if VECTOR
fn fetch_$SIDE(at: vec3<u32>, wanted: bool) -> vec4<$T> {
  var items = array<$T, 4>();
#if WHOLE
  items = $LOAD(at.x);
#else
  if (wanted & is_inside_$SIDE(at)) { items = $LOAD(position_$SIDE(at)); }
#end
  return vec4(items[0], items[1], items[2], items[3]);
}
#else
fn fetch_$SIDE(at: vec3<u32>, wanted: bool) -> $T {
  var item = $T(0);
  if (wanted & is_inside_$SIDE(at)) { item = $LOAD(position_$SIDE(at)); }
  return item;
}
#end
