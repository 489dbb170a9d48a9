#include "special/hypergeometric.hpp"

#include "core/placement.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/manipulation.hpp"
#include "frit/settings.hpp"
#include "frit/special.hpp"
#include "ops/recording/routine.hpp"
#include "ops/runtime/host.hpp"
#include "special/function.hpp"

namespace frit::special {
namespace {

using Point = std::array<double, 4>;

// How many terms these take depends on the operands without bound, so they are no formulas.
Tensor on_cpu(std::string_view op, const Tensors& operands, double (*function)(const Point&)) {
  Shape shape;
  Device device;
  for (const Tensor& operand : operands) {
    broadcast_into(op, shape, operand.shape());
    device = leading_device(device, operand.device());
  }
  for (const Tensor& operand : operands) {
    if (operand.device() != device && !follows_other_operands(operand.device(), operand.ndim()))
      fail<DeviceError>(op, ": tensors are on ", device, " and ", operand.device(), "; move one with to(device)");
  }
  ops::count_cpu_fallback(op, device);
  std::vector<std::vector<double>> columns;
  for (const Tensor& operand : operands)
    columns.push_back(broadcast_to(operand.to(Device()), shape).to_vector<double>());
  const ops::Blank result(shape, float64);
  auto* const values = reinterpret_cast<double*>(result.data);
  const std::int64_t count = numel(shape);
#pragma omp parallel for schedule(dynamic, 64) num_threads(num_threads()) if (count > 64)
  for (std::int64_t i = 0; i < count; ++i) {
    Point point{};
    for (std::size_t k = 0; k < columns.size(); ++k) point[k] = columns[k][i];
    values[i] = function(point);
  }
  return result.tensor.to(operands[0].dtype()).to(device);
}

// Then the slope is the first coefficient, even if the function with raised parameters has a pole.
Tensor is_constant_or_line(const Tensor& upper) { return (upper == 0) | (upper == -1); }

[[noreturn]] void refuse_parameters(std::string_view op) {
  fail<AutogradError>(op, ": there is a gradient by x, but none by the parameters; detach them");
}

}  // namespace

Tensor hyp1f1(const Operand& a, const Operand& b, const Operand& x) {
  constexpr std::string_view op = "hyp1f1";
  const Arguments arguments(op, {a, b, x});
  const auto compute = [&] {
    return on_cpu(op, arguments.wide, [](const Point& p) { return kummer(p[0], p[1], p[2]); });
  };
  const auto slope = [op](std::size_t input, const Tensors& p) {
    if (input != 2) refuse_parameters(op);
    const Tensor is_line = is_constant_or_line(p[0]);
    return p[0] / p[1] * hyp1f1(where(is_line, 0, p[0] + 1), where(is_line, 1, p[1] + 1), p[2]);
  };
  return with_slopes(op, arguments.wide, compute, slope).to(arguments.dtype);
}

Tensor hyp2f1(const Operand& a, const Operand& b, const Operand& c, const Operand& x) {
  constexpr std::string_view op = "hyp2f1";
  const Arguments arguments(op, {a, b, c, x});
  const auto compute = [&] {
    return on_cpu(op, arguments.wide, [](const Point& p) { return gauss(p[0], p[1], p[2], p[3]); });
  };
  const auto slope = [op](std::size_t input, const Tensors& p) {
    if (input != 3) refuse_parameters(op);
    const Tensor is_line = is_constant_or_line(p[0]) | is_constant_or_line(p[1]);
    return p[0] * p[1] / p[2] * hyp2f1(where(is_line, 0, p[0] + 1), p[1] + 1, where(is_line, 1, p[2] + 1), p[3]);
  };
  return with_slopes(op, arguments.wide, compute, slope).to(arguments.dtype);
}

}  // namespace frit::special
