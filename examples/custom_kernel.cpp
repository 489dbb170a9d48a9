// A kernel of the user's own, with a gradient: the snake activation, x + sin(a x)^2 / a.
#include <CLI/CLI.hpp>
#include <cmath>
#include <frit/frit.hpp>
#include <iostream>

using namespace frit;

namespace {

void snake_on_cpu(const KernelArguments& arguments) {
  const std::span<const float> x = arguments.input<float>("x");
  const std::span<float> y = arguments.output<float>("y");
  const auto a = arguments.scalar("a").as<float>();
  for (std::size_t i = 0; i < x.size(); ++i) y[i] = x[i] + std::sin(a * x[i]) * std::sin(a * x[i]) / a;
}

Tensors snake_gradient(const GradientCall& call, const std::vector<Scalar>& scalars) {
  return {call.gradients[0] * (1 + sin(2 * scalars[0].as<double>() * call.inputs[0]))};
}

Tensor snake(const Tensor& x, double a) {
  static const CustomKernel kernel({
      .name = "snake",
      .inputs = {"x"},
      .outputs = {"y"},
      .scalars = {"a"},
      .wgsl = "let s = sin(a * x(index)); set_y(index, x(index) + s * s / a);",
      .cuda = "const float s = sinf(a * x(index)); set_y(index, x(index) + s * s / a);",
      .cpu = snake_on_cpu,
      .gradient = snake_gradient,
  });
  return kernel({x}, {.scalars = {a}})[0];
}

}  // namespace

int main(int argc, char** argv) try {
  std::string device;
  CLI::App app("Runs a hand-written kernel among frit's operations, and checks its gradient.");
  app.add_option("--device", device, "cpu, cuda[:N], vulkan[:N] or webgpu[:N]; by default the best one present");
  CLI11_PARSE(app, argc, argv);
  set_default_device(device.empty() ? best_device() : Device(device));

  const Tensor x = linspace(-1, 1, 5);
  std::cout << snake(2 * x, 1.5) + 1 << "\n";
  gradcheck([](const Tensors& inputs) { return snake(inputs[0], 1.5); }, {x});
  std::cout << "The gradient agrees with finite differences.\n";
} catch (const std::exception& error) {
  std::cerr << "custom_kernel: " << error.what() << "\n";
  return 1;
}
