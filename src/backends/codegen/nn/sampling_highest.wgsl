// Finds each tile's highest logit, and clears the row's histogram.
fn sample_pass(group: Index, thread: u32) {
  let row = group / $TILES;
  let tile = u32(group % $TILES);
  let first = tile * ${TILE}u + thread;
#for j ITEMS
  let rank$j = rank_at(row, first + ${j}u * 256u);
#end
  reset_cells(thread);
  for (var i = tile * 256u + thread; i < 2048u; i += $TILES * 256u) { $STORE(counts_at(row) + i, i32(0)); }
  var best = 0u;
  var token = 0u;
#for j ITEMS
  token = select(token, first + ${j}u * 256u, rank$j > best);
  best = max(best, rank$j);
#end
  workgroupBarrier();
  atomicMax(&cells[0], best);
  workgroupBarrier();
  if (best == atomicLoad(&cells[0])) { atomicMin(&cells[4], token); }
  workgroupBarrier();
  if (thread < 2u) { $STORE(notes_at(row, thread) + tile, i32(atomicLoad(&cells[4u * thread]))); }
}
