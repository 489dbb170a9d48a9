// Writes quantized weights as 16-bit floats. A thread takes eight neighbours in each of four rows, and a workgroup 512 in
// each row of a tile.

fn level_of(word: i32, step: u32) -> i32 { return (word >> (step % 2u * 16u + step / 2u * ${BITS}u)) & $MASK; }

fn dequantize(group: Index, thread: u32) {
  let tile = group / $STRIPS;
  let k = (group % $STRIPS * 64u + thread / 32u * 8u + thread % 8u) * 8u;
  let quad = thread % 32u / 8u * 4u;
  if (k >= $K) { return; }
  let in_codes = $CODES + (tile * ($K / ${PER_WORD}u) + k / ${PER_WORD}u) * 16u + quad;
  let in_groups = (tile * ($K / ${GROUP}u) + k / ${GROUP}u) * 16u + quad;
  let first = $LOAD_CODES(in_codes);
#if BITS == 8
  let second = $LOAD_CODES(in_codes + 16u);
#end
  let scales = $LOAD_SCALES($SCALES + in_groups);
#if LOAD_POINTS
  let points = $LOAD_POINTS($POINTS + in_groups);
#elif OFFSETS
  let offsets = offsets_at(in_groups);
#end
#for r FOUR
  if (tile * 16u + quad + ${r}u < $N) {
#if LOAD_POINTS
    let origin = f32(8388608 + points[$r]);
#else
    let origin = f32(8388608 + $MIDDLE_CODE);
#end
#for i EIGHT
#if BITS == 8
    let level$i = level_of(select(first[$r], second[$r], $i >= 4), ${i}u % 4u);
#else
    let level$i = level_of(first[$r], ${i}u);
#end
// A code in the mantissa of 2^23 is a float without a conversion.
    var weight$i = (from_bits(u32(level$i) | 0x4b000000u) - origin) * scales[$r];
#if OFFSETS
    weight$i += offsets[$r];
#end
#end
    $STORE($RESULT + (tile * 16u + quad + ${r}u) * $K + k, weight0, weight1, weight2, weight3, weight4, weight5, weight6, weight7);
  }
#end
}
