#include "frit/nn/init.hpp"

#include <cmath>

#include "core/shape.hpp"
#include "core/text.hpp"
#include "frit/ops/creation.hpp"
#include "frit/random.hpp"

namespace frit::nn::init {
namespace {

TensorOptions like(const Parameter& parameter) { return {parameter.dtype(), parameter.device()}; }

// The inputs of one output if `axis` is 1, the outputs of one input if it is 0.
double fan(const Parameter& parameter, std::size_t axis) {
  const Shape shape = parameter.shape();
  if (shape.size() < 2)
    fail<ShapeError>("init: a parameter of shape ", shape, " has no fan in; it needs two dimensions");
  return static_cast<double>(std::max<std::int64_t>(extent(shape, ~axis_bit(1 - axis)), 1));
}

}  // namespace

void constant(const Parameter& parameter, double value) { parameter.assign(full_like(parameter, value)); }

void uniform(const Parameter& parameter, double low, double high) {
  parameter.assign(frit::uniform(parameter.shape(), low, high, like(parameter)));
}

void normal(const Parameter& parameter, double mean, double deviation) {
  parameter.assign(frit::normal(parameter.shape(), mean, deviation, like(parameter)));
}

void kaiming_uniform(const Parameter& parameter, double negative_slope) {
  const double bound = std::sqrt(6 / ((1 + negative_slope * negative_slope) * fan(parameter, 1)));
  uniform(parameter, -bound, bound);
}

void xavier_uniform(const Parameter& parameter, double gain) {
  const double bound = gain * std::sqrt(6 / (fan(parameter, 0) + fan(parameter, 1)));
  uniform(parameter, -bound, bound);
}

}  // namespace frit::nn::init
