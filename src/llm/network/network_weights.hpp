#pragma once

#include <optional>
#include <variant>

#include "frit/quant.hpp"
#include "llm/network/network_config.hpp"

namespace frit::llm {

// Weights [out, in], quantized or not.
using Matrix = std::variant<Tensor, quant::QuantizedMatrix>;

// Linear layers on one input, whose results lie side by side. Where their matrices can be joined, there is one part.
struct Projection {
  struct Part {
    Matrix matrix;
    Tensor bias;
  };
  std::vector<Part> parts;
};

struct Norm {
  Tensor weight, bias;  // Without a bias it is an RMS norm.
};

struct Layer {
  Norm attention_norm, mlp_norm;
  Projection query_key_value, attention_output;
  Projection up, down;  // In Llama, the gate comes before the other half of `up`.
};

struct NetworkWeights {
  DType dtype = float32;
  Matrix tokens;
  Tensor positions;  // Only GPT-2 has them.
  std::vector<Layer> layers;
  Norm final_norm;
  Projection head;
};

// Removes a stored head that is tied to the embedding. One that differs from it stays, as in transformers.
void drop_tied_head(quant::Weights& weights, const NetworkConfig& config);

// Checks every name and shape against the configuration.
NetworkWeights read_network_weights(const std::filesystem::path& folder, const NetworkConfig& config, Device device,
                                    std::optional<DType> dtype);

// What a stored tensor is to the network.
enum class Role : std::uint8_t { Other, Unused, Vocabulary, Linear, TransposedLinear };
Role role_of(std::string_view name, const NetworkConfig& config);

}  // namespace frit::llm
