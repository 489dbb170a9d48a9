// A workgroup takes ROWS query heads of one token, and goes over its part of their keys, 128 at a time. Each thread first
// scores one key. Then it takes four elements of the values of a slice of the keys, with a running softmax of its own,
// so that the threads meet only at the end.
var<workgroup> queries: array<vec4<f32>, $ROWS * $QUADS>;
var<workgroup> scores: array<f32, $ROWS * 128>;
var<workgroup> sums: array<vec4<f32>, 128>;
var<workgroup> notes: array<vec4<f32>, $SLICES>;

fn as_vector(items: array<f32, 4>) -> vec4<f32> { return vec4<f32>(items[0], items[1], items[2], items[3]); }

fn page_of(table: Index, key: u32, key_head: Index) -> Index {
  return (Index($LOAD_PLACES(table + key / 32u)) * $KEY_HEADS + key_head) * ${SIZE}u * 32u;
}

fn attend(group: Index, thread: u32) {
  let lowest = -1e30f;
  let part = u32(group % ${PARTS}u);
  let first_row = group / ${PARTS}u * ${ROWS}u;
  let token = first_row / $HEADS;
  let key_head = first_row % $HEADS / ($HEADS / $KEY_HEADS);
  let table = $PLACES + Index($LOAD_PLACES($PLACES + token));
  let length = u32($LOAD_PLACES($PLACES + $TOKENS + token));
  let quad = thread % ${QUADS}u;
  let slice = thread / ${QUADS}u;
  for (var i = thread; i < ${ROWS}u * ${QUADS}u; i += 128u) {
    queries[i] = as_vector($LOAD_QUERY($QUERY + first_row * ${SIZE}u + i * 4u)) * $SCALE;
  }
#for r ROWS
  var top$r = lowest;
  var total$r = 0.0f;
  var sum$r = vec4<f32>(0.0f);
#end

  for (var start = part * 128u; start < length; start += ${PARTS}u * 128u) {
    workgroupBarrier();
    let own = min(start + thread, length - 1u);
    let own_key = $KEYS + page_of(table, own, key_head) + own % 32u;
#for r ROWS
    var score$r = vec4<f32>(0.0f);
#end
    for (var i = 0u; i < ${QUADS}u; i += ${STEPS}u) {
#for s STEPS
      let at$s = own_key + (i + ${s}u) * 128u;
      let key$s = vec4<f32>($LOAD_KEYS(at$s), $LOAD_KEYS(at$s + 32u), $LOAD_KEYS(at$s + 64u), $LOAD_KEYS(at$s + 96u));
#end
#for s STEPS
#for r ROWS
      score$r = fma(queries[${r}u * ${QUADS}u + i + ${s}u], key$s, score$r);
#end
#end
    }
#for r ROWS
    scores[${r}u * 128u + thread] = select(lowest, (score$r.x + score$r.y) + (score$r.z + score$r.w), start + thread < length);
#end
    workgroupBarrier();

    let share = 128u / ${SLICES}u;
    let end = min(min(slice + 1u, ${SLICES}u) * share, length - start);
    for (var i = slice * share; i < end; i += 4u) {
      let page = $VALUES + page_of(table, start + i, key_head) + quad * 4u;
// What lies past the last key is another sequence's, and might not be finite, so the last key is read in its place.
#for j FOUR
      let value$j = as_vector($LOAD_VALUES(page + min(i + ${j}u, end - 1u) % 32u * ${SIZE}u));
#end
#for r ROWS
      {
        let first = ${r}u * 128u + i;
        let top = max(max(max(scores[first], scores[first + 1u]), max(scores[first + 2u], scores[first + 3u])), top$r);
        let kept = exp(top$r - top);
        top$r = top;
        total$r *= kept;
        sum$r = sum$r * kept;
#for j FOUR
        let weight$j = exp_f32(scores[first + ${j}u] - top);
        total$r += weight$j;
        sum$r = fma(vec4<f32>(weight$j), value$j, sum$r);
#end
      }
#end
    }
  }

#for r ROWS
  workgroupBarrier();
  sums[thread] = sum$r;
  if ((quad == 0u) & (slice < ${SLICES}u)) { notes[slice] = vec4<f32>(top$r, total$r, 0.0f, 0.0f); }
  workgroupBarrier();
  if (slice == 0u) {
    var top = lowest;
    for (var s = 0u; s < ${SLICES}u; s++) { top = max(top, notes[s].x); }
    var total = 0.0f;
    var sum = vec4<f32>(0.0f);
    for (var s = 0u; s < ${SLICES}u; s++) {
      let kept = exp(notes[s].x - top);
      total += notes[s].y * kept;
      sum = sum + sums[s * ${QUADS}u + quad] * kept;
    }
#if PARTS == 1
    sum = sum * (1.0f / total);
    $STORE($RESULT + (first_row + ${r}u) * ${SIZE}u + quad * 4u, sum.x, sum.y, sum.z, sum.w);
#else
    let at = ((first_row + ${r}u) * ${PARTS}u + part) * (${SIZE}u + 4u);
    $STORE(at + quad * 4u, sum.x, sum.y, sum.z, sum.w);
    if (quad == 0u) { $STORE(at + ${SIZE}u, top, total, 0.0f, 0.0f); }
#end
  }
#end
}
