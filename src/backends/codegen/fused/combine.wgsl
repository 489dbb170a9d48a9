// Combines one value from each of the LANES threads that share a row, and gives all of them the result. The threads of
// a row are STEP apart. Each of the first TEAM gathers a share, and then everyone gathers those.
var<workgroup> shares$NAME: array<$TYPE, $THREADS>;

fn combine$NAME(own: $TYPE, thread: u32, lane: u32) -> $TYPE {
  let first = thread - lane * ${STEP}u;
  shares$NAME[thread] = own;
  workgroupBarrier();
#if SHARES
  if (lane < ${TEAM}u) {
    var share = own;
#for i SHARES
    share = $FUNCTION(share, shares$NAME[thread + (${i}u + 1u) * ${TEAM}u * ${STEP}u]);
#end
    shares$NAME[thread] = share;
  }
  workgroupBarrier();
#end
  var total = shares$NAME[first];
#for i TEAM
#if i
  total = $FUNCTION(total, shares$NAME[first + ${i}u * ${STEP}u]);
#end
#end
  return total;
}
