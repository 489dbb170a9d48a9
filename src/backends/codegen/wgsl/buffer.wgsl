// One buffer of a kernel, read and written by element: one at a time, or four from a multiple of four. A buffer larger
// than a binding is bound as several windows, and in a shader with several members each has its own. WGSL has no 8- or
// 16-bit integers, so a lone narrow element other than an `f16` is written with atomics.

fn word$NAME(i: u32) -> $WORD {
#if SEVERAL
  switch ($WINDOW) {
#end
#for w WINDOWS
#if SEVERAL
#if last_w
  default:
#else
  case ${w}u:
#end
#end
#if ATOMIC
  { return atomicLoad(&buffer${NAME}_$w[$WITHIN]); }
#else
  { return buffer${NAME}_$w[$WITHIN]; }
#end
#end
#if SEVERAL
  }
#end
}

#if WRITTEN
#if SUMS_WORDS
fn put$NAME(i: u32, word: u32) -> u32 {
#else
fn put$NAME(i: u32, word: $WORD, kept: u32) {
#end
#if SEVERAL
  switch ($WINDOW) {
#end
#for w WINDOWS
#if SEVERAL
#if last_w
  default:
#else
  case ${w}u:
#end
#end
  {
    let cell = &buffer${NAME}_$w[$WITHIN];
#if SUMS_WORDS
    return atomicAdd(cell, word);
#elif COMBINE
    var seen = atomicLoad(cell);
    loop {
      let next = pack_$DTYPE($COMBINE(unpack_$DTYPE(seen), unpack_$DTYPE(word)));
      if (next == seen) { break; }
      let attempt = atomicCompareExchangeWeak(cell, seen, next);
      if (attempt.exchanged) { break; }
      seen = attempt.old_value;
    }
#elif ATOMIC
    atomicAnd(cell, kept);
    atomicOr(cell, word);
#else
    *cell = word;
#end
  }
#end
#if SEVERAL
  }
#end
}
#end

#if SUMS_WORDS
#if BITS == 32
fn load$NAME(i: u32) -> $TYPE { return unpack_$DTYPE(word$NAME(i)); }
#end
fn store$NAME(i: u32, a: $TYPE) {
#if BITS == 64
  let carry = u32(put$NAME(2u * i, a.x) + a.x < a.x);
  if (a.y + carry != 0u) { _ = put$NAME(2u * i + 1u, a.y + carry); }
#else
  _ = put$NAME(i, pack_$DTYPE(a));
#end
}
#elif AS_F16
#if VECTOR
fn load$NAME(i: u32) -> array<f32, 4> {
  let items = vec4<f32>(word$NAME(i / 4u));
  return array<f32, 4>(items.x, items.y, items.z, items.w);
}
#if WRITTEN
fn store$NAME(i: u32, a: f32, b: f32, c: f32, d: f32) { put$NAME(i / 4u, vec4<f16>(vec4(a, b, c, d)), 0u); }
#end
#else
fn load$NAME(i: u32) -> f32 { return f32(word$NAME(i)); }
#if WRITTEN
fn store$NAME(i: u32, a: f32) { put$NAME(i, f16(a), 0u); }
#end
#end
#elif VECTOR
fn load$NAME(i: u32) -> array<$TYPE, 4> {
#if BITS == 64
  let low = word$NAME(i / 2u);
  let high = word$NAME(i / 2u + 1u);
  return array<$TYPE, 4>(low.xy, low.zw, high.xy, high.zw);
#else
  let word = word$NAME(i / 4u);
#if BITS == 32
  let bits = word;
#elif BITS == 16
  let bits = word.xxyy >> vec4(0u, 16u, 0u, 16u);
#else
  let bits = vec4(word) >> vec4(0u, 8u, 16u, 24u);
#end
  return array<$TYPE, 4>(unpack_$DTYPE(bits.x), unpack_$DTYPE(bits.y), unpack_$DTYPE(bits.z), unpack_$DTYPE(bits.w));
#end
}
#if WRITTEN
fn store$NAME(i: u32, a: $TYPE, b: $TYPE, c: $TYPE, d: $TYPE) {
#if BITS == 64
  put$NAME(i / 2u, vec4(a, b), 0u);
  put$NAME(i / 2u + 1u, vec4(c, d), 0u);
#else
  let bits = vec4(pack_$DTYPE(a), pack_$DTYPE(b), pack_$DTYPE(c), pack_$DTYPE(d));
#if BITS == 32
  put$NAME(i / 4u, bits, 0u);
#elif BITS == 16
  put$NAME(i / 4u, bits.xz | (bits.yw << vec2(16u)), 0u);
#else
  put$NAME(i / 4u, bits.x | (bits.y << 8u) | (bits.z << 16u) | (bits.w << 24u), 0u);
#end
#end
}
#end
#elif NARROW
fn load$NAME(i: u32) -> $TYPE { return unpack_$DTYPE(word$NAME(i / (32u / ${BITS}u)) >> ((i * ${BITS}u) & 31u)); }
#if WRITTEN
fn store$NAME(i: u32, a: $TYPE) {
  let shift = (i * ${BITS}u) & 31u;
  put$NAME(i / (32u / ${BITS}u), pack_$DTYPE(a) << shift, ~(((1u << ${BITS}u) - 1u) << shift));
}
#end
#else
fn load$NAME(i: u32) -> $TYPE { return unpack_$DTYPE(word$NAME(i)); }
#if WRITTEN
fn store$NAME(i: u32, a: $TYPE) { put$NAME(i, pack_$DTYPE(a), 0u); }
#end
#end
