// The integer primitives. An int64 is a vec2<u32>, low word first, on every adapter: GPUs emulate it either way.

fn add_i32(a: i32, b: i32) -> i32 { return a + b; }
fn subtract_i32(a: i32, b: i32) -> i32 { return a - b; }
fn multiply_i32(a: i32, b: i32) -> i32 { return a * b; }
fn negative_i32(a: i32) -> i32 { return -a; }
fn abs_i32(a: i32) -> i32 { return abs(a); }
fn sign_i32(a: i32) -> i32 { return sign(a); }
fn maximum_i32(a: i32, b: i32) -> i32 { return max(a, b); }
fn minimum_i32(a: i32, b: i32) -> i32 { return min(a, b); }
fn equal_i32(a: i32, b: i32) -> i32 { return i32(a == b); }
fn not_equal_i32(a: i32, b: i32) -> i32 { return i32(a != b); }
fn less_i32(a: i32, b: i32) -> i32 { return i32(a < b); }
fn less_equal_i32(a: i32, b: i32) -> i32 { return i32(a <= b); }
fn bitwise_and_i32(a: i32, b: i32) -> i32 { return a & b; }
fn bitwise_or_i32(a: i32, b: i32) -> i32 { return a | b; }
fn bitwise_xor_i32(a: i32, b: i32) -> i32 { return a ^ b; }
fn shift_left_i32(a: i32, b: i32) -> i32 { return select(0i, a << u32(b), u32(b) < 32u); }
fn shift_right_i32(a: i32, b: i32) -> i32 { return a >> min(u32(b), 31u); }
fn where_i32(c: i32, a: i32, b: i32) -> i32 { return select(b, a, c != 0i); }
// Drivers disagree about signed division, so it goes by way of magnitudes.
fn floor_divide_i32(a: i32, b: i32) -> i32 { return i32_from_i64(floor_divide_i64(i64_from_i32(a), i64_from_i32(b))); }
fn remainder_i32(a: i32, b: i32) -> i32 { return i32_from_i64(remainder_i64(i64_from_i32(a), i64_from_i32(b))); }
fn pow_i32(a: i32, b: i32) -> i32 { return i32_from_i64(pow_i64(i64_from_i32(a), i64_from_i32(b))); }

fn wide_product(a: u32, b: u32) -> vec2<u32> {
  let middle = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
  let crossed = (a & 0xffffu) * (b >> 16u) + (middle & 0xffffu);
  return vec2(a * b, (a >> 16u) * (b >> 16u) + (middle >> 16u) + (crossed >> 16u));
}

fn is_negative(a: vec2<u32>) -> bool { return a.y >= 0x80000000u; }
fn is_below(a: vec2<u32>, b: vec2<u32>) -> bool { return (a.y < b.y) | ((a.y == b.y) & (a.x < b.x)); }

fn add_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return vec2(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x)); }
fn subtract_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }
fn multiply_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return wide_product(a.x, b.x) + vec2(0u, a.x * b.y + a.y * b.x); }
fn negative_i64(a: vec2<u32>) -> vec2<u32> { return subtract_i64(vec2(0u), a); }
fn abs_i64(a: vec2<u32>) -> vec2<u32> { return select(a, negative_i64(a), is_negative(a)); }
fn sign_i64(a: vec2<u32>) -> vec2<u32> { return i64_from_i32(select(i32(any(a != vec2(0u))), -1i, is_negative(a))); }
fn equal_i64(a: vec2<u32>, b: vec2<u32>) -> i32 { return i32(all(a == b)); }
fn not_equal_i64(a: vec2<u32>, b: vec2<u32>) -> i32 { return i32(any(a != b)); }
fn less_i64(a: vec2<u32>, b: vec2<u32>) -> i32 { return i32(is_below(a ^ vec2(0u, 0x80000000u), b ^ vec2(0u, 0x80000000u))); }
fn less_equal_i64(a: vec2<u32>, b: vec2<u32>) -> i32 { return 1i - less_i64(b, a); }
fn where_i64(c: i32, a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(b, a, c != 0i); }
fn maximum_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return where_i64(less_i64(a, b), b, a); }
fn minimum_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return where_i64(less_i64(a, b), a, b); }
fn bitwise_and_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a & b; }
fn bitwise_or_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a | b; }
fn bitwise_xor_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a ^ b; }

fn shift_left_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let n = b.x & 31u;
  let within = vec2(a.x << n, (a.y << n) | ((a.x >> 1u) >> (31u - n)));
  return select(vec2(0u), select(vec2(0u, within.x), within, b.x < 32u), is_below(b, vec2(64u, 0u)));
}

fn shift_right_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let n = b.x & 31u;
  let fill = bitcast<u32>(bitcast<i32>(a.y) >> 31u);
  let within = vec2((a.x >> n) | ((a.y << 1u) << (31u - n)), bitcast<u32>(bitcast<i32>(a.y) >> n));
  return select(vec2(fill), select(vec2(within.y, fill), within, b.x < 32u), is_below(b, vec2(64u, 0u)));
}

// The quotient (xy) and the remainder (zw). Both are 0 for a zero divisor.
fn unsigned_division(a: vec2<u32>, divisor: vec2<u32>) -> vec4<u32> {
  var quotient = a;
  var rest = vec2(0u);
  if (all(divisor == vec2(0u))) { return vec4(0u); }
  if ((quotient.y | divisor.y) == 0u) {
    rest.x = quotient.x % divisor.x;
    quotient.x /= divisor.x;
  } else {
    for (var bit = 0u; bit < 64u; bit++) {
      rest = add_i64(rest, rest) | vec2(quotient.y >> 31u, 0u);
      quotient = add_i64(quotient, quotient);
      if (!is_below(rest, divisor)) {
        rest = subtract_i64(rest, divisor);
        quotient.x |= 1u;
      }
    }
  }
  return vec4(quotient, rest);
}

// The same for signed numbers, rounded towards minus infinity.
fn floored_division(a: vec2<u32>, b: vec2<u32>) -> vec4<u32> {
  let divisor = abs_i64(b);
  let sizes = unsigned_division(abs_i64(a), divisor);
  var quotient = sizes.xy;
  var rest = sizes.zw;
  if (is_negative(a) != is_negative(b)) {
    let exact = all(rest == vec2(0u));
    quotient = select(~quotient, negative_i64(quotient), exact);
    rest = select(subtract_i64(divisor, rest), rest, exact);
  }
  return vec4(quotient, select(rest, negative_i64(rest), is_negative(b)));
}

fn floor_divide_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return floored_division(a, b).xy; }
fn remainder_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return floored_division(a, b).zw; }

// A negative power truncates to 0, but for the bases 1 and -1.
fn pow_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  if (is_negative(b) & any(abs_i64(a) != vec2(1u, 0u))) { return vec2(0u); }
  return pow_u64(a, select(b, vec2(b.x & 1u, 0u), is_negative(b)));
}

fn pow_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  var result = vec2(1u, 0u);
  var base = a;
  var rest = b;
  while (any(rest != vec2(0u))) {
    result = select(result, multiply_i64(result, base), (rest.x & 1u) != 0u);
    base = multiply_i64(base, base);
    rest = shift_right_u64(rest, vec2(1u, 0u));
  }
  return result;
}

fn shift_right_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let n = b.x & 31u;
  let within = vec2((a.x >> n) | ((a.y << 1u) << (31u - n)), a.y >> n);
  return select(vec2(0u), select(vec2(within.y, 0u), within, b.x < 32u), is_below(b, vec2(64u, 0u)));
}

fn add_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return add_i64(a, b); }
fn subtract_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return subtract_i64(a, b); }
fn multiply_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return multiply_i64(a, b); }
fn floor_divide_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return unsigned_division(a, b).xy; }
fn remainder_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return unsigned_division(a, b).zw; }
fn negative_u64(a: vec2<u32>) -> vec2<u32> { return negative_i64(a); }
fn abs_u64(a: vec2<u32>) -> vec2<u32> { return a; }
fn sign_u64(a: vec2<u32>) -> vec2<u32> { return vec2(u32(any(a != vec2(0u))), 0u); }
fn equal_u64(a: vec2<u32>, b: vec2<u32>) -> i32 { return equal_i64(a, b); }
fn not_equal_u64(a: vec2<u32>, b: vec2<u32>) -> i32 { return not_equal_i64(a, b); }
fn less_u64(a: vec2<u32>, b: vec2<u32>) -> i32 { return i32(is_below(a, b)); }
fn less_equal_u64(a: vec2<u32>, b: vec2<u32>) -> i32 { return i32(!is_below(b, a)); }
fn where_u64(c: i32, a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return where_i64(c, a, b); }
fn maximum_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(a, b, is_below(a, b)); }
fn minimum_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(b, a, is_below(a, b)); }
fn bitwise_and_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a & b; }
fn bitwise_or_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a | b; }
fn bitwise_xor_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a ^ b; }
fn shift_left_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return shift_left_i64(a, b); }

fn philox_round(x: vec4<u32>, seed: vec2<u32>, number: u32) -> vec4<u32> {
  let key = seed + vec2(0x9e3779b9u, 0xbb67ae85u) * number;
  let low = wide_product(x.x, 0xd2511f53u);
  let high = wide_product(x.z, 0xcd9e8d57u);
  return vec4(high.y ^ x.y ^ key.x, high.x, low.y ^ x.w ^ key.y, low.x);
}

fn philox_five_rounds(x: vec4<u32>, seed: vec2<u32>, first: u32) -> vec4<u32> {
  let three = philox_round(philox_round(philox_round(x, seed, first), seed, first + 1u), seed, first + 2u);
  return philox_round(philox_round(three, seed, first + 3u), seed, first + 4u);
}

// The bits of an even position, and those of the next.
fn random_block(seed: vec2<u32>, stream: vec2<u32>, position: vec2<u32>) -> vec4<u32> {
  let counter = vec4((position.x >> 1u) | (position.y << 31u), position.y >> 1u, stream);
  return philox_five_rounds(philox_five_rounds(counter, seed, 0u), seed, 5u);
}

fn random_bits_i64(seed: vec2<u32>, stream: vec2<u32>, position: vec2<u32>) -> vec2<u32> {
  let bits = random_block(seed, stream, position);
  return select(bits.xy, bits.zw, (position.x & 1u) != 0u);
}

// The log has six words for each check: whether it has failed, the index and the size, each in 64 bits.
fn any_fault(first: u32, end: u32) -> i32 {
  var found = 0u;
  for (var check = first; check < end; check++) { found |= atomicLoad(&faults[6u * check]); }
  return i32(found);
}

fn check_index_i64(index: vec2<u32>, size: vec2<u32>, check: vec2<u32>, counts: bool) -> vec2<u32> {
  if (is_below(index, size)) { return index; }
  if (!counts) { return vec2(0u); }  // Not by &&, of which wgpu evaluates both sides.
  let record = 6u * check.x;
  if (atomicExchange(&faults[record], 1u) == 0u) {
    atomicStore(&faults[record + 2u], index.x);
    atomicStore(&faults[record + 3u], index.y);
    atomicStore(&faults[record + 4u], size.x);
    atomicStore(&faults[record + 5u], size.y);
  }
  return vec2(0u);
}
