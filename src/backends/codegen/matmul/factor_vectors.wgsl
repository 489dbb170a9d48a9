// Reads eight neighbours of a 16-bit factor as they are stored: along the sum from `k`, or else along the outer axis. An
// origin is what they share at every step. Rows and columns past the edge repeat the last ones; their results are dropped.
#if VECTOR
alias Origin_$SIDE = vec3<u32>;
alias Fetched_$SIDE = vec4<u32>;

fn origin_$SIDE(batch: u32, i: u32) -> Origin_$SIDE { return outer_$SIDE(batch, min(i, $COUNT - select(8u, 1u, $ALONG_K != 0))); }

fn fetch_$SIDE(origin: Origin_$SIDE, k: u32, end: u32) -> Fetched_$SIDE {
  let at = origin + inner_$SIDE(k);
  var words = vec4(0u);
  if ((($WHOLE != 0) | (k < end)) & is_inside_$SIDE(at)) { words = as_words($LOAD(position_$SIDE(at) / 2u)); }
  return words;
}

fn words_$SIDE(fetched: Fetched_$SIDE) -> vec4<u32> { return fetched; }
#else
alias Origin_$SIDE = array<vec3<u32>, 8>;
alias Fetched_$SIDE = array<u32, 8>;

fn origin_$SIDE(batch: u32, i: u32) -> Origin_$SIDE {
  var origins = Origin_$SIDE();
  @unroll for (var j = 0u; j < 8u; j++) { origins[j] = outer_$SIDE(batch, min(i + j * (1u - ${ALONG_K}u), $COUNT - 1u)); }
  return origins;
}

fn fetch_$SIDE(origins: Origin_$SIDE, first: u32, end: u32) -> Fetched_$SIDE {
  var items = Fetched_$SIDE();
  @unroll for (var j = 0u; j < 8u; j++) {
    let k = first + j * ${ALONG_K}u;
    let at = origins[j] + inner_$SIDE(k);
    if ((($WHOLE != 0) | (k < end)) & is_inside_$SIDE(at)) { items[j] = u32($LOAD(position_$SIDE(at))); }
  }
  return items;
}

fn words_$SIDE(items: Fetched_$SIDE) -> vec4<u32> {
  return vec4(items[0], items[2], items[4], items[6]) | (vec4(items[1], items[3], items[5], items[7]) << vec4(16u));
}
#end
