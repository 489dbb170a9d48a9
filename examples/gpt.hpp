// GPT-2, with its output layer tied to its token embedding.
#pragma once

#include <cmath>
#include <frit/frit.hpp>

namespace gpt {

using namespace frit;

struct Config {
  std::int64_t layers, width, heads, vocabulary, context, batch;
};

inline constexpr Config small{.layers = 4, .width = 256, .heads = 4, .vocabulary = 256, .context = 128, .batch = 16};
inline constexpr Config gpt2{.layers = 12, .width = 768, .heads = 12, .vocabulary = 50304, .context = 1024, .batch = 8};

// What a block does with its layers.
template <class Layers>
Tensor transform(Layers& block, Tensor x) {
  const Tensor packed = reshape(block.qkv(block.norm1(x)), {x.size(0), x.size(1), 3, -1, block.head_size});
  const Tensor parts = permute_dims(packed, {2, 0, 3, 1, 4});
  const Tensor attended = scaled_dot_product_attention(parts[0], parts[1], parts[2], {.is_causal = true});
  x = x + block.mix(flatten(transpose(attended, 1, 2), 2));
  return x + block.down(gelu(block.up(block.norm2(x)), {.approximate = Approximate::Tanh}));
}

// Of logits [batch, length, vocabulary].
inline Tensor loss_of(const Tensor& logits, const Tensor& successors) {
  return cross_entropy(flatten(logits, 0, 1), flatten(successors));
}

struct Block : nn::Module {
  explicit Block(const Config& config) : width(config.width), head_size(config.width / config.heads) {}

  std::int64_t width, head_size;
  nn::LayerNorm norm1{width};
  nn::Linear qkv{width, 3 * width};
  nn::Linear mix{width, width};
  nn::LayerNorm norm2{width};
  nn::Linear up{width, 4 * width};
  nn::Linear down{4 * width, width};
  FRIT_MEMBERS(norm1, qkv, mix, norm2, up, down)

  Tensor forward(const Tensor& x) { return transform(*this, x); }
};

struct Model : nn::Module {
  explicit Model(const Config& config)
      : tokens(config.vocabulary, config.width),
        positions(config.context, config.width),
        blocks(config.layers, config),
        norm(config.width) {
    for (const auto& [name, parameter] : named_parameters()) {
      // The layers that add to the residual stream start smaller, so that their sum does not grow with the depth.
      const bool adds = name.ends_with("mix.weight") || name.ends_with("down.weight");
      if (parameter.shape().size() == 2)
        nn::init::normal(parameter, 0, adds ? 0.02 / std::sqrt(2.0 * static_cast<double>(config.layers)) : 0.02);
      if (name.ends_with("bias")) nn::init::constant(parameter, 0);
    }
  }

  nn::Embedding tokens;
  nn::Embedding positions;
  nn::ModuleList<Block> blocks;
  nn::LayerNorm norm;
  FRIT_MEMBERS(tokens, positions, blocks, norm)

  // From tokens [batch, length] to the logits of each one's successor.
  Tensor forward(const Tensor& input) {
    Tensor x = tokens(input) + positions(arange(input.size(1), {.device = input.device()}));
    for (Block& block : blocks) x = block(x);
    return linear(norm(x), tokens.weight);
  }
};

}  // namespace gpt
