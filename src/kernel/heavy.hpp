#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <variant>

#include "core/shape.hpp"
#include "kernel/primitive.hpp"

// The operations that have hand-tuned kernels.
namespace frit::kernel {

// Inputs [batch..., m, k] and [batch..., k, n], and for a library kernel perhaps a bias [n]; result [batch..., m, n].
struct Matmul {
  // Two last float32 inputs may scale the sums of 8-bit floats: one number each, or [m] and [n].
  enum class Scales : std::uint8_t { None, Numbers, Vectors };

  Shape batch;
  std::int64_t m = 0, n = 0, k = 0;
  bool tf32 = false;
  Scales scales = Scales::None;

  [[nodiscard]] Shape result() const {
    Shape shape = batch;
    shape.push_back(m);
    shape.push_back(n);
    return shape;
  }
  friend bool operator==(const Matmul&, const Matmul&) = default;
};

// Inputs [m, k], [groups, k, n] and the int32 end of each group of rows; result [m, n], with zeros after the last
// group. If it `splits_sum`: inputs [m, k], [k, n] and the end of each group of terms; result [groups, m, n]. No end is
// beyond its axis, but after a failed check they may not ascend.
struct GroupedMatmul {
  bool splits_sum = false;
  std::int64_t groups = 0, m = 0, n = 0, k = 0;
  friend bool operator==(const GroupedMatmul&, const GroupedMatmul&) = default;
};

// Dense inputs x [m, k], codes, scales and perhaps zero points; result [m, n]. The weights lie in tiles of 16 rows, as
// docs/models/quantization.md and gguf.md describe, and k is a multiple of the group. With m = 0 it is a library kernel
// that ignores x, and dequantizes the weights to [n, k].
struct QuantizedMatmul {
  enum Input : std::uint8_t { Activations, Codes, Scales, ZeroPoints };
  enum class Format : std::uint8_t { Frit, Symmetric, Offset, KQuant };  // As `quant::Format`.
  static constexpr std::int64_t tile = 16;
  static constexpr std::int64_t block = 256, block_words = 5;  // A K-quant's weights, and the words of their scales.

  std::int64_t m = 0, n = 0, k = 0, bits = 0, group = 0;
  Format format = Format::Frit;

  [[nodiscard]] bool has_zero_points() const { return format == Format::Frit && bits == 4; }
  [[nodiscard]] bool has_offsets() const { return format == Format::Offset || (format == Format::KQuant && bits < 6); }
  [[nodiscard]] bool packs_scales() const { return format >= Format::Offset; }
  // The zero point, if none is stored.
  [[nodiscard]] int middle_code() const { return has_offsets() ? 0 : 1 << (bits - 1); }
  // Codes of 5 and 6 bits are multiplied as bytes.
  [[nodiscard]] std::int64_t wide_bits() const { return bits == 4 ? 4 : 8; }
  [[nodiscard]] std::int64_t per_word() const { return 32 / wide_bits(); }
  [[nodiscard]] std::int64_t words() const { return k / 32 * bits; }
  [[nodiscard]] std::int64_t groups() const { return k / group; }
  [[nodiscard]] std::int64_t scales() const { return format == Format::KQuant ? k / block * block_words : groups(); }
  [[nodiscard]] std::int64_t tiles() const { return ceil_div(n, tile); }
  friend bool operator==(const QuantizedMatmul&, const QuantizedMatmul&) = default;
};

// A window that slides over height and width.
struct Window {
  using Pair = std::array<std::int64_t, 2>;
  Pair size{}, stride{}, dilation{}, pad_before{}, pad_after{};

  [[nodiscard]] std::int64_t span(std::size_t axis) const { return (size[axis] - 1) * dilation[axis] + 1; }
  friend bool operator==(const Window&, const Window&) = default;
};

struct Convolution {
  // The inputs of each pass: (input, weight), (output gradient, weight), (output gradient, input).
  enum class Pass : std::uint8_t { Forward, InputGradient, WeightGradient };
  Pass pass = Pass::Forward;
  Shape input, weight, output;
  std::int64_t groups = 1;
  Window window;
  bool tf32 = false;

  [[nodiscard]] const Shape& result() const {
    if (pass == Pass::Forward) return output;
    return pass == Pass::InputGradient ? input : weight;
  }
  friend bool operator==(const Convolution&, const Convolution&) = default;
};

// Forward: input -> (maxima, their int32 positions in the plane). Gradient: (output gradient, positions) -> input
// gradient.
struct MaxPool {
  bool gradient = false;
  Shape input, output;
  Window window;
  friend bool operator==(const MaxPool&, const MaxPool&) = default;
};

// All operands are [batch, heads, length, size]. Forward: query, key, value -> output, and the logarithm of each
// query's sum of weights. Gradient: those five and the output's gradient -> the gradients of query, key and value.
// Three more may follow: an additive mask [batch, heads, queries, keys]; for packed sequences, dense int32
// [batch, length, 2] with the start and the end of each position's sequence; and two int64 that seed the dropout.
struct Attention {
  enum Input : std::uint8_t { Query, Key, Value, Output, LogSum, OutputGradient };
  static constexpr std::int64_t largest_size = 256;
  static constexpr std::int64_t seed_limit = 1 << 24;  // A float32 holds each seed exactly.

  bool gradient = false;
  std::int64_t batch = 0, heads = 0, key_heads = 0, queries = 0, keys = 0, size = 0, value_size = 0;
  bool causal = false;
  bool masked = false;
  bool packed = false;
  std::int64_t window = 0;  // If it is set, a query sees only keys that are fewer positions away.
  // The forward pass writes each query's largest score, and after all of those the logarithms of the sums below them.
  bool splits_log_sums = false;
  double scale = 1;
  double dropout = 0;
  double softcap = 0;  // If it is set, the scale is not 0.

  [[nodiscard]] std::size_t mask_input() const { return gradient ? 6 : 3; }
  [[nodiscard]] std::size_t sequences_input() const { return mask_input() + (masked ? 1 : 0); }
  // Whether more than causality limits the keys that a query sees, which are always neighbours.
  [[nodiscard]] bool is_local() const { return packed || window > 0; }
  // A weight is dropped if bits 8 to 31 of `random_bits(seed 0, seed 1, row << 32 | key)` are below this.
  [[nodiscard]] std::int64_t dropout_threshold() const { return static_cast<std::int64_t>(dropout * 0x1p24); }
  [[nodiscard]] double dropout_scale() const { return dropout < 1 ? 1 / (1 - dropout) : 0; }
  friend bool operator==(const Attention&, const Attention&) = default;
};

// Each token attends to the first keys of its sequence, which lie in pages. Query and result are dense
// [tokens, heads, size], keys [pages, key heads, size, page size] and values [pages, key heads, page size, size]. The
// int32 block table holds where each token's list of pages starts in it, then each token's number of keys.
//
// It may also append: each token's last key and value are then inputs, which it writes to the pages, and which no other
// token reads. With dense float32 cosines and sines [tokens, size / 2], it first turns the halves of that key and of
// the query. These three have aligned rows, one for each token, and the keys and values follow the result as outputs.
struct PagedAttention {
  enum Input : std::uint8_t { Query, Keys, Values, BlockTable, NewKey, NewValue, Cosines, Sines };
  static constexpr std::int64_t page_size = 32;
  static constexpr std::int64_t largest_size = 256;
  static constexpr std::int64_t few_keys = 1024;

  std::int64_t tokens = 0, heads = 0, key_heads = 0, size = 0;  // The size is a multiple of 4.
  double scale = 1;
  std::int64_t window = 0;  // If it is set, a token sees only so many keys, of which its own is the last.
  double softcap = 0;
  bool is_short = false;  // No token has more than `few_keys`. Only the speed depends on it.

  [[nodiscard]] std::int64_t sharing() const { return heads / key_heads; }
  // Given 16-bit floats throughout. See `Features::largest_appended_head`.
  [[nodiscard]] static bool can_append(std::int64_t size, std::int64_t largest) {
    return size >= 32 && size <= largest && (size & (size - 1)) == 0;
  }
  friend bool operator==(const PagedAttention&, const PagedAttention&) = default;
};

// The running totals along the middle axis of a dense [outer, length, inner] tensor of a wide dtype.
struct Scan {
  Prim prim = Prim::Add;
  std::int64_t outer = 0, length = 0, inner = 0;
  friend bool operator==(const Scan&, const Scan&) = default;
};

// Dense int32 or int64 keys [rows, length] -> the int64 positions that sort each row, and the keys in that order. Equal
// keys keep their order.
struct ArgSort {
  static constexpr std::int64_t longest = INT32_MAX;
  std::int64_t rows = 0, length = 0;
  friend bool operator==(const ArgSort&, const ArgSort&) = default;
};

// A user's kernel, on dense inputs and outputs.
struct Custom {
  static constexpr std::size_t most_inputs = 16;
  static constexpr std::size_t most_outputs = 8;

  struct Buffer {
    void* data;
    Shape shape;
    DType dtype;
  };
  struct Text {
    std::string header, body;
  };
  struct Source {
    std::string name;
    std::vector<std::string> inputs, outputs, scalars;
    Text wgsl, cuda;
    // Gets the inputs followed by the outputs, and the scalars.
    std::function<void(std::span<const Buffer>, std::span<const Scalar>)> cpu;
  };

  const Source* source = nullptr;
  std::vector<Shape> shapes;  // Of the inputs, then of the outputs.
  int first_scalar = 0;       // Among the run's parameters.
  std::vector<DType> scalars;
  std::int64_t threads = 0, group_size = 0;
  friend bool operator==(const Custom&, const Custom&) = default;
};

// A numerical routine on dense operands. `kernel/routines` describes each family, so that a new one changes no header
// that the whole engine reads.
struct Routine {
  enum class Family : std::uint8_t { Fourier, Dense, Sparse, Collective };  // Plans run the last themselves.

  Family family = Family::Fourier;
  int kind = 0;               // Within the family.
  Shape options;              // The kind's own.
  std::vector<Shape> shapes;  // Of the inputs, then of the outputs.
  int first_scalar = 0;       // Among the run's parameters.
  friend bool operator==(const Routine&, const Routine&) = default;
};

using Heavy = std::variant<Matmul, GroupedMatmul, QuantizedMatmul, Convolution, MaxPool, Attention, PagedAttention,
                           Scan, ArgSort, Custom, Routine>;

// The dense layout of an NCHW shape with the channels innermost.
inline Strides channels_last_strides(const Shape& shape) {
  return {shape[1] * shape[2] * shape[3], 1, shape[1] * shape[3], shape[1]};
}

// Likewise for filters, with their number innermost.
inline Strides filters_last_strides(const Shape& shape) {
  return {1, shape[2] * shape[3] * shape[0], shape[3] * shape[0], shape[0]};
}

}  // namespace frit::kernel
