// The scalar primitives for the type T. Truth values are i32.
INLINE $T maximum_$T($T a, $T b) { return larger(a, b); }
INLINE $T minimum_$T($T a, $T b) { return smaller(a, b); }
INLINE i32 equal_$T($T a, $T b) { return a == b; }
INLINE i32 not_equal_$T($T a, $T b) { return a != b; }
INLINE i32 less_$T($T a, $T b) { return a < b; }
INLINE i32 less_equal_$T($T a, $T b) { return a <= b; }
INLINE $T where_$T(i32 c, $T a, $T b) { return c != 0 ? a : b; }
INLINE $T sign_$T($T a) { return a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a; }
INLINE $T ${T}_from_i32(i32 a) { return a; }
INLINE $T ${T}_from_i64(i64 a) { return a; }
INLINE $T ${T}_from_u64(u64 a) { return a; }
INLINE $T ${T}_from_f32(f32 a) { return a; }
INLINE $T ${T}_from_f64(f64 a) { return a; }

#if FLOATING
INLINE $T add_$T($T a, $T b) { return a + b; }
INLINE $T subtract_$T($T a, $T b) { return a - b; }
INLINE $T multiply_$T($T a, $T b) { return a * b; }
INLINE $T divide_$T($T a, $T b) { return a / b; }
INLINE $T negative_$T($T a) { return -a; }
INLINE $T abs_$T($T a) { return fabs(a); }
INLINE $T floor_$T($T a) { return floor(a); }
INLINE $T ceil_$T($T a) { return ceil(a); }
INLINE $T round_$T($T a) { return rint(a); }
INLINE $T trunc_$T($T a) { return trunc(a); }
INLINE $T sqrt_$T($T a) { return sqrt(a); }
INLINE $T exp_$T($T a) { return exp(a); }
INLINE $T expm1_$T($T a) { return expm1(a); }
INLINE $T log_$T($T a) { return log(a); }
INLINE $T log2_$T($T a) { return log2(a); }
INLINE $T log1p_$T($T a) { return log1p(a); }
INLINE $T sin_$T($T a) { return sin(a); }
INLINE $T cos_$T($T a) { return cos(a); }
INLINE $T tanh_$T($T a) { return tanh(a); }
INLINE $T erf_$T($T a) { return error_function(a); }
INLINE $T pow_$T($T a, $T b) { return pow(a, b); }
INLINE $T atan2_$T($T a, $T b) { return atan2(a, b); }
INLINE $T copysign_$T($T a, $T b) { return copysign(a, b); }

INLINE $T remainder_$T($T a, $T b) {
  const $T rest = fmod(a, b);
  if (rest == 0) return copysign(rest, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

INLINE $T floor_divide_$T($T a, $T b) {
  if (b == 0) return a / b;
  const $T rest = fmod(a, b);
  const $T quotient = round((a - rest) / b) - $T(rest != 0 && (rest < 0) != (b < 0));
  return quotient == 0 ? copysign(quotient, a / b) : quotient;
}
#else
// Unsigned arithmetic wraps around, and signed may not.
INLINE $T add_$T($T a, $T b) { return $UNSIGNED(a) + b; }
INLINE $T subtract_$T($T a, $T b) { return $UNSIGNED(a) - b; }
INLINE $T multiply_$T($T a, $T b) { return $UNSIGNED(a) * b; }
INLINE $T negative_$T($T a) { return subtract_$T(0, a); }
INLINE $T abs_$T($T a) { return a < 0 ? negative_$T(a) : a; }
INLINE $T bitwise_and_$T($T a, $T b) { return a & b; }
INLINE $T bitwise_or_$T($T a, $T b) { return a | b; }
INLINE $T bitwise_xor_$T($T a, $T b) { return a ^ b; }
INLINE $T shift_left_$T($T a, $T b) { return $UNSIGNED(b) < 8 * sizeof(a) ? $UNSIGNED(a) << b : 0; }

#if SIGNED
INLINE $T shift_right_$T($T a, $T b) { return a >> ($UNSIGNED(b) < 8 * sizeof(a) ? b : 8 * sizeof(a) - 1); }

INLINE $T remainder_$T($T a, $T b) {
  const $T rest = b == 0 || b == -1 ? 0 : a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

INLINE $T floor_divide_$T($T a, $T b) {
  return b == 0 || b == -1 ? multiply_$T(a, b) : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

#else
INLINE u64 shift_right_u64(u64 a, u64 b) { return b < 64 ? a >> b : 0; }
INLINE u64 remainder_u64(u64 a, u64 b) { return b == 0 ? 0 : a % b; }
INLINE u64 floor_divide_u64(u64 a, u64 b) { return b == 0 ? 0 : a / b; }
#end

// A negative power truncates to 0, but for the bases 1 and -1.
INLINE $T pow_$T($T a, $T b) {
  if (b < 0 && a != 1 && a != -1) return 0;
  $T result = 1;
  for ($T rest = b < 0 ? b & 1 : b; rest != 0; rest >>= 1, a = multiply_$T(a, a))
    result = (rest & 1) != 0 ? multiply_$T(result, a) : result;
  return result;
}
#end

#if T == i64
INLINE Index position_from_i64(i64 a) { return a; }

INLINE i64 random_bits_i64(u64 seed, u64 stream, u64 position) {
  u32 a = position >> 1, b = position >> 33, c = stream, d = stream >> 32;
#pragma unroll
  for (u32 round = 0; round < 10; ++round) {
    const u64 low = u64(a) * 0xd2511f53u, high = u64(c) * 0xcd9e8d57u;
    a = u32(high >> 32) ^ b ^ (u32(seed) + 0x9e3779b9u * round);
    b = high;
    c = u32(low >> 32) ^ d ^ (u32(seed >> 32) + 0xbb67ae85u * round);
    d = low;
  }
  return position & 1 ? i64_from_words(c, d) : i64_from_words(a, b);
}
#end
