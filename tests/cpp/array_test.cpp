#include <gtest/gtest.h>

#include <cmath>
#include <complex>
#include <frit/frit.hpp>

using namespace frit;

namespace {

using Floats = std::vector<float>;
using Ints = std::vector<std::int64_t>;

class Arrays : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { set_default_device(GetParam()); }
  void TearDown() override { set_default_device("cpu"); }
};

INSTANTIATE_TEST_SUITE_P(Each, Arrays, testing::Values("cpu", "vulkan", "webgpu"));

TEST_P(Arrays, IndexByTensorsAndMasks) {
  Tensor x = reshape(arange(6), {2, 3});
  const Tensor columns = asarray({2, 0});
  EXPECT_EQ((x[{Slice{}, columns}]).to_vector<std::int64_t>(), (Ints{2, 0, 5, 3}));
  x.set({x > 3}, -1);
  x.set({0, columns}, asarray({7, 8}));
  EXPECT_EQ(x[x != -1].to_vector<std::int64_t>(), (Ints{8, 1, 7, 3}));
  EXPECT_THROW((void)x[asarray({2})].to_vector<std::int64_t>(), IndexError);
}

TEST_P(Arrays, SortScanAndContract) {
  const Tensor x = remainder(arange(5000) * 7, 5000);
  EXPECT_TRUE(all(sort(x) == arange(5000)).item<bool>());
  EXPECT_EQ(topk(x, 2).values.to_vector<std::int64_t>(), (Ints{4999, 4998}));
  EXPECT_EQ(cumsum(x, 0)[-1].item<std::int64_t>(), 4999 * 2500);
  EXPECT_EQ(unique(x % 3).counts.to_vector<std::int64_t>(), (Ints{1667, 1667, 1666}));
  EXPECT_EQ(median(x).item<float>(), 2499.5F);
  const Tensor m = reshape(arange(4.0), {2, 2});
  EXPECT_EQ(einsum("ij,jk,kk->i", {m, m, m}).to_vector<float>(), (Floats{9, 33}));
  EXPECT_EQ(pad(m[1], {{1, 2}}, {.mode = PadMode::Reflect}).to_vector<float>(), (Floats{3, 2, 3, 2, 3}));
}

TEST_P(Arrays, ComplexAndWideIntegerElements) {
  const Tensor z = asarray(std::vector{std::complex(3.0F, 4.0F)}) * std::complex(0.0, 1.0);
  EXPECT_EQ(z.item<std::complex<float>>(), std::complex(-4.0F, 3.0F));
  EXPECT_EQ(abs(z).item<float>(), 5);
  EXPECT_EQ((full({}, UINT64_MAX) - 1).item<std::uint64_t>(), UINT64_MAX - 1);
}

TEST_P(Arrays, GeneratorsRepeat) {
  const auto draw = [] {
    return frit::random::poisson(20, {.shape = Shape{50}, .generator = frit::random::Generator(1)});
  };
  EXPECT_TRUE(all(draw() == draw()).item<bool>());
  EXPECT_NEAR(mean(random::gamma(3, 2, {.shape = Shape{4000}})).item<float>(), 6, 0.3);
}

TEST_P(Arrays, HigherDerivativesCheckpointsAndHooks) {
  const Tensor x = asarray({2.0}, {.requires_grad = true});
  const Tensor y = checkpoint([](const Tensor& input) { return input * input * input; }, x);
  EXPECT_EQ(grad(grad(y, x, {.create_graph = true}), x).item<float>(), 12);
  const auto cube = [](const Tensors& inputs) { return pow(inputs[0], 3); };
  EXPECT_FLOAT_EQ(jvp(cube, {x}, {ones({1})}).tangent.item<float>(), 12);
  register_hook(x, [](const Tensor& gradient) { return -gradient; });
  with_gradient({round(x)}, {x}, [](const GradientCall& call) { return call.gradients; })[0].backward();
  EXPECT_EQ(x.grad().item<float>(), -1);
}

TEST(CustomKernels, RunInsidePlansAndPassTheirErrorsOn) {
  const CustomKernel checked(
      {.name = "checked", .inputs = {"x"}, .outputs = {"y"}, .cpu = [](const KernelArguments& arguments) {
         const float x = arguments.input<float>("x")[0];
         if (x < 0) throw ValueError("negative");
         arguments.output<float>("y")[0] = std::sqrt(x);
       }});
  synchronize();
  const std::int64_t plans = stats().plans_run;
  EXPECT_EQ((checked({ones({1}) * 9})[0] + 1).item<float>(), 4);
  EXPECT_EQ(stats().plans_run, plans + 1);
  EXPECT_THROW((void)checked({-ones({1})})[0].item<float>(), ValueError);
  EXPECT_THROW((void)checked({arange(1)})[0].item<float>(), DTypeError);
}

TEST(Exchange, DLPackAndNumPyFiles) {
  const Tensor x = transpose(reshape(arange(6, {.dtype = int16}), {2, 3}));
  const Ints expected{0, 3, 1, 4, 2, 5};
  EXPECT_EQ(from_dlpack(to_dlpack(x), {.copy = false}).to_vector<std::int64_t>(), expected);
  const std::filesystem::path path = std::filesystem::path(testing::TempDir()) / "frit_exchange.npz";
  save_npz({{"x", x}}, path, {.compressed = true});
  EXPECT_EQ(load_npz(path).at("x").to_vector<std::int64_t>(), expected);
  std::filesystem::resize_file(path, 60);
  EXPECT_THROW(load_npz(path), FileError);
  std::filesystem::remove(path);
}

}  // namespace
