// A few rows times a matrix whose columns are contiguous, as a linear layer's weights are. It is bound by reading that
// matrix, so LANES neighbouring threads read four of its columns side by side, and then add up their sums.
var<workgroup> shares: array<vec4<f32>, 256 * $ROWS>;

fn as_vector(items: array<f32, 4>) -> vec4<f32> { return vec4(items[0], items[1], items[2], items[3]); }

fn multiply(group: u32, thread: u32) {
  let lane = thread % ${LANES}u;
  let first_row = group % $BANDS * ${ROWS}u;
  let first_column = (group / $BANDS * 256u + thread) / ${LANES}u * 4u;
#for c FOUR
  let column$c = $B + min(first_column + ${c}u, $N - 1u) * $B_PITCH;
#end
#for r ROWS
  let row$r = $A + min(first_row + ${r}u, $M - 1u) * $A_PITCH;
  var sum$r = vec4(0.0f);
#end
  for (var k = lane * 4u; k < $K; k += ${LANES}u * 4u) {
#for c FOUR
    let b$c = as_vector($LOAD_B(column$c + k));
#end
#for r ROWS
    let a$r = as_vector($LOAD_A(row$r + k));
    sum$r += vec4(dot(a$r, b0), dot(a$r, b1), dot(a$r, b2), dot(a$r, b3));
#end
  }

#for r ROWS
  shares[${r}u * 256u + thread] = sum$r;
#end
  workgroupBarrier();
  let own = lane / 8u * 256u + thread - lane + lane % 8u;
  if (lane < ${ROWS}u * 8u) {
    var sum = vec4(0.0f);
#for i EIGHTHS
    sum += shares[own + ${i}u * 8u];
#end
    shares[own] = sum;
  }
  workgroupBarrier();
  let row = first_row + lane / 4u;
  let column = first_column + lane % 4u;
  if ((lane < ${ROWS}u * 4u) & (row < $M) & (column < $N)) {
    let at = lane / 4u * 256u + thread - lane;
    let sums = (shares[at] + shares[at + 1u]) + (shares[at + 2u] + shares[at + 3u]) + ((shares[at + 4u] + shares[at + 5u]) + (shares[at + 6u] + shares[at + 7u]));
    finish(row * $N + column, sums[lane % 4u]);
  }
}
