// The 64-bit primitives that the device's own integers make faster. Values stay pairs of words, as users' kernels see them.
@glsl fn joined_words(a: vec2<u32>) -> u64 { return packUint2x32(a); }
@glsl fn split_words(a: u64) -> vec2<u32> { return unpackUint2x32(a); }

fn is_below(a: vec2<u32>, b: vec2<u32>) -> bool { return joined_words(a) < joined_words(b); }
fn add_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return split_words(joined_words(a) + joined_words(b)); }
fn subtract_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return split_words(joined_words(a) - joined_words(b)); }
fn multiply_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return split_words(joined_words(a) * joined_words(b)); }

fn shift_left_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  return select(vec2(0u), split_words(joined_words(a) << (b.x & 63u)), is_below(b, vec2(64u, 0u)));
}

fn shift_right_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  return select(vec2(0u), split_words(joined_words(a) >> (b.x & 63u)), is_below(b, vec2(64u, 0u)));
}

fn unsigned_division(a: vec2<u32>, divisor: vec2<u32>) -> vec4<u32> {
  if (all(divisor == vec2(0u))) { return vec4(0u); }
  if ((a.y | divisor.y) == 0u) { return vec4(a.x / divisor.x, 0u, a.x % divisor.x, 0u); }
  let whole = joined_words(a) / joined_words(divisor);
  return vec4(split_words(whole), split_words(joined_words(a) - whole * joined_words(divisor)));
}
