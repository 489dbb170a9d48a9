#pragma once

#include <cstdint>
#include <string_view>

#include "backends/codegen/matmul/tile_speeds.hpp"
#include "backends/codegen/matrices/matrices.hpp"
#include "kernel/heavy.hpp"

namespace frit::codegen {

// The few things that the shared generators spell differently in each language.
struct Dialect {
  std::string_view matmul_types;     // The file that declares the tiled matmul's vectors.
  std::string_view quantized_tiles;  // The file that loads quantized weights for it; empty if there is none.
  std::string_view unroll_hint;      // Empty if the generator has to unroll loops itself.
  kernel::Custom::Text kernel::Custom::Source::* custom_source;
  std::string_view custom_prologue;
};

// What a GPU and its compiler can do. The defaults are those of any WebGPU adapter.
struct Target {
  static constexpr int smallest_subgroup = 4, largest_subgroup = 128;

  const Dialect* dialect = nullptr;
  std::int64_t workgroup_bytes = 0;
  std::int64_t workgroup_threads = 0;
  std::int64_t row_cache_bytes = 0;   // Further shared memory that a kernel can ask for when it starts.
  std::int64_t long_row_threads = 0;  // So many can hold a long row in their registers instead; 0 if none can.
  int subgroup_size = 0;              // Threads that exchange values without memory; 0 if none do.
  int vector_lanes = 4;               // The most neighbours that a thread takes at a time.
  int thread_registers = 128;
  Matrices matrices = {};
  bool has_varying_subgroups = false;  // Then that size is the least, and a shader has its own in `subgroup_size`.
  bool has_mma = false;                // CUDA's instruction for 16 x 8 x 16 tensor-core products.
  bool has_byte_products = false;      // `dot_bytes` adds four products of signed bytes in one instruction.
  bool has_wgmma = false;              // Hopper's, for 64 rows, with its copy engine and clusters.
  bool overlaps_kernels = false;  // A kernel can start before the one before it has ended. See `Kernel::starts_early`.
  int processors = 0;             // CUDA's multiprocessors.
  bool has_long_positions = false;     // Buffers can be addressed with 64 bits.
  bool has_64_bit_atomics = false;     // Otherwise only sums work on them, word by word.
  bool has_one_barrier = false;        // The workgroup's barrier also orders its writes to buffers.
  bool has_strict_arithmetic = false;  // The compiler simplifies no NaN and no rounding away.
  bool is_software = false;
  TileSpeeds tile_speeds = {};

  // For the launch at hand.
  int workspace_slot = 0;
  std::int64_t workspace_start = 0;  // In bytes.
  bool long_positions = false;       // They take 64 bits.

  // In paged attention, a team of threads within one subgroup takes a head, and each thread eight elements of it.
  [[nodiscard]] std::int64_t largest_team_head() const { return has_varying_subgroups ? 0 : 8 * subgroup_size; }

  friend bool operator==(const Target&, const Target&) = default;
};

}  // namespace frit::codegen
