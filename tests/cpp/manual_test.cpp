// Gives each C++ example of the manual what it takes for granted. test_manual.py writes the .inc files and builds this.
#include <gtest/gtest.h>

#include <cmath>
#include <frit/frit.hpp>
#include <frit/hub.hpp>
#include <frit/llm.hpp>
#include <frit/onnx.hpp>
#include <iostream>

#include "README-1.inc"

namespace {

using Floats = std::vector<float>;

double distance(const Tensor& a, const Tensor& b) { return max(abs(a.to(Device()) - b.to(Device()))).item<double>(); }

data::TensorDataset images() { return {randn({8, 1, 28, 28}), randint(0, 10, {8})}; }

TEST(Manual, Readme) {
  train(images());
  EXPECT_EQ(load("net.safetensors").size(), 4);
}

TEST(Manual, Tensors) {
#include "guide-1.inc"
  EXPECT_EQ(x.to_vector<float>(), (Floats{1, 0, 0, 4, 5, 6}));
  EXPECT_EQ(z.shape(), (Shape{2, 1}));
}

TEST(Manual, OwnOptimizerAndProfile) {
#include "guide-2.inc"
  const Parameter weight(zeros({1}));
  SignDescent optimizer({weight});
  const auto train_one_step = [&] {
    sum(weight * 5).backward();
    optimizer.step();
  };
#include "guide-3.inc"
  EXPECT_EQ(weight.value().item<float>(), -1e-3F);
  EXPECT_TRUE(std::filesystem::exists("step.json"));
}

TEST(Manual, Arrays) {
  const Tensor rows = asarray({2, 0});
  const Tensor rates = zeros({3});
#include "arrays-1.inc"
#include "arrays-2.inc"
  EXPECT_EQ(sum(x).item<int>(), 15);
  EXPECT_EQ(sum(counts).item<int>(), 0);
  EXPECT_EQ(waits.shape(), Shape{1000});
}

TEST(Manual, Derivatives) {
  const Tensor position = asarray({2.0});
  const Tensor direction = asarray({0.5});
#include "autograd-1.inc"
  EXPECT_FLOAT_EQ(slope.item<float>(), 16);
  EXPECT_FLOAT_EQ(curvature.item<float>(), 24);
}

TEST(Manual, Convolutions) {
  {
    models::ResNet net = models::resnet(18);
#include "training-3.inc"
    save(net.state_dict(), "resnet18.safetensors");
  }
#include "convolutions-1.inc"
#include "convolutions-2.inc"
  EXPECT_EQ(block(randn({2, 32, 6, 6})).shape(), (Shape{2, 8, 6, 6}));
  EXPECT_EQ(net(randn({2, 3, 32, 32})).shape(), (Shape{2, 10}));
}

TEST(Manual, Data) {
  Tensor input;
  Tensor target;
  const auto train_on = [&](const Tensor& images, const Tensor& labels) {
    std::tie(input, target) = std::tie(images, labels);
  };
#include "data-1.inc"
#include "data-2.inc"
  EXPECT_EQ(input.shape(), (Shape{1, 3, 224, 224}));
  EXPECT_EQ(records.size(), 1);
}

TEST(Manual, Layers) {
  const Tensor prediction = randn({2, 1});
  const Tensor target = ones({2, 1});
  const Tensor student = randn({2, 5});
  const Tensor teacher = randn({2, 5});
  const Tensor images = randn({1, 3, 4, 4});
  const Tensor x = randn({3, 5, 32});
  const Tensor more = randn({3, 2, 32});
  const Tensor features = randn({2, 64});
  std::map<std::string, Tensor> results;
  nn::Sequential net(nn::Linear(10, 2000));
#include "layers-1.inc"
#include "layers-2.inc"
#include "layers-3.inc"
#include "layers-4.inc"
#include "layers-5.inc"
  EXPECT_NEAR(criterion(zeros({1}), ones({1})).item<double>(), 3 * std::log(2), 1e-6);
  EXPECT_EQ(resize(images).shape(), (Shape{1, 3, 224, 224}));
  EXPECT_EQ(output.shape(), (Shape{3, 5, 256}));
  EXPECT_EQ(state.c.shape(), (Shape{4, 3, 128}));
  EXPECT_EQ(results.at("kind").shape(), (Shape{2, 10}));
  EXPECT_NEAR(mean(square(net.parameters()[0])).item<double>(), 2.0 / 2000, 1e-4);
}

TEST(Manual, Training) {
  Net net;
  const data::TensorDataset dataset = images();
  data::DataLoader training(dataset, {.batch_size = 4});
  data::DataLoader validation(dataset, {.batch_size = 8});
#include "training-1.inc"
  EXPECT_LT(result.history.back().at("loss"), result.history.front().at("loss"));
}

TEST(Manual, SchedulesAndMixedPrecision) {
  Net net;
  optim::AdamW optimizer(net.parameters(), {.lr = 1});
  data::DataLoader loader(images(), {.batch_size = 4});
#include "training-2.inc"
#include "transformers-2.inc"
  EXPECT_DOUBLE_EQ(optimizer.param_groups()[0].options.at("lr"), 0.01);
  EXPECT_TRUE(net.head.bias.grad().defined());
}

TEST(Manual, Attention) {
  const Tensor query = randn({1, 4, 3, 8});
  const Tensor key = randn({1, 2, 3, 8});
  const Tensor value = randn({1, 2, 3, 8});
#include "transformers-1.inc"
  EXPECT_LT(distance(y[{0, 3, 0}], value[{0, 1, 0}]), 1e-6);
}

TEST(Manual, LinearAlgebra) {
  const Tensor a = 4 * eye(2, 2);
  const Tensor& stiffness = a;
  const Tensor mass = 2 * eye(2, 2);
#include "linalg-1.inc"
  EXPECT_LT(distance(factor, mass), 1e-6);
  EXPECT_LT(distance(w, asarray({2.0, 2.0})), 1e-6);
}

TEST(Manual, Sparse) {
  sparse::write_matrix_market(sparse::from_dense(2 * eye(3, 3)), "a.mtx.gz");
  const Tensor b = ones({3}, {.dtype = float64});
#include "sparse-1.inc"
  EXPECT_LT(distance(x, b), 1e-12);
#include "solvers-1.inc"
  EXPECT_LT(distance(found.x, b / 2), 1e-8);
}

TEST(Manual, Onnx) {
  nn::Sequential net(nn::AdaptiveAvgPool2d(1), nn::Flatten(), nn::Linear(3, 2));
  nn::GRUCell cell(3, 4);
  const Tensor x = randn({1, 3});
  const Tensor h = randn({1, 4});
#include "onnx-export-1.inc"
  const Tensor image = randn({1, 3, 224, 224});
  EXPECT_LT(distance(onnx::load("net.onnx").run({{"images", image}}).begin()->second, net(image)), 1e-5);
  onnx::export_model(net, image, "model.onnx", {.input_names = {"pixels"}, .output_names = {"logits"}});
  const Tensor pixels = image.to(best_device());
#include "onnx-1.inc"
  EXPECT_LT(distance(logits, net(image)), 1e-5);
}

TEST(Manual, LanguageModels) {
  testing::internal::CaptureStdout();
#include "language-models-1.inc"
  EXPECT_GT(testing::internal::GetCapturedStdout().size(), 20);
}

}  // namespace
