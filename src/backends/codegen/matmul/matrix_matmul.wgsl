// A tile of a matmul for each workgroup, DEPTH steps of the sum at a time. Each subgroup has ROWS x COLUMNS cooperative
// matrices of sums. The next step's factors are fetched into registers while this one's are multiplied.
var<private> sums: array<Sums, $ROWS * $COLUMNS>;

fn multiply_slice(stage: u32, corner: vec2<u32>, k: u32) {
  var left: array<Left, $ROWS>;
  @unroll for (var i = 0u; i < ${ROWS}u; i++) { left[i] = left$ALONG_K_A(stage + start_a(corner.x + i * ${HIGH}u, k), pitch_a); }
  @unroll for (var j = 0u; j < ${COLUMNS}u; j++) {
    let right = right$ALONG_K_B(stage + start_b(corner.y + j * ${WIDE}u, k), pitch_b);
    @unroll for (var i = 0u; i < ${ROWS}u; i++) { sums[i * ${COLUMNS}u + j] = multiply_add(left[i], right, sums[i * ${COLUMNS}u + j]); }
  }
}

fn multiply_step(stage: u32, corner: vec2<u32>) {
  @unroll for (var k = 0u; k < ${DEPTH}u; k += ${DEEP}u) { multiply_slice(stage, corner, k); }
}

fn sums_at(strip: u32, row: u32, column: u32) -> $SUMS {
  let at = strip + row * ${STRIP_PITCH}u + column / 4u;
  let low = floats_at(at);
#if LANES == 8
  let high = floats_at(at + 1u);
  return array(low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w);
#elif LANES == 4
  return low;
#else
  return low[column % 4u];
#end
}

// A row of a subgroup's matrices goes through workgroup memory, so that each thread gets neighbours for the epilogue.
fn deliver_sums(part: u32, batch: u32, corner: vec2<u32>, end_m: u32, lane: u32) {
  const per_row = ${COLUMNS}u * ${WIDE}u / ${LANES}u;
  const items = ${HIGH}u * per_row;
  let strip = subgroup * ${HIGH}u * ${STRIP_PITCH}u;
  for (var turn = 0u; turn < ${ROWS}u; turn++) {
    @unroll for (var i = 0u; i < ${ROWS}u; i++) {
      if (i == turn) {
        @unroll for (var j = 0u; j < ${COLUMNS}u; j++) { store_sums(sums[i * ${COLUMNS}u + j], strip + j * ${WIDE}u / 4u, ${STRIP_PITCH}u); }
      }
    }
    subgroup_barrier();
    let first = corner + vec2(turn * ${HIGH}u, 0u);
// Without a test between them, the loads of all items are under way at once.
#if UNROLLS
    if ((first.x + ${HIGH}u <= end_m) & (first.y + ${COLUMNS}u * ${WIDE}u <= $N)) {
      @unroll for (var done = 0u; done < items; done += ${SUBGROUP}u) {
        let place = vec2((done + lane) / per_row, (done + lane) % per_row * ${LANES}u);
        deliver(part, result_position(batch, first.x + place.x, first.y + place.y), sums_at(strip, place.x, place.y));
      }
    } else
#end
    for (var item = lane; item < items; item += ${SUBGROUP}u) {
      let place = vec2(item / per_row, item % per_row * ${LANES}u);
      let at = first + place;
      if ((at.x < end_m) & (at.y < $N)) { deliver(part, result_position(batch, at.x, at.y), sums_at(strip, place.x, place.y)); }
    }
    subgroup_barrier();
  }
}

// Past the end it fetches the last step again. Around a test, the compiler would copy what it loads, and wait for that.
fn prefetch(k: u32, end: u32, thread: u32) {
#if GROUPING == sum
  let step = k;
#else
  let step = min(k, (max(end, 1u) - 1u) / ${DEPTH}u * ${DEPTH}u);
#end
  prefetch_a(step, end, thread);
  prefetch_b(step, end, thread);
}

fn keep(stage: u32, thread: u32) {
  keep_a(stage, thread);
  keep_b(stage, thread);
}

fn multiply(group: u32, thread: u32) {
$PLACE_TILE
  let corner = vec2(subgroup / ${SUBGROUPS_WIDE}u * ${ROWS}u * ${HIGH}u, subgroup % ${SUBGROUPS_WIDE}u * ${COLUMNS}u * ${WIDE}u);
  begin_a(batch, first_m, thread);
  begin_b(batch, first_n, thread);
  prefetch(begin, end, thread);
  @unroll for (var i = 0u; i < ${ROWS}u * ${COLUMNS}u; i++) { sums[i] = Sums(); }
  var stage = 0u;
  for (var k = begin; k < end; k += ${DEPTH}u) {
    keep(stage, thread);
#if STAGES == 2
    workgroupBarrier();
    prefetch(k + ${DEPTH}u, end, thread);
    multiply_step(stage, corner);
    stage = ${STAGE}u - stage;
  }
  workgroupBarrier();
#else
    prefetch(k + ${DEPTH}u, end, thread);
    workgroupBarrier();
    multiply_step(stage, corner);
    workgroupBarrier();
  }
#end
  deliver_sums(part, batch, vec2(first_m, first_n) + corner, end_m, thread % ${SUBGROUP}u);
}
