#pragma once

#include <optional>

#include "frit/tensor.hpp"

namespace frit {

struct AttentionOptions {
  /// Broadcasts to [..., heads, queries, keys]. Bool is true where a query may see a key; floats are added to the
  /// scores.
  Tensor attn_mask = {};
  double dropout_p = 0;
  bool is_causal = false;            ///< Query i sees the keys up to i, and of those only what the mask allows.
  std::optional<double> scale = {};  ///< By default 1 / sqrt(size).
  bool enable_gqa = false;           ///< Runs of query heads share one head of keys and values.
  /// Query i sees only the keys j with |i - j| < window. With `is_causal`, that is a sliding window of so many keys.
  std::optional<std::int64_t> window = {};
  std::optional<double> softcap = {};  ///< A scaled score s becomes softcap * tanh(s / softcap), before the mask.
  /// Integers [..., length] for packed sequences, without an axis for the heads. Each run of equal numbers is one
  /// sequence, whose queries see only its own keys.
  Tensor sequence_ids = {};
};

/// softmax(query key^T * scale + mask) value, for tensors [..., heads, length, size]. A query that sees no key gives
/// zeros. Memory is linear in the lengths, unless a size is above 256 or the mask needs a gradient.
FRIT_API Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                             const AttentionOptions& options = {});

struct RotaryOptions {
  Tensor positions = {};  ///< Broadcasts to all axes but the last; by default 0, 1, ... along the one before it.
  double base = 10000;
  bool interleaved = false;  ///< Pairs neighbours, as GPT-J does, and not the two halves, as Llama does.
  Tensor frequencies = {};   ///< One for each pair, in place of those from `base`. Their number sets the width.
  std::optional<std::int64_t> width = {};  ///< Only so many leading elements turn; by default all.
};

/// Rotary position embedding of [..., length, size]: turns pair i by the angle position * base^(-2 i / width).
FRIT_API Tensor rotary(const Tensor& x, const RotaryOptions& options = {});

namespace detail {

// The angles of a rotary embedding, which the layers of a model can share.
class FRIT_API Rotation {
 public:
  // Both are [..., pairs], and broadcast to the leading axes of what is turned.
  Rotation(const Tensor& cosines, const Tensor& sines, bool interleaved);

  // Elements of the last axis beyond the pairs stay as they are.
  Tensor operator()(const Tensor& x) const;

 private:
  Tensor cosines_, signed_sines_;
  std::int64_t width_;
  bool interleaved_;
};

}  // namespace detail
}  // namespace frit
