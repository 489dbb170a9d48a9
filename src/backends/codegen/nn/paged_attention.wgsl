// A workgroup takes ROWS query heads of one token, and every PARTS-th page of its keys, with a running softmax. All of a
// page's loads are issued at once. A thread takes a quarter of the elements of one key, and four elements of the values
// of a slice of the keys.
var<workgroup> queries: array<vec4<f32>, $ROWS * $QUADS>;
var<workgroup> quarters: array<f32, $ROWS * 128>;
var<workgroup> scores: array<f32, $ROWS * 32>;
var<workgroup> weights: array<f32, $ROWS * 32>;
var<workgroup> notes: array<f32, $ROWS>;
var<workgroup> sums: array<vec4<f32>, $ROWS * 128>;

fn as_vector(items: array<f32, 4>) -> vec4<f32> { return vec4<f32>(items[0], items[1], items[2], items[3]); }

fn attend(group: Index, thread: u32) {
  let lowest = -1e30f;
  let part = u32(group % ${PARTS}u);
  let first_row = group / ${PARTS}u * ${ROWS}u;
  let token = first_row / $HEADS;
  let key_head = first_row % $HEADS / ($HEADS / $KEY_HEADS);
#if LEAVES_TILES
  let tile = token / 16u * 16u;
  if (tile + 15u < $TOKENS) {
    if ($LOAD_BLOCK_TABLE($BLOCK_TABLE + tile) == $LOAD_BLOCK_TABLE($BLOCK_TABLE + tile + 15u)) { return; }
  }
#end
  let table = $BLOCK_TABLE + Index($LOAD_BLOCK_TABLE($BLOCK_TABLE + token));
  let length = u32($LOAD_BLOCK_TABLE($BLOCK_TABLE + $TOKENS + token));
#if WINDOW
  let hidden = length - min(length, u32($WINDOW));
#else
  let hidden = 0u;
#end
  let first_page = hidden / 32u + part;
  let quad = thread % ${QUADS}u;
  let first_key = thread / ${QUADS}u * ${SHARE}u % 32u;
  for (var i = thread; i < ${ROWS}u * ${QUADS}u; i += 128u) {
    queries[i] = as_vector($LOAD_QUERY($QUERY + first_row * ${SIZE}u + i * 4u)) * $SCALE;
  }
  var next_page = $LOAD_BLOCK_TABLE(table + min(first_page, (length - 1u) / 32u));
  workgroupBarrier();
// In the softmax, a thread has one key of every fourth row.
#for t TURNS
  let cell$t = ${t}u * 128u + thread;
  var top$t = lowest;
  var total$t = 0.0f;
#end
#for r ROWS
  var sum$r = vec4<f32>(0.0f);
#end

  for (var start = first_page * 32u; start < length; start += ${PARTS}u * 32u) {
    let page = (Index(next_page) * $KEY_HEADS + key_head) * ${STORED}u * 32u;
    next_page = $LOAD_BLOCK_TABLE(table + min(start + ${PARTS}u * 32u, length - 1u) / 32u);
#for s STEPS
    let quad$s = min(thread / 32u + ${s}u * 4u, ${QUADS}u - 1u);
#if QUANTIZED
    let at$s = $KEYS + page + thread % 32u;
    let key$s = dequantized($LOAD_KEYS(at$s + quad$s * 32u), $LOAD_KEYS(at$s + ${QUADS}u * 32u));
#else
    let at$s = $KEYS + page + quad$s * 128u + thread % 32u;
    let key$s = vec4<f32>($LOAD_KEYS(at$s), $LOAD_KEYS(at$s + 32u), $LOAD_KEYS(at$s + 64u), $LOAD_KEYS(at$s + 96u));
#end
#end
// What lies past the last key is another sequence's, and might not be finite, so the last key is read in its place.
#for j SHARE
    let value_at$j = $VALUES + page + min(first_key + ${j}u, length - start - 1u) * ${STORED}u;
#if QUANTIZED
    let value$j = dequantized($LOAD_VALUES(value_at$j + quad), $LOAD_VALUES(value_at$j + ${QUADS}u));
#else
    let value$j = as_vector($LOAD_VALUES(value_at$j + quad * 4u));
#end
#end
#for r ROWS
    var score$r = vec4<f32>(0.0f);
#for s STEPS
    if (thread / 32u % 4u + ${s}u * 4u < ${QUADS}u) { score$r = fma(queries[${r}u * ${QUADS}u + quad$s], key$s, score$r); }
#end
    quarters[${r}u * 128u + thread] = (score$r.x + score$r.y) + (score$r.z + score$r.w);
#end
    workgroupBarrier();
#for t TURNS
    if (cell$t < ${ROWS}u * 32u) {
      let at = cell$t / 32u * 128u + thread % 32u;
      var score = (quarters[at] + quarters[at + 32u]) + (quarters[at + 64u] + quarters[at + 96u]);
#if CAP
      score = tanh_f32(score / $CAP) * $CAP;
#end
      let key = start + thread % 32u;
      scores[cell$t] = select(lowest, score, (key >= hidden) & (key < length));
    }
#end
    workgroupBarrier();
#for t TURNS
    if (cell$t < ${ROWS}u * 32u) {
      var top = top$t;
#for j PAGE
      top = max(top, scores[cell$t / 32u * 32u + ${j}u]);
#end
      let kept = exp(top$t - top);
      let weight = exp_f32(scores[cell$t] - top);
      top$t = top;
      total$t = total$t * kept + weight;
      weights[cell$t] = weight;
      if (thread % 32u == 0u) { notes[cell$t / 32u] = kept; }
    }
#end
    workgroupBarrier();
#for r ROWS
    sum$r = sum$r * notes[$r];
#for j SHARE
    sum$r = fma(vec4<f32>(weights[${r}u * 32u + first_key + ${j}u]), value$j, sum$r);
#end
#end
  }

  workgroupBarrier();
#for t TURNS
  if (cell$t < ${ROWS}u * 32u) {
    weights[cell$t] = total$t;
    if (thread % 32u == 0u) { notes[cell$t / 32u] = top$t; }
  }
#end
#for r ROWS
  sums[${r}u * 128u + thread] = sum$r;
#end
  workgroupBarrier();
  for (var i = thread; i < ${ROWS}u * ${QUADS}u; i += 128u) {
    let row = i / ${QUADS}u;
    var total = 0.0f;
#for j PAGE
    total += weights[row * 32u + ${j}u];
#end
    var sum = vec4<f32>(0.0f);
#for s SLICES
    sum = sum + sums[row * 128u + ${s}u * ${QUADS}u + i % ${QUADS}u];
#end
#if PARTS == 1
    sum = sum * (1.0f / total);
    $STORE($RESULT + first_row * ${SIZE}u + i * 4u, sum.x, sum.y, sum.z, sum.w);
#else
    let at = ((first_row + row) * ${PARTS}u + part) * (${SIZE}u + 4u);
    $STORE(at + i % ${QUADS}u * 4u, sum.x, sum.y, sum.z, sum.w);
    if (i % ${QUADS}u == 0u) { $STORE(at + ${SIZE}u, notes[row], total, 0.0f, 0.0f); }
#end
  }
}
