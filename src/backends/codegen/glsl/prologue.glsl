// What comes before the translated WGSL. glslang declares an extension's capabilities only where they are used.
#version 460
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_atomic_float : require
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_shader_subgroup_shuffle : require
#if USES_BFLOAT16
#extension GL_EXT_bfloat16 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int16 : require
#end
#if USES_BYTE_PRODUCTS
#extension GL_EXT_integer_dot_product : require
#end
#if USES_MATRICES
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#end
#if ROUNDS_FLOAT16
// SPIR-V's numbers for DenormPreserve, SignedZeroInfNanPreserve and RoundingModeRTE, as capabilities and as modes.
#extension GL_EXT_spirv_intrinsics : require
spirv_execution_mode(capabilities = [4464], 4459, 16);
spirv_execution_mode(capabilities = [4466], 4461, 16);
spirv_execution_mode(capabilities = [4467], 4462, 16);
#end
layout(local_size_x = $THREADS) in;
layout(buffer_reference, std430, buffer_reference_align = 4) buffer Word { uint word; };

#if DIVIDES
// As in WGSL, a division by zero or one that overflows gives the dividend, and a remainder has the dividend's sign.
#define SIGNED(T, U) T quotient(T a, T b) { T size = T(U(abs(a)) / max(U(abs(b)), U(1))); return (size ^ (a ^ b) >> 31) - ((a ^ b) >> 31); } T remainder(T a, T b) { return (a - quotient(a, b) * b) * abs(sign(b)); }
#define UNSIGNED(T) T quotient(T a, T b) { return a / max(b, T(1)); } T remainder(T a, T b) { return a % max(b, T(1)); }
#define FLOATING(T) T remainder(T a, T b) { return a - b * trunc(a / b); }
SIGNED(int, uint) SIGNED(ivec2, uvec2) SIGNED(ivec3, uvec3) SIGNED(ivec4, uvec4)
UNSIGNED(uint) UNSIGNED(uvec2) UNSIGNED(uvec3) UNSIGNED(uvec4)
FLOATING(float) FLOATING(vec2) FLOATING(vec3) FLOATING(vec4)
#define TOTALS(T, V) T total(V##2 a) { return a.x + a.y; } T total(V##3 a) { return a.x + a.y + a.z; } T total(V##4 a) { return a.x + a.y + a.z + a.w; }
TOTALS(int, ivec) TOTALS(uint, uvec)
#end
