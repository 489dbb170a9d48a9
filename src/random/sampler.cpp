#include "random/sampler.hpp"

#include <cmath>
#include <limits>

#include "core/placement.hpp"
#include "frit/random.hpp"
#include "ops/recording/formula_op.hpp"

namespace frit::random {
namespace {

using namespace ops;

constexpr double inf = std::numeric_limits<double>::infinity();

// For a number or a tensor.
template <class T>
auto lies_in(Domain domain, const T& x) {
  using std::floor;
  switch (domain) {
    case Domain::NotNegative: return (x >= 0) & (x < inf);
    case Domain::Positive: return (x > 0) & (x < inf);
    case Domain::Probability: return (x >= 0) & (x <= 1);
    case Domain::Count: return (x >= 0) & (x < inf) & (floor(x) == x);
    default: return (x > -inf) & (x < inf);
  }
}

std::string_view describe(Domain domain) {
  constexpr std::array<std::string_view, 5> words{"finite", "finite and 0 or more", "finite and above 0",
                                                  "between 0 and 1", "a count"};
  return words[static_cast<std::size_t>(domain)];
}

}  // namespace

Sampler::Sampler(std::string_view op, std::initializer_list<Parameter> parameters, const Options& options, bool counts)
    : op_(op), generator_(options.generator), dtype_(bool_), counts_(counts) {
  std::optional<Device> device = options.device;
  for (const auto& [name, value, domain] : parameters) {
    if (value.is_number()) {
      const auto number = value.number().as<double>();
      if (!lies_in(domain, number) || value.number().imag() != 0)
        fail<ValueError>(op, ": ", name, " is ", number, ", not ", describe(domain));
      continue;
    }
    require_real(op, value.tensor());
    broadcast_into(op, shape_, value.tensor().shape());
    if (is_floating(value.tensor().dtype())) dtype_ = result_type(dtype_, value.tensor().dtype());
    if (!options.device) device = leading_device(device.value_or(Device()), value.tensor().device());
  }
  if (options.shape) {
    check_shape(op, *options.shape);
    if (broadcast_shapes({shape_, *options.shape}) != *options.shape)
      fail<ShapeError>(op, ": parameters of shape ", shape_, " do not broadcast to ", *options.shape);
    shape_ = *options.shape;
  }
  dtype_ = options.dtype.value_or(counts ? int64 : inexact(dtype_));
  if (!counts && !is_floating(dtype_)) fail<DTypeError>(op, ": makes floating-point numbers, not ", dtype_);
  wide_.device = device = device.value_or(default_device());
  wide_.dtype = dtype_ == float64 || (counts && supports(*device, float64)) ? float64 : float32;
  check_placement(op, *device, dtype_);
  for (const auto& [name, value, domain] : parameters) {
    numbers_.push_back(value.is_number() ? std::optional(value.number().as<double>()) : std::nullopt);
    if (value.is_number()) {
      parameters_.push_back(full({}, value.number().as<double>(), wide_));
      continue;
    }
    const Tensor given = counts ? value.tensor().detach() : value.tensor();
    const DType wide = wide_.dtype.value_or(float32);
    parameters_.push_back(wide == float64 ? given.to(*device).to(wide) : given.to(wide).to(*device));
    const Tensor valid = lies_in(domain, parameters_.back().detach());
    valid_ = valid_.defined() ? valid_ & valid : valid;
  }
}

bool Sampler::may_lie_in(std::size_t i, double low, double high) const {
  const std::optional<double>& number = numbers_[i];
  return !number || (*number >= low && *number < high);
}

Shape Sampler::shape_with(std::optional<std::int64_t> attempts) const {
  Shape shape = shape_;
  if (attempts) shape.push_back(*attempts);
  return shape;
}

Tensor Sampler::uniform(std::optional<std::int64_t> attempts) const { return rand(shape_with(attempts), wide_); }
Tensor Sampler::normal(std::optional<std::int64_t> attempts) const { return randn(shape_with(attempts), wide_); }

// Marsaglia and Tsang's method, which accepts at least 95 in 100 attempts. A concentration below 1 is raised by 1.
Tensor Sampler::log_gamma(const Tensor& concentration) const {
  static const FormulaOp accepts(
      "gamma", kernel::Accepts::Floats, "x, u, d",
      "t = x / sqrt(9 * d); log1p(-u) < 0.5 * x * x + d * (3 * log1p(t) - t * (3 + t * (3 + t)))");
  constexpr std::int64_t attempts = 8;
  if (autograd::is_recorded({concentration}))
    fail<AutogradError>(op_, ": there is no gradient for a concentration or degrees of freedom; detach them");
  const Tensor d = where(concentration < 1, concentration + 1, concentration) - 1.0 / 3;
  const Tensor x = normal(attempts);
  const Tensor accepted = accepts(x, uniform(attempts), expand_dims(d, -1));
  const Tensor raised = log(d) + 3 * log1p(first_accepted(x, accepted, 0) / sqrt(9 * d));
  return raised + where(concentration < 1, log1p(-uniform()) / concentration, 0);
}

Tensor Sampler::finish(const Tensor& draws) const {
  if (!valid_.defined()) return draws.to(dtype_);
  if (counts_) return where(valid_, draws, dtype_ == bool_ ? 0 : -1).to(dtype_);
  return where(valid_, draws, std::numeric_limits<double>::quiet_NaN()).to(dtype_);
}

Tensor first_accepted(const Tensor& candidates, const Tensor& accepted, const Operand& fallback) {
  const Tensor turns = positions_along(accepted, -1, int32);
  const Tensor first = min(where(accepted, turns, INT32_MAX), -1, {true});
  return where(squeeze(first, -1) == INT32_MAX, fallback, sum(where(turns == first, candidates, 0), -1));
}

}  // namespace frit::random
