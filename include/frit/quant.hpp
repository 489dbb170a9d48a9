#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "frit/io.hpp"
#include "frit/nn/layers.hpp"

// Matrices of weights in 8 or 4 bits. Each group of neighbours in a row has a scale, and with 4 bits a zero point.
namespace frit::quant {

/// `quantize` makes the first. The others hold the weights of GGUF files, as docs/models/gguf.md describes.
enum class Format : std::uint8_t {
  Frit,
  Symmetric,  ///< Q4_0, Q5_0 and Q8_0.
  Offset,     ///< Q4_1 and Q5_1.
  KQuant,     ///< Q4_K, Q5_K and Q6_K.
};

struct Scheme {
  std::int64_t bits = 8;         ///< 8 or 4 in frit's format.
  std::int64_t group_size = 32;  ///< 32, 64, 96 or 128 in frit's format.
  Format format = Format::Frit;

  friend bool operator==(const Scheme&, const Scheme&) = default;
};

/// A matrix [rows, columns] whose elements are (code - zero point) * scale. docs/models/quantization.md has the layout.
class FRIT_API QuantizedMatrix {
 public:
  /// Checks that the parts fit the shape and the scheme. `zero_points` is only for 4 bits in frit's format.
  QuantizedMatrix(const Shape& shape, const Scheme& scheme, Tensor codes, Tensor scales, Tensor zero_points = {});

  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] const Scheme& scheme() const { return scheme_; }
  [[nodiscard]] const Tensor& codes() const { return codes_; }
  [[nodiscard]] const Tensor& scales() const { return scales_; }
  [[nodiscard]] const Tensor& zero_points() const { return zero_points_; }
  [[nodiscard]] Device device() const { return codes_.device(); }
  /// The matrix on another device.
  [[nodiscard]] QuantizedMatrix to(Device device) const;

 private:
  Shape shape_;
  Scheme scheme_;
  Tensor codes_, scales_, zero_points_;
};

/// Rounds a matrix of finite floats to the nearest levels, on its device. This evaluates it.
FRIT_API QuantizedMatrix quantize(const Tensor& weight, const Scheme& scheme = {});

/// The matrix in float32, which holds each element exactly.
FRIT_API Tensor dequantize(const QuantizedMatrix& weight);

/// The rows at `indices` in float32, as `frit::embedding` gives them.
FRIT_API Tensor embedding(const Tensor& indices, const QuantizedMatrix& weight);

/// x times the transpose of `weight`, plus `bias`, in the dtype of x. Gradients reach x and the bias.
FRIT_API Tensor linear(const Tensor& x, const QuantizedMatrix& weight, const Tensor& bias = {});

/// The rows of all matrices, one after the other. All but the last have a multiple of 16.
FRIT_API QuantizedMatrix concat_rows(const std::vector<QuantizedMatrix>& matrices);

/// A linear layer whose weight is quantized and frozen.
class FRIT_API QuantizedLinear : public nn::Module {
 public:
  /// The bias is frozen too.
  explicit QuantizedLinear(const QuantizedMatrix& weight, const Tensor& given_bias = {});
  explicit QuantizedLinear(const nn::Linear& layer, const Scheme& scheme = {});

  nn::Buffer codes, scales, zero_points;
  Parameter bias;
  FRIT_MEMBERS(codes, scales, zero_points, bias)

  [[nodiscard]] QuantizedMatrix weight() const;
  [[nodiscard]] Tensor forward(const Tensor& x) const;

 private:
  friend struct detail::Binding<QuantizedLinear>;

  Shape shape_;
  Scheme scheme_;
};

struct LoraOptions {
  std::int64_t rank = 8;
  std::optional<double> alpha = {};  ///< The adapter's output is scaled by alpha / rank, by default 1.
};

/// A quantized layer plus a trainable adapter of low rank, which starts as zero.
class FRIT_API LoraLinear : public nn::Module {
 public:
  explicit LoraLinear(QuantizedLinear layer, const LoraOptions& options = {});

  QuantizedLinear base;
  nn::Linear lora_A, lora_B;
  FRIT_MEMBERS(base, lora_A, lora_B)

  [[nodiscard]] double scaling() const { return scaling_; }
  [[nodiscard]] Tensor forward(const Tensor& x);

 private:
  friend struct detail::Binding<LoraLinear>;

  double scaling_;
};

/// What a file of quantized weights holds, by name.
struct Weights {
  std::map<std::string, QuantizedMatrix> quantized;
  StateDict plain;
};

/// Writes a safetensors file with a format version. If that fails, a file that was there stays whole.
FRIT_API void save_weights(const Weights& weights, const std::filesystem::path& path);

/// Reads such a file, or anything else that `frit::load` does.
FRIT_API Weights load_weights(const std::filesystem::path& path, const ReadOptions& options = {});

}  // namespace frit::quant
