#include <gtest/gtest.h>

#include <cmath>
#include <frit/frit.hpp>

using namespace frit;

namespace {

using Floats = std::vector<float>;

TEST(Convolutional, LayersChainThroughEveryRank) {
  nn::Sequential signals(nn::Conv1d(2, 4, 3, {.padding = {2, 0}}), nn::BatchNorm1d(4), nn::MaxPool1d(2),
                         nn::ConvTranspose1d(4, 2, 2, {.stride = 2}), nn::InstanceNorm1d(2), nn::AvgPool1d(3));
  EXPECT_EQ(signals(randn({3, 2, 12})).shape(), (Shape{3, 2, 4}));
  nn::Sequential images(nn::Conv2d(2, 4, 3, {.padding = {{1, 2}, {0, 1}}}), nn::GroupNorm(2, 4),
                        nn::ConvTranspose2d(4, 3, {1, 2}), nn::AdaptiveAvgPool2d({4, 3}));
  EXPECT_EQ(images(randn({3, 2, 6, 6})).shape(), (Shape{3, 3, 4, 3}));
  nn::Sequential volumes(nn::Conv3d(1, 2, 3, {.padding = "same"}), nn::BatchNorm3d(2), nn::AvgPool3d({1, 2, 2}));
  const Tensor result = volumes(randn({2, 1, 3, 4, 4}));
  EXPECT_EQ(result.shape(), (Shape{2, 2, 3, 2, 2}));
  sum(square(result)).backward();
  for (const Parameter& parameter : volumes.parameters()) EXPECT_TRUE(all(isfinite(parameter.grad())).item<bool>());
}

TEST(Convolutional, OverlappingWindowsShareTheirGradient) {
  const Tensor x = asarray(Floats{1, 5, 3, 7}, {1, 4}, {.requires_grad = true});
  const Tensor means = avg_pool1d(x, 2, {.stride = 1});
  sum(means).backward();
  EXPECT_EQ(means.to_vector<float>(), (Floats{3, 4, 5}));
  EXPECT_EQ(x.grad().to_vector<float>(), (Floats{0.5, 1, 1, 0.5}));
}

TEST(Convolutional, BatchNormKeepsStatisticsOnlyInTraining) {
  nn::BatchNorm1d norm(1);
  const Tensor x = asarray(Floats{0, 2}, {2, 1});
  nn::BatchNorm1d copy = norm.clone();
  EXPECT_NEAR(norm(x).to_vector<float>()[0], -1, 1e-5);
  norm.eval();
  EXPECT_NEAR(norm(x).to_vector<float>()[1], 1.9 / std::sqrt(1.1), 1e-4);
  EXPECT_FLOAT_EQ(norm.running_var.value().item<float>(), 1.1F);
  EXPECT_EQ(norm.state_dict().at("num_batches_tracked").item<int>(), 1);
  EXPECT_EQ(copy.running_var.value().item<float>(), 1);
}

TEST(Convolutional, ResNetHasThePublishedKeysAndTakesANewHead) {
  models::ResNet net = models::resnet(50);
  std::int64_t count = 0;
  for (const Parameter& parameter : net.parameters()) count += parameter.value().numel();
  EXPECT_EQ(count, 25557032);
  EXPECT_EQ(net.state_dict().at("layer2.0.downsample.1.running_var").shape(), Shape{512});
  net.fc = nn::Linear(2048, 3);
  EXPECT_EQ(net.clone()(zeros({2, 3, 64, 48})).shape(), (Shape{2, 3}));
  EXPECT_THROW(models::resnet(20), ValueError);
}

}  // namespace
