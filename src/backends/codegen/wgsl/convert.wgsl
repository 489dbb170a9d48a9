// Conversions between the wide types, and to and from the bits that each dtype is stored as.

fn i64_from_words(low: u32, high: u32) -> vec2<u32> { return vec2(low, high); }
fn i64_from_position(at: u32) -> vec2<u32> { return vec2(at, 0u); }
fn position_from_i64(a: vec2<u32>) -> u32 { return a.x; }
fn f32_from_i32(a: i32) -> f32 { return f32(a); }
fn i32_from_f32(a: f32) -> i32 { return i32(a); }
fn i32_from_i64(a: vec2<u32>) -> i32 { return bitcast<i32>(a.x); }
fn i64_from_i32(a: i32) -> vec2<u32> { return bitcast<vec2<u32>>(vec2(a, a >> 31u)); }

fn u64_from_words(low: u32, high: u32) -> vec2<u32> { return vec2(low, high); }
fn u64_from_i32(a: i32) -> vec2<u32> { return i64_from_i32(a); }
fn u64_from_i64(a: vec2<u32>) -> vec2<u32> { return a; }
fn u64_from_f32(a: f32) -> vec2<u32> { return i64_from_f32(a); }
fn i32_from_u64(a: vec2<u32>) -> i32 { return i32_from_i64(a); }
fn i64_from_u64(a: vec2<u32>) -> vec2<u32> { return a; }

// Keeps the top 31 bits and a sticky bit, so that the result is rounded once. SwiftShader rounds a 32nd twice.
fn f32_from_u64(a: vec2<u32>) -> f32 {
  let spare = countLeadingZeros(a.y);
  let top = shift_left_i64(a, vec2(spare, 0u));
  let halves = top.y >> 31u;
  return f32(i32((top.y >> halves) | (top.y & halves) | u32(top.x != 0u))) * from_bits((159u - spare + halves) << 23u);
}

fn f32_from_i64(a: vec2<u32>) -> f32 {
  let size = f32_from_u64(abs_i64(a));
  return select(size, -size, is_negative(a));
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

fn pack_float16_pair(low: f32, high: f32) -> u32 { return pack_float16(low) | (pack_float16(high) << 16u); }
fn pack_bfloat16_pair(low: f32, high: f32) -> u32 { return pack_bfloat16(low) | (pack_bfloat16(high) << 16u); }

// Rounds to nearest even, and stops at the pattern `top`.
fn pack_float8(a: f32, mantissa_bits: u32, bias: u32, top: u32) -> u32 {
  let bits = magnitude_bits(a);
  let shift = 23u - mantissa_bits;
  let normal = min((bits + (1u << (shift - 1u)) - 1u + ((bits >> shift) & 1u) - ((127u - bias) << 23u)) >> shift, top);
  let size = select(normal, u32(round(abs(a) * f32(1u << (bias - 1u + mantissa_bits)))), bits < ((128u - bias) << 23u));
  return select(size, 0x7fu, is_nan(a)) | ((bitcast<u32>(a) >> 24u) & 0x80u);
}

fn unpack_float8_e4m3fn(bits: u32) -> f32 {
  let size = bits & 0x7fu;
  let number = select((size << 20u) + 0x3c000000u, bitcast<u32>(f32(size) * 0.001953125), size < 8u);
  return from_bits(select(number, 0x7fc00000u, size == 0x7fu) | ((bits & 0x80u) << 24u));
}

fn pack_float8_e4m3fn(a: f32) -> u32 { return pack_float8(a, 3u, 7u, 0x7eu); }
fn pack_float8_e5m2(a: f32) -> u32 { return pack_float8(a, 2u, 15u, 0x7cu); }
fn unpack_float8_e5m2(bits: u32) -> f32 { return unpack_float16(bits << 8u); }
fn pack_uint8(a: i32) -> u32 { return bitcast<u32>(a) & 0xffu; }
fn unpack_uint8(bits: u32) -> i32 { return i32(bits & 0xffu); }
fn pack_int8(a: i32) -> u32 { return pack_uint8(a); }
fn unpack_int8(bits: u32) -> i32 { return bitcast<i32>(bits << 24u) >> 24u; }
fn pack_uint16(a: i32) -> u32 { return bitcast<u32>(a) & 0xffffu; }
fn unpack_uint16(bits: u32) -> i32 { return i32(bits & 0xffffu); }
fn pack_int16(a: i32) -> u32 { return pack_uint16(a); }
fn unpack_int16(bits: u32) -> i32 { return bitcast<i32>(bits << 16u) >> 16u; }
fn pack_uint32(a: vec2<u32>) -> u32 { return a.x; }
fn unpack_uint32(bits: u32) -> vec2<u32> { return vec2(bits, 0u); }
fn pack_uint64(a: vec2<u32>) -> vec2<u32> { return a; }
fn unpack_uint64(bits: vec2<u32>) -> vec2<u32> { return bits; }
fn pack_bool(a: i32) -> u32 { return u32(a); }
fn unpack_bool(bits: u32) -> i32 { return i32((bits & 0xffu) != 0u); }
fn pack_float32(a: f32) -> u32 { return bitcast<u32>(a); }
fn unpack_float32(bits: u32) -> f32 { return bitcast<f32>(bits); }
fn pack_int32(a: i32) -> u32 { return bitcast<u32>(a); }
fn unpack_int32(bits: u32) -> i32 { return bitcast<i32>(bits); }
fn pack_int64(a: vec2<u32>) -> vec2<u32> { return a; }
fn unpack_int64(bits: vec2<u32>) -> vec2<u32> { return bits; }
