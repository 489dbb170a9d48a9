#include <gtest/gtest.h>

#include <frit/frit.hpp>
#include <thread>

#include "largest_difference.hpp"

using namespace frit;

namespace {

struct Net : nn::Module {
  nn::Linear first{4, 8};
  nn::BatchNorm1d norm{8};
  nn::Dropout drop{0.5};
  FRIT_MEMBERS(first, norm, drop)

  Tensor forward(const Tensor& x) { return drop(tanh(norm(first(x)))); }
};

TEST(Compile, TrainsAModuleAsTheUncompiledOneDoes) {
  Net net;
  Net twin = net.clone();
  const auto train = [](Net& module, const std::function<Tensor(const Tensor&)>& forward) {
    manual_seed(0);
    optim::SGD optimizer(module.parameters(), {.lr = 0.1});
    for (int step = 0; step < 4; ++step) {
      module.train(step != 2);
      optimizer.zero_grad();
      mean(square(forward(randn({6, 4})))).backward();
      optimizer.step();
    }
  };
  train(net, std::ref(net));
  train(twin, compile(twin));
  const StateDict state = twin.state_dict();
  for (const auto& [name, value] : net.state_dict()) EXPECT_LT(largest_difference(state.at(name), value), 1e-6) << name;
}

TEST(Compile, RunsOnceForEachSignature) {
  int runs = 0;
  const Parameter scale(full({}, 2.0));
  const CompiledFunction scaled = compile([&](const Tensors& inputs) {
    ++runs;
    return Tensors{inputs[0] * scale, inputs[1]};
  });
  for (const std::int64_t size : {2, 3, 2, 3}) EXPECT_FALSE(scaled({ones({size}), Tensor()})[1].defined());
  scale.assign(full({}, 5.0));
  EXPECT_EQ(largest_difference(scaled({ones({2}), Tensor()})[0], 5), 0);
  EXPECT_EQ(runs, 2);
  scale.set_requires_grad(false);
  EXPECT_FALSE(scaled({ones({2}), Tensor()})[0].requires_grad());
  EXPECT_EQ(runs, 3);
}

TEST(Compile, AFunctionFollowsTheModesOfTheModulesThatItCalls) {
  nn::Dropout drop(0.5);
  const CompiledFunction dropped = compile([&](const Tensor& x) { return drop(x); });
  EXPECT_EQ(largest_difference(dropped(ones({8})), 1), 1);
  drop.eval();
  EXPECT_EQ(largest_difference(dropped(ones({8})), 1), 0);
}

TEST(Compile, RecordsARuleOnce) {
  int rules = 0;
  const CompiledFunction squared = compile([&](const Tensors& inputs) {
    Tensor leaf = inputs[0].detach();
    leaf.set_requires_grad(true);
    const Tensor result = square(exp(leaf));
    return with_gradient({result}, inputs, [&rules, leaf, result](const GradientCall& call) {
      ++rules;
      return grad(Tensors{result}, Tensors{leaf}, {.seeds = call.gradients});
    });
  });
  for (const double value : {0.0, 0.5, 1.0}) {
    const Tensor x = full({}, value, {.requires_grad = true});
    EXPECT_NEAR(grad(squared(x), x).item<double>(), 2 * std::exp(2 * value), 1e-5);
  }
  EXPECT_EQ(rules, 1);
}

TEST(Compile, RefusesWhatItCannotRecord) {
  Parameter count(zeros({}), false);
  const CompiledFunction reads = compile([&](const Tensor& x) {
    count += 1;
    return x * x.item<double>();
  });
  EXPECT_THROW(reads(ones({})), CompileError);
  EXPECT_EQ(count.value().item<double>(), 0);
  const Tensor leaf = ones({}, {.requires_grad = true});
  EXPECT_THROW(compile([&](const Tensor& x) { return x * leaf; })(ones({})), CompileError);
}

TEST(Compile, ThreadsShareRecordings) {
  const Parameter weight(full({3}, 2.0));
  const CompiledFunction loss = compile([&](const Tensor& x) { return sum(square(x * weight)); });
  const auto work = [&] {
    for (int i = 0; i < 50; ++i) {
      const Tensor x = full({1 + i % 3, 3}, static_cast<double>(i), {.requires_grad = true});
      EXPECT_EQ(largest_difference(grad(loss(x), x), 8 * i), 0);
    }
  };
  const std::jthread first(work);
  const std::jthread second(work);
}

}  // namespace
