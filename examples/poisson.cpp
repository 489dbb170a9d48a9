// Heat in a plate with a round inclusion, -div(k grad u) = 1. Multigrid-preconditioned CG solves for the temperature u,
// and gradients through that solve recover the inclusion's conductivity from it.
#include <CLI/CLI.hpp>
#include <array>
#include <cmath>
#include <frit/frit.hpp>
#include <frit/sparse/preconditioners.hpp>
#include <frit/sparse/solvers.hpp>
#include <iostream>

#include "stopwatch.hpp"

using namespace frit;

namespace {

// The five-point stencil on a square whose edge is held at zero. The matrix is linear in the inclusion's conductivity.
class Plate {
 public:
  Plate(int side, DType dtype) {
    std::vector<int> rows, columns;
    std::vector<float> outside, inside;
    for (int point = 0; point < side * side; ++point) {
      for (const auto [dx, dy] : {std::array{-1, 0}, {1, 0}, {0, -1}, {0, 1}}) {
        const int x = point % side + dx;
        const int y = point / side + dy;
        const bool included = std::hypot(x - 0.5 * dx - 0.4 * side, y - 0.5 * dy - 0.3 * side) < 0.2 * side;
        const auto add = [&](int column, float sign) {
          rows.push_back(point);
          columns.push_back(column);
          outside.push_back(included ? 0 : sign);
          inside.push_back(included ? sign : 0);
        };
        add(point, 1);
        if (x >= 0 && x < side && y >= 0 && y < side) add(y * side + x, -1);
      }
    }
    const auto assemble = [&](const std::vector<float>& values) {
      return sparse::coo_matrix(asarray(values, {dtype}), asarray(rows), asarray(columns), {side * side, side * side});
    };
    outside_ = assemble(outside);
    inside_ = assemble(inside).values();
  }

  [[nodiscard]] sparse::Matrix matrix(const Operand& conductivity) const {
    return outside_.with_values(outside_.values() + conductivity * inside_);
  }

 private:
  sparse::Matrix outside_;
  Tensor inside_;
};

}  // namespace

int main(int argc, char** argv) try {
  std::string device;
  int side = 64;
  int steps = 60;
  double conductivity = 4;
  CLI::App app("Solves a Poisson problem, and fits a conductivity through the solver.");
  app.add_option("--device", device, "cpu, cuda[:N], vulkan[:N] or webgpu[:N]; by default the best one present");
  app.add_option("--side", side, "Grid points along each side")->check(CLI::Range(8, 10000));
  app.add_option("--steps", steps, "Steps of the fit")->check(CLI::NonNegativeNumber);
  app.add_option("--conductivity", conductivity, "Of the inclusion; the rest has 1")->check(CLI::Range(0.1, 10.0));
  CLI11_PARSE(app, argc, argv);
  set_default_device(device.empty() ? best_device() : Device(device));

  // WebGPU has no float64, and what float32 can reach grows with the condition number.
  const DType dtype = supports(default_device(), float64) ? float64 : float32;
  const double rtol = std::max(1e-8, finfo(dtype).eps * side * side);
  const Plate plate(side, dtype);
  const Tensor heat = full({side * side}, 1.0 / (side * side), {dtype});

  Stopwatch stopwatch;
  const sparse::LinearOperator multigrid = sparse::amg(plate.matrix(conductivity));
  const double set_up = stopwatch.lap();
  const sparse::Solution measured =
      sparse::cg(plate.matrix(conductivity), heat, {.rtol = rtol, .preconditioner = multigrid});
  std::cout << side * side << " unknowns: " << measured.iterations << " iterations to a residual of "
            << measured.residual << ", " << set_up << " s to set up and " << stopwatch.lap() << " s to solve\n";

  // The fit knows only the temperature. One preconditioner, that of the plain plate, serves all its guesses.
  const sparse::KrylovOptions options{.rtol = rtol, .preconditioner = sparse::amg(plate.matrix(1))};
  const Parameter log_guess(zeros({}, {dtype}));
  optim::Adam optimizer({log_guess}, {.lr = 0.2, .betas = {0.6, 0.9}});
  for (int step = 1; step <= steps; ++step) {
    optimizer.zero_grad();
    const Tensor temperature = sparse::cg(plate.matrix(exp(log_guess)), heat, options).x;
    const Tensor loss = sum(square(temperature - measured.x)) / sum(square(measured.x));
    loss.backward();
    optimizer.step();
    if (step % 10 == 0 || step == steps) {
      std::cout << "step " << step << ": loss " << loss.item<double>() << ", conductivity "
                << exp(log_guess).item<double>() << "\n";
    }
  }
} catch (const std::exception& error) {
  std::cerr << "poisson: " << error.what() << "\n";
  return 1;
}
