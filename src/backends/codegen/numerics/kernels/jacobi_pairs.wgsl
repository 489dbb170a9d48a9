// A tournament in which all of `2 * pairs` players meet once: the last one stays, and the others go round a circle.
fn player(pairs: Index, turn: Index, pair: Index, side: u32) -> Index {
  let circle = 2u * pairs - 1u;
  if (side == 0u) { return (turn + pair) % circle; }
  return select((turn + circle - pair) % circle, circle, pair == 0u);
}

// The matrix's column for a place in a pair of blocks. It may lie beyond the last one.
fn column_for(pair: Index, place: Index) -> Index {
  return player($PAIRS, $ROUND, pair, u32(place / ${BLOCK}u)) * ${BLOCK}u + place % ${BLOCK}u;
}

// The count is that of the sweeps up to the last one that had work. This sweep can only raise it further.
fn has_converged(matrix: Index) -> bool { return Index($SWEEPS($SWEEPS_START + matrix)) < $SWEEP; }
