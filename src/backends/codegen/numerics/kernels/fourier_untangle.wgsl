// Term k of either side comes from terms k and HALF - k of the other. The signal's first and last term are real.
fn untangle(index: u32) {
  if (index >= $COUNT) { return; }
  let half = $HALF;
#if INVERSE
  let k = index % half;
  let row = index / half * (half + 1u);
  var a = read_source(row + k);
  var b = read_source(row + half - k);
  a.y = select(a.y, 0.0, k == 0u);
  b.y = select(-b.y, 0.0, k == 0u);
  write_target(index, a + b - times(times_minus_i(a - b), root_of_unity(k, 2u * half) * vec2(1.0, -1.0)));
#else
  let k = index % (half + 1u);
  let row = index / (half + 1u) * half;
  let is_end = (k == 0u) | (k == half);
  let a = read_source(row + select(k, 0u, is_end));
  let b = read_source(row + select(half - k, 0u, is_end)) * vec2(1.0, -1.0);
  let term = 0.5 * (a + b + times(times_minus_i(a - b), root_of_unity(k, 2u * half)));
  write_target(index, vec2(term.x, select(term.y, 0.0, is_end)));
#end
}
