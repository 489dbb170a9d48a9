// A workgroup multiplies ROWS rows of x by one tile of quantized weights. Each thread takes four of the tile's rows and
// every 64th unit of 32 steps, which lies within one group or has two.
var<workgroup> shares: array<vec4<f32>, 256 * $ROWS>;

// A code in the mantissa of 2^23 is a float without a conversion.
fn level_of(word: i32, shift: u32) -> f32 { return from_bits(((u32(word) >> shift) & ${MASK}u) | 0x4b000000u); }

fn weights_at(words: vec4<i32>, step: u32, origin: vec4<f32>) -> vec4<f32> {
  let shift = step % 2u * 16u + step / 2u * ${BITS}u;
  return vec4<f32>(level_of(words.x, shift), level_of(words.y, shift), level_of(words.z, shift), level_of(words.w, shift)) + origin;
}

fn multiply(group: Index, thread: u32) {
  let tile = group / $BANDS;
  let first_row = group % $BANDS * ${ROWS}u;
  let quad = thread % 4u * 4u;
#for r ROWS
  let row$r = $X + min(first_row + ${r}u, $M - 1u) * $UNITS * 32u;
  var total$r = vec4<f32>(0.0f);
#end
  for (var unit = Index(thread / 4u); unit < $UNITS; unit += 64u) {
    let in_groups = (tile * $GROUPS + unit * ${GROUPS_IN_UNIT}u / ${UNITS_IN_GROUP}u) * 16u + quad;
    var scales = $LOAD_SCALES($SCALES + in_groups);
#if LOAD_POINTS
    let points = $LOAD_POINTS($POINTS + in_groups);
    let origin = vec4<f32>(f32(-8388608 - points[0]), f32(-8388608 - points[1]), f32(-8388608 - points[2]), f32(-8388608 - points[3]));
#else
    let origin = vec4<f32>(f32(-8388608 - $MIDDLE_CODE));
#end
#for w WORDS_IN_UNIT
    let codes$w = $LOAD_CODES($CODES + ((tile * $UNITS + unit) * ${WORDS_IN_UNIT}u + ${w}u) * 16u + quad);
    let words$w = vec4<i32>(codes$w[0], codes$w[1], codes$w[2], codes$w[3]);
#end
#for r ROWS
    var sum$r = vec4<f32>(0.0f);
#if OFFSETS
    var inputs$r = 0.0f;
#end
#end
#for w WORDS_IN_UNIT
#if GROUPS_IN_UNIT == 2
#if w == 4
#for r ROWS
    total$r = fma(sum$r, vec4<f32>(scales[0], scales[1], scales[2], scales[3]), total$r);
    sum$r = vec4<f32>(0.0f);
#end
    scales = $LOAD_SCALES($SCALES + in_groups + 16u);
#end
#end
#for q QUADS_IN_WORD
    {
#for r ROWS
      let x$r = $LOAD_X(row$r + unit * 32u + ${w}u * ${PER_WORD}u + ${q}u * 4u);
#if OFFSETS
      inputs$r += (x$r[0] + x$r[1]) + (x$r[2] + x$r[3]);
#end
#end
#for i FOUR
      let weights$i = weights_at(words$w, ${q}u * 4u + ${i}u, origin);
#for r ROWS
      sum$r = fma(weights$i, vec4<f32>(x$r[$i]), sum$r);
#end
#end
    }
#end
#end
#for r ROWS
    total$r = fma(sum$r, vec4<f32>(scales[0], scales[1], scales[2], scales[3]), total$r);
#end
#if OFFSETS
    let offsets = offsets_at(in_groups);
#for r ROWS
    total$r = fma(offsets, vec4<f32>(inputs$r), total$r);
#end
#end
  }

#for r ROWS
  shares[${r}u * 256u + thread] = total$r;
#end
  workgroupBarrier();
  let row = thread / 32u;
  if (row < ${ROWS}u) {
    let own = row * 256u + thread % 32u;
    shares[own] = (shares[own] + shares[own + 32u]) + (shares[own + 64u] + shares[own + 96u]) + ((shares[own + 128u] + shares[own + 160u]) + (shares[own + 192u] + shares[own + 224u]));
  }
  workgroupBarrier();
  let column = tile * 16u + thread % 32u;
  if ((row < ${ROWS}u) & (first_row + row < $M) & (thread % 32u < 16u) & (column < $N)) {
    let own = row * 256u + thread % 32u / 4u;
    let sums = (shares[own] + shares[own + 4u]) + (shares[own + 8u] + shares[own + 12u]) + ((shares[own + 16u] + shares[own + 20u]) + (shares[own + 24u] + shares[own + 28u]));
    finish((first_row + row) * $N + column, sums[thread % 4u]);
  }
}
