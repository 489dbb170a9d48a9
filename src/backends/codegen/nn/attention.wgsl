// Flash attention. A workgroup owns OWN rows of one head and goes over the rows of the other side, OTHER at a time, so
// the scores never leave its registers. The gradient works them out again from each query's logarithmic sum.

var<workgroup> staged: array<vec4<$T>, $STAGED>;
var<workgroup> weights: array<vec4<$T>, $WEIGHTS>;

#if PASS == forward
// Each of these combines four values from each of the WIDE threads that share four rows.
fn largest_across(own: vec4<$T>, thread: u32) -> vec4<$T> {
  workgroupBarrier();
  weights[thread] = own;
  workgroupBarrier();
  var result = own;
  for (var first = 0u; first < $WIDE_BOUND; first += ${WIDE_STEP}u) {
#for s WIDE_STEP
    result = max(result, weights[thread / ${WIDE}u * ${WIDE}u + first + ${s}u]);
#end
  }
  return result;
}

fn sum_across(own: vec4<$T>, thread: u32) -> vec4<$T> {
  workgroupBarrier();
  weights[thread] = own;
  workgroupBarrier();
  var result = vec4<$T>($ZERO);
  for (var s = 0u; s < $WIDE_BOUND; s++) { result = result + weights[thread / ${WIDE}u * ${WIDE}u + s]; }
  return result;
}
#end

fn attend(group: u32, thread: u32) {
  let x = thread % ${WIDE}u;
  let y = thread / ${WIDE}u;
  let matrix = group % $MATRICES;
// Under a causal mask, the tiles with the most work start first.
#if PASS == keys
  let first_own = group / $MATRICES * ${OWN}u;
  let batch = matrix / ($HEADS / $SHARING);
  let key_head = matrix % ($HEADS / $SHARING);
#else
  let first_own = ($TILES - 1u - group / $MATRICES) * ${OWN}u;
  let batch = matrix / $HEADS;
  let head = matrix % $HEADS;
  let key_head = head / $SHARING;
  let query_start = start_query(batch, head);
  let first_row = matrix * $QUERIES;
#end
  let key_start = start_key(batch, key_head);
  let value_start = start_value(batch, key_head);
#for i ROWS
  let row$i = first_own + y + ${i}u * ${HIGH}u;
#if PASS == queries
#else
#for c VALUE_CHUNKS
  var sum${i}_$c = vec4<$T>($ZERO);
#end
#end
#if PASS == forward
  var top$i = $LOWEST;
  var total$i = $ZERO;
#else
#for c CHUNKS
  var change${i}_$c = vec4<$T>($ZERO);
#end
#end
#end

#if PASS == queries
  let incoming_start = start_incoming(batch, head);
#for i ROWS
  let log_sum$i = log_sum_of(first_row, row$i);
  let delta$i = delta_of(first_row, row$i);
#end
#end

#if LOCAL
  let first_seen = first_neighbour(batch, first_own, $OWNS_QUERIES);
  let end_seen = end_of_neighbours(batch, first_own + ${OWN}u - 1u, $OWNS_QUERIES);
#end
#if PASS == keys
  for (var head = key_head * $SHARING; head < (key_head + 1u) * $SHARING; head++) {
  let query_start = start_query(batch, head);
  let incoming_start = start_incoming(batch, head);
  let first_row = (batch * $HEADS + head) * $QUERIES;
#if LOCAL
  for (var first_other = first_seen; first_other < end_seen; first_other += ${OTHER}u) {
#elif CAUSAL
  for (var first_other = first_own; first_other < $QUERIES; first_other += ${OTHER}u) {
#else
  for (var first_other = 0u; first_other < $QUERIES; first_other += ${OTHER}u) {
#end
#elif LOCAL
  for (var first_other = first_seen; first_other < end_seen; first_other += ${OTHER}u) {
#elif CAUSAL
  for (var first_other = 0u; first_other < min($KEYS, first_own + ${OWN}u); first_other += ${OTHER}u) {
#else
  for (var first_other = 0u; first_other < $KEYS; first_other += ${OTHER}u) {
#end
$SCORE
#for j FOUR
    let other_row$j = first_other + x + ${j}u * ${WIDE}u;
#end

#if PASS == forward
#for i ROWS
#for j FOUR
    score$i[$j] = score_of(score$i[$j], batch, head, row$i, other_row$j);
#end
    let most$i = max(max(top$i, max(score$i.x, score$i.y)), max(score$i.z, score$i.w));
#end
    let tops0 = largest_across(vec4<$T>(most0, most1, most2, most3), thread);
#if QUADS == 2
    let tops1 = largest_across(vec4<$T>(most4, most5, most6, most7), thread);
#end
#for i ROWS
    {
#if QUADS == 2
      let top = select(tops0[${i} % 4], tops1[${i} % 4], ${i} >= 4);
#else
      let top = tops0[$i];
#end
      let shift = finite_top(top);
      let fading = $EXP(top$i - shift);
      top$i = top;
      total$i *= fading;
#for j FOUR
      let weight$j = $EXP(score$i[$j] - shift);
      total$i += weight$j;
      score$i[$j] = after_dropout(weight$j, first_row + row$i, other_row$j);
#end
#for c VALUE_CHUNKS
      sum${i}_$c = sum${i}_$c * fading;
#end
    }
#end
$ADD_VALUES
#elif PASS == queries
#for i ROWS
#for j FOUR
    slope$i[$j] = $EXP(score_of(score$i[$j], batch, head, row$i, other_row$j) - log_sum$i) *
                  (after_dropout(slope$i[$j], first_row + row$i, other_row$j) - delta$i);
#if CAPPED
    slope$i[$j] *= cap_slope(score$i[$j]);
#end
#end
#end
$ADD_SLOPES
#else
#for j FOUR
    {
      let log_sum = log_sum_of(first_row, other_row$j);
      let delta = delta_of(first_row, other_row$j);
#for i ROWS
      let weight$i = $EXP(score_of(score$i[$j], batch, head, other_row$j, row$i) - log_sum);
      let kept$i = after_dropout(weight$i, first_row + other_row$j, row$i);
      slope$i[$j] = kept$i * slope$i[$j] - weight$i * delta;
#if CAPPED
      slope$i[$j] *= cap_slope(score$i[$j]);
#end
      score$i[$j] = kept$i;
#end
    }
#end
$ADD_VALUES
$ADD_SLOPES
  }
#end
  }

#for i ROWS
#if PASS == forward
  {
    let total = sum_across(vec4<$T>(total$i), thread).x;
    let share = select(divide_$T($T(1), total), $ZERO, equal_$T(total, $ZERO) != 0);
#for c VALUE_CHUNKS
    put_output(start_output(batch, head), row$i, (${c}u * ${WIDE}u + x) * 4u, sum${i}_$c * share);
#end
    if ((x == 0u) & (row$i < $QUERIES)) {
#if SPLITS
      $STORE_LOG_SUM(first_row + row$i, top$i);
      $STORE_LOG_SUM($MATRICES * $QUERIES + first_row + row$i, log_$T(total));
#else
      $STORE_LOG_SUM(first_row + row$i, top$i + log_$T(total));
#end
    }
  }
#elif PASS == queries
#for c CHUNKS
  put_result(start_result(batch, head), row$i, (${c}u * ${WIDE}u + x) * 4u, change${i}_$c * $SCALE);
#end
#else
#for c CHUNKS
  put_result(start_result(batch, key_head), row$i, (${c}u * ${WIDE}u + x) * 4u, change${i}_$c * $SCALE);
#end
#for c VALUE_CHUNKS
  put_output(start_output(batch, key_head), row$i, (${c}u * ${WIDE}u + x) * 4u, sum${i}_$c);
#end
#end
#end
}
