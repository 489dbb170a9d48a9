// Reads keys and values of 8 bits, as kernel/quantized_cache.hpp lays them out.
fn code_at(codes: i32, i: u32) -> f32 { return f32(i32(u32(codes) << (24u - 8u * i)) >> 24u); }

fn scale_of(word: i32) -> f32 { return exp2(f32(word) * (1.0f / $STEPS.0f)); }

// Four elements of one key or value.
fn dequantized(codes: i32, scale: i32) -> vec4<f32> {
  return vec4<f32>(code_at(codes, 0u), code_at(codes, 1u), code_at(codes, 2u), code_at(codes, 3u)) * scale_of(scale);
}

// One element of four keys.
fn codes_at(codes: array<i32, 4>, i: u32) -> vec4<f32> {
  return vec4<f32>(code_at(codes[0], i), code_at(codes[1], i), code_at(codes[2], i), code_at(codes[3], i));
}

fn scales_of(words: array<i32, 4>) -> vec4<f32> {
  return vec4<f32>(scale_of(words[0]), scale_of(words[1]), scale_of(words[2]), scale_of(words[3]));
}
