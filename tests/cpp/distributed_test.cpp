// These pass alone, and under mpirun with up to three ranks, which the Python tests start.
#include <gtest/gtest.h>

#include <frit/distributed.hpp>
#include <frit/frit.hpp>

using namespace frit;
using namespace frit::distributed;

namespace {

void expect_close(const Tensor& ours, const Tensor& expected) {
  ASSERT_EQ(ours.shape(), expected.shape());
  EXPECT_LT(max(abs(ours - expected)).item<float>(), 2e-5);
}

void expect_same_weights(const nn::Module& model, const nn::Module& twin) {
  const StateDict whole = full_state_dict(model);
  ASSERT_EQ(whole.size(), twin.state_dict().size());
  for (const auto& [name, value] : twin.state_dict()) expect_close(whole.at(name), value);
}

void descend(const nn::Module& model, const Tensor& loss) {
  loss.backward();
  optim::SGD(model.parameters(), {.lr = 0.1}).step();
}

TEST(Distributed, Collectives) {
  const Group all = world();
  const Tensor own = full({all.size()}, all.rank(), {int32});
  EXPECT_EQ(all_reduce(own, ReduceOp::Max)[0].item<int>(), all.size() - 1);
  EXPECT_EQ(reduce_scatter(own).item<int>(), all.size() * (all.size() - 1) / 2);
  EXPECT_EQ(all_to_all(own).to_vector<int>(), arange(all.size()).to_vector<int>());
  EXPECT_EQ(all_gather(arange(7)[all.share_of(7)], all, {.total = 7}).to_vector<int>(), arange(7).to_vector<int>());
  EXPECT_THROW(broadcast(own, all.size()), ValueError);
}

TEST(Distributed, AttentionByHeads) {
  manual_seed(0);
  nn::MultiheadAttention twin(20, 5, {.add_bias_kv = true});
  ParallelAttention model(twin.clone(), world());
  const Tensor x = randn({3, 2, 20});
  const nn::AttentionMasks masks{.attn_mask = randn({10, 3, 3}), .need_weights = true};
  const nn::AttentionResult ours = model(x, x, x, masks);
  const nn::AttentionResult expected = twin(x, x, x, masks);
  expect_close(ours.output, expected.output);
  expect_close(ours.weights, expected.weights);
  descend(model, sum(sin(ours.output)) + sum(square(ours.weights)));
  descend(twin, sum(sin(expected.output)) + sum(square(expected.weights)));
  expect_same_weights(model, twin);
}

TEST(Distributed, LinearLayersWithWholeInputsAndOutputs) {
  manual_seed(0);
  nn::Linear up(4, 7);
  nn::Linear down(7, 2);
  nn::Sequential model(ColumnParallelLinear(up.clone(), world(), {.gather_output = true}),
                       RowParallelLinear(down.clone(), world(), {.input_is_parallel = false}));
  nn::Sequential twin(std::move(up), std::move(down));
  const Tensor x = randn({5, 4});
  for (nn::Sequential* net : {&model, &twin}) descend(*net, sum(sin((*net)(x))));
  expect_same_weights(model, twin);
}

TEST(Distributed, ShardedModuleIsWholeOnlyWhileItIsCalled) {
  manual_seed(0);
  nn::Sequential twin(nn::Linear(4, 7), nn::Tanh(), nn::Linear(7, 2));
  nn::Sequential model = twin.clone();
  fully_shard(model);
  const Tensor x = randn({6, 4});
  descend(model, mean(square(model(x[world().share_of(6)]))));
  descend(twin, mean(square(twin(x))));
  expect_same_weights(model, twin);
  EXPECT_THROW(model(ones({1, 5})), ShapeError);
  EXPECT_LE(model.parameters()[0].value().numel(), 28 / world().size() + 1);
  const Gathered whole(model[0]);
  expect_close(model.parameters()[0], twin.parameters()[0]);
}

}  // namespace
