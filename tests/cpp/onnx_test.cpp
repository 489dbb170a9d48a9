#include <gtest/gtest.h>

#include <frit/frit.hpp>
#include <frit/onnx.hpp>

using namespace frit;

namespace {

// A field of protobuf that holds fewer than 128 bytes, or one small number.
std::string field(int number, const std::string& bytes) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
}
std::string field(int number, int value) { return {static_cast<char>(number << 3), static_cast<char>(value)}; }

// y = op(x, w) for x of float32 [batch, 2] and w = [2, 3].
std::string model_of(const std::string& op) {
  const std::string type =
      field(2, field(1, field(1, 1) + field(2, field(1, field(2, "batch")) + field(1, field(1, 2)))));
  const std::string node = field(1, "x") + field(1, "w") + field(2, "y") + field(4, op);
  const std::string weight =
      field(1, 2) + field(2, 1) + field(8, "w") + field(9, std::string("\0\0\0\x40\0\0\x40\x40", 8));
  const std::string graph =
      field(1, node) + field(5, weight) + field(11, field(1, "x") + type) + field(12, field(1, "y") + type);
  return field(7, graph) + field(8, field(2, 17));
}

onnx::Model load_model(const std::string& bytes, const onnx::LoadOptions& options = {}) {
  return onnx::load(std::as_bytes(std::span(bytes)), options);
}

struct Outer : nn::Module {
  onnx::Model inner = load_model(model_of("Mul"), {.trainable = true});
  FRIT_MEMBERS(inner)

  Tensor forward(const Tensor& x) { return sum(inner(x)[0]); }
};

TEST(OnnxImport, RunsByNameAndInOrder) {
  onnx::Model model = load_model(model_of("Mul"));
  ASSERT_EQ(model.inputs().size(), 1U);
  EXPECT_EQ(model.inputs()[0].name, "x");
  EXPECT_EQ(to_string(model.outputs()[0]), "float32 [batch, 2]");
  EXPECT_EQ(model.run({{"x", ones({2, 2})}}).at("y").to_vector<float>(), (std::vector<float>{2, 3, 2, 3}));
  EXPECT_EQ(model(ones({1, 2}))[0].to_vector<float>(), (std::vector<float>{2, 3}));
  EXPECT_THROW(model(ones({1, 3})), ShapeError);
  EXPECT_THROW(model(Tensor()), ValueError);
}

TEST(OnnxImport, TrainsAndClonesInsideAnotherModule) {
  Outer outer;
  Outer twin = outer.clone();
  optim::SGD optimizer(outer.parameters(), {.lr = 1});
  outer(ones({1, 2})).backward();
  optimizer.step();
  EXPECT_EQ(outer.state_dict().at("inner.w").to_vector<float>(), (std::vector<float>{1, 2}));
  EXPECT_EQ(outer(ones({1, 2})).item<float>(), 3);
  EXPECT_EQ(twin(ones({1, 2})).item<float>(), 5);
}

TEST(OnnxImport, RefusesWhatItCannotRead) {
  EXPECT_THROW(load_model(model_of("Unheard")), FileError);
  EXPECT_THROW(load_model(model_of("Mul").substr(0, 30)), FileError);
  EXPECT_THROW(onnx::load("absent.onnx"), FileError);
}

}  // namespace
