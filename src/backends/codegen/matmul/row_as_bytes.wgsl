// Holds the row of single_row.wgsl for quantized weights. The activations that meet one scale of the weights, at most 32,
// become 16-bit integers with a scale of their own. Each is split into two signed bytes, in the order of the codes.
var<workgroup> kept_row: array<vec4<i32>, $CAPACITY / 8>;
var<workgroup> row_scales: array<f32, $CAPACITY / 32 * $GROUPS_IN_UNIT>;
var<workgroup> row_sums: array<i32, $CAPACITY / 32 * $GROUPS_IN_UNIT>;

// Adding 1.5 * 2^23 leaves it in the mantissa, which is faster than a conversion.
fn nearest_integer(a: f32, factor: f32) -> i32 { return i32(pack_float32(fma(a, factor, 12582912.0f)) - 0x4b400000u); }

fn bytes_of(a: i32, b: i32, c: i32, d: i32) -> i32 { return (a & 255) | ((b & 255) << 8u) | ((c & 255) << 16u) | (d << 24u); }
fn high_bytes_of(a: i32, b: i32, c: i32, d: i32) -> i32 { return bytes_of((a + 128) >> 8u, (b + 128) >> 8u, (c + 128) >> 8u, (d + 128) >> 8u); }

fn keep(at: Index, inside: bool, x0: f32, x1: f32, x2: f32, x3: f32, x4: f32, x5: f32, x6: f32, x7: f32) {
  let pairs = vec4<u32>(pack_${DTYPE}_pair(x0, x1), pack_${DTYPE}_pair(x2, x3), pack_${DTYPE}_pair(x4, x5), pack_${DTYPE}_pair(x6, x7));
// Compared as integers, NaN is the largest, so it reaches the scale and from there the results.
  var top = 0u;
#for i FOUR
  top = max(top, max(pairs[$i] & 0x7fffu, (pairs[$i] >> 16u) & 0x7fffu));
#end
  top = max(top, subgroupShuffleXor(top, 1u));
#if GROUPS_IN_UNIT == 1
  top = max(top, subgroupShuffleXor(top, 2u));
#end
// Two signed bytes hold up to 32,639. The margin is for a compiler that drops the rounding of the elements, but not of `top`.
  let scale = unpack_$DTYPE(top) * (1.0f / 32000.0f);
  let inverse = 1.0f / max(scale, 2e-38f);
#for i FOUR
  let even$i = nearest_integer(unpack_$DTYPE(pairs[$i]), inverse);
  let odd$i = nearest_integer(unpack_$DTYPE(pairs[$i] >> 16u), inverse);
#end
  var sum = (even0 + odd0 + even1 + odd1) + (even2 + odd2 + even3 + odd3);
  sum += subgroupShuffleXor(sum, 1u);
#if GROUPS_IN_UNIT == 1
  sum += subgroupShuffleXor(sum, 2u);
#end
  if (!inside) { return; }
#if BITS == 4
  kept_row[at / 8u] = vec4<i32>(high_bytes_of(even0, even2, odd0, odd2), high_bytes_of(even1, even3, odd1, odd3), bytes_of(even0, even2, odd0, odd2), bytes_of(even1, even3, odd1, odd3));
#else
  kept_row[at / 8u] = vec4<i32>(high_bytes_of(even0, even1, odd0, odd1), high_bytes_of(even2, even3, odd2, odd3), bytes_of(even0, even1, odd0, odd1), bytes_of(even2, even3, odd2, odd3));
#end
  if (at % (32u / ${GROUPS_IN_UNIT}u) == 0u) {
    row_scales[at * ${GROUPS_IN_UNIT}u / 32u] = select(scale, max(scale, 2e-38f), top < 0x1000u);
    row_sums[at * ${GROUPS_IN_UNIT}u / 32u] = sum;
  }
}

// Adds the products of eight activations and as many codes.
fn add_codes(x: vec4<i32>, first: i32, second: i32, sum: i32) -> i32 {
  return dot_bytes(x.y, second, dot_bytes(x.x, first, 0)) * 256 + dot_bytes(x.w, second, dot_bytes(x.z, first, sum));
}
