// One tile of a stable merge sort of keys and their indices. The FIRST pass sorts each team's segment from scratch, and
// a later one makes a tile of the merge of two runs. A thread holds ITEMS in a row, an odd number, so that neighbours
// meet different memory banks.
var<workgroup> keys: array<$TYPE, $TILE>;
var<workgroup> places: array<u32, $TILE>;

fn sort(group: Index, thread: u32) {
  var key = array<$TYPE, $ITEMS>();
  var place = array<u32, $ITEMS>();
#if FIRST
#for j ITEMS
  {
    let slot = thread + ${j}u * 256u;
    let segment = group * ${TEAMS}u + slot / ${SEGMENT}u;
    let at = u32(segment % $TILES) * ${SEGMENT}u + slot % ${SEGMENT}u;
    keys[slot] = $LARGEST;
    if ((segment < $ALL_TILES) & (at < $LENGTH)) { keys[slot] = $LOAD($KEYS + segment / $TILES * $LENGTH + at); }
    places[slot] = at;
  }
#end
  workgroupBarrier();
#for j ITEMS
  key[$j] = keys[thread * ${ITEMS}u + ${j}u];
  place[$j] = places[thread * ${ITEMS}u + ${j}u];
#end
#for r ITEMS
#for p PAIRS
  {
    let before = key[2 * $p + $r % 2];
    let after = key[2 * $p + $r % 2 + 1];
    let own = place[2 * $p + $r % 2];
    let other = place[2 * $p + $r % 2 + 1];
    let swap = $LESS(after, before) != 0;
    key[2 * $p + $r % 2] = select(before, after, swap);
    key[2 * $p + $r % 2 + 1] = select(after, before, swap);
    place[2 * $p + $r % 2] = select(own, other, swap);
    place[2 * $p + $r % 2 + 1] = select(other, own, swap);
  }
#end
#end
  for (var team = 2u; team <= ${LANES}u; team *= 2u) {
    workgroupBarrier();
#for j ITEMS
    keys[thread * ${ITEMS}u + ${j}u] = key[$j];
    places[thread * ${ITEMS}u + ${j}u] = place[$j];
#end
    let diagonal = (thread & (team - 1u)) * ${ITEMS}u;
    let begin = thread * ${ITEMS}u - diagonal;
    let border = begin + team / 2u * ${ITEMS}u;
    let end = begin + team * ${ITEMS}u;
#else
  {
    let start = u32(group % $TILES) * ${TILE}u;
    let pair = start / $RUN / 2u * $RUN * 2u;
    let first_count = min($RUN, $LENGTH - pair);
    let count = first_count + min($RUN, $LENGTH - pair - first_count);
    let end = min(${TILE}u, pair + count - start);
    let taken = u32($FROM_KEY($LOAD($SPLITS + group)));
    var next_taken = first_count;
    if (start + end < pair + count) { next_taken = u32($FROM_KEY($LOAD($SPLITS + group + 1u))); }
    let begin = 0u;
    let border = next_taken - taken;
    let diagonal = min(thread * ${ITEMS}u, end);
#for j ITEMS
    {
      let slot = thread + ${j}u * 256u;
      let at = group / $TILES * $LENGTH + select(start + first_count - next_taken + slot, pair + taken + slot, slot < border);
      if (slot < end) {
        keys[slot] = $LOAD($KEYS + at);
        places[slot] = u32($FROM_KEY($LOAD($PLACES + at)));
      }
    }
#end
#end
    workgroupBarrier();
    var low = diagonal - min(diagonal, end - border);
    var high = min(diagonal, border - begin);
    while (low < high) {
      let middle = (low + high) / 2u;
      if ($LESS(keys[border + diagonal - 1u - middle], keys[begin + middle]) != 0) {
        high = middle;
      } else {
        low = middle + 1u;
      }
    }
    var a = begin + low;
    var b = border + diagonal - low;
    var key_a = keys[min(a, ${TILE}u - 1u)];
    var key_b = keys[min(b, ${TILE}u - 1u)];
#for j ITEMS
    {
      let second = (b < end) & ((a >= border) | ($LESS(key_b, key_a) != 0));
      let chosen = select(a, b, second);
      let next = keys[min(chosen + 1u, ${TILE}u - 1u)];
      key[$j] = select(key_a, key_b, second);
      place[$j] = places[min(chosen, ${TILE}u - 1u)];
      a = select(a + 1u, a, second);
      b = select(b, b + 1u, second);
      key_a = select(next, key_a, second);
      key_b = select(key_b, next, second);
    }
#end
  }

  workgroupBarrier();
#for j ITEMS
  keys[thread * ${ITEMS}u + ${j}u] = key[$j];
  places[thread * ${ITEMS}u + ${j}u] = place[$j];
#end
  workgroupBarrier();
#for j ITEMS
  {
    let slot = thread + ${j}u * 256u;
    let segment = group * ${TEAMS}u + slot / ${SEGMENT}u;
    let at = u32(segment % $TILES) * ${SEGMENT}u + slot % ${SEGMENT}u;
    if ((segment < $ALL_TILES) & (at < $LENGTH)) {
      $STORE_KEY($NEW_KEYS + segment / $TILES * $LENGTH + at, keys[slot]);
#if LAST
      $STORE_PLACE(segment / $TILES * $LENGTH + at, i64_from_words(places[slot], 0u));
#else
      $STORE_PLACE($NEW_PLACES + segment / $TILES * $LENGTH + at, $TO_KEY(i32(places[slot])));
#end
    }
  }
#end
}
