// A square tile of a matmul for each workgroup, 16 steps of the sum at a time. Half of the threads fetch the
// next patches of one factor into registers, and half those of the other, while all multiply the current ones. Each
// thread has ROW_QUADS x COLUMN_QUADS blocks of 4 x 4 results. Loops carry a counter and bounds checks that cannot be
// turned off, so the inner ones are unrolled and the sums are named variables. With LARGE_BLOCKS, half as many threads
// fetch from both factors and hold twice the sums, which saves reads of workgroup memory. WHOLE loads need no tests.

// Every index is clamped to its array. Nested ones leave the constant part of an address outside the clamp. Steps
// that neighbouring threads store at once are neighbours, so that they meet different memory banks.
var<workgroup> tile_a: array<array<array<vec4<$T>, $PITCH>, 4>, 4>;
var<workgroup> tile_b: array<array<array<vec4<$T>, $PITCH>, 4>, 4>;

fn keep_a(place: vec2<u32>, lines: mat4x4<$T>) {
  let steps = by_step_a(lines);
#for j FOUR
  tile_a[$j][place.y][place.x] = steps[$j];
#end
}

fn keep_b(place: vec2<u32>, lines: mat4x4<$T>) {
  let steps = by_step_b(lines);
#for j FOUR
  tile_b[$j][place.y][place.x] = steps[$j];
#end
}

fn emit(at: u32, sums: vec4<$T>, n: u32, batch: u32, m: u32, end_m: u32, part: u32) {
  if ((m >= end_m) | (n >= $N)) { return; }
#if LANES == 4
  deliver(part, at + m * $PLANE, sums);
#else
  for (var j = 0u; j < min(4u, $N - n); j++) { deliver(part, result_position(batch, m, n + j), sums[j]); }
#end
}

fn multiply(group: u32, thread: u32) {
$PLACE_TILE
#if LARGE_BLOCKS
  let spot_a = place_a(thread);
  let spot_b = place_b(thread);
  let from_a = origins_a(batch, first_m + spot_a.x * 4u);
  let from_b = origins_b(batch, first_n + spot_b.x * 4u);
  var lines_a = patch_a(from_a, begin + spot_a.y * 4u, end);
  var lines_b = patch_b(from_b, begin + spot_b.y * 4u, end);
#else
  let loads_a = thread < ${TILE_HEIGHT}u;
  let place = select(place_b(thread % ${TILE_HEIGHT}u), place_a(thread % ${TILE_HEIGHT}u), loads_a);
  var origins = Origins();
  var lines = mat4x4<$T>();
  if (loads_a) {
    origins = origins_a(batch, first_m + place.x * 4u);
    lines = patch_a(origins, begin + place.y * 4u, end);
  } else {
    origins = origins_b(batch, first_n + place.x * 4u);
    lines = patch_b(origins, begin + place.y * 4u, end);
  }

#end
  // 32 neighbouring threads cover 4 x 8 blocks, which takes the fewest reads of workgroup memory.
  let x = (thread % 8u + thread / 32u * 8u) % ${THREADS_WIDE}u;
  let y = (thread / 8u % 4u + thread / (4u * ${THREADS_WIDE}u) * 4u) % ${THREADS_HIGH}u;
#for r ROW_QUADS
#for i FOUR
#for c COLUMN_QUADS
  var sum$r$i$c = vec4($T(0));
#end
#end
#end

  for (var k = begin; k < end; k += 16u) {
#if LARGE_BLOCKS
    let next = min(k + 16u, end - 16u);
    keep_a(spot_a, lines_a);
    keep_b(spot_b, lines_b);
    workgroupBarrier();
    lines_a = patch_a(from_a, next + spot_a.y * 4u, end);
    lines_b = patch_b(from_b, next + spot_b.y * 4u, end);
#else
    let next = select(k + 16u, min(k + 16u, end - 16u), $WHOLE != 0) + place.y * 4u;
    if (loads_a) { keep_a(place, lines); } else { keep_b(place, lines); }
    workgroupBarrier();
    if (loads_a) { lines = patch_a(origins, next, end); } else { lines = patch_b(origins, next, end); }
#end
#for s SIXTEEN
    {
#for r ROW_QUADS
      let a$r = tile_a[${s}u % 4u][${s}u / 4u][y + ${r}u * ${THREADS_HIGH}u];
#end
#for c COLUMN_QUADS
      let b$c = tile_b[${s}u % 4u][${s}u / 4u][x + ${c}u * ${THREADS_WIDE}u];
#end
// The last step's factors are in registers, so a thread that is through need not wait for the others' arithmetic.
#if last_s
      workgroupBarrier();
#end
#for r ROW_QUADS
#for i FOUR
#for c COLUMN_QUADS
      sum$r$i$c = fma(vec4(a$r[$i]), b$c, sum$r$i$c);
#end
#end
#end
    }
#end
  }

#for c COLUMN_QUADS
  let n$c = first_n + (x + ${c}u * ${THREADS_WIDE}u) * 4u;
  let top$c = result_position(batch, 0u, n$c);
#for r ROW_QUADS
#for i FOUR
  emit(top$c, sum$r$i$c, n$c, batch, first_m + (y + ${r}u * ${THREADS_HIGH}u) * 4u + ${i}u, end_m, part);
#end
#end
#end
}
