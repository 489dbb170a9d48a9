// Conversions between the wide types, and to and from the bits that each dtype is stored as.

fn i64_from_words(low: u32, high: u32) -> vec2<u32> { return vec2(low, high); }
fn i64_from_position(at: u32) -> vec2<u32> { return vec2(at, 0u); }
fn position_from_i64(a: vec2<u32>) -> u32 { return a.x; }
fn f32_from_i32(a: i32) -> f32 { return f32(a); }
fn i32_from_f32(a: f32) -> i32 { return i32(a); }
fn i32_from_i64(a: vec2<u32>) -> i32 { return bitcast<i32>(a.x); }
fn i64_from_i32(a: i32) -> vec2<u32> { return bitcast<vec2<u32>>(vec2(a, a >> 31u)); }

// Keeps the top 32 bits and a sticky bit, so that the result is rounded once.
fn f32_from_i64(a: vec2<u32>) -> f32 {
  let size = abs_i64(a);
  let spare = countLeadingZeros(size.y);
  let top = shift_left_i64(size, vec2(spare, 0u));
  let result = f32(top.y | u32(top.x != 0u)) * from_bits((159u - spare) << 23u);
  return select(result, -result, is_negative(a));
}

fn i64_from_f32(a: f32) -> vec2<u32> {
  let bits = magnitude_bits(a);
  let shifted = shift_left_i64(vec2((bits & 0x7fffffu) | 0x800000u, 0u), vec2((bits >> 23u) - 150u, 0u));
  let size = select(shifted, vec2(u32(abs(a)), 0u), bits < 0x4b000000u);
  return select(size, negative_i64(size), has_sign(a));
}

// pack2x16float leaves the rounding and overflow to the driver. This rounds to nearest even.
fn pack_float16(a: f32) -> u32 {
  let bits = magnitude_bits(a);
  let normal = min((bits + 0xfffu + ((bits >> 13u) & 1u) - 0x38000000u) >> 13u, 0x7c00u);
  let size = select(normal, u32(round(abs(a) * 16777216.0)), bits < 0x38800000u);
  return select(size, 0x7e00u, is_nan(a)) | ((bitcast<u32>(a) >> 16u) & 0x8000u);
}

fn unpack_float16(bits: u32) -> f32 {
  let size = bits & 0x7fffu;
  let normal = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);
  return from_bits(select(normal, bitcast<u32>(f32(size) * 5.9604644775390625e-8), size < 0x400u) | ((bits & 0x8000u) << 16u));
}

fn pack_bfloat16(a: f32) -> u32 {
  let bits = bitcast<u32>(a);
  return select((bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u, 0x7fc0u, is_nan(a));
}

fn unpack_bfloat16(bits: u32) -> f32 { return from_bits(bits << 16u); }
fn pack_uint8(a: i32) -> u32 { return bitcast<u32>(a) & 0xffu; }
fn unpack_uint8(bits: u32) -> i32 { return i32(bits & 0xffu); }
fn pack_bool(a: i32) -> u32 { return u32(a); }
fn unpack_bool(bits: u32) -> i32 { return i32((bits & 0xffu) != 0u); }
fn pack_float32(a: f32) -> u32 { return bitcast<u32>(a); }
fn unpack_float32(bits: u32) -> f32 { return bitcast<f32>(bits); }
fn pack_int32(a: i32) -> u32 { return bitcast<u32>(a); }
fn unpack_int32(bits: u32) -> i32 { return bitcast<i32>(bits); }
fn pack_int64(a: vec2<u32>) -> vec2<u32> { return a; }
fn unpack_int64(bits: vec2<u32>) -> vec2<u32> { return bits; }
