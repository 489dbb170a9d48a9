#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include "frit/tensor.hpp"

namespace frit::models {
struct StoredAdapter;
}

namespace frit::llm {

// The keys and values of every sequence in flight, in pages that the caller hands out.
struct KeyValueCache {
  static constexpr std::int64_t page_size = 32;  // In tokens.

  std::int64_t pages = 0;
  Tensors layers;
};

// Consecutive tokens of one sequence.
struct Chunk {
  enum class Logits : std::uint8_t { None, Last, All };

  std::span<const std::int32_t> tokens;
  std::int64_t position = 0;            // Of the first token. The cache holds all before it.
  std::span<const std::int32_t> pages;  // The sequence's, in order; enough for all of its tokens so far and these.
  Logits logits = Logits::Last;
  std::int64_t sequence_length = 0;  // With the tokens that are known to come after these.
};

// Runs a decoder of `models` over a paged cache. Any thread may run it, each with a cache of its own.
class Decoder {
 public:
  // Reads config.json and the weights, quantized or not. Without `dtype` it computes in float32 without tensor cores,
  // and with them in the stored dtype.
  Decoder(const std::filesystem::path& folder, Device device, std::optional<DType> dtype,
          const models::StoredAdapter* adapter);

  [[nodiscard]] Device device() const;
  [[nodiscard]] std::int64_t vocabulary() const;
  [[nodiscard]] std::int64_t context() const;
  [[nodiscard]] std::int64_t bytes_per_page() const;
  // Whether a sequence that has just grown to this length must be computed again, as LongRoPE needs once.
  [[nodiscard]] bool outdates_cache(std::int64_t length) const;

  // Makes room for `pages` pages in all, and keeps what is there.
  void grow(KeyValueCache& cache, std::int64_t pages) const;
  // Writes the chunks' keys and values to the cache, and returns the float32 logits that they ask for, one row each and
  // in order. The work has been started on the device, and may not have finished.
  Tensor step(KeyValueCache& cache, std::span<const Chunk> chunks) const;

 private:
  struct Network;
  std::shared_ptr<const Network> network_;
};

}  // namespace frit::llm
