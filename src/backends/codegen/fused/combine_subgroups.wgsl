// Combines one value from each of the LANES neighbouring threads that share a row, and gives all of them the result.
// They exchange values within their subgroups, and if the row has several, through workgroup memory. A subgroup has
// SIZE threads, which is at least LEAST.
#if SPANS
var<workgroup> shares$NAME: array<$TYPE, $THREADS / $LEAST>;
#end

fn combine_lanes$NAME(own: $TYPE, count: u32) -> $TYPE {
  var total = own;
#for r ROUNDS
  if ((1u << ${r}u) < min(count, $SIZE)) { total = $FUNCTION(total, subgroupShuffleXor(total, 1u << ${r}u)); }
#end
  return total;
}

fn combine$NAME(own: $TYPE, thread: u32, lane: u32) -> $TYPE {
  var total = combine_lanes$NAME(own, ${LANES}u);
#if SPANS
  let count = ${LANES}u / $SIZE;
  if (thread % $SIZE == 0u) { shares$NAME[thread / $SIZE] = total; }
  workgroupBarrier();
  if (count > 1u) {
    let first = (thread - lane) / $SIZE + lane % min(count, $SIZE);
    total = shares$NAME[first];
    for (var i = $SIZE; i < count; i += $SIZE) { total = $FUNCTION(total, shares$NAME[first + i]); }
    total = combine_lanes$NAME(total, count);
  }
#end
  return total;
}
