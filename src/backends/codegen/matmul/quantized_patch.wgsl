// Reads a patch of quantized weights as the second factor: four of their rows, by four steps of the sum from `k`. Those
// lie in one word of each row.

fn place_b(loader: u32) -> vec2<u32> { return vec2(loader % ${QUADS}u, loader / ${QUADS}u); }

// The last tile is filled up with rows, and those past it repeat the last ones; their results are dropped.
fn origins_b(batch: u32, first: u32) -> Origins {
  let row = min(first, $COUNT - 4u);
  let starts = row / 16u * 16u * vec3($K / (32u / ${BITS}u), $K / ${GROUP}u, 0u) + vec3(row % 16u);
  return Origins(starts, vec3(0u), vec3(0u), vec3(0u));
}

// The sum's length is a multiple of a tile's depth, so a patch past its end is never used.
fn patch_b(origins: Origins, step: u32, end: u32) -> mat4x4<f32> {
  let k = min(step, end - 4u);
  let in_groups = origins.of0.y + k / ${GROUP}u * 16u;
  let codes = $LOAD_CODES($CODES + origins.of0.x + k / (32u / ${BITS}u) * 16u);
  let scales = $LOAD_SCALES($SCALES + in_groups);
#if LOAD_POINTS
  let points = $LOAD_POINTS($POINTS + in_groups);
  let origin = vec4(points[0], points[1], points[2], points[3]);
#else
  let origin = vec4($MIDDLE_CODE);
#end
  let words = vec4(codes[0], codes[1], codes[2], codes[3]) >> vec4(k % (32u / ${BITS}u) / 2u * ${BITS}u);
#if OFFSETS
  let offsets = offsets_at(in_groups);
#end
#for j FOUR
  let levels$j = (words >> vec4(${j}u % 2u * 16u + ${j}u / 2u * ${BITS}u)) & vec4((1i << ${BITS}u) - 1i);
#if OFFSETS
  let line$j = fma(vec4<f32>(levels$j), scales, offsets);
#else
  let line$j = vec4<f32>(levels$j - origin) * vec4(scales[0], scales[1], scales[2], scales[3]);
#end
#end
  return mat4x4(line0, line1, line2, line3);
}

fn by_step_b(lines: mat4x4<f32>) -> mat4x4<f32> { return lines; }
