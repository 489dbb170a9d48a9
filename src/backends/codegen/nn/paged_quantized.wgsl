// Four elements of an 8-bit key or value, from the word of their codes and that of their scale.
fn dequantized(codes: i32, scale: i32) -> vec4<f32> {
  let bits = u32(codes);
  let four = vec4<f32>(f32(unpack_int8(bits)), f32(unpack_int8(bits >> 8u)), f32(unpack_int8(bits >> 16u)), f32(codes >> 24u));
  return four * exp2(f32(scale) * (1.0f / $STEPS.0f));
}
