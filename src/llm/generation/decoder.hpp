#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include "frit/llm/tokenizer.hpp"
#include "frit/tensor.hpp"
#include "llm/generation/adapters.hpp"

namespace frit::models {
struct StoredAdapter;
}

namespace frit::llm {

// The keys and values of every sequence in flight, in pages that the caller hands out.
struct KeyValueCache {
  static constexpr std::int64_t page_size = 32;  // In tokens.

  std::int64_t bits = 0;  // As `SchedulerOptions::cache_bits`.
  std::int64_t pages = 0;
  Tensors layers = {};
};

inline std::int64_t pages_for(std::int64_t tokens) {
  return (tokens + KeyValueCache::page_size - 1) / KeyValueCache::page_size;
}

// Consecutive tokens of one sequence.
struct Chunk {
  // Stands for a token that only the device knows: the one that the step before has chosen in this row.
  static Token unread_token(std::int64_t row) { return static_cast<Token>(-1 - row); }

  Tokens tokens;
  std::int64_t position = 0;            // Of the first token. The cache holds all before it.
  std::span<const std::int32_t> pages;  // The sequence's, in order; enough for all of its tokens so far and these.
  std::int64_t sequence_length = 0;     // With the tokens that are known to come after these.
  std::int32_t adapter = 0;             // From 1, in the order of `adapter_names`.
};

// What the last layer's attention makes of a step's tokens.
struct States {
  Tensor values;                       // A row for each token, and then some as padding.
  std::vector<std::int32_t> adapters;  // Of each token.
  std::function<Tensor(const Tensor&)> last_mlp;
};

// Runs a decoder of `models` over a paged cache. Any thread may run it, each with a cache of its own.
class Decoder {
 public:
  // Reads config.json and the weights, quantized or not. Without `dtype` it computes in float32 without tensor cores,
  // and with them in the stored dtype.
  Decoder(const std::filesystem::path& folder, Device device, std::optional<DType> dtype,
          const models::StoredAdapter* merged, const AdapterFolders& adapters);

  // The same for all copies, and unlike that of any other decoder while one of them lives.
  [[nodiscard]] const void* identity() const { return network_.get(); }
  [[nodiscard]] Device device() const;
  [[nodiscard]] std::int64_t vocabulary() const;
  [[nodiscard]] std::int64_t context() const;
  [[nodiscard]] const std::vector<std::string>& adapter_names() const;
  [[nodiscard]] std::int64_t bytes_per_page(std::int64_t bits) const;
  // Equal tokens have equal keys and values only in sequences of one variant. With LongRoPE that depends on the length,
  // so a growing sequence must be computed again once.
  [[nodiscard]] std::int32_t cache_variant(std::int32_t adapter, std::int64_t length) const;

  // Makes room for `pages` pages in all, and keeps what is there.
  void grow(KeyValueCache& cache, std::int64_t pages) const;
  // Records the layers, which write the chunks' keys and values to the cache. `unread` has the int32 tokens that the
  // step before has chosen, if the chunks refer to them. Autocast and the tape must be off, also for `logits`.
  States run(KeyValueCache& cache, std::span<const Chunk> chunks, const Tensor& unread = {}) const;
  // Records the float32 logits of these rows, which ascend, and then of some as padding.
  [[nodiscard]] Tensor logits(const States& states, std::vector<std::int32_t> rows) const;

 private:
  struct Network;
  std::shared_ptr<const Network> network_;
};

}  // namespace frit::llm
