// The frame of every kernel. Its functions are members, so that they see the arguments.
constexpr bool starts_early = $STARTS_EARLY;
$PRELUDE
using Index = $INDEX;
$PRIMITIVES
$SHARED
// The host has a log of its own, so that a run without a fault copies nothing.
struct FaultLog {
  struct Record {
    i64 failed, index, size;
  };
  Record* on_host;
  i32 failed[1];
};

struct Arguments {
  void* buffers[$BUFFERS];
  FaultLog* faults;
  u32 first;
#for i FIELDS
  u32 a$i;
#end
};

#if MAPS
struct alignas(64) TensorMap {
  u64 opaque[16];
};

struct Maps {
  TensorMap of[$MAPS];
};
#end

struct Kernel {
const Arguments& args;
#if MAPS
const Maps& maps;
#end

INLINE i32 any_fault(u32 first, u32 end) const {
  const i32* const failed = args.faults->failed;
  i32 found = 0;
  for (u32 check = first; check < end; ++check) found |= failed[check];
  return found;
}
INLINE i64 check_index_i64(i64 index, i64 size, i64 check, bool counts) const {
  const bool is_inside = u64(index) < u64(size);
  if (__builtin_expect(!is_inside && counts, false)) {
    if (atomicExch(args.faults->failed + check, 1) == 0) args.faults->on_host[check] = {1, index, size};
  }
  return is_inside ? index : 0;
}
$FUNCTIONS
INLINE void run(Index group, u32 thread) const {
$BODY}
};

struct Members {
  Arguments of[$MEMBERS];
};

#if MAPS
extern "C" __global__ void $ATTRIBUTES run(const __grid_constant__ Members members, const __grid_constant__ Maps maps) {
  Kernel{members.of[0], maps}.run(blockIdx.x, threadIdx.x);
}
#else
extern "C" __global__ void $ATTRIBUTES run(const __grid_constant__ Members members) {
#if STARTS_EARLY
  asm volatile("griddepcontrol.launch_dependents;");
#if READS_EARLY
#else
  await_inputs();
#end
#end
  u32 member = 0;
#pragma unroll
  for (u32 step = $MEMBERS / 2; step > 0; step /= 2) member += members.of[member + step].first <= blockIdx.x ? step : 0;
  Kernel{members.of[member]}.run(blockIdx.x - members.of[member].first, threadIdx.x);
}
#end
