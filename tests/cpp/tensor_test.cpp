#include <gtest/gtest.h>

#include <array>
#include <frit/frit.hpp>

using namespace frit;

namespace {

using Floats = std::vector<float>;

// A write to a temporary slice would be lost, so it must not compile.
template <class T>
concept Writable = requires(T x) { std::forward<T>(x) += 1; };
static_assert(!std::is_assignable_v<Tensor, Tensor> && !Writable<Tensor> && Writable<Tensor&>);

class OnDevice : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { set_default_device(GetParam()); }
  void TearDown() override { set_default_device("cpu"); }
};

INSTANTIATE_TEST_SUITE_P(Each, OnDevice, testing::Values("cpu", "vulkan", "webgpu"));

TEST_P(OnDevice, ExchangesWithSpansAndVectors) {
  Floats source{1, 2, 3, 4, 5, 6};
  const Tensor x = asarray(std::span(source), {2, 3});
  source[0] = 9;
  std::array<double, 6> target{};
  transpose(x).copy_to(std::span(target));
  EXPECT_EQ(target, (std::array<double, 6>{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ((x > 4).to_vector<bool>(), (std::vector{false, false, false, false, true, true}));
  EXPECT_EQ(asarray({1, 2.5}).dtype(), float32);
  EXPECT_THROW(asarray(source, Shape{4}), ShapeError);
}

TEST_P(OnDevice, AWriteChangesOneHandle) {
  Tensor x = reshape(arange(6.0), {2, 3});
  const Tensor copy = x;
  x.set({1, Slice{.step = -2}}, asarray({10, 20}));
  x += 1;
  EXPECT_EQ(x.to_vector<float>(), (Floats{1, 2, 3, 21, 5, 11}));
  EXPECT_EQ((copy[{ellipsis, -1}].to_vector<float>()), (Floats{2, 5}));
}

// Sizes around the edges of vectors and tiles, which is where the sanitizers would find a stray access.
TEST_P(OnDevice, ReducesAndMultipliesOddSizes) {
  for (const std::int64_t columns : {1, 15, 33, 1025, 40001}) {
    const Tensor x = contiguous(broadcast_to(arange(columns) % 3, {17, columns})).to(float16);
    const std::int64_t row_sum = columns / 3 * 3 + (columns % 3 == 2 ? 1 : 0);
    EXPECT_EQ(sum(transpose(x).to(int32) * 2).item<std::int64_t>(), 34 * row_sum);
    EXPECT_EQ(max(argmax(x, 1)).item<std::int64_t>(), std::min<std::int64_t>(columns - 1, 2));
    EXPECT_NEAR(sum(softmax(x.to(float32), 0)).item<double>(), columns, 1e-5 * columns);
    EXPECT_EQ(min(matmul(x.to(float32), ones({columns, 5}))).item<std::int64_t>(), row_sum);
  }
}

TEST_P(OnDevice, DifferentiatesConvolutionAndPooling) {
  const Tensor x = reshape(arange(35.0), {1, 1, 5, 7});
  const Tensor weight = ones({19, 1, 1, 1}, {.requires_grad = true});
  const Tensor pooled = max_pool2d(conv2d(x, weight, {}, {.padding = "same"}), 2, {.ceil_mode = true});
  sum(pooled).backward();
  EXPECT_EQ(weight.grad().to_vector<float>(), Floats(19, 43 + 99 + 127));
  EXPECT_EQ(sum(max_pool2d(x, 2, {.ceil_mode = true})).item<float>(), 43 + 99 + 127);
  EXPECT_EQ(conv2d(x, weight, {}, {.padding = {{0, 1}, {2, 0}}}).shape(), (Shape{1, 19, 6, 9}));
}

TEST_P(OnDevice, ABadIndexIsRaisedBySynchronize) {
  const Tensor picked = take(ones({3}), asarray({1 << 30}));
  EXPECT_THROW(synchronize(), IndexError);
  EXPECT_NO_THROW(synchronize());
}

TEST(Tensor, MultipliesDoubles) {
  const Tensor a = ones({13, 301}, {.dtype = float64});
  EXPECT_EQ(matmul(a, transpose(a)).to_vector<double>(), std::vector<double>(169, 301));
}

TEST(Tensor, BorrowedMemoryIsNeverWrittenAndIsReleased) {
  const Floats source(37, 1);
  bool released = false;
  Tensor x = borrow(std::as_bytes(std::span(source)), {37}, float32, [&] { released = true; });
  EXPECT_EQ(x.host_data().get(), source.data());
  x += 1;
  EXPECT_FALSE(released);
  EXPECT_EQ(x.to_vector<float>(), Floats(37, 2));
  EXPECT_EQ(source, Floats(37, 1));
  EXPECT_TRUE(released);
}

TEST(Tensor, UndefinedIsAnError) {
  EXPECT_THROW(Tensor() + 1, ValueError);
  EXPECT_THROW(sum(Tensor()), ValueError);
  EXPECT_THROW(Tensor()[0], ValueError);
}

TEST(Autograd, DeepGraphsAreFreedWithoutRecursion) {
  const Tensor x = ones({}, {.requires_grad = true});
  eval(x);
  Tensor y = x;
  for (int i = 0; i < 60000; ++i) y = y * x;
  const std::int64_t plans = stats().plans_run;
  y = {};
  eval();
  EXPECT_EQ(stats().plans_run, plans);
}

TEST(Autograd, SavedValuesGoThroughHooks) {
  const Tensor x = asarray({1.0, 3.0}, {.requires_grad = true});
  int unpacked = 0;
  Tensor y;
  {
    const SavedTensorHooks hooks([&](const Tensor& value) {
      return [&unpacked, small = value.to(float16)] { return ++unpacked, small.to(float32); };
    });
    y = square(x);
  }
  sum(y).backward();
  EXPECT_EQ(unpacked, 1);
  EXPECT_EQ(x.grad().to_vector<float>(), (Floats{2, 6}));
}

}  // namespace
