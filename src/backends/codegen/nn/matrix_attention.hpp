#pragma once

#include "backends/codegen/matrices/declare.hpp"

// Fills in matrix_attention.wgsl and matrix_attention_side.wgsl, for dense and for paged attention.
namespace frit::codegen {

// All but `stages` count cooperative matrices.
struct AttentionTile {
  int subgroups;
  int rows;    // Own ones in each subgroup.
  int block;   // Other rows in workgroup memory.
  int chunk;   // Those of them whose scores are in registers at a time.
  int stages;  // With two, the next block is stored while this one is read.
};

// The lengths of a tile, in elements or in vectors of workgroup memory.
struct AttentionLayout {
  // If it is paged, the keys of a block lie along its rows, as in a page of the cache.
  AttentionLayout(const AttentionTile& chosen, std::array<std::int64_t, 2> head_sizes, bool is_paged,
                  const Target& target);

  [[nodiscard]] bool fits(const Target& target) const {
    return bytes <= target.workgroup_bytes && threads <= target.workgroup_threads;
  }

  AttentionTile tile;
  std::array<std::int64_t, 2> sizes;
  bool has_pages;
  std::int64_t unit, threads, own, block, chunk;
  std::array<std::int64_t, 2> pitches;  // Of keys and queries, and of values and the output's gradient.
  std::int64_t key_vectors, stage, vectors, bytes;
};

// Declares the matrices, and returns the variables that follow from the layout.
Template describe_matrix_attention(Module& module, const AttentionLayout& layout, DType dtype, const Target& target);

// Side 0 has the size of the keys, and side 1 that of the values. `source` says where its rows are.
void add_attention_side(Module& module, Template source, const AttentionLayout& layout, std::size_t side);

}  // namespace frit::codegen
