// Each workgroup takes a column through a panel's reflections: their adjoints in order, or themselves backwards.
fn work(group: Index, thread: u32) {
  let matrix = group / $COLUMNS;
  for (var turn = Index(0u); turn < $WIDTH; turn += 1u) {
    let k = select(turn, $WIDTH - 1u - turn, $BACKWARDS != 0u);
    let factor = factors_at(matrix, k, 0u);
    reflect_column(matrix, k, select(conjugate(factor), factor, $BACKWARDS != 0u), group % $COLUMNS, thread);
  }
}
