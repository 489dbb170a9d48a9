alias Complex = vec2<$T>;

fn times(a: Complex, b: Complex) -> Complex { return vec2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

fn times_minus_i(a: Complex) -> Complex { return vec2(a.y, -a.x); }

// exp(-2 pi i k / n). The quarter turns are taken off in integers. WGSL's own sine may be wrong in the fourth digit.
fn root_of_unity(k: u32, n: u32) -> Complex {
  let quarters = u32(f32(k) * (4.0 / f32(n)) + 0.5);
  let x = $T(bitcast<i32>(4u * k - quarters * n)) * (1.5707963267948966 / $T(n));
#if T == f64
  let sine = sine_in_quadrant(x, 0u);
  let cosine = sine_in_quadrant(x, 1u);
#else
  let s = x * x;
  let sine = x + x * s * (-1.0 / 6.0 + s * (1.0 / 120.0 + s * (-1.0 / 5040.0 + s * (1.0 / 362880.0))));
  let cosine = 1.0 + s * (-0.5 + s * (1.0 / 24.0 + s * (-1.0 / 720.0 + s * (1.0 / 40320.0 - s * (1.0 / 3628800.0)))));
#end
  let near = select(vec2(cosine, -sine), vec2(-sine, -cosine), (quarters & 1u) != 0u);
  return select(near, -near, (quarters & 2u) != 0u);
}

#if T == f64
fn as_complex(parts: array<f64, 2>) -> Complex { return vec2(parts[0], parts[1]); }
fn place_of(start: u32, at: u32) -> u32 { return start + 2u * at; }
fn write_target(at: u32, value: Complex) { $STORE(place_of($TARGET, at), value.x, value.y); }
#else
fn as_complex(bits: vec2<u32>) -> Complex { return bitcast<vec2<f32>>(bits); }
fn place_of(start: u32, at: u32) -> u32 { return start / 2u + at; }
fn write_target(at: u32, value: Complex) { $STORE(place_of($TARGET, at), bitcast<vec2<u32>>(value)); }
#end
fn read_source(at: u32) -> Complex { return as_complex($LOAD(place_of($SOURCE, at))); }
