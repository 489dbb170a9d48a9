// Counts how often each of the 256 digits occurs in one tile of keys. The counts lie by row, digit and tile, so that
// their running sums are where each tile's run of a digit ends in the result.
var<workgroup> counts: array<atomic<u32>, 256>;

fn count_digits(group: Index, thread: u32) {
  let row = group / $TILES;
  let start = u32(group % $TILES) * ${TILE}u;
  let count = $LENGTH - start;
  atomicStore(&counts[thread], 0u);
  var key = array<i32, $ITEMS>();
#for j ITEMS
  key[$j] = $LOAD($KEYS + row * $LENGTH + start + min(thread + ${j}u * 256u, count - 1u));
#end
  workgroupBarrier();
#for j ITEMS
  if (thread + ${j}u * 256u < count) { atomicAdd(&counts[((u32(key[$j]) ^ 0x80000000u) >> $SHIFT) & 255u], 1u); }
#end
  workgroupBarrier();
  $STORE($COUNTS + (row * 256u + thread) * $TILES + group % $TILES, i32(atomicLoad(&counts[thread])));
}
