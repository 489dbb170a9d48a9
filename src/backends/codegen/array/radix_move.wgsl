// Moves one tile of keys and their indices to where one 8-bit digit puts them. The tile is first put in order here, four
// bits at a time, so that neighbouring threads write neighbouring memory. What gets ordered is a tag: the digit, above
// the item's slot in the tile. A thread holds ITEMS, at most 15, so that it can count them in four bits.
var<workgroup> words: array<u32, $TILE>;
var<workgroup> shares: array<u32, 512>;
var<workgroup> ends: array<u32, 256>;

// Eight neighbouring counters for each thread would otherwise share memory banks.
fn padded(counter: u32) -> u32 { return counter + counter / 32u; }

fn move_tile(group: Index, thread: u32) {
  let row = group / $TILES;
  let start = u32(group % $TILES) * ${TILE}u;
  let count = $LENGTH - start;
  ends[thread] = u32($WORK($COUNTS + (row * 256u + thread) * $TILES + group % $TILES));
  var key = array<i32, $ITEMS>();
  var place = array<i32, $ITEMS>();
  var tag = array<u32, $ITEMS>();
#for j ITEMS
  {
    let at = start + min(thread + ${j}u * 256u, count - 1u);
    key[$j] = $LOAD($KEYS + row * $LENGTH + at);
#if FIRST
    place[$j] = i32(at);
#else
    place[$j] = $WORK($PLACES + row * $LENGTH + at);
#end
  }
#end
#for j ITEMS
  {
    let slot = thread + ${j}u * 256u;
    words[slot] = (select(255u, ((u32(key[$j]) ^ 0x80000000u) >> $SHIFT) & 255u, slot < count) << 16u) | slot;
  }
#end

#for half HALVES
  {
    workgroupBarrier();
    // Sixteen counters of four bits. A tag's top bits get the number of its equals before it in this thread.
    var low = 0u;
    var high = 0u;
#for j ITEMS
    {
      let own = words[thread * ${ITEMS}u + ${j}u] & 0xffffffu;
      let digit = own >> (16u + 4u * ${half}u);
      let is_high = (digit & 8u) != 0u;
      let field = (digit & 7u) * 4u;
      tag[$j] = own | ((select(low, high, is_high) >> field) << 28u);
      low += select(1u << field, 0u, is_high);
      high += select(0u, 1u << field, is_high);
    }
#end
    workgroupBarrier();
    // Digits d and d + 8 share a word, so one running sum serves both.
#for d EIGHT
    words[padded(${d}u * 256u + thread)] = ((low >> (4u * ${d}u)) & 15u) | (((high >> (4u * ${d}u)) & 15u) << 16u);
#end
    workgroupBarrier();
    var before = array<u32, 8>();
    var own_total = 0u;
#for d EIGHT
    before[$d] = own_total;
    own_total += words[padded(thread * 8u) + ${d}u];
#end
    var total = own_total;
#for r EIGHT
    shares[${r}u % 2u * 256u + thread] = total;
    workgroupBarrier();
    if (thread >= (1u << ${r}u)) { total += shares[${r}u % 2u * 256u + thread - (1u << ${r}u)]; }
#end
    shares[thread] = total;
    workgroupBarrier();
    let first = total - own_total + (shares[255] << 16u);
#for d EIGHT
    words[padded(thread * 8u) + ${d}u] = first + before[$d];
#end
    workgroupBarrier();
    var rank = array<u32, $ITEMS>();
#for j ITEMS
    {
      let digit = tag[$j] >> (16u + 4u * ${half}u);
      rank[$j] = ((words[padded((digit & 7u) * 256u + thread)] >> ((digit & 8u) * 2u)) & 0xffffu) + (tag[$j] >> 28u);
    }
#end
    workgroupBarrier();
#for j ITEMS
    words[rank[$j]] = tag[$j] & 0xffffffu;
#end
  }
#end

  // The last of each digit's run turns the run's end in the result into the distance that its items move.
  workgroupBarrier();
#for j ITEMS
  {
    let slot = thread + ${j}u * 256u;
    tag[$j] = words[slot];
    let is_last = (slot + 1u == min(count, ${TILE}u)) | (words[min(slot + 1u, ${TILE}u - 1u)] >> 16u != tag[$j] >> 16u);
    if (is_last & (slot < count)) { ends[tag[$j] >> 16u] -= slot + 1u; }
  }
#end
  workgroupBarrier();
  var goal = array<u32, $ITEMS>();
#for j ITEMS
  goal[$j] = ends[tag[$j] >> 16u] + thread + ${j}u * 256u;
  words[thread + ${j}u * 256u] = u32(key[$j]);
#end
  workgroupBarrier();
#for j ITEMS
  if (thread + ${j}u * 256u < count) { $STORE_KEY($NEW_KEYS + row * $LENGTH + goal[$j], i32(words[tag[$j] & 0xffffu])); }
#end
  workgroupBarrier();
#for j ITEMS
  words[thread + ${j}u * 256u] = u32(place[$j]);
#end
  workgroupBarrier();
#for j ITEMS
  if (thread + ${j}u * 256u < count) {
#if LAST
    $STORE_PLACE(row * $LENGTH + goal[$j], i64_from_words(words[tag[$j] & 0xffffu], 0u));
#else
    $STORE_PLACE($NEW_PLACES + row * $LENGTH + goal[$j], i32(words[tag[$j] & 0xffffu]));
#end
  }
#end
}
