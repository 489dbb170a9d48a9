// Reads eight steps of one row of quantized weights, and rounds them to the type of the activations.
alias Origin_b = vec2<u32>;  // Where the row starts among the codes, and among the scales.
struct Fetched_b { codes: vec2<u32>, scale: f32, point: i32, offset: f32 }
const per_word = 32u / ${BITS}u;

fn origin_b(batch: u32, i: u32) -> Origin_b {
  let row = min(i, $COUNT - 1u);
  return row / 16u * 16u * vec2($K / per_word, $K / ${GROUP}u) + row % 16u;
}

// Past the end of the sum, the activations are zeros.
fn fetch_b(origin: Origin_b, step: u32, end: u32) -> Fetched_b {
  let k = min(step, end - 8u);
  let at = $CODES + origin.x + k / per_word * 16u;
  let in_groups = origin.y + k / ${GROUP}u * 16u;
  var fetched = Fetched_b(vec2(u32($LOAD_CODES(at))), $LOAD_SCALES($SCALES + in_groups), $MIDDLE_CODE, 0.0f);
#if BITS == 8
  fetched.codes.y = u32($LOAD_CODES(at + 16u));
#end
#if LOAD_POINTS
  fetched.point = $LOAD_POINTS($POINTS + in_groups);
#elif OFFSETS
  fetched.offset = offsets_at(in_groups);
#end
  return fetched;
}

// A code in the mantissa of 2^23 is a float without a conversion.
fn words_b(fetched: Fetched_b) -> vec4<u32> {
  var words = vec4(0u);
  @unroll for (var pair = 0u; pair < 4u; pair++) {
    let codes = vec2(fetched.codes[pair * 2u / per_word] >> (pair * ${BITS}u % 16u)) >> vec2(0u, 16u);
    let levels = bitcast<vec2<f32>>((codes & ((1u << ${BITS}u) - 1u)) | 0x4b000000u);
    var weights = (levels - bitcast<f32>(u32(fetched.point) | 0x4b000000u)) * fetched.scale;
#if OFFSETS
    weights = weights + vec2(fetched.offset);
#end
    words[pair] = pack_${DTYPE}_pair(weights.x, weights.y);
  }
  return words;
}
