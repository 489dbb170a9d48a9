// Reads GGUF's formats for LANES neighbouring rows of a tile. Positions are those that 8-bit codes, and a plain scale for
// each group, would have. docs/models/gguf.md has the layouts.
#if HIGH_BITS
fn joined_codes(low: i32, high: i32, word: u32) -> i32 {
  let top = (u32(high) >> (word * ${HIGH_BITS}u % 8u)) & (0x01010101u * ${HIGH_MASK}u);
  return i32(((u32(low) >> (word % 2u * 4u)) & 0x0f0f0f0fu) | (top << 4u));
}

fn codes_at(at: Index) -> $INTEGERS {
  let word = u32(at / 16u % 8u);
  let first = $CODES + at / 128u * (64u + ${HIGH_BITS}u * 16u) + at % 16u;
  let low = $LOAD_CODES(first + word / 2u * 16u);
  let high = $LOAD_CODES(first + 64u + word * ${HIGH_BITS}u / 8u * 16u);
  return vec4<i32>(joined_codes(low$L0, high$L0, word), joined_codes(low$L1, high$L1, word), joined_codes(low$L2, high$L2, word), joined_codes(low$L3, high$L3, word))$PICK;
}
#end

#if PACKS_SCALES
// Without subnormal floats on the way, which a GPU may flush to zero.
fn half_in(word: i32, shift: u32) -> f32 {
  let bits = u32(word) >> shift;
  let exponent = (bits >> 10u) & 31u;
  let unit = from_bits(((max(exponent, 1u) + 102u) << 23u) | ((bits & 0x8000u) << 16u));
  return f32((bits & 1023u) | (min(exponent, 1u) << 10u)) * unit;
}

fn byte_in(word: i32, byte: u32) -> f32 { return f32(i32(u32(word) << (24u - byte % 4u * 8u)) >> 24u); }

// The scales if `kind` is 0, and the offsets if it is 1.
fn factors_at(at: Index, kind: u32) -> $FLOATS {
#if GROUPS_IN_BLOCK
  let first = $SCALES + at / (${GROUPS_IN_BLOCK}u * 16u) * 80u + at % 16u;
  let byte = u32(at / 16u % ${GROUPS_IN_BLOCK}u) + kind * 8u;
  let halves = $LOAD_SCALES(first);
  let bytes = $LOAD_SCALES(first + 16u + byte / 4u * 16u);
  let factors = vec4<f32>(byte_in(bytes$L0, byte), byte_in(bytes$L1, byte), byte_in(bytes$L2, byte), byte_in(bytes$L3, byte));
#else
  let halves = $LOAD_SCALES($SCALES + at);
  let factors = vec4<f32>(1.0f);
#end
  let shift = kind * 16u;
  return vec4<f32>(half_in(halves$L0, shift) * factors.x, half_in(halves$L1, shift) * factors.y, half_in(halves$L2, shift) * factors.z, half_in(halves$L3, shift) * factors.w)$PICK;
}

fn scales_at(at: Index) -> $FLOATS { return factors_at(at, 0u); }
fn offsets_at(at: Index) -> $FLOATS { return factors_at(at, 1u); }
#end
