// Shows which elements of a cooperative matrix each thread holds.
@glsl fn left_element(factor: Left, i: u32) -> f32 { return float(factor[i]); }
@glsl fn left_length(factor: Left) -> u32 { return uint(factor.length()); }

fn probe(thread: u32) {
  const count = ${HIGH}u * ${WIDE}u;
  for (var at = thread; at < count / 4u; at += ${SUBGROUP}u) {
    tiles[at] = bitcast<vec4<u32>>(vec4<f32>(4u * at + vec4(0u, 1u, 2u, 3u)));
    for (var i = 0u; (i < 4u) & (at < count / 8u); i++) {
      tiles[count / 4u + at][i] = pack_${DTYPE}_pair(f32(8u * at + 2u * i), f32(8u * at + 2u * i + 1u));
    }
  }
  workgroupBarrier();
  var sums = load_sums(0u, ${WIDE}u / 4u);
#if LEFT
  var factor = left1(count / 4u, ${DEEP}u / 8u);
#end
  @unroll for (var i = 0u; i < ${ELEMENTS}u; i++) {
    $STORE(thread * ${ELEMENTS}u + i, sums[i]);
#if LEFT
    $STORE(count + thread * ${ELEMENTS}u + i, select(-1.0, left_element(factor, i), left_length(factor) == ${ELEMENTS}u));
#else
    $STORE(count + thread * ${ELEMENTS}u + i, -1.0);
#end
  }
}
