// Hopper's matmul. A block stays on its multiprocessor, and takes tiles of 128 x WIDTH in turn. One thread has the copy
// engine fill a ring of STAGES, two warpgroups multiply 64 rows each, and the other warps finish a tile while the next is
// multiplied. The blocks of a cluster lie below each other, and each copies a share of the right factor for all.
static constexpr u32 box_bytes = 64 * 64 * 2, boxes = 2 + $WIDTH / 64, stage_bytes = boxes * box_bytes;

struct Shared {
  char stages[$STAGES][stage_bytes];
  char staged[staged_bytes];
  f32 shares[8 * $FINISHERS], bias[$WIDTH];
  u64 is_full[$STAGES], is_free[$STAGES];
};

struct Ring {
  u32 stage = 0, lap = 0;
  INLINE void advance() {
    if (++stage == $STAGES) stage = 0, lap ^= 1;
  }
};

static INLINE u32 address_of(const void* shared) { return __cvta_generic_to_shared(shared); }

static INLINE void wait_for(const u64& barrier, u32 lap) {
  asm volatile("{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again;}"
               :: "r"(address_of(&barrier)), "r"(lap) : "memory");
}

static INLINE void copy_box(const TensorMap* map, u32 to, u32 barrier, u32 inner, u32 outer, u32 batch, bool for_cluster) {
  if (for_cluster) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, {%3, %4, %5}], [%2], %6;"
                 :: "r"(to), "l"(map), "r"(barrier), "r"(inner), "r"(outer), "r"(batch), "h"(static_cast<unsigned short>((1 << $CLUSTER) - 1)) : "memory");
  } else {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5}], [%2];"
                 :: "r"(to), "l"(map), "r"(barrier), "r"(inner), "r"(outer), "r"(batch) : "memory");
  }
}

template <class Work>
INLINE void for_each_tile(u32 group, Work work) const {
  for (u32 number = group / $CLUSTER; number < $TILES; number += gridDim.x / $CLUSTER) {
    const Tile tile = place(number, group % $CLUSTER);
    if (!tile.is_empty) work(tile);
  }
}

INLINE void copy_factors(u32 group, Shared& shared) const {
  Ring ring;
  for_each_tile(group, [&](const Tile& tile) {
    for (u32 k = tile.begin; k < tile.end; k += 64, ring.advance()) {
      wait_for(shared.is_free[ring.stage], ring.lap ^ 1);
      const u32 barrier = address_of(&shared.is_full[ring.stage]), stage = address_of(shared.stages[ring.stage]);
      asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(barrier), "r"(stage_bytes) : "memory");
#pragma unroll
      for (u32 box = 0; box < 2; ++box) {
        const u32 row = tile.first_m + 64 * box;
        copy_box($MAP_A, stage + box * box_bytes, barrier, $ALONG_K_A ? k : row, $ALONG_K_A ? row : k, $BATCH_A, false);
      }
      for (u32 box = 2 + group % $CLUSTER; box < boxes; box += $CLUSTER) {
        const u32 column = column_of(tile, 64 * (box - 2));
        copy_box($MAP_B, stage + box * box_bytes, barrier, $ALONG_K_B ? k : column, $ALONG_K_B ? column : k, $BATCH_B, $CLUSTER > 1);
      }
    }
  });
// The block must not end while the others of its cluster still signal to it.
  for (u32 i = 0; i < $STAGES; ++i, ring.advance()) wait_for(shared.is_free[ring.stage], ring.lap ^ 1);
}

// The changing half of a descriptor. It counts in 16 bytes, and boxes follow each other.
static INLINE u32 descriptor(const char* box, bool along_k) { return (along_k ? 1 : box_bytes / 16) << 16 | (address_of(box) & 0x3ffff) / 16; }

// The other half tells of the 128-byte swizzle, in which eight lines take 1,024 bytes. This does 128 columns, since
// ptxas takes no instruction with more registers than a thread has at the start.
static INLINE void multiply_slice(f32* sums, u32 left, u32 right, u32 adds) {
  asm volatile("{.reg .pred adds; .reg .b64 a, b; setp.ne.b32 adds, %66, 0; mov.b64 a, {%64, 0x40000040}; mov.b64 b, {%65, 0x40000040};"
               "wgmma.mma_async.sync.aligned.m64n128k16.f32.$SHORT.$SHORT "
               "{$SUM_NUMBERS}, a, b, adds, 1, 1, $ACROSS_K;}"
               : $SUM_OPERANDS : "r"(left), "r"(right), "r"(adds));
}

// The copy engine knows the end of the tensor, but not that of a group of terms.
static INLINE void clear_terms(char* stage, u32 first, u32 thread) {
  for (u32 at = first * 128 + thread * 16; at < box_bytes; at += 256 * 16) {
    for (u32 box = 0; box < boxes; ++box) *reinterpret_cast<uint4*>(stage + box * box_bytes + at) = {};
  }
  asm volatile("fence.proxy.async.shared::cta; bar.sync 4, 256;" ::: "memory");
}

// These warps take turns with the epilogue's for each instruction, so a step has as few as can be.
INLINE void multiply_tiles(u32 group, u32 thread, Shared& shared) const {
  const u32 lane = thread % 32, half = __shfl_sync(~0u, thread / 128, 0);
  const u32 first_left = descriptor(shared.stages[0] + half * box_bytes, $ALONG_K_A), first_right = descriptor(shared.stages[0] + 2 * box_bytes, $ALONG_K_B);
  u32 their_barriers;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(their_barriers) : "r"(address_of(shared.is_free)), "r"(lane % $CLUSTER));
  const auto release = [&](u32 stage) {
    asm volatile("{.reg .pred does; setp.lt.u32 does, %1, $CLUSTER; @does mbarrier.arrive.shared::cluster.b64 _, [%0];}" :: "r"(their_barriers + 8 * stage), "r"(lane) : "memory");
  };
  Ring ring;
  f32 sums[$SUMS];
  for_each_tile(group, [&](const Tile& tile) {
    const auto multiply_step = [&](u32 terms, bool adds) {
      wait_for(shared.is_full[ring.stage], ring.lap);
#if GROUPING == sum
      if (terms < 64) clear_terms(shared.stages[ring.stage], terms, thread);
#end
      const u32 left = first_left + ring.stage * (stage_bytes / 16), right = first_right + ring.stage * (stage_bytes / 16);
      asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
      for (u32 slice = 0; slice < 4; ++slice) {
#pragma unroll
        for (u32 column = 0; column < $WIDTH; column += 128)
          multiply_slice(sums + column / 2, left + slice * ($ALONG_K_A ? 2 : 128), right + slice * ($ALONG_K_B ? 2 : 128) + column / 64 * box_bytes / 16, adds || slice > 0);
      }
      asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    };
#if GROUPING
#pragma unroll
    for (f32& sum : sums) sum = 0;
    if (tile.end > tile.begin)
#end
    {
      multiply_step(tile.end - tile.begin, false);
#pragma unroll 1
      for (i32 terms = tile.end - tile.begin - 64; terms > 0; terms -= 64) {
        const u32 before = ring.stage;
        ring.advance();
        multiply_step(terms, true);
        asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
        release(before);
      }
      asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
      for (f32& sum : sums) asm volatile("" : "+f"(sum) :: "memory");
      release(ring.stage);
      ring.advance();
    }
    asm volatile("bar.sync 2, 256 + $FINISHERS;" ::: "memory");
#pragma unroll
    for (u32 i = 0; i < $SUMS; i += 4) stage_sums(sums[i], sums[i + 1], sums[i + 2], sums[i + 3], thread / 32 * 16, 2 * i, lane, shared.bias, shared.staged);
    asm volatile("bar.arrive 3, 256 + $FINISHERS;" ::: "memory");
  });
}

INLINE void finish_tiles(u32 group, u32 thread, Shared& shared) const {
  for_each_tile(group, [&](const Tile& tile) {
    stage_bias(tile, thread, shared.bias);
    asm volatile("bar.arrive 2, 256 + $FINISHERS; bar.sync 3, 256 + $FINISHERS;" ::: "memory");
    finish_tile(tile, thread, shared.staged, shared.shares);
  });
}

INLINE void multiply(u32 group, u32 thread) const {
  extern __shared__ __align__(1024) char swizzled_shared[];
  static_assert(sizeof(Shared) <= $SHARED_BYTES);
  Shared& shared = *reinterpret_cast<Shared*>(swizzled_shared);
  if (thread < $STAGES) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; mbarrier.init.shared::cta.b64 [%1], 8 * $CLUSTER; fence.mbarrier_init.release.cluster;"
                 :: "r"(address_of(&shared.is_full[thread])), "r"(address_of(&shared.is_free[thread])) : "memory");
  }
  __syncwarp();
  asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
  if (thread < 256) {
#if MULTIPLIER_REGISTERS
    asm volatile("setmaxnreg.inc.sync.aligned.u32 $MULTIPLIER_REGISTERS;");
#end
    multiply_tiles(group, thread, shared);
  } else {
#if MULTIPLIER_REGISTERS
    asm volatile("setmaxnreg.dec.sync.aligned.u32 256 - $MULTIPLIER_REGISTERS;");
#end
    if (thread < 256 + $FINISHERS) finish_tiles(group, thread - 256, shared);
    else if (thread == 256 + $FINISHERS) copy_factors(group, shared);
  }
}
