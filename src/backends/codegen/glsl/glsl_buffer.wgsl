// One buffer of a kernel, read and written by element: one at a time, or LANES from a multiple of LANES.
fn address$NAME(i: Index, bytes: u32) -> Address { return address(args.b$NAME, own_position(i), bytes); }
#if SHARES_WORD
// Without 8- or 16-bit storage, a lone narrow element is written with atomics.
@glsl fn read$NAME(i: Index) -> u32 { return Buffer$NAME(address$NAME(i / ${CELL_LANES}u, 4u)).cell; }
fn load$NAME(i: Index) -> $TYPE { return unpack_$DTYPE(read$NAME(i) >> (u32(i) % ${CELL_LANES}u * 8u * ${ITEM}u)); }
#if WRITTEN
@glsl fn store$NAME(i: Index, item: $TYPE) {
  Buffer$NAME whole = Buffer$NAME(address$NAME(i / ${CELL_LANES}u, 4u));
  uint bit = uint(i) % ${CELL_LANES}u * 8u * ${ITEM}u;
  atomicAnd(whole.cell, ~(((1u << 8u * ${ITEM}u) - 1u) << bit));
  atomicOr(whole.cell, pack_$DTYPE(item) << bit);
}
#end
#elif SUMS_WORDS
@glsl fn add_to$NAME(i: Index, word: u32, bits: u32) -> u32 {
  return atomicAdd(Buffer$NAME(address(address$NAME(i, 8u), word, 4u)).cell, bits);
}
fn store$NAME(i: Index, item: $TYPE) {
  let carry = u32(add_to$NAME(i, 0u, item.x) + item.x < item.x);
  if (item.y + carry != 0u) { _ = add_to$NAME(i, 1u, item.y + carry); }
}
#else
@glsl fn read$NAME(i: Index) -> $WORDS { return $FROM_CELL(Buffer$NAME(address$NAME(i, ${ITEM}u)).cell); }
@glsl fn write$NAME(i: Index, bits: $WORDS) { Buffer$NAME(address$NAME(i, ${ITEM}u)).cell = $TO_CELL(bits); }
#if LANES == 1
fn load$NAME(i: Index) -> $TYPE { return unpack_$DTYPE(read$NAME(i)); }
#if ADDS
@glsl fn store$NAME(i: Index, item: $TYPE) {
  atomicAdd(Buffer$NAME(address$NAME(i, ${ITEM}u)).cell, $TO_CELL(pack_$DTYPE(item)));
}
#elif COMBINE
@glsl fn replace$NAME(i: Index, seen: $WORDS, next: $WORDS) -> $WORDS {
  return $FROM_CELL(atomicCompSwap(Buffer$NAME(address$NAME(i, ${ITEM}u)).cell, $TO_CELL(seen), $TO_CELL(next)));
}
fn store$NAME(i: Index, item: $TYPE) {
  var seen = read$NAME(i);
  loop {
    let next = pack_$DTYPE($COMBINE(unpack_$DTYPE(seen), item));
    if (all(next == seen)) { break; }
    let found = replace$NAME(i, seen, next);
    if (all(found == seen)) { break; }
    seen = found;
  }
}
#else
fn store$NAME(i: Index, item: $TYPE) { write$NAME(i, pack_$DTYPE(item)); }
#end
#else
fn load$NAME(i: Index) -> array<$TYPE, $LANES> {
#for c CELLS
  let cell$c = read$NAME(i + ${c}u * ${CELL_LANES}u);
#end
  return array<$TYPE, $LANES>($ITEMS);
}
fn store$NAME(i: Index$PARAMETERS) {
$WRITES}
#end
#end
