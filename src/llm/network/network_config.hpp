#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace frit::llm {

// What config.json says of the network.
struct NetworkConfig {
  enum class Family : std::uint8_t { Gpt2, Llama };
  enum class Activation : std::uint8_t { Gelu, TanhGelu, Relu, Silu };

  Family family = Family::Llama;
  Activation activation = Activation::Silu;
  std::int64_t vocabulary = 0, context = 0, layers = 0, width = 0, inner = 0, heads = 0, key_heads = 0, head_size = 0;
  double norm_epsilon = 0;
  double score_scale = 1;
  bool scales_by_layer = false;  // Scores are also divided by the layer's number, from 1.
  bool ties_head = false;        // Unless the weights have a head that differs from the embedding.
  struct Biases {
    bool query_key_value = false, attention_output = false, mlp = false;
  } biases;
  std::vector<float> frequencies;  // Of the rotary embedding, for each pair. GPT-2 has none.
};

// Raises for whatever would make the network compute something else than transformers does.
NetworkConfig read_network_config(const std::filesystem::path& folder);

}  // namespace frit::llm
