// Keeps a row of one operand in shared memory between passes. A thread reads back only what it has written.
INLINE Bits_$DTYPE* row_cache() const {
  extern __shared__ uint4 dynamic_shared[];
  return reinterpret_cast<Bits_$DTYPE*>(dynamic_shared);
}
INLINE void keep(Index i, const array<$TYPE, $LANES>& items) const { store_vector<Format_$DTYPE, $LANES>(row_cache() + i, items); }
INLINE array<$TYPE, $LANES> recall(Index i) const { return load_vector<Format_$DTYPE, $LANES, true>(row_cache() + i); }
