// One row times a matrix, which is bound by reading that matrix. The workgroup first puts the row into its memory, and the
// first weights are on their way meanwhile. A team of LANES threads takes QUADS times four columns. A thread has four
// columns, and in each round TURNS pieces of the sum: 8 plain weights, or 32 quantized ones.
var<workgroup> partial_sums: array<vec4<f32>, $THREADS / $SUBGROUP * $QUADS>;

fn multiply(group: u32, thread: u32) {
  let team = (group * ${THREADS}u + thread) / ${LANES}u;
  let lane = thread % ${LANES}u;
  let quad = lane % ${QUADS}u;
#if QUANTIZED
  let tile = min(team, ($N - 1u) / 16u);
#else
#for c FOUR
  let column$c = ($B + min(team * 4u + ${c}u, $N - 1u) * $B_PITCH) / 2u;
#end
#end
  var total = vec4<f32>(0.0f);
// The row would arrive after the weights if it were asked for later. But where kernels overlap, it is not ready yet.
#if OVERLAPS
#else
  await_inputs();
$ROW_LOADS
#end
  for (var start = 0u; start < $PIECES; start += ${TURNS}u * ${LANES}u / ${QUADS}u) {
#for t TURNS
    let wanted$t = start + (${t}u * ${LANES}u + lane) / ${QUADS}u;
    let piece$t = min(wanted$t, $PIECES - 1u);
#if QUANTIZED
#for w WORDS_IN_UNIT
    let codes${t}_$w = $LOAD_CODES($CODES + ((tile * $PIECES + piece$t) * ${WORDS_IN_UNIT}u + ${w}u) * 16u + quad * 4u);
#end
    let in_groups$t = (tile * $GROUPS + piece$t * ${GROUPS_IN_UNIT}u / ${UNITS_IN_GROUP}u) * 16u + quad * 4u;
#for g GROUPS_IN_UNIT
    let scales${t}_$g = $LOAD_SCALES($SCALES + in_groups$t + ${g}u * 16u);
#end
#if LOAD_POINTS
    let points$t = $LOAD_POINTS($POINTS + in_groups$t);
#elif OFFSETS
    let offsets$t = offsets_at(in_groups$t);
#end
#else
#for c FOUR
    let weights${t}_$c = $LOAD_B(column$c + piece$t * 4u);
#end
#end
#end
    if (start == 0u) {
#if OVERLAPS
      await_inputs();
$ROW_LOADS
#end
$ROW_REST
      workgroupBarrier();
    }
#for t TURNS
    if (wanted$t < $PIECES) {
#if QUANTIZED
#for c FOUR
      var sum$c = 0;
#end
#for e FOUR
      let x$e = kept_row[piece$t * 4u + ${e}u];
#end
#for c FOUR
#if BITS == 4
#for e FOUR
      sum$c = add_codes(x$e, codes${t}_$e[$c] & 0x0f0f0f0f, (codes${t}_$e[$c] >> 4u) & 0x0f0f0f0f, sum$c);
#end
#else
#if FLIPS_SIGNS
      let flip$c = i32(-2139062144);  // 0x80 in each byte, which takes away the zero point.
#else
      let flip$c = 0;
#end
      sum$c = add_codes(x1, codes${t}_2[$c] ^ flip$c, codes${t}_3[$c] ^ flip$c, add_codes(x0, codes${t}_0[$c] ^ flip$c, codes${t}_1[$c] ^ flip$c, sum$c));
#if GROUPS_IN_UNIT == 2
      total[$c] += f32(sum$c - $MIDDLE_CODE * row_sums[piece$t * 2u]) * row_scales[piece$t * 2u] * scales${t}_0[$c];
      sum$c = 0;
#end
      sum$c = add_codes(x3, codes${t}_6[$c] ^ flip$c, codes${t}_7[$c] ^ flip$c, add_codes(x2, codes${t}_4[$c] ^ flip$c, codes${t}_5[$c] ^ flip$c, sum$c));
#end
#end
      let last = (piece$t + 1u) * ${GROUPS_IN_UNIT}u - 1u;
      let row_scale = row_scales[last];
      let row_sum = row_sums[last];
#for c FOUR
#if LOAD_POINTS
      sum$c -= points$t[$c] * row_sum;
#elif OFFSETS
      total[$c] += f32(row_sum) * row_scale * offsets$t[$c];
#elif FLIPS_SIGNS
#else
      sum$c -= $MIDDLE_CODE * row_sum;
#end
#for g GROUPS_IN_UNIT
#if last_g
      total[$c] += f32(sum$c) * row_scale * scales${t}_$g[$c];
#end
#end
#end
#else
      let x = kept_row[piece$t];
      total = total + vec4<f32>(piece_product(x, weights${t}_0), piece_product(x, weights${t}_1), piece_product(x, weights${t}_2), piece_product(x, weights${t}_3));
#end
    }
#end
  }

#for r ROUNDS
#for c FOUR
  total[$c] += subgroupShuffleXor(total[$c], ${QUADS}u << ${r}u);
#end
#end
  if (thread % ${SUBGROUP}u < ${QUADS}u) { partial_sums[thread / ${SUBGROUP}u * ${QUADS}u + quad] = total; }
  workgroupBarrier();
  let column = team * 4u * ${QUADS}u + lane;
  if ((lane < 4u * ${QUADS}u) & (column < $N)) {
    var sums = vec4<f32>(0.0f);
#for s SHARES
    sums = sums + partial_sums[((thread - lane) / ${SUBGROUP}u + ${s}u) * ${QUADS}u + lane / 4u];
#end
    finish(column, select(select(sums.x, sums.y, lane % 2u == 1u), select(sums.z, sums.w, lane % 2u == 1u), lane % 4u >= 2u));
  }
}
