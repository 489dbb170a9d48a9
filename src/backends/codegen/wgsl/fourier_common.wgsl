fn times(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> { return vec2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

fn times_minus_i(a: vec2<f32>) -> vec2<f32> { return vec2(a.y, -a.x); }

// exp(-2 pi i k / n). The quarter turns are taken off in integers. WGSL's own sine may be wrong in the fourth digit.
fn root_of_unity(k: u32, n: u32) -> vec2<f32> {
  let quarters = u32(f32(k) * (4.0 / f32(n)) + 0.5);
  let x = f32(bitcast<i32>(4u * k - quarters * n)) * (1.5707963267948966 / f32(n));
  let s = x * x;
  let sine = x + x * s * (-1.0 / 6.0 + s * (1.0 / 120.0 + s * (-1.0 / 5040.0 + s * (1.0 / 362880.0))));
  let cosine = 1.0 + s * (-0.5 + s * (1.0 / 24.0 + s * (-1.0 / 720.0 + s * (1.0 / 40320.0 - s * (1.0 / 3628800.0)))));
  let near = select(vec2(cosine, -sine), vec2(-sine, -cosine), (quarters & 1u) != 0u);
  return select(near, -near, (quarters & 2u) != 0u);
}

fn read_source(at: u32) -> vec2<f32> { return bitcast<vec2<f32>>($LOAD($SOURCE / 2u + at)); }

fn write_target(at: u32, value: vec2<f32>) { $STORE($TARGET / 2u + at, bitcast<vec2<u32>>(value)); }
