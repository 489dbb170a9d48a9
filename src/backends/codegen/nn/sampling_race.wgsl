// Races the tokens of a tile. The histogram shows for all but a few bins whether their tokens pass top-k and top-p. The
// tokens of those few are doubtful, and are listed for the last kernel.
var<workgroup> masses: array<f32, 1025>;
var<workgroup> mass_sums: array<f32, 272>;
var<workgroup> count_sums: array<u32, 272>;
var<workgroup> kth: array<u32, 2>;

// Fills in `masses` and `kth`. A thread has four bins, and 16 threads are summed up at a time.
fn scan_bins(row: Index, thread: u32) {
#for j FOUR
  let count$j = word_at(counts_at(row) + thread * 4u + ${j}u);
  let mass$j = mass_of(thread * 4u + ${j}u, count$j, word_at(shortfalls_at(row) + thread * 4u + ${j}u));
#end
  let own_count = count0 + count1 + count2 + count3;
  let own_mass = mass0 + mass1 + mass2 + mass3;
  count_sums[thread] = own_count;
  mass_sums[thread] = own_mass;
  if (thread < 2u) { kth[thread] = 1024u; }
  workgroupBarrier();
  var count = 0u;
  var mass = 0.0f;
#for j SIXTEEN
  count += select(0u, count_sums[thread / 16u * 16u + ${j}u], ${j}u < thread % 16u);
  mass += select(0.0f, mass_sums[thread / 16u * 16u + ${j}u], ${j}u < thread % 16u);
#end
  if (thread % 16u == 15u) {
    count_sums[256u + thread / 16u] = count + own_count;
    mass_sums[256u + thread / 16u] = mass + own_mass;
  }
  workgroupBarrier();
#for j SIXTEEN
  count += select(0u, count_sums[256 + $j], ${j}u < thread / 16u);
  mass += select(0.0f, mass_sums[256 + $j], ${j}u < thread / 16u);
#end
  let k = top_k_of(row);
#for j FOUR
  masses[thread * 4u + ${j}u] = mass;
  if ((count < k) & (k <= count + count$j)) {
    kth[0] = thread * 4u + ${j}u;
    kth[1] = k - count;
  }
  count += count$j;
  mass += mass$j;
#end
  if (thread == 255u) { masses[1024] = mass; }
  workgroupBarrier();
}

fn sample_pass(group: Index, thread: u32) {
  let row = group / $TILES;
  let tile = u32(group % $TILES);
  let first = tile * ${TILE}u + thread;
  let scale = scale_of(row);
  if (scale == 0.0f) { return; }
#for j ITEMS
  let rank$j = rank_at(row, first + ${j}u * 256u);
#end
  let highest = highest_rank(row, thread);
  if (!is_finite_rank(highest)) { return; }

  // The bins before cell 6 are sure, and those from cell 7 on are dropped.
  var last_bin = 1024u;
  if (needs_histogram(row)) {
    scan_bins(row, thread);
    last_bin = kth[0];
    // The weight of the top k is known only to within that of their last bin.
    let least = top_p_of(row) * masses[last_bin];
    let most = top_p_of(row) * masses[min(last_bin + 1u, 1024u)];
    for (var bin = thread; bin < 1024u; bin += 256u) {
      let before = masses[bin];
      let after = masses[bin + 1u];
      if ((after >= least) & ((bin == 0u) | (before < least))) { atomicMin(&cells[6], bin); }
      if ((after >= most) & ((bin == 0u) | (before < most))) { atomicMin(&cells[7], bin + 1u); }
    }
    if (tile == 0u) {
      for (var bin = thread; bin < 1025u; bin += 256u) { $STORE(masses_at(row) + bin, i32(pack_float32(masses[bin]))); }
      if (thread < 2u) { $STORE(kth_at(row) + thread, i32(kth[thread])); }
    }
    workgroupBarrier();
  }
  let sure_end = min(atomicLoad(&cells[6]), last_bin);
  let doubtful_end = min(atomicLoad(&cells[7]), min(last_bin + 1u, 1024u));
  let most_depth = most_depth_of(row);
  let key0 = setting(row, 4u);
  let key1 = setting(row, 5u);
  var best = 0xffffffffu;
  var winner = 0u;
#for j ITEMS
  {
    let token = first + ${j}u * 256u;
    let depth = depth_of(rank$j, highest, scale);
    let bin = u32(depth);
    if ((bin < doubtful_end) & (depth <= most_depth)) {
      let time = time_of(token, depth, key0, key1);
      if (bin >= sure_end) {
        atomicMax(&cells[2], ~time);
      } else if (time < best) {
        best = time;
        winner = token;
      }
    }
    if ((bin >= sure_end) & ((bin < doubtful_end) | ((bin == last_bin) & (bin < 1024u)))) {
      $STORE(list_at(row, tile) + atomicAdd(&cells[1], 1u), i32(token));
    }
  }
#end
  atomicMin(&cells[4], best);
  workgroupBarrier();
  if ((best == atomicLoad(&cells[4])) & (best != 0xffffffffu)) { atomicMin(&cells[5], winner); }
  workgroupBarrier();
  if (thread == 0u) {
    $STORE(notes_at(row, 2u) + tile, i32(atomicLoad(&cells[4])));
    $STORE(notes_at(row, 3u) + tile, i32(atomicLoad(&cells[5])));
    $STORE(notes_at(row, 4u) + tile, i32(~atomicLoad(&cells[2])));
    $STORE(notes_at(row, 5u) + tile, i32(atomicLoad(&cells[1])));
  }
}
