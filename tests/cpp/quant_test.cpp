#include <gtest/gtest.h>

#include <frit/frit.hpp>

#include "largest_difference.hpp"

using namespace frit;

TEST(Quant, ProductsEndAtTheEdgesOfTilesAndGroups) {
  manual_seed(0);
  for (const std::int64_t bits : {8, 4}) {
    const quant::QuantizedMatrix weight = quant::quantize(randn({19, 70}), {.bits = bits});
    for (const std::int64_t rows : {1, 7, 29}) {
      const Tensor x = randn({rows, 70});
      EXPECT_LT(largest_difference(quant::linear(x, weight), linear(x, quant::dequantize(weight))), 2e-3);
    }
  }
}

TEST(Quant, AnAdapterLearnsOverAFrozenLayer) {
  manual_seed(0);
  quant::LoraLinear layer(quant::QuantizedLinear(nn::Linear(32, 8), {.bits = 4}), {.rank = 8});
  const Tensor before = quant::dequantize(layer.base.weight());
  const Tensor x = randn({8, 32});
  const Tensor target = randn({8, 8});
  optim::AdamW optimizer(layer.parameters(), {.lr = 0.03});
  for (int step = 0; step < 150; ++step) {
    optimizer.zero_grad();
    mse_loss(layer(x), target).backward();
    optimizer.step();
  }
  EXPECT_LT(largest_difference(layer(x), target), 0.05);
  EXPECT_EQ(largest_difference(quant::dequantize(layer.base.weight()), before), 0);
}
