// Paged attention for 16-bit queries, with no barrier until the end. A workgroup takes ROWS query heads of one token, and
// every PARTS-th round of its keys. In a round, a team of LANES threads takes eight keys, and keeps a running softmax of
// its own. A thread has eight neighbouring elements of each head. Scores are in base 2.
var<workgroup> sums: array<vec4<f32>, $SUBGROUPS * $ROWS * $QUADS>;
var<workgroup> tops: array<f32, $SUBGROUPS * $ROWS>;
var<workgroup> totals: array<f32, $SUBGROUPS * $ROWS>;

fn four_of(first: i32, second: i32) -> vec4<f32> {
  return vec4<f32>(unpack_$DTYPE(u32(first)), unpack_$DTYPE(u32(first) >> 16u), unpack_$DTYPE(u32(second)), unpack_$DTYPE(u32(second) >> 16u));
}

fn times(four: array<f32, 4>, factor: f32) -> vec4<f32> { return vec4<f32>(four[0], four[1], four[2], four[3]) * factor; }

fn of_neighbour(own: vec4<f32>, mask: u32) -> vec4<f32> {
  return vec4<f32>(subgroupShuffleXor(own.x, mask), subgroupShuffleXor(own.y, mask), subgroupShuffleXor(own.z, mask), subgroupShuffleXor(own.w, mask));
}

fn plus_neighbour(own: vec4<f32>, mask: u32) -> vec4<f32> { return own + of_neighbour(own, mask); }

fn score_of(product: f32, key: u32, hidden: u32, length: u32) -> f32 {
#if CAP
  let score = tanh_f32(product * $SCALE / $CAP) * $CAP * 1.44269504f;
#else
  let score = product * ($SCALE * 1.44269504f);
#end
  return select(-1e30f, score, (key >= hidden) & (key < length));
}

fn rounded(x: vec4<f32>) -> vec4<f32> { return four_of(i32(pack_${DTYPE}_pair(x.x, x.y)), i32(pack_${DTYPE}_pair(x.z, x.w))); }

#if TURNS
// The rotary embedding. The partners are in the other half of the team.
fn turned(x: vec4<f32>, cosines: vec4<f32>, signed_sines: vec4<f32>) -> vec4<f32> {
  return rounded(fma(x, cosines, fma(of_neighbour(x, ${LANES}u / 2u), signed_sines, vec4<f32>(0.0f))));
}
#end

fn attend(group: u32, thread: u32) {
  let part = group % ${PARTS}u;
  let first_row = group / ${PARTS}u * ${ROWS}u;
  let token = first_row / $HEADS;
  let first_head = first_row % $HEADS;
  let key_head = first_head / ($HEADS / $KEY_HEADS);
  let lane = thread % ${LANES}u;
  let table = $BLOCK_TABLE + u32($LOAD_BLOCK_TABLE($BLOCK_TABLE + token));
  let position = u32($LOAD_BLOCK_TABLE($BLOCK_TABLE + $TOKENS + token)) - 1u;
#if APPENDS
  let length = position;  // Of what is in the pages.
  let own_page = (u32($LOAD_BLOCK_TABLE(table + position / 32u)) * $KEY_HEADS + key_head) * ${SIZE}u * 32u;
#else
  let length = position + 1u;
#end
  let last = max(length, 1u) - 1u;
#if WINDOW
  let hidden = position + 1u - min(position + 1u, $WINDOW);
#else
  let hidden = 0u;
#end
  let ahead = thread % ${SUBGROUP}u / ${LANES}u * 8u;  // Of its subgroup's first key.
  var start = hidden / 32u * 32u + part * ${ROUND}u + thread / ${LANES}u * 8u;
  var next_page = $LOAD_BLOCK_TABLE(table + min(start, last) / 32u);
#if LEAVES_TILES
  let tile = token / 16u * 16u;
  if (tile + 15u < $TOKENS) {
    if ($LOAD_BLOCK_TABLE($BLOCK_TABLE + tile) == $LOAD_BLOCK_TABLE($BLOCK_TABLE + tile + 15u)) {
      await_inputs();
      return;
    }
  }
#end
#if APPENDS
#else
  await_inputs();
#end
#for r ROWS
  var low_query$r = vec4<f32>(0.0f);
  var high_query$r = vec4<f32>(0.0f);
  var top$r = -1e30f;
  var total$r = 0.0f;
  var low_sum$r = vec4<f32>(0.0f);
  var high_sum$r = vec4<f32>(0.0f);
#end

// The first keys are on their way before the queries are read. The first subgroup starts even if it has none.
  for (var turn = 0u; ((turn == 0u) & (thread < ${SUBGROUP}u)) | (start - ahead < length); turn += 1u) {
    let page = (u32(next_page) * $KEY_HEADS + key_head) * ${STORED}u * 32u;
    next_page = $LOAD_BLOCK_TABLE(table + min(start + ${PARTS}u * ${ROUND}u, last) / 32u);
#if QUANTIZED
    let keys_at = $KEYS + page + start % 32u;
    let low_scales = scales_of($LOAD_KEYS(keys_at + ${QUADS}u * 32u));
    let high_scales = scales_of($LOAD_KEYS(keys_at + ${QUADS}u * 32u + 4u));
#for i EIGHT
    let low_keys$i = codes_at($LOAD_KEYS(keys_at + (lane * 2u + ${i}u / 4u) * 32u), ${i}u % 4u);
    let high_keys$i = codes_at($LOAD_KEYS(keys_at + (lane * 2u + ${i}u / 4u) * 32u + 4u), ${i}u % 4u);
    let value_at$i = $VALUES + page + min(start + ${i}u, last) % 32u * ${STORED}u;
    let low_value$i = dequantized($LOAD_VALUES(value_at$i + lane * 2u), $LOAD_VALUES(value_at$i + ${QUADS}u));
    let high_value$i = dequantized($LOAD_VALUES(value_at$i + lane * 2u + 1u), $LOAD_VALUES(value_at$i + ${QUADS}u));
#end
#else
#for i EIGHT
    let keys$i = $LOAD_KEYS(($KEYS + page + (lane * 8u + ${i}u) * 32u + start % 32u) / 2u);
#end
// What lies past the last key is another sequence's, and might not be finite, so the last key is read in its place.
#for i EIGHT
    let value$i = $LOAD_VALUES(($VALUES + page + min(start + ${i}u, last) % 32u * ${SIZE}u) / 2u + lane * 4u);
#end
#end
    if (turn == 0u) {
#if APPENDS
      await_inputs();
      let key = $LOAD_NEW_KEY(($NEW_KEY + token * $KEY_PITCH + key_head * ${SIZE}u) / 2u + lane * 4u);
      let value = $LOAD_NEW_VALUE(($NEW_VALUE + token * $VALUE_PITCH + key_head * ${SIZE}u) / 2u + lane * 4u);
      var low_key = four_of(key[0], key[1]);
      var high_key = four_of(key[2], key[3]);
#end
#for r ROWS
      let query$r = $LOAD_QUERY(($QUERY + token * $QUERY_PITCH + (first_head + ${r}u) * ${SIZE}u) / 2u + lane * 4u);
      low_query$r = four_of(query$r[0], query$r[1]);
      high_query$r = four_of(query$r[2], query$r[3]);
#end
#if TURNS
      let pair = token * ${SIZE}u / 2u + lane % (${LANES}u / 2u) * 8u;
      let direction = select(1.0f, -1.0f, lane < ${LANES}u / 2u);
      let low_cosines = times($LOAD_COSINES($COSINES + pair), 1.0f);
      let high_cosines = times($LOAD_COSINES($COSINES + pair + 4u), 1.0f);
      let low_sines = times($LOAD_SINES($SINES + pair), direction);
      let high_sines = times($LOAD_SINES($SINES + pair + 4u), direction);
      low_key = turned(low_key, low_cosines, low_sines);
      high_key = turned(high_key, high_cosines, high_sines);
#for r ROWS
      low_query$r = turned(low_query$r, low_cosines, low_sines);
      high_query$r = turned(high_query$r, high_cosines, high_sines);
#end
#end
#if APPENDS
// One team starts with the new key. Of those that share it, the first writes it to the page.
      let takes_it = (part == 0u) & (thread < ${LANES}u);
      let low_value = four_of(value[0], value[1]);
      let high_value = four_of(value[2], value[3]);
#for r ROWS
      let products$r = fma(low_query$r, low_key, fma(high_query$r, high_key, vec4<f32>(0.0f)));
      var product$r = (products$r.x + products$r.y) + (products$r.z + products$r.w);
#for s LANE_ROUNDS
      product$r += subgroupShuffleXor(product$r, 1u << ${s}u);
#end
      if (takes_it) {
        top$r = score_of(product$r, 0u, 0u, 1u);
        total$r = 1.0f;
        low_sum$r = low_value;
        high_sum$r = high_value;
      }
#end
      if (takes_it & (first_head % ($HEADS / $KEY_HEADS) == 0u)) {
#for i FOUR
        $STORE_KEY($KEYS + own_page + (lane * 8u + ${i}u) * 32u + position % 32u, low_key[$i]);
        $STORE_KEY($KEYS + own_page + (lane * 8u + 4u + ${i}u) * 32u + position % 32u, high_key[$i]);
#end
        let at = $VALUES + own_page + position % 32u * ${SIZE}u + lane * 8u;
        $STORE_VALUE(at, low_value.x, low_value.y, low_value.z, low_value.w);
        $STORE_VALUE(at + 4u, high_value.x, high_value.y, high_value.z, high_value.w);
      }
#end
      if (start - ahead >= length) { break; }
    }
#if QUANTIZED
#else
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
    let element${i}_$r = vec4<f32>(select(low_query$r[$i % 4], high_query$r[$i % 4], $i >= 4));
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
    low$r = fma(low$r, low_scales, vec4<f32>(0.0f));
    high$r = fma(high$r, high_scales, vec4<f32>(0.0f));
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
    start += ${PARTS}u * ${ROUND}u;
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
