// The types of WGSL that only the matmul kernel uses.
template <class T>
struct vec2 {
  T x, y;
  INLINE vec2(T a, T b) : x(a), y(b) {}
  INLINE vec2 operator+(vec2 b) const { return {x + b.x, y + b.y}; }
  INLINE vec2 operator*(vec2 b) const { return {x * b.x, y * b.y}; }
};

template <class T>
struct vec3 {
  T x, y, z;
  vec3() = default;
  INLINE explicit vec3(T all) : x(all), y(all), z(all) {}
  INLINE vec3(T a, T b, T c) : x(a), y(b), z(c) {}
  INLINE vec3 operator+(vec3 b) const { return {x + b.x, y + b.y, z + b.z}; }
};

template <class T>
struct mat4x4 {
  vec4<T> columns[4];
  mat4x4() = default;
  INLINE mat4x4(vec4<T> a, vec4<T> b, vec4<T> c, vec4<T> d) : columns{a, b, c, d} {}
  INLINE vec4<T> operator[](int i) const { return columns[i]; }
};

INLINE mat4x4<f32> transpose(mat4x4<f32> m) const {
  const auto row = [&](int i) { return vec4(m[0][i], m[1][i], m[2][i], m[3][i]); };
  return {row(0), row(1), row(2), row(3)};
}

struct Origins {
  vec3<u32> of0, of1, of2, of3;
  Origins() = default;
  INLINE Origins(vec3<u32> a, vec3<u32> b, vec3<u32> c, vec3<u32> d) : of0(a), of1(b), of2(c), of3(d) {}
};
