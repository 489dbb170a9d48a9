// A square tile of a matmul for each workgroup, 16 steps of the sum at a time. Half of the threads fetch the
// next patches of one factor into registers, and half those of the other, while all multiply the current ones. Each
// thread has ROW_QUADS x COLUMN_QUADS blocks of 4 x 4 results. Loops carry a counter and bounds checks that cannot be
// turned off, so the inner ones are unrolled and the sums are named variables. With LARGE_BLOCKS, half as many threads
// fetch from both factors and hold twice the sums, which saves reads of workgroup memory. WHOLE loads need no tests.

// Every index is clamped to its array. Nested ones leave the constant part of an address outside the clamp.
var<workgroup> tile_a: array<array<array<vec4<f32>, $PITCH>, 4>, 4>;
var<workgroup> tile_b: array<array<array<vec4<f32>, $PITCH>, 4>, 4>;

fn keep_a(place: vec2<u32>, lines: mat4x4<f32>) {
  let steps = by_step_a(lines);
#for j FOUR
  tile_a[place.y][$j][place.x] = steps[$j];
#end
}

fn keep_b(place: vec2<u32>, lines: mat4x4<f32>) {
  let steps = by_step_b(lines);
#for j FOUR
  tile_b[place.y][$j][place.x] = steps[$j];
#end
}

fn emit(at: u32, sums: vec4<f32>, n: u32, batch: u32, m: u32, part: u32) {
  if ((m >= $M) | (n >= $N)) { return; }
#if VECTOR_RESULTS
  deliver(part, at + m * $PLANE, sums);
#else
  for (var j = 0u; j < min(4u, $N - n); j++) { deliver(part, result_position(batch, m, n + j), sums[j]); }
#end
}

fn multiply(group: u32, thread: u32) {
  // Tiles go down a band of eight before they go right, so that those running together share their inputs in the cache.
  let in_matrix = group % ($TILES_HIGH * $TILES_WIDE);
  let band = in_matrix / (8u * $TILES_WIDE);
  let in_band = in_matrix - band * 8u * $TILES_WIDE;
  let band_height = min(8u, $TILES_HIGH - band * 8u);
  let first_m = (band * 8u + in_band % band_height) * ${EDGE}u;
  let first_n = in_band / band_height * ${EDGE}u;
  let part = group / ($TILES_HIGH * $TILES_WIDE) % $PARTS;
  let batch = group / ($TILES_HIGH * $TILES_WIDE) / $PARTS;
  let begin = part * $SHARE;
  let end = min($K, begin + $SHARE);

#if LARGE_BLOCKS
  let spot_a = place_a(thread);
  let spot_b = place_b(thread);
  let from_a = origins_a(batch, first_m + spot_a.x * 4u);
  let from_b = origins_b(batch, first_n + spot_b.x * 4u);
  var lines_a = patch_a(from_a, begin + spot_a.y * 4u, end);
  var lines_b = patch_b(from_b, begin + spot_b.y * 4u, end);
#else
  let loads_a = thread < ${EDGE}u;
  let place = select(place_b(thread % ${EDGE}u), place_a(thread % ${EDGE}u), loads_a);
  var origins = Origins();
  var lines = mat4x4<f32>();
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
  var sum$r$i$c = vec4(0.0f);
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
#elif WHOLE
    let next = min(k + 16u, end - 16u) + place.y * 4u;
    if (loads_a) { keep_a(place, lines); } else { keep_b(place, lines); }
    workgroupBarrier();
    if (loads_a) { lines = patch_a(origins, next, end); } else { lines = patch_b(origins, next, end); }
#else
    if (loads_a) {
      keep_a(place, lines);
      lines = patch_a(origins, k + 16u + place.y * 4u, end);
    } else {
      keep_b(place, lines);
      lines = patch_b(origins, k + 16u + place.y * 4u, end);
    }
    workgroupBarrier();
#end
#for s SIXTEEN
    {
#for r ROW_QUADS
      let a$r = tile_a[${s}u / 4u][${s}u % 4u][y + ${r}u * ${THREADS_HIGH}u];
#end
#for c COLUMN_QUADS
      let b$c = tile_b[${s}u / 4u][${s}u % 4u][x + ${c}u * ${THREADS_WIDE}u];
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
    workgroupBarrier();
  }

#for c COLUMN_QUADS
  let n$c = first_n + (x + ${c}u * ${THREADS_WIDE}u) * 4u;
  let top$c = result_position(batch, 0u, n$c);
#for r ROW_QUADS
#for i FOUR
  emit(top$c, sum$r$i$c, n$c, batch, first_m + (y + ${r}u * ${THREADS_HIGH}u) * 4u + ${i}u, part);
#end
#end
#end
}
