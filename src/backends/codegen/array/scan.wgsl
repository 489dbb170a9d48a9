// A line is one chunk of one column. A team of LANES threads scans it, and each takes ITEMS in a row. The kernel writes
// either each line's total, or the running totals, starting from the scanned total of the chunk before.
var<workgroup> shares: array<$TYPE, 512>;

fn scan(group: Index, thread: u32) {
#if INTERLEAVED
  let lane = thread / ${TEAMS}u;
  let line = group * ${TEAMS}u + thread % ${TEAMS}u;
  let neighbour = ${TEAMS}u;
#else
  let lane = thread % ${LANES}u;
  let line = group * ${TEAMS}u + thread / ${LANES}u;
  let neighbour = 1u;
#end
  let row = line / $INNER;
  let chunk = row % $CHUNKS;
  let first = (chunk * ${LANES}u + lane) * ${ITEMS}u;
  let count = select(Index(0u), $LENGTH - min(first, $LENGTH), line < $LINES);
  let at = (row / $CHUNKS * $LENGTH + first) * $INNER + line % $INNER;

  var items = array<$TYPE, $ITEMS>();
#for j ITEMS
  items[$j] = $IDENTITY;
#end
#for v VECTORS
  if (4u * ${v}u < count) {
    let four = $LOAD($SOURCE + at + 4u * ${v}u);
#for j FOUR
    items[4 * $v + $j] = four[$j];
#end
  }
#end
#for j SINGLES
  if (${j}u < count) { items[$j] = $LOAD($SOURCE + at + ${j}u * $INNER); }
#end
#for j ITEMS
#if j
  items[$j] = $COMBINE(items[$j - 1], items[$j]);
#end
#end

  // The two halves take turns, so that each round needs one barrier.
  var total = items[$ITEMS - 1];
#for r ROUNDS
  shares[${r}u % 2u * 256u + thread] = total;
  workgroupBarrier();
  if (lane >= (1u << ${r}u)) { total = $COMBINE(shares[${r}u % 2u * 256u + thread - (neighbour << ${r}u)], total); }
#end

#if TOTALS
  if ((line < $LINES) & (lane + 1u == ${LANES}u)) { $STORE($TARGET + line, total); }
#else
  shares[${ROUNDS}u % 2u * 256u + thread] = total;
  workgroupBarrier();
  var before = $IDENTITY;
  if (lane > 0u) { before = shares[${ROUNDS}u % 2u * 256u + thread - neighbour]; }
#if CARRY
  if ((count > 0u) & (chunk > 0u)) { before = $COMBINE($CARRY($CARRIES + line - $INNER), before); }
#end
#for j ITEMS
  items[$j] = $COMBINE(before, items[$j]);
#end
#for v VECTORS
  if (4u * ${v}u < count) {
    $STORE($TARGET + at + 4u * ${v}u, items[4 * $v], items[4 * $v + 1], items[4 * $v + 2], items[4 * $v + 3]);
  }
#end
#for j SINGLES
  if (${j}u < count) { $STORE($TARGET + at + ${j}u * $INNER, items[$j]); }
#end
#end
}
