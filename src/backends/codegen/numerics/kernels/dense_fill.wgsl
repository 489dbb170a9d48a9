// What a factorization starts from: a copy, identities, or zeros.
fn work(group: Index, thread: u32) {
  let at = group * ${THREADS}u + thread;
  if (at >= $COUNT) { return; }
#if SOURCE
  $RESULT($RESULT_START + at, $SOURCE($SOURCE_START + at));
#else
  let is_one = ($PERIOD > 0u) & (at % max($PERIOD, Index(1u)) % $SPACING == 0u);
  $RESULT($RESULT_START + at, select($T(0), $T(1), is_one));
#end
}
