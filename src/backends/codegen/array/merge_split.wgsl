// For each tile of a merge's result: how many of the items before it come from the first run of its pair.
fn split(group: Index, thread: u32) {
  let tile = group * 256u + thread;
  if (tile >= $ALL_TILES) { return; }
  let start = u32(tile % $TILES) * ${TILE}u;
  let pair = start / $RUN / 2u * $RUN * 2u;
  let first_count = min($RUN, $LENGTH - pair);
  let second_count = min($RUN, $LENGTH - pair - first_count);
  let diagonal = start - pair;
  let first = $KEYS + tile / $TILES * $LENGTH + pair;
  var low = diagonal - min(diagonal, second_count);
  var high = min(diagonal, first_count);
  while (low < high) {
    let middle = (low + high) / 2u;
    if ($LESS($LOAD(first + first_count + diagonal - 1u - middle), $LOAD(first + middle)) != 0) {
      high = middle;
    } else {
      low = middle + 1u;
    }
  }
  $STORE($SPLITS + tile, $TO_KEY(i32(low)));
}
