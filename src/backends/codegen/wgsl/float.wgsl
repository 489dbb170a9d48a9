// The float32 primitives. A WGSL compiler may assume that NaN and infinity never occur, so they are made and tested by
// their bits. Truth values are i32. A kernel gets only the functions that it names.

fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }
fn magnitude_bits(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }
fn is_nan(x: f32) -> bool { return magnitude_bits(x) > 0x7f800000u; }
fn is_finite(x: f32) -> bool { return magnitude_bits(x) < 0x7f800000u; }
fn is_zero(x: f32) -> bool { return magnitude_bits(x) == 0u; }
fn has_sign(x: f32) -> bool { return bitcast<i32>(x) < 0i; }
fn is_ordered(a: f32, b: f32) -> bool { return max(magnitude_bits(a), magnitude_bits(b)) <= 0x7f800000u; }
// The compiler does not know that `zero` is 0, so it cannot do algebra on where `x` comes from.
fn hidden_f32(x: f32, zero: u32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ zero); }
fn quiet_nan() -> f32 { return from_bits(0x7fc00000u); }
fn infinity() -> f32 { return from_bits(0x7f800000u); }

fn add_f32(a: f32, b: f32) -> f32 { return a + b; }
fn subtract_f32(a: f32, b: f32) -> f32 { return a - b; }
fn multiply_f32(a: f32, b: f32) -> f32 { return a * b; }
fn negative_f32(a: f32) -> f32 { return -a; }
fn abs_f32(a: f32) -> f32 { return abs(a); }
fn floor_f32(a: f32) -> f32 { return floor(a); }
fn ceil_f32(a: f32) -> f32 { return ceil(a); }
fn round_f32(a: f32) -> f32 { return round(a); }
fn trunc_f32(a: f32) -> f32 { return trunc(a); }
fn copysign_f32(a: f32, b: f32) -> f32 { return from_bits(magnitude_bits(a) | (bitcast<u32>(b) & 0x80000000u)); }
fn sign_f32(a: f32) -> f32 { return select(copysign_f32(1.0, a), from_bits(magnitude_bits(a)), is_zero(a) | is_nan(a)); }
fn equal_f32(a: f32, b: f32) -> i32 { return i32((a == b) & is_ordered(a, b)); }
fn not_equal_f32(a: f32, b: f32) -> i32 { return 1i - equal_f32(a, b); }
fn less_f32(a: f32, b: f32) -> i32 { return i32((a < b) & is_ordered(a, b)); }
fn less_equal_f32(a: f32, b: f32) -> i32 { return i32((a <= b) & is_ordered(a, b)); }
fn where_f32(c: i32, a: f32, b: f32) -> f32 { return select(b, a, c != 0i); }
fn maximum_f32(a: f32, b: f32) -> f32 { return select(quiet_nan(), max(a, b), is_ordered(a, b)); }
fn minimum_f32(a: f32, b: f32) -> f32 { return select(quiet_nan(), min(a, b), is_ordered(a, b)); }

// GPUs divide by way of a reciprocal. One correction makes exact quotients come out exact, and a divisor whose
// reciprocal would be subnormal is scaled down first.
fn divide_f32(a: f32, b: f32) -> f32 {
  let scale = select(1.0, 0.25, magnitude_bits(b) > 0x7e000000u);
  let inverse = 1.0 / (b * scale);
  let rough = a * scale * inverse;
  let rest = fma(-rough, b * scale, a * scale);
  return select(rough, fma(rest, inverse, rough), is_finite(rest) & !is_zero(rough));
}

fn sqrt_f32(a: f32) -> f32 {
  let rough = sqrt(a);
  let refined = fma(fma(-rough, rough, a), 0.5 / rough, rough);
  return select(select(rough, refined, is_finite(refined)), quiet_nan(), is_nan(a) | (has_sign(a) & !is_zero(a)));
}

// The exact remainder with the sign of `a`, by long division of the mantissas.
fn truncated_remainder(a: f32, b: f32) -> f32 {
  let x = magnitude_bits(a);
  let y = magnitude_bits(b);
  if (!is_finite(a) | is_nan(b) | (y == 0u)) { return quiet_nan(); }
  if (x < y) { return a; }
  let divisor = (y & 0x7fffffu) | select(0u, 0x800000u, y >= 0x800000u);
  let exponent = max(y >> 23u, 1u);
  var rest = ((x & 0x7fffffu) | select(0u, 0x800000u, x >= 0x800000u)) % divisor;
  for (var gap = max(x >> 23u, 1u) - exponent; gap > 0u; gap -= min(gap, 8u)) {
    rest = (rest << min(gap, 8u)) % divisor;
  }
  return copysign_f32(f32(rest) * from_bits(0x34000000u) * from_bits(exponent << 23u), a);
}

fn remainder_f32(a: f32, b: f32) -> f32 {
  let rest = truncated_remainder(a, b);
  if (is_zero(rest)) { return copysign_f32(rest, b); }
  return select(rest, rest + b, has_sign(rest) != has_sign(b));
}

fn floor_divide_f32(a: f32, b: f32) -> f32 {
  if (is_zero(b)) { return divide_f32(a, b); }
  let rest = truncated_remainder(a, b);
  let quotient = round(divide_f32(a - rest, b)) - f32(!is_zero(rest) & (has_sign(rest) != has_sign(b)));
  return from_bits(magnitude_bits(quotient) | ((bitcast<u32>(a) ^ bitcast<u32>(b)) & 0x80000000u));
}

fn exp_f32(a: f32) -> f32 { return select(exp(a), a, is_nan(a)); }

fn expm1_f32(a: f32) -> f32 {
  let high = 1.0 / 120.0 + a * (1.0 / 720.0 + a * (1.0 / 5040.0 + a * (1.0 / 40320.0)));
  let series = a * (1.0 + a * (0.5 + a * (1.0 / 6.0 + a * (1.0 / 24.0 + a * high))));
  return select(exp_f32(a) - 1.0, series, magnitude_bits(a) < 0x3f000000u);
}

// log(1 + f) for f in about [-0.3, 0.42]. The built-in has only an absolute error bound there.
fn log_near_one(f: f32) -> f32 {
  let s = f / (2.0 + f);
  let z = s * s;
  return f - s * (f - z * (2.0 / 3.0 + z * (2.0 / 5.0 + z * (2.0 / 7.0 + z * (2.0 / 9.0)))));
}

// The exponent of a positive number, and the logarithm of its mantissa in [sqrt(1/2), sqrt(2)).
fn log_parts(a: f32) -> vec2<f32> {
  let subnormal = magnitude_bits(a) < 0x800000u;
  let bits = select(bitcast<i32>(a), bitcast<i32>(f32(magnitude_bits(a))), subnormal);
  let exponent = (bits - 0x3f3504f3i) >> 23u;
  let mantissa = bitcast<f32>(bits - (exponent << 23u));
  return vec2(f32(exponent - select(0i, 149i, subnormal)), log_near_one(mantissa - 1.0));
}

fn log_special_cases(a: f32, result: f32) -> f32 {
  return select(select(select(a, result, is_finite(a)), quiet_nan(), has_sign(a)), from_bits(0xff800000u), is_zero(a));
}

fn log_f32(a: f32) -> f32 {
  let parts = log_parts(a);
  return log_special_cases(a, fma(parts.x, 0.69314718056, parts.y));
}

fn log2_f32(a: f32) -> f32 {
  let parts = log_parts(a);
  return log_special_cases(a, fma(parts.y, 1.44269504089, parts.x));
}

fn log1p_f32(a: f32) -> f32 { return select(log_f32(1.0 + a), log_near_one(a), magnitude_bits(a) < 0x3e980000u); }

// The built-in gives NaN for any negative base.
fn pow_f32(a: f32, b: f32) -> f32 {
  if (is_zero(b) | (bitcast<u32>(a) == 0x3f800000u)) { return 1.0; }
  if (!is_ordered(a, b)) { return quiet_nan(); }
  let whole = trunc(b) == b;
  if (has_sign(a) & is_finite(a) & !is_zero(a) & !whole) { return quiet_nan(); }
  var size = 1.0;
  if (whole & (abs(b) <= 64.0)) {
    var base = abs(a);
    for (var rest = u32(abs(b)); rest != 0u; rest >>= 1u) {
      size = select(size, size * base, (rest & 1u) != 0u);
      base *= base;
    }
    size = select(size, divide_f32(1.0, size), has_sign(b));
  } else if (magnitude_bits(a) != 0x3f800000u) {
    size = exp2(b * log2_f32(abs(a)));
  }
  return select(size, copysign_f32(size, a), whole & (trunc(b * 0.5) != b * 0.5));
}

// Some drivers overflow inside the built-in.
fn tanh_f32(a: f32) -> f32 {
  let z = a * a;
  let near = a * (1.0 + z * (-0.333332783 + z * (0.133313289 + z * (-0.053729227 + z * (0.0206019992 - z * 0.00566078047)))));
  let far = copysign_f32(1.0 - 2.0 / (exp(2.0 * min(abs(a), 20.0)) + 1.0), a);
  return select(far, near, (magnitude_bits(a) < 0x3f210000u) | is_nan(a));
}

fn erf_f32(a: f32) -> f32 {
  let z = a * a;
  let near_high = -0.0268544446 + z * (0.00518953534 + z * (-0.000802084128 + z * 7.88911954e-05));
  let near = a * (1.12837917 + z * (-0.376126271 + z * (0.112836002 + z * near_high)));
  let x = min(abs(a), 4.0);
  let far_high = -0.103037436 + x * (0.0218053512 + x * (-0.00293961574 + x * 0.000185574893));
  let far = 1.0 - exp(-0.000353708929 + x * (-1.12704008 + x * (-0.638225602 + x * far_high)));
  return select(copysign_f32(far, a), near, (magnitude_bits(a) < 0x3f800000u) | is_nan(a));
}

// 32 bits of the fraction of 2 / pi, from `position` bits after a leading zero word.
fn two_over_pi(position: u32) -> u32 {
  var words = array(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu);
  let shift = position & 31u;
  return (words[position >> 5u] << shift) | ((words[(position >> 5u) + 1u] >> 1u) >> (31u - shift));
}

// sin(|a| + turns * pi / 2). The argument is reduced in integers, exactly at any size; the built-in holds only near 0.
fn shifted_sine(a: f32, turns: u32) -> f32 {
  if (!is_finite(a)) { return quiet_nan(); }
  let bits = magnitude_bits(a);
  var r = abs(a);
  var quadrant = turns;
  if (bits > 0x3f490fdbu) {
    let mantissa = (bits & 0x7fffffu) | 0x800000u;
    let position = (bits >> 23u) - 120u;
    let low = vec2(wide_product(mantissa, two_over_pi(position + 64u)).y, mantissa * two_over_pi(position));
    let phase = add_i64(wide_product(mantissa, two_over_pi(position + 32u)), low);
    quadrant += (phase.y + 0x20000000u) >> 30u;
    r = f32_from_i64(shift_left_i64(phase, vec2(2u, 0u))) * 8.515303950216386e-20;
  }
  let z = r * r;
  let sine = r + r * z * (-1.0 / 6.0 + z * (1.0 / 120.0 + z * (-1.0 / 5040.0 + z * (1.0 / 362880.0))));
  let cosine = 1.0 + z * (-0.5 + z * (1.0 / 24.0 + z * (-1.0 / 720.0 + z * (1.0 / 40320.0))));
  return from_bits(bitcast<u32>(select(sine, cosine, (quadrant & 1u) != 0u)) ^ ((quadrant & 2u) << 30u));
}

fn sin_f32(a: f32) -> f32 { return from_bits(bitcast<u32>(shifted_sine(a, 0u)) ^ (bitcast<u32>(a) & 0x80000000u)); }
fn cos_f32(a: f32) -> f32 { return shifted_sine(a, 1u); }

fn atan2_f32(y: f32, x: f32) -> f32 {
  if (!is_ordered(x, y)) { return quiet_nan(); }
  let small = min(magnitude_bits(x), magnitude_bits(y));
  let large = max(magnitude_bits(x), magnitude_bits(y));
  let t = select(divide_f32(from_bits(small), from_bits(large)), f32(large != 0u), small == large);
  let z = t * t;
  let high = -0.0758055328 + z * (0.0435532403 + z * (-0.0165809973 + z * 0.00297454319));
  var angle = t + t * z * (-0.33333167 + z * (0.199941369 + z * (-0.142142063 + z * (0.106789289 + z * high))));
  angle = select(angle, 1.57079632679 - angle, magnitude_bits(y) > magnitude_bits(x));
  return copysign_f32(select(angle, 3.14159265359 - angle, has_sign(x)), y);
}
