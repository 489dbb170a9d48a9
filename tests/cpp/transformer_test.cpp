#include <gtest/gtest.h>

#include <cmath>
#include <frit/frit.hpp>

#include "largest_difference.hpp"

using namespace frit;

namespace {

struct Encoder : nn::Module {
  nn::Embedding tokens{11, 16, {.padding_idx = 0}};
  nn::ModuleList<nn::TransformerEncoderLayer> layers{
      2, 16, 2, nn::TransformerEncoderLayerOptions{.dim_feedforward = 24, .batch_first = true, .norm_first = true}};
  nn::RMSNorm norm{16};
  nn::SwiGLU feed{16, 8};
  FRIT_MEMBERS(tokens, layers, norm, feed)

  Tensor forward(const Tensor& input) {
    Tensor x = rotary(tokens(input));
    for (auto& layer : layers) x = layer(x, nn::AttentionMasks{.key_padding_mask = input == 0, .is_causal = true});
    return linear(norm(x + feed(x)), tokens.weight);
  }
};

TEST(Transformer, LearnsInMixedPrecision) {
  manual_seed(2);
  Encoder net;
  const Tensor input = randint(0, 11, {4, 9});
  optim::AdamW optimizer(net.parameters(), {.lr = 0.02});
  optim::GradScaler scaler({.init_scale = 1e9});
  std::vector<double> losses;
  for (int step = 0; step < 60; ++step) {
    const auto guard = autocast(float16);
    optimizer.zero_grad();
    const Tensor loss = cross_entropy(flatten(net(input), 0, 1), flatten((input + 3) % 11),
                                      {.ignore_index = 3, .label_smoothing = 0.01});
    scaler.scale(loss).backward();
    scaler.unscale(optimizer);
    optim::clip_grad_norm(net.parameters(), 1);
    scaler.step(optimizer);
    scaler.update();
    losses.push_back(loss.item<double>());
  }
  EXPECT_FALSE(autocast_dtype());
  EXPECT_LT(scaler.get_scale(), 1e6);
  EXPECT_LT(losses.back(), 0.25 * losses.front());

  net.eval();
  Encoder copy = net.clone();
  EXPECT_TRUE(copy.state_dict().contains("layers.1.self_attn.out_proj.bias"));
  EXPECT_FALSE(copy.layers[1].norm1.weight.is(net.layers[1].norm1.weight));
  EXPECT_EQ(largest_difference(copy(input), net(input)), 0);
  EXPECT_THROW(net.layers[2], IndexError);
}

TEST(Transformer, EncoderLayerIsItsParts) {
  nn::TransformerEncoderLayer layer(8, 2, {.dim_feedforward = 12, .dropout = 0, .activation = silu});
  const Tensor x = randn({5, 3, 8});
  const nn::AttentionResult attended = layer.self_attn(x, x, x, nn::AttentionMasks{.need_weights = true});
  const Tensor middle = layer.norm1(x + attended.output);
  EXPECT_EQ(attended.weights.shape(), (Shape{3, 5, 5}));
  EXPECT_LT(largest_difference(layer(x), layer.norm2(middle + layer.linear2(silu(layer.linear1(middle))))), 1e-5);
}

// The sizes are off the kernels' tiles, for the sanitizers' sake.
TEST(Attention, AgreesWithItsDefinition) {
  for (const DType dtype : {float32, float64}) {
    const TensorOptions leaf{.dtype = dtype, .requires_grad = true};
    const std::array operands{randn({2, 67, 5}, leaf), randn({1, 53, 5}, leaf), randn({1, 53, 70}, leaf)};
    const auto& [query, key, value] = operands;
    const Tensor mask = randn({67, 53}, {dtype});
    const Tensor seed = randn({2, 67, 70}, {dtype});
    const Tensor actual = scaled_dot_product_attention(query, key, value, {.attn_mask = mask});
    const Tensor expected = matmul(softmax(matmul(query, transpose(key)) / std::sqrt(5.0) + mask), value);
    EXPECT_LT(largest_difference(actual, expected), 1e-5);
    (actual - expected).backward(seed);
    for (const Tensor& operand : operands) EXPECT_LT(max(abs(operand.grad())).item<double>(), 1e-4);
  }
}

TEST(Profile, ListsKernelsAndEndsWithAnError) {
  const Tensor x = randn({8, 8});
  const Profile found = profile([&] { eval(softmax(x)); });
  ASSERT_EQ(found.kernels().size(), 1U);
  EXPECT_EQ(found.kernels()[0].name, "softmax [8, 8]");
  EXPECT_THROW(profile([&] { reshape(x, {3}); }), ShapeError);
  EXPECT_TRUE(profile([] {}).kernels().empty());
}

}  // namespace
