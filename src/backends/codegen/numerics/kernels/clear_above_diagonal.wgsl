fn work(group: Index, thread: u32) {
  let at = group * ${THREADS}u + thread;
  let row = at % $ROWS;
  let column = at / $ROWS % $ROWS;
  if ((at < $COUNT) & (row < column)) { a_put(at / $ROWS / $ROWS, row, column, nothing()); }
}
