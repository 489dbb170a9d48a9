// A task is a piece of a long row or a short row; with JOINS, it is a long row, whose terms are its pieces' results.
// Its team has SHARES threads along the terms and LANES across one tile of the columns, each with WIDTH of them. All
// tasks of a tile come before the next, so that the part of x in use is small enough for the cache.
#if ROUNDS
var<workgroup> totals: array<$TYPE, $THREADS * $WIDTH>;
#if WINNERS
var<workgroup> winners: array<i32, $THREADS * $WIDTH>;
#end
#end

fn structure(at: Index) -> u32 { return u32($STRUCTURE($STRUCTURE_AT + at)); }

fn terms(at: Index) -> array<$TYPE, $WIDTH> {
#if WIDTH == 1
  var one = array<$TYPE, 1>();
  one[0] = $X($X_AT + at);
  return one;
#else
  return $X($X_AT + at);
#end
}

#if WINNERS
fn above(a: $TYPE, b: $TYPE) -> bool { return ($LESS(b, a) != 0) | ($NOT_EQUAL(a, a) > $NOT_EQUAL(b, b)); }

fn beats(a: $TYPE, i: i32, b: $TYPE, j: i32) -> bool { return (i >= 0) & ((j < 0) | above(a, b) | (!above(b, a) & (i < j))); }
#end

fn product(group: Index, thread: u32) {
  let task = group % $GROUPS * ${TEAMS}u + thread / (${LANES}u * ${SHARES}u);
  let share = thread / ${LANES}u % ${SHARES}u;
  let column = (group / $GROUPS * ${LANES}u + thread % ${LANES}u) * ${WIDTH}u;
  var begin = 0u;
  var end = 0u;
  var place = task;
  var writes = (task < $TASKS) & (column < $COLUMNS);
  if (writes) {
#if JOINS
    place = Index(structure($LONG_ROWS + 3u * task));
    begin = structure($LONG_ROWS + 3u * task + 1u);
    end = structure($LONG_ROWS + 3u * task + 2u);
#elif HAS_PIECES
    let is_piece = task < $PIECES;
    place = select(task - $PIECES, task, is_piece);
    let bounds = select(place, $BOUNDS + 2u * task, is_piece);
    begin = structure(bounds);
    end = structure(bounds + 1u);
    writes = end - begin <= $PIECE_LENGTH;
    end = select(begin, end, writes);
#else
    begin = structure(task);
    end = structure(task + 1u);
#end
  }

#for j WIDTH
  var total$j = $ZERO;
#if WINNERS
  var winner$j = i32(-1);
#end
#end
  // The loads of several terms are under way at once. Those past the end repeat the last term, and are left out.
  for (var k = begin + share; k < end; k += ${UNROLL}u * ${SHARES}u) {
#for u UNROLL
    let entry$u = min(k + ${u}u * ${SHARES}u, end - 1u);
#if JOINS
    let at$u = Index(entry$u) * $COLUMNS + column;
#else
    let at$u = Index(structure($INDICES + entry$u)) * $COLUMNS + column;
    let factor$u = $VALUES($VALUES_AT + entry$u);
#end
#end
#for u UNROLL
    let terms$u = terms(at$u);
#end
#for u UNROLL
#for j WIDTH
    {
#if JOINS
      let term = terms$u[$j];
#else
      let term = factor$u * terms$u[$j];
#end
#if WINNERS
#if JOINS
      let entry = $ENTRIES($ENTRIES_AT + at$u + ${j}u);
#else
      let entry = i32(entry$u);
#end
      let wins = beats(term, entry, total$j, winner$j);
      total$j = select(total$j, term, wins);
      winner$j = select(winner$j, entry, wins);
#else
      total$j = select(total$j, total$j + term, k + ${u}u * ${SHARES}u < end);
#end
    }
#end
#end
  }

#for r ROUNDS
  if ((share >= (${SHARES}u >> ${r}u) / 2u) & (share < (${SHARES}u >> ${r}u))) {
#for j WIDTH
    totals[${j}u * ${THREADS}u + thread] = total$j;
#if WINNERS
    winners[${j}u * ${THREADS}u + thread] = winner$j;
#end
#end
  }
  workgroupBarrier();
  if (share < (${SHARES}u >> ${r}u) / 2u) {
    let other = thread + (${SHARES}u >> ${r}u) / 2u * ${LANES}u;
#for j WIDTH
#if WINNERS
    if (beats(totals[${j}u * ${THREADS}u + other], winners[${j}u * ${THREADS}u + other], total$j, winner$j)) {
      total$j = totals[${j}u * ${THREADS}u + other];
      winner$j = winners[${j}u * ${THREADS}u + other];
    }
#else
    total$j += totals[${j}u * ${THREADS}u + other];
#end
#end
  }
#end

  if (writes & (share == 0u)) {
    let at = place * $COLUMNS + column;
#if HAS_PIECES
    if (task < $PIECES) {
      $STORE_PIECE($PIECE_AT + at, $ALL_TOTALS);
#if WINNERS
      $STORE_ENTRY($ENTRY_AT + at, $ALL_RESULTS);
#end
      return;
    }
#end
    $STORE($RESULT_AT + at, $ALL_RESULTS);
  }
}
