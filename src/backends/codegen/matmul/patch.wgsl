// Reads a patch of one factor: four rows or columns of the result, by four steps of the sum from `k`.

fn place_$SIDE(loader: u32) -> vec2<u32> {
#if ALONG_K
  return vec2(loader / 4u, loader % 4u);
#else
  return vec2(loader % ${QUADS}u, loader / ${QUADS}u);
#end
}

// Rows and columns past the edge repeat the last ones; their results are dropped.
fn origins_$SIDE(batch: u32, first: u32) -> Origins {
#if VECTOR == outer
  return Origins(outer_$SIDE(batch, min(first, $COUNT - 4u)), vec3(0u), vec3(0u), vec3(0u));
#else
#for j FOUR
  let origin$j = outer_$SIDE(batch, min(first + ${j}u, $COUNT - 1u));
#end
  return Origins(origin0, origin1, origin2, origin3);
#end
}

fn patch_$SIDE(origins: Origins, k: u32, end: u32) -> mat4x4<$T> {
#for j FOUR
#if VECTOR == inner
  let line$j = fetch_$SIDE(origins.of$j + inner_$SIDE(k), k < end);
#elif VECTOR == outer
  let line$j = fetch_$SIDE(origins.of0 + inner_$SIDE(k + ${j}u), k < end - min(end, ${j}u));
#else
  let step$j = inner_$SIDE(k + ${j}u);
  let wanted$j = k + ${j}u < end;
  let line$j = vec4(fetch_$SIDE(origins.of0 + step$j, wanted$j), fetch_$SIDE(origins.of1 + step$j, wanted$j),
                    fetch_$SIDE(origins.of2 + step$j, wanted$j), fetch_$SIDE(origins.of3 + step$j, wanted$j));
#end
#end
  return mat4x4(line0, line1, line2, line3);
}

// Done only when the patch is stored, so that nothing waits for the loads before that.
fn by_step_$SIDE(lines: mat4x4<$T>) -> mat4x4<$T> {
#if VECTOR == inner
  return transpose(lines);
#else
  return lines;
#end
}
