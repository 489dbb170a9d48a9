#pragma once

#include <cstdint>
#include <span>

#include "frit/tensor.hpp"

// Attention over a paged cache of keys and values. It is exported for frit::llm, and is no part of the public API.
namespace frit::ops {

// How one layer's cache is made. It has one page more than is handed out, for the tokens that fill up a batch.
struct PagedLayout {
  static constexpr std::int64_t page_size = 32;

  std::int64_t key_heads = 0, size = 0;
  DType dtype = float32;
  bool is_quantized = false;  // To int8, with a scale for each token and head. The dtype is then not used.
};

// Of one layer's keys, or its values.
FRIT_API std::int64_t page_bytes(const PagedLayout& layout);

// Consecutive tokens of one sequence, which holds the pages that they go to alone. It may share the earlier ones.
struct PagedRun {
  std::int64_t position = 0, tokens = 0;
  std::span<const std::int32_t> pages;
};

// As in `AttentionOptions`, with 0 for none.
struct PagedScores {
  double scale;
  std::int64_t window;
  double softcap;
  bool is_short;         // See `are_short`.
  bool appends = false;  // See `can_append`.
};

// Whether all sequences are so short that a step is faster with fewer kernels. False where that makes no difference.
FRIT_API bool are_short(const PagedLayout& layout, std::span<const PagedRun> runs, Device device);

// Whether one kernel can turn the queries and keys, write the cache and attend. Each run must be a single token for
// that. `make_block_table` has accepted the runs.
FRIT_API bool can_append(const PagedLayout& layout, std::span<const PagedRun> runs, Device device);

// Keys or values with room for `pages`, which start as `old` if that is defined.
FRIT_API Tensor grow_pages(const PagedLayout& layout, const Tensor& old, std::int64_t pages, Device device);

// Tells the device where the tokens of `runs` belong, and then as many more as make `tokens`. Its shape depends only on
// `tokens` and `pages`, unless the runs share so many pages that they list more than there are.
FRIT_API Tensor make_block_table(const PagedLayout& layout, std::span<const PagedRun> runs, std::int64_t tokens,
                                 std::int64_t pages, Device device);

// Writes key and value [tokens, key heads, size] to the cache, in place if nothing else holds it, and returns what each
// query [tokens, heads, size] makes of its sequence up to itself. There is no gradient. A step that appends may have a
// `rotation`: the cosines and sines, size / 2 for each token, that first turn the halves of query and key.
FRIT_API Tensor paged_attention(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& block_table,
                                const PagedScores& scores, Tensor& keys, Tensor& values, const Tensors& rotation = {});

}  // namespace frit::ops
