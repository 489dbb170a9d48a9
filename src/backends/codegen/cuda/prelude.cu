// What makes the portable subset of WGSL valid CUDA C++, and the storage formats. It includes no header, since users
// have none.
#define INLINE __device__ __forceinline__
#define let const auto
#define var auto

using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;
using Int64 = i64;
using UInt64 = u64;

template <class T, int N>
struct array {
  T items[N];
  INLINE T& operator[](u32 i) { return items[i]; }
  INLINE const T& operator[](u32 i) const { return items[i]; }
};

template <class T>
struct alignas(16) vec4 {
  T x, y, z, w;
  vec4() = default;
  INLINE explicit vec4(T all) : x(all), y(all), z(all), w(all) {}
  INLINE vec4(T a, T b, T c, T d) : x(a), y(b), z(c), w(d) {}
  INLINE T& operator[](int i) { return i == 0 ? x : i == 1 ? y : i == 2 ? z : w; }
  INLINE T operator[](int i) const { return i == 0 ? x : i == 1 ? y : i == 2 ? z : w; }
  INLINE vec4 operator+(vec4 b) const { return {x + b.x, y + b.y, z + b.z, w + b.w}; }
  INLINE vec4 operator*(T b) const { return {x * b, y * b, z * b, w * b}; }
};

// Positions may have 64 bits where a thread's number has 32, and CUDA finds such a pair ambiguous.
INLINE u64 min(u32 a, u64 b) { return min(u64(a), b); }
INLINE u64 min(u64 a, u32 b) { return min(a, u64(b)); }

template <class T>
INLINE vec4<T> fma(vec4<T> a, vec4<T> b, vec4<T> c) {
  return {fma(a.x, b.x, c.x), fma(a.y, b.y, c.y), fma(a.z, b.z, c.z), fma(a.w, b.w, c.w)};
}

template <class T>
INLINE vec4<T> max(vec4<T> a, vec4<T> b) {
  return {max(a.x, b.x), max(a.y, b.y), max(a.z, b.z), max(a.w, b.w)};
}

template <class A, class B>
INLINE auto select(A otherwise, B chosen, bool condition) { return condition ? chosen : otherwise; }

INLINE void workgroupBarrier() { __syncthreads(); }

template <class T>
INLINE T subgroupShuffleXor(T own, u32 mask) { return __shfl_xor_sync(~0u, own, mask); }

INLINE i32 dot_bytes(i32 a, i32 b, i32 sum) {
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

// Waits for the kernel before this one to end. See `Kernel::starts_early`.
INLINE void await_inputs() {
  if constexpr (starts_early) asm volatile("griddepcontrol.wait;" ::: "memory");
}

template <class T>
using atomic = T;
INLINE u32 atomicLoad(const u32* cell) { return *cell; }
INLINE void atomicStore(u32* cell, u32 value) { *cell = value; }

INLINE f32 from_bits(u32 bits) { return __uint_as_float(bits); }
INLINE i64 i64_from_words(u32 low, u32 high) { return u64(high) << 32 | low; }
INLINE u64 u64_from_words(u32 low, u32 high) { return u64(high) << 32 | low; }
INLINE f64 f64_from_words(u32 low, u32 high) { return __hiloint2double(high, low); }
INLINE i64 i64_from_position(u64 at) { return at; }

// Two floats as 16-bit ones in a word. Converting a pair takes one fast instruction, and a single one a slow one.
INLINE u32 pack_float16_pair(f32 low, f32 high) {
  u32 word;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
#else
  asm("{.reg .b16 l, h; cvt.rn.f16.f32 l, %2; cvt.rn.f16.f32 h, %1; mov.b32 %0, {l, h};}" : "=r"(word) : "f"(high), "f"(low));
#endif
  return word;
}

INLINE u32 pack_bfloat16_pair(f32 low, f32 high) {
#if __CUDA_ARCH__ >= 800
  u32 word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
#else
  const auto rounded = [](f32 a) {
    const u32 bits = __float_as_uint(a);
    return a != a ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
  };
  return rounded(high) << 16 | rounded(low);
#endif
}

// Rounds to nearest even, and stops at the pattern `top`.
INLINE u32 pack_float8(f32 a, u32 mantissa_bits, u32 bias, u32 top) {
  const u32 bits = __float_as_uint(a) & 0x7fffffffu, shift = 23 - mantissa_bits;
  const u32 normal = min((bits + (1u << (shift - 1)) - 1 + (bits >> shift & 1) - ((127 - bias) << 23)) >> shift, top);
  const u32 size = bits < (128 - bias) << 23 ? u32(rintf(fabsf(a) * f32(1u << (bias - 1 + mantissa_bits)))) : normal;
  return (a != a ? 0x7fu : size) | (__float_as_uint(a) >> 24 & 0x80u);
}

#if __CUDA_ARCH__ >= 890
INLINE u32 pack_float8_e4m3fn(f32 a) {
  unsigned short bits;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(0.0f), "f"(a));
  return bits;
}
// The instruction stops one short of infinity.
INLINE u32 pack_float8_e5m2(f32 a) {
  unsigned short bits;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(0.0f), "f"(a));
  return bits + (fabsf(a) >= 61440.0f);
}
#else
INLINE u32 pack_float8_e4m3fn(f32 a) { return pack_float8(a, 3, 7, 0x7e); }
INLINE u32 pack_float8_e5m2(f32 a) { return pack_float8(a, 2, 15, 0x7c); }
#endif
INLINE u32 pack_float16(f32 a) { return pack_float16_pair(a, 0.0f); }
INLINE u32 pack_bfloat16(f32 a) { return pack_bfloat16_pair(a, 0.0f); }
INLINE u32 pack_float32(f32 a) { return __float_as_uint(a); }
INLINE u64 pack_float64(f64 a) { return __double_as_longlong(a); }
INLINE u32 pack_bool(i32 a) { return a; }
INLINE u32 pack_uint8(i32 a) { return a & 0xff; }
INLINE u32 pack_int8(i32 a) { return a & 0xff; }
INLINE u32 pack_uint16(i32 a) { return a & 0xffff; }
INLINE u32 pack_int16(i32 a) { return a & 0xffff; }
INLINE u32 pack_uint32(i64 a) { return a; }
INLINE u64 pack_uint64(u64 a) { return a; }
INLINE u32 pack_int32(i32 a) { return a; }
INLINE u64 pack_int64(i64 a) { return a; }

// Those of narrow formats ignore the upper bits.
INLINE f32 unpack_float16(u32 bits) {
  f32 a;
  asm("cvt.f32.f16 %0, %1;" : "=f"(a) : "h"(static_cast<unsigned short>(bits)));
  return a;
}
INLINE f32 unpack_float8_e4m3fn(u32 bits) {
  const u32 size = bits & 0x7fu;
  const u32 number = size < 8 ? __float_as_uint(size * 0.001953125f) : (size << 20) + 0x3c000000u;
  return from_bits((size == 0x7fu ? 0x7fc00000u : number) | (bits & 0x80u) << 24);
}
INLINE f32 unpack_float8_e5m2(u32 bits) { return unpack_float16(bits << 8); }
INLINE f32 unpack_bfloat16(u32 bits) { return from_bits(bits << 16); }
INLINE f32 unpack_float32(u32 bits) { return from_bits(bits); }
INLINE f64 unpack_float64(u64 bits) { return __longlong_as_double(bits); }
INLINE i32 unpack_bool(u32 bits) { return (bits & 0xff) != 0; }
INLINE i32 unpack_uint8(u32 bits) { return bits & 0xff; }
INLINE i32 unpack_int8(u32 bits) { return static_cast<signed char>(bits); }
INLINE i32 unpack_uint16(u32 bits) { return bits & 0xffff; }
INLINE i32 unpack_int16(u32 bits) { return static_cast<short>(bits); }
INLINE i64 unpack_uint32(u32 bits) { return bits; }
INLINE u64 unpack_uint64(u64 bits) { return bits; }
INLINE i32 unpack_int32(u32 bits) { return bits; }
INLINE i64 unpack_int64(u64 bits) { return bits; }

// `Word` holds one element, or several narrow ones.
#define FORMAT(name, WideType, BitsType, WordType, packed)          \
  using Bits_##name = BitsType;                                     \
  struct Format_##name {                                            \
    using Wide = WideType;                                          \
    using Bits = BitsType;                                          \
    using Word = WordType;                                          \
    static INLINE Wide unpack(Word w) { return unpack_##name(w); }  \
    static INLINE Word pack(const Wide* a) { return packed; }       \
  };
FORMAT(bool, i32, unsigned char, u32, a[0] | a[1] << 8 | a[2] << 16 | a[3] << 24)
#define FOUR(pack) pack(a[0]) | pack(a[1]) << 8 | pack(a[2]) << 16 | pack(a[3]) << 24
FORMAT(uint8, i32, unsigned char, u32, FOUR(pack_uint8))
FORMAT(int8, i32, unsigned char, u32, FOUR(pack_int8))
FORMAT(float8_e4m3fn, f32, unsigned char, u32, FOUR(pack_float8_e4m3fn))
FORMAT(float8_e5m2, f32, unsigned char, u32, FOUR(pack_float8_e5m2))
FORMAT(uint16, i32, unsigned short, u32, pack_uint16(a[0]) | pack_uint16(a[1]) << 16)
FORMAT(int16, i32, unsigned short, u32, pack_int16(a[0]) | pack_int16(a[1]) << 16)
FORMAT(uint32, i64, u32, u32, a[0])
FORMAT(uint64, u64, u64, u64, a[0])
FORMAT(int32, i32, u32, u32, a[0])
FORMAT(int64, i64, u64, u64, a[0])
FORMAT(float16, f32, unsigned short, u32, pack_float16_pair(a[0], a[1]))
FORMAT(bfloat16, f32, unsigned short, u32, pack_bfloat16_pair(a[0], a[1]))
FORMAT(float32, f32, u32, u32, pack_float32(a[0]))
FORMAT(float64, f64, u64, u64, pack_float64(a[0]))

// What the kernel does not write may be read early, and through the read-only path. But ptxas would move such a load
// above `await_inputs`.
template <bool written, class T>
INLINE T fetch(const T* from) {
  if constexpr (written || starts_early) return *from; else return __ldg(from);
}

template <int bytes> struct WidestAccess { using Type = uint4; };
template <> struct WidestAccess<8> { using Type = uint2; };
template <> struct WidestAccess<4> { using Type = u32; };

template <class Format, int lanes>
union Vector {
  static constexpr int bytes = lanes * sizeof(typename Format::Bits);
  static constexpr int per_word = sizeof(typename Format::Word) / sizeof(typename Format::Bits);
  using Access = typename WidestAccess<bytes>::Type;
  Access accesses[bytes / sizeof(Access)];
  typename Format::Word words[lanes / per_word];
};

template <class Format, int lanes, bool written>
INLINE array<typename Format::Wide, lanes> load_vector(const void* from) {
  using V = Vector<Format, lanes>;
  V vector;
#pragma unroll
  for (int i = 0; i < V::bytes / sizeof(typename V::Access); ++i)
    vector.accesses[i] = fetch<written>(static_cast<const typename V::Access*>(from) + i);
  array<typename Format::Wide, lanes> items;
#pragma unroll
  for (int i = 0; i < lanes; ++i)
    items[i] = Format::unpack(vector.words[i / V::per_word] >> i % V::per_word * (32 / V::per_word));
  return items;
}

template <class Format, int lanes>
INLINE void store_vector(void* to, const array<typename Format::Wide, lanes>& items) {
  using V = Vector<Format, lanes>;
  V vector;
#pragma unroll
  for (int i = 0; i < lanes / V::per_word; ++i) vector.words[i] = Format::pack(&items[i * V::per_word]);
#pragma unroll
  for (int i = 0; i < V::bytes / sizeof(typename V::Access); ++i)
    static_cast<typename V::Access*>(to)[i] = vector.accesses[i];
}

// The larger or smaller, or NaN if either is.
template <class T> INLINE T larger(T a, T b) { return a != a || a > b ? a : b; }
template <class T> INLINE T smaller(T a, T b) { return a != a || a < b ? a : b; }
#if __CUDA_ARCH__ >= 800
INLINE f32 larger(f32 a, f32 b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

// CUDA's own picks each coefficient by a selection, which runs at half speed, and ends in a branch. These are the
// polynomials of float.wgsl, the second one in base 2.
INLINE f32 error_function(f32 a) {
  constexpr f32 log2_e = 1.44269504f;
  const f32 z = a * a, x = fminf(fabsf(a), 4.0f);
  const f32 near_high = -0.0268544446f + z * (0.00518953534f + z * (-0.000802084128f + z * 7.88911954e-05f));
  const f32 near = a * (1.12837917f + z * (-0.376126271f + z * (0.112836002f + z * near_high)));
  const f32 far_high = -0.103037436f * log2_e + x * (0.0218053512f * log2_e + x * (-0.00293961574f * log2_e + x * (0.000185574893f * log2_e)));
  f32 rest = -0.000353708929f * log2_e + x * (-1.12704008f * log2_e + x * (-0.638225602f * log2_e + x * far_high));
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(rest));
  return z >= 1.0f ? copysignf(1.0f - rest, a) : near;
}
INLINE f64 error_function(f64 a) { return erf(a); }
