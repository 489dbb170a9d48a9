// Factors a block on the diagonal, with a thread for each row. The first block also clears the matrix's info.
// A later block may overwrite the info, so a pivot that is not positive also stays on the diagonal.
var<workgroup> block: array<$S, 256>;
var<workgroup> remainder_on_diagonal: array<$T, 16>;

fn work(matrix: Index, thread: u32) {
  let row = Index(thread);
  for (var j = Index(0u); (j <= row) & (row < $WIDTH); j += 1u) { block[j * 16u + row] = a_at(matrix, row, j); }
  var info = 0;
  for (var j = Index(0u); j < $WIDTH; j += 1u) {
    let takes_part = (row >= j) & (row < $WIDTH);
    var rest = nothing();
    if (takes_part) {
      rest = block[j * 16u + row];
      for (var k = Index(0u); k < j; k += 1u) {
        rest = minus(rest, times(block[k * 16u + row], conjugate(block[k * 16u + j])));
      }
    }
    if (row == j) { remainder_on_diagonal[j] = real_part(rest); }
    workgroupBarrier();
    let is_positive = less_$T($T(0.0), remainder_on_diagonal[j]) != 0;
    if ((info == 0) & !is_positive) { info = i32($START + j + 1u); }
    if (takes_part) {
      let root = sqrt_$T(select($T(1.0), remainder_on_diagonal[j], is_positive));
      block[j * 16u + row] = select(over(rest, root), of_real(root), (row == j) & is_positive);
      a_put(matrix, row, j, block[j * 16u + row]);
    }
    workgroupBarrier();
  }
  if ((thread == 0u) & ((info != 0) | ($START == 0u))) { $INFO($INFO_START + matrix, info); }
}
