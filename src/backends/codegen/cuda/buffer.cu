// One buffer of a kernel, read and written by element: one at a time, or LANES from a multiple of LANES.
#if LANES == 1
INLINE $TYPE load$NAME(Index i) const {
  return unpack_$DTYPE(fetch<$WRITTEN>(static_cast<const Bits_$DTYPE*>(args.buffers[$NAME]) + i));
}
#if ADDED
INLINE void store$NAME(Index i, $TYPE a) const { atomicAdd(static_cast<$TYPE*>(args.buffers[$NAME]) + i, a); }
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
