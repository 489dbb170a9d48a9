// Combines one value from each of the LANES neighbouring threads that share a row, and gives all of them the result.
#if WARPS
var<workgroup> shares$NAME: array<$TYPE, $THREADS / 32>;
#end

fn combine$NAME(own: $TYPE, thread: u32, lane: u32) -> $TYPE {
#pragma unroll
  for (u32 step = 1; step < min($LANES, 32); step *= 2) own = $FUNCTION(own, __shfl_xor_sync(~0u, own, step));
#if WARPS
  if (thread % 32 == 0) shares$NAME[thread / 32] = own;
  __syncthreads();
  own = shares$NAME[(thread - lane) / 32 + lane % $WARPS];
#pragma unroll
  for (u32 step = 1; step < $WARPS; step *= 2) own = $FUNCTION(own, __shfl_xor_sync(~0u, own, step));
#end
  return own;
}
