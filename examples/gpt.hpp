// frit's GPT-2 with new weights, taken apart into the pieces that several ranks can share.
#pragma once

#include <cmath>
#include <frit/frit.hpp>
#include <frit/models/layers.hpp>
#include <map>

namespace gpt {

using namespace frit;

struct Config {
  std::int64_t layers, width, heads, vocabulary, context, batch;
};

inline constexpr Config small{.layers = 4, .width = 256, .heads = 4, .vocabulary = 256, .context = 128, .batch = 16};
inline constexpr Config gpt2{.layers = 12, .width = 768, .heads = 12, .vocabulary = 50304, .context = 1024, .batch = 8};

inline std::string as_json(const Config& config) {
  const auto setting = [](const std::string& name, std::int64_t value) {
    return ", \"" + name + "\": " + std::to_string(value);
  };
  return R"({"model_type": "gpt2", "architectures": ["GPT2Model"], "embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0)" +
         setting("n_layer", config.layers) + setting("n_embd", config.width) + setting("n_head", config.heads) +
         setting("vocab_size", config.vocabulary) + setting("n_positions", config.context) + "}";
}

// Of logits [batch, length, vocabulary].
inline Tensor loss_of(const Tensor& logits, const Tensor& successors) {
  return cross_entropy(flatten(logits, 0, 1), flatten(successors));
}

template <class Layer>
Layer& as(nn::Module& layer) {
  return dynamic_cast<Layer&>(layer);
}

// One of the model's blocks, with its layers at hand. Assigning to a layer replaces it there.
struct Block : nn::Module {
  Block(models::Block& given, const std::map<std::string, nn::AnyLayer*>& layers, const std::string& path)
      : whole(given),
        norm1(*layers.at(path + "ln_1")),
        qkv(*layers.at(path + "attn.c_attn")),
        mix(*layers.at(path + "attn.c_proj")),
        norm2(*layers.at(path + "ln_2")),
        up(*layers.at(path + "mlp.c_fc")),
        down(*layers.at(path + "mlp.c_proj")) {}

  models::Block& whole;
  nn::AnyLayer &norm1, &qkv, &mix, &norm2, &up, &down;
  FRIT_MEMBERS(norm1, qkv, mix, norm2, up, down)

  Tensor forward(const Tensor& x) { return whole(x, {}); }
};

struct Pieces : nn::Module {
  explicit Pieces(const Config& config) : whole(models::create(as_json(config))) {
    models::for_each_layer(*whole, [&](const std::string& name, nn::AnyLayer& layer) {
      layers[name] = &layer;
      // Tensor parallelism splits an `nn::Linear`, and GPT-2's own linear layers are its transpose.
      if (name.find(".c_") == std::string::npos) return;
      const Shape sizes = as<models::Conv1D>(layer).weight.shape();
      nn::Linear linear(sizes[0], sizes[1]);
      // The layers that add to the residual stream start smaller, so that their sum does not grow with the depth.
      const double depth = name.ends_with("c_proj") ? 2.0 * static_cast<double>(config.layers) : 1;
      nn::init::normal(linear.weight, 0, 0.02 / std::sqrt(depth));
      nn::init::constant(linear.bias, 0);
      layer = std::move(linear);
    });
    whole->apply([&](nn::Module& module) {
      const auto* const stack = dynamic_cast<models::Stack*>(&module);
      for (std::size_t i = 0; stack != nullptr && i < stack->blocks.size(); ++i)
        blocks.append(Block(*stack->blocks[i], layers, "h." + std::to_string(i) + "."));
    });
  }

  std::shared_ptr<models::Model> whole;
  std::map<std::string, nn::AnyLayer*> layers;
  nn::ModuleList<Block> blocks;

  nn::Embedding& tokens() { return as<nn::Embedding>(*layers.at("wte")); }
  nn::Embedding& positions() { return as<nn::Embedding>(*layers.at("wpe")); }
  nn::LayerNorm& norm() { return as<nn::LayerNorm>(*layers.at("ln_f")); }
  void visit_members(nn::MemberVisitor& visitor) override {
    visitor.visit_all("tokens, positions, blocks, norm", tokens(), positions(), blocks, norm());
  }

  // The first and the last stage of a pipeline. The output layer is tied to the token embedding.
  Tensor embed(const Tensor& input) {
    return tokens()(input) + positions()(arange(input.size(1), {.device = input.device()}));
  }
  Tensor predict(const Tensor& x) { return linear(norm()(x), tokens().weight); }
};

struct Model : Pieces {
  using Pieces::Pieces;
  FRIT_CALLABLE

  // From tokens [batch, length] to the logits of each one's successor.
  Tensor forward(const Tensor& input) {
    Tensor x = embed(input);
    for (Block& block : blocks) x = block(x);
    return predict(x);
  }
};

}  // namespace gpt
