#include <gtest/gtest.h>

#include <frit/frit.hpp>
#include <frit/onnx.hpp>
#include <random>

#include "../../examples/gpt.hpp"

namespace {

using namespace frit;

class OnnxExport : public testing::Test {
 protected:
  ~OnnxExport() override { std::filesystem::remove(path); }

  const std::filesystem::path path =
      std::filesystem::path(testing::TempDir()) / ("frit-export-" + std::to_string(std::random_device()()) + ".onnx");
};

TEST_F(OnnxExport, AModelComesBackAtAnotherBatchSize) {
  gpt::Model net({.layers = 1, .width = 16, .heads = 2, .vocabulary = 11, .context = 5});
  net.norm().eval();
  onnx::export_model(net, zeros({1, 5}, {int64}), path, {.input_names = {"tokens"}, .output_names = {"logits"}});
  EXPECT_TRUE(net.training() && net.tokens().training() && !net.norm().training());
  const onnx::Model loaded = onnx::load(path);
  EXPECT_EQ(to_string(loaded.outputs()[0]), "float32 [batch, 5, 11]");
  const Tensor tokens = randint(0, 11, {4, 5});
  EXPECT_LT(max(abs(loaded.run({{"tokens", tokens}}).at("logits") - net(tokens))).item<float>(), 1e-6);
}

TEST_F(OnnxExport, AModuleWithSeveralInputsTakesAFunction) {
  nn::GRUCell cell(3, 4);
  const auto forward = [&](const Tensors& in) { return Tensors{cell(in[0], in[1])}; };
  onnx::export_model(cell, forward, {zeros({2, 3}), zeros({2, 4})}, path);
  const Tensors inputs{randn({7, 3}), randn({7, 4})};
  EXPECT_LT(max(abs(onnx::load(path)(inputs)[0] - forward(inputs)[0])).item<float>(), 1e-6);
}

TEST_F(OnnxExport, ACustomKernelIsRefusedWhateverItsName) {
  const CustomKernel kernel({.name = "relu", .inputs = {"x"}, .outputs = {"y"}, .cpu = [](const auto&) {}});
  try {
    onnx::export_function([&](const Tensors& in) { return kernel(in); }, {}, {zeros({2})}, path);
    FAIL();
  } catch (const ValueError& error) {
    EXPECT_STREQ(error.what(), "export: cannot write these in ONNX: the custom kernel relu");
  }
  EXPECT_FALSE(std::filesystem::exists(path));
}

}  // namespace
