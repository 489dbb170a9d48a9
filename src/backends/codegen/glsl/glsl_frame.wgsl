// The frame of every Vulkan shader, and the primitives that GLSL has instructions for.
#if LONG_POSITIONS
alias Index = u64;
@glsl fn i64_from_position(at: Index) -> Int64 { return unpackUint2x32(at); }
@glsl fn position_from_i64(a: Int64) -> Index { return packUint2x32(a); }
#else
alias Index = u32;
#end
alias Int64 = vec2<u32>;
alias UInt64 = vec2<u32>;
alias Address = vec2<u32>;

struct Arguments {
  first: u32, end: u32,
  fault_flags: Address, fault_records: Address,
#for i BUFFERS
  b$i: Address,
#end
#for i FIELDS
  a$i: u32,
#end
}
var<uniform> members: array<Arguments, $MEMBERS>;
#if MEMBERS == 1
@glsl const args: Arguments = members[0];
#else
var<private> member: u32;
@glsl const args: Arguments = members[member];
#end

// Workgroups are numbered over two dimensions, since one may hold only 65,535.
@glsl const workgroup_number: u32 = (gl_WorkGroupID.x + gl_WorkGroupID.y * gl_NumWorkGroups.x);
#if SUBGROUP_SIZE
// Vulkan does not promise that a subgroup's threads have neighbouring numbers.
@glsl const thread_number: u32 = (gl_SubgroupID * ${SUBGROUP_SIZE}u + gl_SubgroupInvocationID);
#else
@glsl const thread_number: u32 = gl_LocalInvocationID.x;
#end

fn main() {
#if MEMBERS == 1
#else
  @unroll for (var step = ${MEMBERS}u / 2u; step > 0u; step /= 2u) {
    member += select(0u, step, members[member + step].first <= workgroup_number);
  }
#end
  if (workgroup_number < args.end) { run(workgroup_number - args.first, thread_number); }
}

@glsl fn wide_product(a: u32, b: u32) -> vec2<u32> { uvec2 both; umulExtended(a, b, both.y, both.x); return both; }

@glsl fn dot_bytes(a: i32, b: i32, sum: i32) -> i32 { return sum + dotPacked4x8EXT(a, b); }

// A dispatch starts only after those that it depends on.
fn await_inputs() {}

// A zero that the compiler cannot see.
fn unknown_zero() -> u32 { return args.first >> 31u; }

#if LOADS_FOR_IDLE_THREADS
// lavapipe loads from an address that all threads share even when they have all left the loop, so none may seem shared.
fn own_position(i: Index) -> Index { return i | Index(thread_number & unknown_zero()); }
#else
fn own_position(i: Index) -> Index { return i; }
#end

// An index into a GLSL array would wrap around at 2 or 4 GiB.
#if INT64
@glsl fn address(start: Address, i: Index, bytes: u32) -> Address { return unpackUint2x32(packUint2x32(start) + uint64_t(i) * bytes); }
#else
fn address(start: Address, i: Index, bytes: u32) -> Address { return add_i64(start, wide_product(i, bytes)); }
#end

#if CONVERTS_FLOAT16
@glsl fn pack_float16_pair(low: f32, high: f32) -> u32 { return packFloat2x16( f16vec2(low, high)); }
@glsl fn unpack_float16(bits: u32) -> f32 { return unpackHalf2x16(bits).x; }
// NVIDIA's compiler would drop a conversion that is undone at once.
fn pack_float16(a: f32) -> u32 { return pack_float16_pair(a, 0.0) | unknown_zero(); }
#end
#if CONVERTS_BFLOAT16
@glsl fn pack_bfloat16_pair(low: f32, high: f32) -> u32 {
  uvec2 both = uvec2(bfloat16BitsToUintEXT(bf16vec2(low, high)));
  return both.x | both.y << 16;
}
fn pack_bfloat16(a: f32) -> u32 { return pack_bfloat16_pair(a, 0.0); }
#end

// The device has a flag for each check. The host has six words for each: that flag, the index and the size.
@glsl fn word_at(start: Address, i: u32) -> u32 { return Word(address(start, i, 4u)).word; }
@glsl fn swap_word(start: Address, i: u32, bits: u32) -> u32 { return atomicExchange(Word(address(start, i, 4u)).word, bits); }
@glsl fn set_word(start: Address, i: u32, bits: u32) { Word(address(start, i, 4u)).word = bits; }

fn any_fault(first: u32, end: u32) -> i32 {
  var found = 0u;
  for (var check = first; check < end; check++) { found |= word_at(args.fault_flags, check); }
  return i32(found);
}

fn check_index_i64(index: Int64, size: Int64, check: Int64, counts: bool) -> Int64 {
  let is_inside = is_below(index, size);
  if (!is_inside & counts) {
    if (swap_word(args.fault_flags, check.x, 1u) == 0u) {
      let record = address(args.fault_records, check.x, 24u);
      set_word(record, 0u, 1u);
      set_word(record, 2u, index.x);
      set_word(record, 3u, index.y);
      set_word(record, 4u, size.x);
      set_word(record, 5u, size.y);
    }
  }
  return select(vec2(0u), index, is_inside);
}
