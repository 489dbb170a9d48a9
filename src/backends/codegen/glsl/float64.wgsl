// The float64 primitives, for Vulkan. Its shaders have only arithmetic and square roots in 64 bits, so the rest is
// series. As in float.wgsl, NaN and infinity are made and tested by their bits.

fn f64_from_words(low: u32, high: u32) -> f64 { return bitcast<f64>(vec2(low, high)); }
fn pack_float64(a: f64) -> vec2<u32> { return bitcast<vec2<u32>>(a); }
fn unpack_float64(bits: vec2<u32>) -> f64 { return bitcast<f64>(bits); }
fn hidden_f64(a: f64, zero: u32) -> f64 { return unpack_float64(pack_float64(a) ^ vec2(0u, zero)); }
fn magnitude_words(a: f64) -> vec2<u32> { return pack_float64(a) & vec2(0xffffffffu, 0x7fffffffu); }
fn exponent_field(a: f64) -> i32 { return i32(magnitude_words(a).y >> 20u); }
fn is_nan_f64(a: f64) -> bool { return is_below(vec2(0u, 0x7ff00000u), magnitude_words(a)); }
fn is_finite_f64(a: f64) -> bool { return exponent_field(a) < 0x7ff; }
fn is_zero_f64(a: f64) -> bool { return all(magnitude_words(a) == vec2(0u)); }
fn has_sign_f64(a: f64) -> bool { return pack_float64(a).y >= 0x80000000u; }
fn is_ordered_f64(a: f64, b: f64) -> bool { return !is_nan_f64(a) & !is_nan_f64(b); }
fn nan_f64() -> f64 { return f64_from_words(0u, 0x7ff80000u); }
fn infinity_f64() -> f64 { return f64_from_words(0u, 0x7ff00000u); }
fn power_of_two(n: i32) -> f64 { return f64_from_words(0u, u32(n + 1023) << 20u); }
// In two steps, so that the result may overflow or be subnormal.
fn scaled_f64(a: f64, n: i32) -> f64 { return exact_product(exact_product(a, power_of_two(n >> 1u)), power_of_two(n - (n >> 1u))); }

// The compiler may neither contract nor regroup these.
@glsl fn exact_sum(a: f64, b: f64) -> f64 { precise double rounded = a + b; return rounded; }
@glsl fn exact_product(a: f64, b: f64) -> f64 { precise double rounded = a * b; return rounded; }

// A product, and what its rounding left out. Vulkan's fma may round twice, so the factors are split in halves.
fn two_product(a: f64, b: f64) -> vec2<f64> {
  let high = vec2(upper_half(a), upper_half(b));
  let low = vec2(exact_sum(a, -high.x), exact_sum(b, -high.y));
  let product = exact_product(a, b);
  let most = exact_sum(exact_sum(exact_product(high.x, high.y), -product), exact_product(high.x, low.y));
  return vec2(product, exact_sum(exact_sum(most, exact_product(low.x, high.y)), exact_product(low.x, low.y)));
}
fn upper_half(a: f64) -> f64 { return unpack_float64(pack_float64(a) & vec2(0xf8000000u, 0xffffffffu)); }

// Likewise for a sum whose first term is the larger, or zero.
fn two_sum(a: f64, b: f64) -> vec2<f64> {
  let sum = exact_sum(a, b);
  return vec2(sum, exact_sum(b, -exact_sum(sum, -a)));
}

fn f64_from_f32(a: f32) -> f64 { return f64(a); }
fn f32_from_f64(a: f64) -> f32 { return f32(a); }
fn f64_from_i32(a: i32) -> f64 { return f64(a); }
fn i32_from_f64(a: f64) -> i32 { return i32(clamp(a, -2147483648.0, 2147483647.0)); }
fn f64_from_u64(a: vec2<u32>) -> f64 { return f64(a.y) * 4294967296.0 + f64(a.x); }
fn f64_from_i64(a: vec2<u32>) -> f64 { return f64(i32(a.y)) * 4294967296.0 + f64(a.x); }
fn u64_from_f64(a: f64) -> vec2<u32> { return i64_from_f64(a); }

fn i64_from_f64(a: f64) -> vec2<u32> {
  let high = floor(abs(a) * 0x1p-32);
  let size = vec2(u32(abs(a) - high * 4294967296.0), u32(high));
  return select(size, negative_i64(size), has_sign_f64(a));
}

fn add_f64(a: f64, b: f64) -> f64 { return a + b; }
fn subtract_f64(a: f64, b: f64) -> f64 { return a - b; }
fn multiply_f64(a: f64, b: f64) -> f64 { return a * b; }
@glsl fn divide_f64(a: f64, b: f64) -> f64 { precise double rounded = a / b; return rounded; }
fn negative_f64(a: f64) -> f64 { return -a; }
fn abs_f64(a: f64) -> f64 { return abs(a); }
fn floor_f64(a: f64) -> f64 { return floor(a); }
fn ceil_f64(a: f64) -> f64 { return ceil(a); }
fn round_f64(a: f64) -> f64 { return round(a); }
fn trunc_f64(a: f64) -> f64 { return trunc(a); }
fn copysign_f64(a: f64, b: f64) -> f64 { return unpack_float64(magnitude_words(a) | (pack_float64(b) & vec2(0u, 0x80000000u))); }
fn sign_f64(a: f64) -> f64 { return select(copysign_f64(1.0, a), unpack_float64(magnitude_words(a)), is_zero_f64(a) | is_nan_f64(a)); }
fn equal_f64(a: f64, b: f64) -> i32 { return i32((a == b) & is_ordered_f64(a, b)); }
fn not_equal_f64(a: f64, b: f64) -> i32 { return 1i - equal_f64(a, b); }
fn less_f64(a: f64, b: f64) -> i32 { return i32((a < b) & is_ordered_f64(a, b)); }
fn less_equal_f64(a: f64, b: f64) -> i32 { return i32((a <= b) & is_ordered_f64(a, b)); }
fn where_f64(c: i32, a: f64, b: f64) -> f64 { return select(b, a, c != 0i); }
fn maximum_f64(a: f64, b: f64) -> f64 { return select(nan_f64(), max(a, b), is_ordered_f64(a, b)); }
fn minimum_f64(a: f64, b: f64) -> f64 { return select(nan_f64(), min(a, b), is_ordered_f64(a, b)); }
fn sqrt_f64(a: f64) -> f64 { return select(sqrt(a), nan_f64(), is_nan_f64(a) | (has_sign_f64(a) & !is_zero_f64(a))); }

fn mantissa_of(a: f64) -> u64 {
  return joined_words(pack_float64(a) & vec2(0xffffffffu, 0xfffffu) | vec2(0u, select(0u, 0x100000u, exponent_field(a) > 0)));
}

// The exact remainder with the sign of `a`, by long division of the mantissas.
fn truncated_remainder_f64(a: f64, b: f64) -> f64 {
  if (!is_finite_f64(a) | is_nan_f64(b) | is_zero_f64(b)) { return nan_f64(); }
  if (is_below(magnitude_words(a), magnitude_words(b))) { return a; }
  let exponent = max(exponent_field(b), 1);
  var rest = mantissa_of(a) % mantissa_of(b);
  for (var gap = u32(max(exponent_field(a), 1) - exponent); gap > 0u; gap -= min(gap, 11u)) {
    rest = (rest << min(gap, 11u)) % mantissa_of(b);
  }
  return copysign_f64(scaled_f64(f64_from_u64(split_words(rest)), exponent - 1075), a);
}

fn remainder_f64(a: f64, b: f64) -> f64 {
  let rest = truncated_remainder_f64(a, b);
  if (is_zero_f64(rest)) { return copysign_f64(rest, b); }
  return select(rest, rest + b, has_sign_f64(rest) != has_sign_f64(b));
}

fn floor_divide_f64(a: f64, b: f64) -> f64 {
  if (is_zero_f64(b)) { return divide_f64(a, b); }
  let rest = truncated_remainder_f64(a, b);
  let whole = round(divide_f64(a - rest, b)) - f64(!is_zero_f64(rest) & (has_sign_f64(rest) != has_sign_f64(b)));
  return copysign_f64(whole, unpack_float64(pack_float64(a) ^ pack_float64(b)));
}

// The first part has 32 bits, so its product with an exponent is exact.
const ln2_high = 6.93147180369123816490e-01;
const ln2_low = 1.90821492927058770002e-10;

// exp(r) - 1 for r up to ln(2) / 2 in size.
fn expm1_near_zero(r: f64) -> f64 {
  var sum = f64(1.0);
  @unroll for (var n = 14; n > 2; n--) { sum = 1.0 + sum * (r * (1.0 / f64(n))); }
  return r + 0.5 * r * r * sum;
}

// exp(high + low), where `low` is far smaller.
fn exp_of_sum(high: f64, low: f64) -> f64 {
  let x = clamp(high, -760.0, 720.0);
  let n = round(x * 1.4426950408889634);
  let r = exact_sum(exact_sum(x, -exact_product(n, ln2_high)), low - n * ln2_low);
  return scaled_f64(1.0 + expm1_near_zero(r), i32(n));
}

fn exp_f64(a: f64) -> f64 { return select(exp_of_sum(a, 0.0), a, is_nan_f64(a)); }

fn expm1_f64(a: f64) -> f64 {
  if (is_zero_f64(a)) { return a; }
  return select(exp_f64(a) - 1.0, expm1_near_zero(a), less_f64(abs(a), 0.35) != 0);
}

// log(1 + f) for f in about [-0.3, 0.42], as a sum of two. It is 2 atanh(s) with s = f / (2 + f).
fn log_near_one_f64(f: f64) -> vec2<f64> {
  let divisor = two_sum(2.0, f);
  let s = f / divisor.x;
  let back = two_product(s, divisor.x);
  let rest = (exact_sum(exact_sum(f, -back.x), -back.y) - s * divisor.y) / divisor.x;
  var sum = f64(0.0);
  @unroll for (var n = 25; n > 1; n -= 2) { sum = (sum + 1.0 / f64(n)) * (s * s); }
  return two_sum(2.0 * s, 2.0 * (s * sum + rest * (1.0 + s * s)));
}

// The logarithm of a positive number's mantissa in [sqrt(1/2), sqrt(2)) as a sum of two, and then its exponent.
fn log_parts_f64(a: f64) -> vec3<f64> {
  let is_subnormal = exponent_field(a) == 0;
  let bits = pack_float64(select(a, f64_from_u64(magnitude_words(a)), is_subnormal));
  let exponent = (i32(bits.y) - 0x3fe6a09e) >> 20u;
  let mantissa = f64_from_words(bits.x, bits.y - (u32(exponent) << 20u));
  return vec3(log_near_one_f64(exact_sum(mantissa, -1.0)), f64(exponent - select(0, 1074, is_subnormal)));
}

fn log_as_sum(a: f64) -> vec2<f64> {
  let parts = log_parts_f64(a);
  let most = two_sum(exact_product(parts.z, ln2_high), parts.x);
  return two_sum(most.x, most.y + (parts.y + parts.z * ln2_low));
}

fn log_special_cases_f64(a: f64, result: f64) -> f64 {
  if (is_zero_f64(a)) { return f64_from_words(0u, 0xfff00000u); }
  return select(select(a, result, is_finite_f64(a)), nan_f64(), has_sign_f64(a));
}

fn log_f64(a: f64) -> f64 { return log_special_cases_f64(a, log_as_sum(a).x); }

fn log2_f64(a: f64) -> f64 {
  let parts = log_parts_f64(a);
  return log_special_cases_f64(a, parts.x * 1.4426950408889634 + parts.z);
}

fn log1p_f64(a: f64) -> f64 {
  if (exponent_field(a) < 1023 - 60) { return a; }
  return select(log_f64(1.0 + a), log_near_one_f64(a).x, less_f64(abs(a), 0.29) != 0);
}

fn pow_f64(a: f64, b: f64) -> f64 {
  if (is_zero_f64(b) | (equal_f64(a, 1.0) != 0)) { return 1.0; }
  if (!is_ordered_f64(a, b)) { return nan_f64(); }
  let whole = trunc(b) == b;
  let is_ordinary = is_finite_f64(a) & !is_zero_f64(a);
  if (has_sign_f64(a) & is_ordinary & !whole) { return nan_f64(); }
  var size = select(f64(0.0), infinity_f64(), is_zero_f64(a) == has_sign_f64(b));
  if (is_ordinary & whole & (abs(b) <= 64.0) & (abs(exponent_field(a) - 1023) < 15)) {
    // Powers of small whole numbers come out exact.
    size = 1.0;
    var base = abs(a);
    for (var rest = u32(abs(b)); rest != 0u; rest >>= 1u) {
      size = select(size, size * base, (rest & 1u) != 0u);
      base *= base;
    }
    size = select(size, divide_f64(1.0, size), has_sign_f64(b));
  } else if (is_ordinary) {
    let power = clamp(b, -1e20, 1e20);
    let logarithm = log_as_sum(abs(a));
    let product = two_product(power, logarithm.x);
    size = exp_of_sum(product.x, clamp(product.y + power * logarithm.y, -1e-9, 1e-9));
  }
  return select(size, copysign_f64(size, a), whole & (trunc(b * 0.5) != b * 0.5));
}

fn tanh_f64(a: f64) -> f64 {
  let grown = expm1_f64(2.0 * min(abs(a), 25.0));
  return select(copysign_f64(grown / (grown + 2.0), a), a, is_nan_f64(a));
}

// A series of positive terms up to 2.5, and beyond that the continued fraction of erfc.
fn erf_f64(a: f64) -> f64 {
  let x = min(abs(a), 6.5);
  let weight = exp_f64(-x * x) * 0.5641895835477563;
  var series = f64(1.0);
  var fraction = max(x, 2.5);
  for (var n = 44; n > 0; n--) {
    if (x < 2.5) { series = 1.0 + series * x * x / (f64(n) + 0.5); } else { fraction = x + 0.5 * f64(n) / fraction; }
  }
  return select(copysign_f64(select(1.0 - weight / fraction, 2.0 * x * series * weight, x < 2.5), a), a, is_nan_f64(a));
}

// 32 bits of the fraction of 2 / pi, from `position` bits after two leading zero words.
fn long_two_over_pi(position: u32) -> u64 {
  var words = array(
      0x00000000u, 0x00000000u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u,
      0xfe5163abu, 0xdebbc561u, 0xb7246e3au, 0x424dd2e0u, 0x06492eeau, 0x09d1921cu, 0xfe1deb1cu, 0xb129a73eu,
      0xe88235f5u, 0x2ebb4484u, 0xe99c7026u, 0xb45f7e41u, 0x3991d639u, 0x835339f4u, 0x9c845f8bu, 0xbdf9283bu,
      0x1ff897ffu, 0xde05980fu, 0xef2f118bu, 0x5a0a6d1fu, 0x6d367ecfu, 0x27cb09b7u, 0x4f463f66u, 0x9e5fea2du,
      0x7527bac7u, 0xebe5f17bu, 0x3d0739f7u, 0x8a5292eau, 0x6bfb5fb1u, 0x1f8d5d08u, 0x56033046u, 0xfc7b6babu);
  let shift = position & 31u;
  return u64((words[position >> 5u] << shift) | ((words[(position >> 5u) + 1u] >> 1u) >> (31u - shift)));
}

// The fraction of a turn in an angle, in 128 bits: the upper and the lower half.
fn turns_in(a: f64) -> vec2<u64> {
  let halves = split_words(mantissa_of(a));
  var sums = array<u64, 7>();
  @unroll for (var i = 0u; i < 6u; i++) {
    let factor = long_two_over_pi(u32(exponent_field(a)) - 1013u + 32u * (5u - i));
    let low = factor * halves.x;
    sums[i] += low & 0xffffffffu;
    sums[i + 1u] += (low >> 32u) + factor * halves.y + (sums[i] >> 32u);
  }
  return vec2(joined_words(vec2(u32(sums[4]), u32(sums[5]))), joined_words(vec2(u32(sums[2]), u32(sums[3]))));
}

// sin(r + quadrant * pi / 2) for r up to pi / 4 in size.
fn sine_in_quadrant(r: f64, quadrant: u32) -> f64 {
  var sine = f64(1.0);
  var cosine = f64(1.0);
  @unroll for (var n = 16; n > 0; n -= 2) {
    sine = 1.0 - sine * (r * r * (1.0 / f64(n * (n + 1))));
    cosine = 1.0 - cosine * (r * r * (1.0 / f64(n * (n - 1))));
  }
  return unpack_float64(pack_float64(select(r * sine, cosine, (quadrant & 1u) != 0u)) ^ vec2(0u, (quadrant & 2u) << 30u));
}

// sin(|a| + quarters * pi / 2). The argument is reduced in integers, exactly at any size.
fn shifted_sine_f64(a: f64, quarters: u32) -> f64 {
  if (!is_finite_f64(a)) { return nan_f64(); }
  var r = abs(a);
  var quadrant = quarters;
  if (r > 0.7853981633974483) {
    let turns = turns_in(a);
    quadrant += (u32(turns.x >> 32u) + 0x20000000u) >> 30u;
    // The upper part is exact in 53 bits, so it may cancel against the lower.
    let upper = f64_from_i64(split_words(turns.x >> 9u << 11u));
    r = exact_sum(upper, f64_from_u64(split_words(turns.x << 55u | turns.y >> 9u)) * 0x1p-53) * (0x1p-64 * 1.5707963267948966);
  }
  return sine_in_quadrant(r, quadrant);
}

fn sin_f64(a: f64) -> f64 { return unpack_float64(pack_float64(shifted_sine_f64(a, 0u)) ^ (pack_float64(a) & vec2(0u, 0x80000000u))); }
fn cos_f64(a: f64) -> f64 { return shifted_sine_f64(a, 1u); }

fn atan2_f64(y: f64, x: f64) -> f64 {
  if (!is_ordered_f64(x, y)) { return nan_f64(); }
  let is_steep = is_below(magnitude_words(x), magnitude_words(y));
  var t = divide_f64(abs(select(y, x, is_steep)), abs(select(x, y, is_steep)));
  if (all(magnitude_words(x) == magnitude_words(y))) { t = f64(!is_zero_f64(x)); }
  // Beyond tan(pi / 8), the angle is measured from pi / 4.
  let is_far = t > 0.41421356237309503;
  t = select(t, (t - 1.0) / (t + 1.0), is_far);
  var sum = f64(0.0);
  @unroll for (var n = 41; n > 1; n -= 2) { sum = (1.0 / f64(n) - sum) * (t * t); }
  var angle = t - t * sum + select(f64(0.0), 0.7853981633974483, is_far);
  angle = select(angle, 1.5707963267948966 - angle, is_steep);
  return copysign_f64(select(angle, 3.141592653589793 - angle, has_sign_f64(x)), y);
}
