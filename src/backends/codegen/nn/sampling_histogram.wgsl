// Adds a tile's tokens to the row's histogram: 1,024 counts, and then as many sums of shortfalls.
var<workgroup> bins: array<atomic<u32>, 2048>;

fn count_token(depth: f32) {
  if (depth < 1024.0f) {
    atomicAdd(&bins[u32(depth)], 1u);
    atomicAdd(&bins[1024u + u32(depth)], shortfall_of(depth));
  }
}

fn sample_pass(group: Index, thread: u32) {
  let row = group / $TILES;
  let scale = scale_of(row);
  if ((scale == 0.0f) | !needs_histogram(row)) { return; }
#for j ITEMS
  let rank$j = rank_at(row, u32(group % $TILES) * ${TILE}u + thread + ${j}u * 256u);
#end
  for (var i = thread; i < 2048u; i += 256u) { atomicStore(&bins[i], 0u); }
  let highest = highest_rank(row, thread);
  if (!is_finite_rank(highest)) { return; }
#for j ITEMS
  count_token(depth_of(rank$j, highest, scale));
#end
  workgroupBarrier();
  for (var i = thread; i < 2048u; i += 256u) {
    let sum = atomicLoad(&bins[i]);
    if (sum > 0u) { $STORE(counts_at(row) + i, i32(sum)); }
  }
}
