// The frame of every kernel. Its functions are members, so that they see the arguments.
$PRELUDE
using Index = $INDEX;
$PRIMITIVES
$SHARED
struct Arguments {
  void* buffers[$BUFFERS];
  u32* fault;
  u32 first;
#for i FIELDS
  u32 a$i;
#end
};

struct Kernel {
const Arguments& args;

INLINE i32 read_fault_flag() const { return *args.fault; }
INLINE i64 check_index_i64(i64 index, i64 size) const {
  if (u64(index) < u64(size)) return index;
  *args.fault = 1;
  return 0;
}
$FUNCTIONS
INLINE void run(Index group, u32 thread) const {
$BODY}
};

struct Members {
  Arguments of[$MEMBERS];
};

extern "C" __global__ void __launch_bounds__($THREADS) run(const __grid_constant__ Members members) {
  u32 member = 0;
#pragma unroll
  for (u32 step = $MEMBERS / 2; step > 0; step /= 2) member += members.of[member + step].first <= blockIdx.x ? step : 0;
  Kernel{members.of[member]}.run(blockIdx.x - members.of[member].first, threadIdx.x);
}
