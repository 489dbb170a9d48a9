// One buffer of a kernel, read and written by element: one at a time, or LANES from a multiple of LANES.
#if LANES == 1
INLINE $TYPE load$NAME(Index i) const {
  return unpack_$DTYPE(fetch<$WRITTEN>(static_cast<const Bits_$DTYPE*>(args.buffers[$NAME]) + i));
}
#if ADDED
INLINE void store$NAME(Index i, $TYPE a) const { atomicAdd(static_cast<$SUMMED*>(args.buffers[$NAME]) + i, $SUMMED(a)); }
#elif COMBINE
INLINE void store$NAME(Index i, $TYPE a) const {
  Bits_$DTYPE* const cell = static_cast<Bits_$DTYPE*>(args.buffers[$NAME]) + i;
  for (Bits_$DTYPE seen = *cell;;) {
    const Bits_$DTYPE next = pack_$DTYPE($COMBINE(unpack_$DTYPE(seen), a));
    const Bits_$DTYPE found = next == seen ? seen : atomicCAS(cell, seen, next);
    if (found == seen) return;
    seen = found;
  }
}
#elif WRITTEN
INLINE void store$NAME(Index i, $TYPE a) const { static_cast<Bits_$DTYPE*>(args.buffers[$NAME])[i] = pack_$DTYPE(a); }
#end
#else
INLINE array<$TYPE, $LANES> load$NAME(Index i) const {
  return load_vector<Format_$DTYPE, $LANES, $WRITTEN>(static_cast<const Bits_$DTYPE*>(args.buffers[$NAME]) + i);
}
#if WRITTEN
template <class... Items>
INLINE void store$NAME(Index i, Items... items) const {
  store_vector<Format_$DTYPE, $LANES>(static_cast<Bits_$DTYPE*>(args.buffers[$NAME]) + i, {{items...}});
}
#end
#end
