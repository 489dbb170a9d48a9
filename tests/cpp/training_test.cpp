#include <gtest/gtest.h>

#include <frit/frit.hpp>
#include <random>

using namespace frit;

namespace {

struct Net : nn::Module {
  nn::Linear first{4, 4};
  nn::Dropout drop{0.1};
  nn::Linear second{4, 4};
  FRIT_MEMBERS(first, drop, second)

  Net() { second.weight = first.weight; }
  Tensor forward(const Tensor& x) { return second(drop(tanh(first(x)))); }
};

class Training : public testing::Test {
 protected:
  void SetUp() override {
    std::filesystem::create_directories(folder);
    set_deterministic(true);
  }
  void TearDown() override {
    set_deterministic(false);
    std::filesystem::remove_all(folder);
  }

  std::filesystem::path folder =
      std::filesystem::path(testing::TempDir()) / ("frit-" + std::to_string(std::random_device()()));
};

void expect_equal(const StateDict& actual, const StateDict& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [name, value] : expected)
    EXPECT_EQ(actual.at(name).to_vector<double>(), value.to_vector<double>()) << name;
}

// Trains until the end, or until the loss function's call number `stop_at`.
FitResult run(const std::filesystem::path& checkpoint, int stop_at) {
  manual_seed(1);
  const Tensor inputs = randn({22, 4});
  data::DataLoader loader(data::TensorDataset(inputs, argmax(inputs, 1)), {.batch_size = 4, .shuffle = true});
  data::DataLoader validation(data::TensorDataset(inputs, argmax(inputs, 1)), {.batch_size = 11});
  Net net;
  optim::RMSprop optimizer(net.parameters(), {.momentum = 0.5});
  optim::LinearLR warm_up(optimizer, {.total_iters = 2});
  optim::CosineAnnealingLR cosine(optimizer, 7);
  optim::SequentialLR schedule(optimizer, {warm_up, cosine}, {2});
  Trainer* running = nullptr;
  const auto loss = [&](Net& model, const data::Batch& batch) {
    if (--stop_at == 0) running->stop();
    return cross_entropy(model(batch.inputs), batch.targets);
  };
  Trainer trainer(net, optimizer, loss,
                  {.epochs = 3,
                   .accumulate = 2,
                   .step_scheduler = &schedule,
                   .checkpoint = checkpoint,
                   .log_dir = checkpoint.parent_path(),
                   .progress = false});
  running = &trainer;
  return trainer.fit(loader, validation);
}

TEST_F(Training, StoppedRunsEndLikeAnUnbrokenOne) {
  const FitResult whole = run(folder / "whole", 0);
  EXPECT_EQ(whole.steps, 9);
  EXPECT_LT(whole.history.back().at("val_loss"), whole.history.front().at("val_loss"));
  int stops = 0;
  while (run(folder / "broken", 3).interrupted) ++stops;
  EXPECT_GE(stops, 4);
  expect_equal(load(folder / "broken"), load(folder / "whole"));
}

TEST_F(Training, ValidationLeavesEachModulesModeAsItWas) {
  Net net;
  net.drop.eval();
  optim::SGD optimizer(net.parameters());
  Trainer trainer(net, optimizer,
                  [](Net& model, const data::Batch& batch) {
                    return BatchLoss{mean(model(batch.inputs)), {{"training", full({}, model.first.training())}}};
                  },
                  {.progress = false});
  data::DataLoader loader(data::TensorDataset(ones({2, 4}), ones({2})));
  const Metrics metrics = trainer.fit(loader, loader).history.at(0);
  EXPECT_EQ(metrics.at("training"), 1);
  EXPECT_EQ(metrics.at("val_training"), 0);
  EXPECT_TRUE(net.first.training());
  EXPECT_FALSE(net.drop.training());
}

TEST_F(Training, OptimizerStateGoesThroughAFile) {
  const auto step = [](Net& net, optim::Optimizer& optimizer) {
    for (const Parameter& parameter : net.parameters()) parameter.set_grad(sin(parameter));
    optimizer.step();
  };
  Net net;
  optim::Adam optimizer(net.parameters(), {.lr = 0.1});
  step(net, optimizer);
  save(optimizer.state_dict(), folder / "optimizer");
  save_model(net, folder / "net", {.metadata = {{"note", "tied"}}});
  EXPECT_EQ(safetensors_info(folder / "net").tensors.size(), 3);

  Net other;
  optim::Adam resumed(other.parameters());
  other.load_state_dict(load(folder / "net"));
  resumed.load_state_dict(load(folder / "optimizer"));
  step(net, optimizer);
  step(other, resumed);
  expect_equal(other.state_dict(), net.state_dict());
  EXPECT_THROW(optim::SGD(net.parameters()).load_state_dict(optimizer.state_dict()), ValueError);
}

TEST_F(Training, NestedValuesGoThroughAFile) {
  const Nested::Dict model{{"weight", {arange(3)}}};
  const Nested::List notes{{{"best"}, {0.5}}};
  save_nested({Nested::Dict{{"model", {model}}, {"epoch", {3}}, {"notes", {notes}}}}, folder / "run");
  const Nested loaded = load_nested(folder / "run");
  EXPECT_EQ(std::get<std::int64_t>(loaded["epoch"].value), 3);
  EXPECT_EQ(std::get<std::string>(loaded["notes"][0].value), "best");
  EXPECT_EQ(std::get<double>(loaded["notes"][1].value), 0.5);
  expect_equal(loaded["model"].tensors(), {{"weight", arange(3)}});
  expect_equal(load(folder / "run"), {{"model.weight", arange(3)}});
  EXPECT_THROW(static_cast<void>(loaded["notes"][2]), ValueError);
}

TEST_F(Training, ShardsOutliveTheirFiles) {
  const StateDict tensors = Net().state_dict();
  for (int round = 0; round < 2; ++round) save_sharded(tensors, folder / "set", {.max_shard_bytes = 80});
  const StateDict loaded = load(folder / "set");
  EXPECT_EQ(safetensors_info(folder / "set").files.size(), 2);
  std::filesystem::remove_all(folder / "set");
  expect_equal(loaded, tensors);
}

}  // namespace
