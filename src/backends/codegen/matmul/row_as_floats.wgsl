// Holds the row of single_row.wgsl for plain weights, in pieces of eight 16-bit floats.
var<workgroup> kept_row: array<vec4<u32>, $CAPACITY / 8>;

fn keep(at: Index, inside: bool, x0: f32, x1: f32, x2: f32, x3: f32, x4: f32, x5: f32, x6: f32, x7: f32) {
  let pairs = vec4<u32>(pack_${DTYPE}_pair(x0, x1), pack_${DTYPE}_pair(x2, x3), pack_${DTYPE}_pair(x4, x5), pack_${DTYPE}_pair(x6, x7));
  if (inside) { kept_row[at / 8u] = pairs; }
}

fn add_pair(x: u32, weights: i32, sum: f32) -> f32 {
  return fma(unpack_$DTYPE(x >> 16u), unpack_$DTYPE(u32(weights) >> 16u), fma(unpack_$DTYPE(x), unpack_$DTYPE(u32(weights)), sum));
}

fn piece_product(x: vec4<u32>, weights: array<i32, 4>) -> f32 {
  return add_pair(x.w, weights[3], add_pair(x.z, weights[2], add_pair(x.y, weights[1], add_pair(x.x, weights[0], 0.0f))));
}
