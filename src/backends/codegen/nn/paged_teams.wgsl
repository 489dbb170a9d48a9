// Paged attention for 16-bit queries, with no barrier until the end. A workgroup takes ROWS query heads of one token, and
// every PARTS-th round of its keys. In a round, a team of LANES threads takes eight keys, and keeps a running softmax of
// its own. A thread has eight neighbouring elements of each head. Scores are in base 2.
var<workgroup> sums: array<vec4<f32>, $SUBGROUPS * $ROWS * $QUADS>;
var<workgroup> tops: array<f32, $SUBGROUPS * $ROWS>;
var<workgroup> totals: array<f32, $SUBGROUPS * $ROWS>;

fn four_of(first: i32, second: i32) -> vec4<f32> {
  return vec4<f32>(unpack_$DTYPE(u32(first)), unpack_$DTYPE(u32(first) >> 16u), unpack_$DTYPE(u32(second)), unpack_$DTYPE(u32(second) >> 16u));
}

fn plus_neighbour(own: vec4<f32>, mask: u32) -> vec4<f32> {
  return own + vec4<f32>(subgroupShuffleXor(own.x, mask), subgroupShuffleXor(own.y, mask), subgroupShuffleXor(own.z, mask), subgroupShuffleXor(own.w, mask));
}

fn score_of(product: f32, key: u32, hidden: u32, length: u32) -> f32 {
#if CAP
  let score = tanh_f32(product * $SCALE / $CAP) * $CAP * 1.44269504f;
#else
  let score = product * ($SCALE * 1.44269504f);
#end
  return select(-1e30f, score, (key >= hidden) & (key < length));
}

fn attend(group: u32, thread: u32) {
  let part = group % ${PARTS}u;
  let first_row = group / ${PARTS}u * ${ROWS}u;
  let token = first_row / $HEADS;
  let key_head = first_row % $HEADS / ($HEADS / $KEY_HEADS);
  let lane = thread % ${LANES}u;
  let table = $BLOCK_TABLE + u32($LOAD_BLOCK_TABLE($BLOCK_TABLE + token));
  let length = u32($LOAD_BLOCK_TABLE($BLOCK_TABLE + $TOKENS + token));
#if WINDOW
  let hidden = length - min(length, $WINDOW);
#else
  let hidden = 0u;
#end
  let ahead = thread % ${SUBGROUP}u / ${LANES}u * 8u;  // Of its subgroup's first key.
  var start = hidden / 32u * 32u + part * ${ROUND}u + thread / ${LANES}u * 8u;
  var next_page = $LOAD_BLOCK_TABLE(table + min(start, length - 1u) / 32u);
  await_inputs();
#if LEAVES_TILES
  let tile = token / 16u * 16u;
  if (tile + 15u < $TOKENS) {
    if ($LOAD_BLOCK_TABLE($BLOCK_TABLE + tile) == $LOAD_BLOCK_TABLE($BLOCK_TABLE + tile + 15u)) { return; }
  }
#end
#for r ROWS
  let query$r = $LOAD_QUERY(($QUERY + (first_row + ${r}u) * ${SIZE}u) / 2u + lane * 4u);
  var top$r = -1e30f;
  var total$r = 0.0f;
  var low_sum$r = vec4<f32>(0.0f);
  var high_sum$r = vec4<f32>(0.0f);
#end

  for (; start - ahead < length; start += ${PARTS}u * ${ROUND}u) {
    let page = (u32(next_page) * $KEY_HEADS + key_head) * ${STORED}u * 32u;
    next_page = $LOAD_BLOCK_TABLE(table + min(start + ${PARTS}u * ${ROUND}u, length - 1u) / 32u);
#if QUANTIZED
    let keys_at = $KEYS + page + start % 32u;
    let low_scales = scales_of($LOAD_KEYS(keys_at + ${QUADS}u * 32u));
    let high_scales = scales_of($LOAD_KEYS(keys_at + ${QUADS}u * 32u + 4u));
#for i EIGHT
    let low_keys$i = codes_at($LOAD_KEYS(keys_at + (lane * 2u + ${i}u / 4u) * 32u), ${i}u % 4u);
    let high_keys$i = codes_at($LOAD_KEYS(keys_at + (lane * 2u + ${i}u / 4u) * 32u + 4u), ${i}u % 4u);
    let value_at$i = $VALUES + page + min(start + ${i}u, length - 1u) % 32u * ${STORED}u;
    let low_value$i = dequantized($LOAD_VALUES(value_at$i + lane * 2u), $LOAD_VALUES(value_at$i + ${QUADS}u));
    let high_value$i = dequantized($LOAD_VALUES(value_at$i + lane * 2u + 1u), $LOAD_VALUES(value_at$i + ${QUADS}u));
#end
#else
#for i EIGHT
    let keys$i = $LOAD_KEYS(($KEYS + page + (lane * 8u + ${i}u) * 32u + start % 32u) / 2u);
#end
// What lies past the last key is another sequence's, and might not be finite, so the last key is read in its place.
#for i EIGHT
    let value$i = $LOAD_VALUES(($VALUES + page + min(start + ${i}u, length - 1u) % 32u * ${SIZE}u) / 2u + lane * 4u);
#end
#for i EIGHT
    let low_keys$i = four_of(keys$i[0], keys$i[1]);
    let high_keys$i = four_of(keys$i[2], keys$i[3]);
    let low_value$i = four_of(value$i[0], value$i[1]);
    let high_value$i = four_of(value$i[2], value$i[3]);
#end
#end
#for r ROWS
    var low$r = vec4<f32>(0.0f);
    var high$r = vec4<f32>(0.0f);
#end
#for i EIGHT
#for r ROWS
    let element${i}_$r = vec4<f32>(unpack_$DTYPE(u32(query$r[$i / 2]) >> (${i}u % 2u * 16u)));
    low$r = fma(element${i}_$r, low_keys$i, low$r);
    high$r = fma(element${i}_$r, high_keys$i, high$r);
#end
#end
#for r ROWS
#for s LANE_ROUNDS
    low$r = plus_neighbour(low$r, 1u << ${s}u);
    high$r = plus_neighbour(high$r, 1u << ${s}u);
#end
#if QUANTIZED
    low$r = low$r * low_scales;
    high$r = high$r * high_scales;
#end
    var highest$r = top$r;
#for i FOUR
    low$r[$i] = score_of(low$r[$i], start + ${i}u, hidden, length);
    high$r[$i] = score_of(high$r[$i], start + 4u + ${i}u, hidden, length);
    highest$r = max(highest$r, max(low$r[$i], high$r[$i]));
#end
    let kept$r = exp2(top$r - highest$r);
    top$r = highest$r;
    total$r *= kept$r;
    low_sum$r = low_sum$r * kept$r;
    high_sum$r = high_sum$r * kept$r;
#end
#for i EIGHT
#for r ROWS
    let weight${i}_$r = exp2(select(low$r[$i % 4], high$r[$i % 4], $i >= 4) - top$r);
    total$r += weight${i}_$r;
    low_sum$r = fma(vec4<f32>(weight${i}_$r), low_value$i, low_sum$r);
    high_sum$r = fma(vec4<f32>(weight${i}_$r), high_value$i, high_sum$r);
#end
#end
  }

#for r ROWS
  {
    var highest = top$r;
#for s TEAM_ROUNDS
    highest = max(highest, subgroupShuffleXor(highest, ${LANES}u << ${s}u));
#end
    let kept = exp2(top$r - highest);
    var total = total$r * kept;
    var low = low_sum$r * kept;
    var high = high_sum$r * kept;
#for s TEAM_ROUNDS
    total += subgroupShuffleXor(total, ${LANES}u << ${s}u);
    low = plus_neighbour(low, ${LANES}u << ${s}u);
    high = plus_neighbour(high, ${LANES}u << ${s}u);
#end
    let cell = thread / ${SUBGROUP}u * ${ROWS}u + ${r}u;
    if (ahead == 0u) {
      sums[cell * ${QUADS}u + lane * 2u] = low;
      sums[cell * ${QUADS}u + lane * 2u + 1u] = high;
    }
    if (thread % ${SUBGROUP}u == 0u) {
      tops[cell] = highest;
      totals[cell] = total;
    }
  }
#end
  workgroupBarrier();
  for (var i = thread; i < ${ROWS}u * ${QUADS}u; i += ${SUBGROUPS}u * ${SUBGROUP}u) {
    let row = i / ${QUADS}u;
    var highest = -1e30f;
#for s SUBGROUPS
    highest = max(highest, tops[${s}u * ${ROWS}u + row]);
#end
    var total = 0.0f;
    var sum = vec4<f32>(0.0f);
#for s SUBGROUPS
    let kept$s = exp2(tops[${s}u * ${ROWS}u + row] - highest);
    total += totals[${s}u * ${ROWS}u + row] * kept$s;
    sum = sum + sums[${s}u * ${ROWS}u * ${QUADS}u + i] * kept$s;
#end
#if PARTS == 1
    sum = sum * (1.0f / total);
    $STORE($RESULT + first_row * ${SIZE}u + i * 4u, sum.x, sum.y, sum.z, sum.w);
#else
    let at = ((first_row + row) * ${PARTS}u + part) * (${SIZE}u + 4u);
    $STORE(at + i % ${QUADS}u * 4u, sum.x, sum.y, sum.z, sum.w);
    if (i % ${QUADS}u == 0u) { $STORE(at + ${SIZE}u, highest * 0.693147181f, total, 0.0f, 0.0f); }
#end
  }
}
