// A warp adds the product of 16 x 16 and 16 x 8 narrow floats to its sums. With `across` as lane / 4 and `along` as
// lane % 4, a thread holds rows `across` and `across + 8` of `left` in turns, column `across` of the right factor, and
// columns `2 * along` and the next of those rows' sums.
INLINE void add_product(f32 (&sums)[4], const u32 (&left)[4], u32 low, u32 high) const {
#if DTYPE == float16
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
#else
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
#end
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(low), "r"(high));
}
