#include <gtest/gtest.h>

#include <cmath>
#include <frit/frit.hpp>

using namespace frit;

namespace {

struct Tagger : nn::Module {
  Tagger() {
    head.weight = embed.weight;
    extras.set("act", nn::Hardswish());
    extras.set("slope", nn::PReLU());
  }

  nn::Embedding embed{7, 8};
  nn::LSTM rnn{8, 4, {.batch_first = true, .bidirectional = true}};
  nn::ModuleDict<> extras;
  nn::Linear head{8, 7, {.bias = false}};
  nn::Buffer calls{zeros({})};
  FRIT_MEMBERS(embed, rnn, extras, head, calls)

  Tensor forward(const Tensor& tokens) {
    calls += 1;
    Tensor x = rnn(embed(tokens)).output;
    for (auto& [name, layer] : extras) x = layer(x);
    return head(x);
  }
};

std::vector<std::string> keys_of(const nn::Module& module) {
  std::vector<std::string> keys;
  for (const auto& [key, value] : module.state_dict()) keys.push_back(key);
  return keys;
}

TEST(Layers, AnLstmLearnsToNameThePreviousToken) {
  manual_seed(1);
  Tagger net;
  nn::init::orthogonal(net.rnn.parameter("weight_hh_l0"));
  nn::NLLLoss criterion;
  optim::Adam optimizer(net.parameters(), {.lr = 0.03});
  const Tensor tokens = randint(0, 7, {16, 5});
  Tensor loss;
  for (int step = 0; step < 120; ++step) {
    optimizer.zero_grad();
    const Tensor scores = log_softmax(net(tokens)[{Slice{}, Slice{1}}]);
    loss = criterion(transpose(scores), tokens[{Slice{}, Slice{0, -1}}]);
    loss.backward();
    optimizer.step();
  }
  EXPECT_LT(loss.item<float>(), 0.2);
  EXPECT_THROW(net.rnn.parameter("weight_hh_l1"), ValueError);
}

TEST(Layers, CellsTakeTheStepsOfTheirLayers) {
  nn::GRU layer(3, 4);
  nn::GRUCell cell(3, 4);
  for (const auto& [key, weight] : cell.named_parameters()) cell.parameter(key) = layer.parameter(key + "_l0");
  const Tensor x = randn({2, 5, 3});
  EXPECT_LT(max(abs(cell(x[1], cell(x[0])) - layer(x).h[0])).item<float>(), 1e-6);
  nn::LSTMCell other(3, 4);
  EXPECT_EQ(other(x[1], other(x[0])).c.shape(), (Shape{5, 4}));
}

TEST(Layers, OptionsReachTheFunctions) {
  nn::Sequential net(nn::Unflatten(0, {1, 1, -1}),
                     nn::Upsample({.size = {3}, .mode = InterpolateMode::Linear, .align_corners = true}),
                     nn::Hardtanh(0, 3), nn::Identity(), nn::Threshold(0, -1));
  EXPECT_EQ(net.clone()(asarray({0.0, 4.0})).to_vector<float>(), (std::vector<float>{-1, 2, 3}));
  nn::BCEWithLogitsLoss weighted({.reduction = Reduction::Sum, .pos_weight = asarray({3.0})});
  EXPECT_FLOAT_EQ(weighted(zeros({2}), ones({2})).item<float>(), 6 * std::log(2.0F));
  EXPECT_EQ(keys_of(weighted), std::vector<std::string>{"pos_weight"});
  EXPECT_EQ(nn::HuberLoss({.delta = 2})(zeros({1}), full({1}, 5.0)).item<float>(), 8);
}

TEST(Containers, ListsAndDictsAreEditedAndCloned) {
  nn::ModuleList<nn::PReLU> list(2, 3);
  list.insert(0, nn::PReLU(5));
  EXPECT_EQ(list.pop(1).weight.shape(), Shape{3});
  EXPECT_EQ(std::as_const(list)[0].weight.shape(), Shape{5});
  EXPECT_EQ(keys_of(list), (std::vector<std::string>{"0.weight", "1.weight"}));
  EXPECT_THROW(list.insert(3, nn::PReLU()), IndexError);

  Tagger net;
  net.extras.set("act", nn::Dropout());
  EXPECT_EQ(net.extras.keys(), (std::vector<std::string>{"act", "slope"}));
  Tagger copy = net.clone();
  copy.eval();
  EXPECT_TRUE(net.extras["act"]->training() && !copy.extras["act"]->training());
  EXPECT_EQ(net.extras.pop("slope")(asarray({-4.0})).item<float>(), -1);
  EXPECT_TRUE(copy.state_dict().contains("extras.slope.weight"));
  EXPECT_THROW(net.extras["slope"], IndexError);
  EXPECT_THROW(net.extras.set("a.b", nn::ReLU()), ValueError);
}

TEST(Module, TiesSurviveAndFreezingStopsGradients) {
  const Tagger original;
  Tagger net = original.clone();
  net.to(float64);
  net.load_state_dict(original.state_dict());
  EXPECT_TRUE(net.head.weight.is(net.embed.weight) && !net.head.weight.is(original.head.weight));
  net.rnn.set_requires_grad(false);
  sum(net(arange(3))).backward();
  EXPECT_TRUE(net.embed.weight.grad().defined());
  EXPECT_FALSE(net.rnn.parameter("bias_ih_l0_reverse").grad().defined());
}

TEST(Summary, ShowsAnyModuleAndLeavesNoTrace) {
  Tagger net;
  net.rnn.set_requires_grad(false);
  net.extras.eval();
  EXPECT_EQ(to_string(nn::summary(net, zeros({2, 5}, {int64}))),
            "Layer                           Output     Parameters  Trainable  Tied to\n"
            "Tagger                          [2, 5, 7]         505         57\n"
            "  embed: Embedding              [2, 5, 8]          56         56\n"
            "  rnn: LSTM                     [2, 5, 8]         448          0\n"
            "  extras: ModuleDict<AnyLayer>                      1          1\n"
            "    act: Hardswish              [2, 5, 8]\n"
            "    slope: PReLU                [2, 5, 8]           1          1\n"
            "  head: Linear                  [2, 5, 7]          56         56  embed.weight\n"
            "Parameters: 505 (57 trainable, 448 frozen). Buffers: 1.");
  EXPECT_THROW(nn::summary(net, zeros({2})), DTypeError);
  EXPECT_EQ(net.calls.value().item<float>(), 0);
  EXPECT_TRUE(net.training() && net.head.training() && !net.extras["act"]->training());
  EXPECT_EQ(nn::summary(nn::Sequential(nn::ReLU())).layers[1].type, "ReLU");
}

TEST(Layers, AnAffineGridMirrorsAnImage) {
  const Tensor image = reshape(arange(6, {.dtype = float32}), {1, 1, 2, 3});
  const Tensor mirror = asarray(std::vector<float>{-1, 0, 0, 0, 1, 0}, {1, 2, 3});
  const Tensor mirrored = grid_sample(image, affine_grid(mirror, image.shape()), {.mode = SampleMode::Nearest});
  EXPECT_EQ(mirrored.to_vector<float>(), (std::vector<float>{2, 1, 0, 5, 4, 3}));
}

TEST(Layers, SuppressionKeepsToItsLimits) {
  const Tensor boxes = asarray(std::vector<float>{0, 0, 4, 4, 0, 0, 4, 5, 9, 9, 10, 10, 20, 20, 21, 21}, {4, 4});
  const Tensor scores = asarray(std::vector<float>{0.8F, 0.9F, 0.5F, 0.25F});
  using Kept = std::vector<std::int64_t>;
  EXPECT_EQ(nms(boxes, scores, 0.5).to_vector<std::int64_t>(), (Kept{1, 2, 3}));
  EXPECT_EQ(nms(boxes, scores, 0.5, {.score_threshold = 0.25}).to_vector<std::int64_t>(), (Kept{1, 2}));
  EXPECT_EQ(nms(boxes, scores, 0.9, {.max_boxes = 2}).to_vector<std::int64_t>(), (Kept{1, 0}));
}

}  // namespace
