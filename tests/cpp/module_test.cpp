#include <gtest/gtest.h>

#include <atomic>
#include <frit/alias.hpp>
#include <frit/frit.hpp>
#include <thread>

using namespace frit;

namespace {

struct Net : nn::Module {
  nn::Conv2d conv{1, 3, 3, {.padding = 1}};
  nn::Sequential head{nn::Flatten(), nn::Dropout(0.1), nn::Linear(3L * 4 * 4, 2)};
  nn::Buffer calls{zeros({})};
  FRIT_MEMBERS(conv, head, calls)

  Tensor forward(const Tensor& x, double scale = 1) {
    calls += 1;
    return head(max_pool2d(relu(conv(x)), 2)) * scale;
  }
};

static_assert(!std::is_copy_constructible_v<Net> && std::is_nothrow_move_constructible_v<Net>);

struct SignDescent : optim::Optimizer {
  explicit SignDescent(std::vector<Parameter> params) : Optimizer(std::move(params), {{"lr", 1}}) {}

  void update(Update& update, const optim::Hyperparameters& options) override {
    update.state("travelled") += options.at("lr");
    update.value -= sign(update.grad) * options.at("lr");
  }
};

TEST(Module, TrainsSavesAndLoads) {
  manual_seed(1);
  Net net;
  const Tensor labels = arange(64) % 2;
  data::DataLoader loader({randn({64, 1, 8, 8}) + reshape(labels, {64, 1, 1, 1}) * 2, labels},
                          {.batch_size = 24, .shuffle = true});
  optim::AdamW optimizer(net.parameters(), {.lr = 0.02});
  for (int epoch = 0; epoch < 10; ++epoch) {
    for (auto [images, targets] : loader) {
      optimizer.zero_grad();
      cross_entropy(net(images), targets).backward();
      optimizer.step();
    }
  }
  const std::filesystem::path path = testing::TempDir() + "frit_module_test.safetensors";
  save(net.state_dict(), path);
  Net restored;
  restored.load_state_dict(load(path));
  std::filesystem::remove(path);
  restored.eval();
  EXPECT_EQ(restored.calls.value().item<float>(), 30);
  EXPECT_TRUE(restored.state_dict().contains("head.2.bias"));
  const data::Batch batch = *loader.begin();
  EXPECT_GT(mean(argmax(restored(batch.inputs), 1) == batch.targets).item<float>(), 0.9);
}

TEST(Module, ClonesHaveTheirOwnVariablesAndCopiesAreRefused) {
  Net net;
  const Net other = net.clone();
  const std::vector<float> before = other.parameters().back().value().to_vector<float>();
  EXPECT_EQ(net.parameters().back().value().to_vector<float>(), before);
  nn::init::constant(net.parameters().back(), 7);
  EXPECT_EQ(other.parameters().back().value().to_vector<float>(), before);
  EXPECT_THROW(Net{net}, ValueError);
}

TEST(Module, HooksRunAroundForward) {
  nn::ReLU layer;
  const int id = layer.register_forward_pre_hook([](nn::Module&, std::vector<Tensor>& inputs) { inputs[0] -= 1; });
  layer.register_forward_hook(
      [](nn::Module&, const std::vector<Tensor>& inputs, Tensor& output) { output += inputs[0]; });
  EXPECT_EQ(layer(asarray({3.0})).item<float>(), 4);
  layer.remove_hook(id);
  EXPECT_EQ(layer(asarray({3.0})).item<float>(), 6);
  Net net;
  net.register_forward_hook([](nn::Module&, const std::vector<Tensor>&, Tensor& output) { output += 1; });
  EXPECT_EQ(sum(net(ones({1, 1, 8, 8}), 0.0)).item<float>(), 2);
}

TEST(Parameter, CopiesShareOneVariableAndWritesNeedNoGrad) {
  Parameter weight(ones({2}));
  const Parameter alias = weight;
  EXPECT_THROW(weight += 1, AutogradError);
  sum(alias * 3).backward();
  const auto guard = no_grad();
  weight -= weight.grad();
  EXPECT_EQ(alias.value().to_vector<float>(), (std::vector<float>{-2, -2}));
}

TEST(Parameter, SnapshotsAreConsistentWhileAnotherThreadSteps) {
  const NamedParameters variables{{"a", Parameter(zeros({500}))}, {"b", Parameter(zeros({500}))}};
  SignDescent optimizer({variables[0].second, variables[1].second});
  std::atomic<bool> done = false;
  std::thread trainer([&] {
    for (int i = 0; i < 300; ++i) {
      optimizer.zero_grad();
      sum(variables[0].second + variables[1].second).backward();
      optimizer.step();
    }
    done = true;
  });
  while (!done) {
    const StateDict state = state_dict(variables);
    EXPECT_TRUE(all(state.at("a") == state.at("b")[0]).item<bool>());
  }
  trainer.join();
  EXPECT_EQ(max(variables[0].second).item<float>(), -300);
  EXPECT_EQ(min(optimizer.state(variables[1].second).at("travelled")).item<float>(), 300);
}

TEST(Io, ReadsTheSampleImages) {
  const Tensor labels = read_idx(FRIT_SAMPLE_DATA "/t10k-labels-idx1-ubyte.gz");
  EXPECT_EQ((labels[Slice{0, 4}].to_vector<int>()), (std::vector{9, 2, 1, 1}));
  EXPECT_THROW(load(FRIT_SAMPLE_DATA "/t10k-labels-idx1-ubyte.gz"), FileError);
}

}  // namespace

struct Forgetful : nn::Module {
  nn::Linear first{2, 2};
  nn::Linear second{2, 2};
  FRIT_MEMBERS(first)

  Tensor forward(const Tensor& x) { return second(first(x)); }
};

TEST(Module, AMemberThatIsNotListedRaises) {
  Forgetful model;
  EXPECT_THROW(static_cast<void>(model.parameters()), ValueError);
  EXPECT_THROW(static_cast<void>(model.state_dict()), ValueError);
}

TEST(Module, AWriteToAConvertedParameterRaises) {
  nn::Linear layer(2, 2);
  const NoGrad off;
  for (Tensor p : layer.parameters()) EXPECT_THROW(p += 1, ValueError);
  const Tensor before = layer.weight;
  for (Parameter p : layer.parameters()) p += 1;
  EXPECT_TRUE(all(layer.weight == before + 1).item<bool>());
}

TEST(Alias, AViewSharesWritesWithItsBase) {
  const detail::Alias base(zeros({2, 3}));
  const detail::Alias column = base.view([](const Tensor& x) { return transpose(x); }).index({1});
  column.set({0}, 5);
  base.set({1}, 7);
  EXPECT_EQ(base.read().to_vector<float>(), (std::vector<float>{0, 5, 0, 7, 7, 7}));
  EXPECT_EQ(column.read().to_vector<float>(), (std::vector<float>{5, 7}));
}
