// Chooses a row's token. A doubtful token is checked only if it is ahead of all sure ones. If it fails, so do all below
// it, and the fastest of those above it is next. Four threads share a tile's list.

// Leaves the least time in cell 4 and its first token in cell 5.
fn elect(time: u32, token: u32, thread: u32) {
  workgroupBarrier();
  reset_cells(thread);
  workgroupBarrier();
  if (time != 0xffffffffu) { atomicMin(&cells[4], time); }
  workgroupBarrier();
  if ((time == atomicLoad(&cells[4])) & (time != 0xffffffffu)) { atomicMin(&cells[5], token); }
  workgroupBarrier();
}

// Elects among the listed tokens strictly between two ranks, and no deeper than `most_depth`.
fn race_listed(row: Index, highest: u32, low: u32, high: u32, most_depth: f32, thread: u32) {
  var best = 0xffffffffu;
  var winner = 0u;
  for (var tile = thread / 4u; tile < $TILES; tile += 64u) {
    let count = word_at(notes_at(row, 5u) + tile);
    for (var i = thread % 4u; i < count; i += 4u) {
      let token = word_at(list_at(row, tile) + i);
      let rank = rank_at(row, token);
      let depth = depth_of(rank, highest, scale_of(row));
      let time = time_of(token, depth, setting(row, 4u), setting(row, 5u));
      if ((rank > low) & (rank < high) & (depth <= most_depth) & ((time < best) | ((time == best) & (token < winner)))) {
        best = time;
        winner = token;
      }
    }
  }
  elect(best, winner, thread);
}

// The weight of all tokens in earlier bins, and of those in `bin` above `rank`. Cell 1 gets the number of the latter.
fn mass_above(row: Index, highest: u32, bin: u32, rank: u32, thread: u32) -> f32 {
  workgroupBarrier();
  reset_cells(thread);
  workgroupBarrier();
  for (var tile = thread / 4u; tile < $TILES; tile += 64u) {
    let count = word_at(notes_at(row, 5u) + tile);
    for (var i = thread % 4u; i < count; i += 4u) {
      let other = rank_at(row, word_at(list_at(row, tile) + i));
      let depth = depth_of(other, highest, scale_of(row));
      if ((other > rank) & (u32(depth) == bin)) {
        atomicAdd(&cells[1], 1u);
        atomicAdd(&cells[2], shortfall_of(depth));
      }
    }
  }
  workgroupBarrier();
  return from_bits(word_at(masses_at(row) + bin)) + mass_of(bin, atomicLoad(&cells[1]), atomicLoad(&cells[2]));
}

// The highest listed rank that top-k drops, or 0. It is quickselect, with the race's winners as pivots.
fn highest_dropped(row: Index, highest: u32, last_bin: u32, thread: u32) -> u32 {
  var low = 0u;
  var high = 0xffffffffu;
  while (last_bin < 1024u) {
    race_listed(row, highest, low, high, 1024.0f, thread);
    if (atomicLoad(&cells[4]) == 0xffffffffu) { break; }
    let pivot = rank_at(row, atomicLoad(&cells[5]));
    var is_kept = u32(depth_of(pivot, highest, scale_of(row))) < last_bin;
    if (!is_kept) {
      let mass = mass_above(row, highest, last_bin, pivot, thread);
      is_kept = atomicLoad(&cells[1]) < word_at(kth_at(row) + 1u);
    }
    if (is_kept) { high = pivot; } else { low = pivot; }
  }
  return low;
}

fn check_doubtful(row: Index, highest: u32, sure_time: u32, sure_token: u32, thread: u32) -> u32 {
  let last_bin = word_at(kth_at(row));
  var low = highest_dropped(row, highest, last_bin, thread);
  let allowed = top_p_of(row) * mass_above(row, highest, last_bin, low, thread);
  var chosen = sure_token;
  while (low < highest) {
    race_listed(row, highest, low, 0xffffffffu, most_depth_of(row), thread);
    if (atomicLoad(&cells[4]) >= sure_time) { break; }
    let token = atomicLoad(&cells[5]);
    low = rank_at(row, token);
    let above = mass_above(row, highest, u32(depth_of(low, highest, scale_of(row))), low, thread);
    if ((above < allowed) | (low == highest)) {
      chosen = token;
      break;
    }
  }
  return chosen;
}

fn sample_pass(row: Index, thread: u32) {
  let is_greedy = scale_of(row) == 0.0f;
  var best = 0xffffffffu;
  var winner = 0u;
  var doubtful = 0xffffffffu;
  for (var tile = thread; tile < $TILES; tile += 256u) {
    let time = select(word_at(notes_at(row, 2u) + tile), ~word_at(notes_at(row, 0u) + tile), is_greedy);
    let token = word_at(notes_at(row, select(3u, 1u, is_greedy)) + tile);
    winner = select(winner, token, time < best);
    best = min(best, time);
    doubtful = min(doubtful, word_at(notes_at(row, 4u) + tile));
  }
  let highest = highest_rank(row, thread);
  elect(best, winner, thread);
  let sure_time = atomicLoad(&cells[4]);
  var chosen = atomicLoad(&cells[5]);
  if (!is_finite_rank(highest)) {
    chosen = 0xffffffffu;
  } else if (!is_greedy) {
    if (doubtful < sure_time) { atomicMax(&cells[3], 1u); }
    workgroupBarrier();
    if (atomicLoad(&cells[3]) > 0u) { chosen = check_doubtful(row, highest, sure_time, chosen, thread); }
  }
  if (thread == 0u) { $STORE($RESULT_AT + row, i32(chosen)); }
}
