#include <algorithm>
#include <cmath>

#include "frit/transforms.hpp"
#include "ops/recording/axes.hpp"

namespace frit {
namespace {

Tensor as_reals(const Tensor& x) { return is_complex(x.dtype()) ? stack({real(x), imag(x)}, -1) : x; }

void compare(const TensorFunction& function, const Tensors& inputs, const GradcheckOptions& options,
             std::string_view what) {
  const NoGrad guard;
  const Tensors derived = jacobian(function, inputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!derived[i].defined()) continue;
    const Tensor& x = inputs[i];
    const double eps = options.eps.value_or(x.dtype() == float64 ? 1e-6 : 1e-2);
    const double atol = options.atol.value_or(x.dtype() == float64 ? 1e-5 : 1e-2);
    const std::vector<double> claimed = derived[i].to_vector<double>();
    for (std::int64_t column = 0; column < x.numel(); ++column) {
      const auto value_at = [&](double step) {
        Tensors moved = inputs;
        moved[i] = where(reshape(arange(x.numel(), ops::beside(x)) == column, x.shape()), x + step, x);
        return function(moved).to_vector<double>();
      };
      const std::vector<double> above = value_at(eps);
      const std::vector<double> below = value_at(-eps);
      for (std::size_t row = 0; row < above.size(); ++row) {
        const double measured = (above[row] - below[row]) / (2 * eps);
        const double given = claimed[row * x.numel() + column];
        if (std::abs(given - measured) <= atol + options.rtol * std::abs(measured)) continue;
        fail<AutogradError>("gradcheck: the derivative of element ", row, " of ", what, " by element ", column,
                            " of input ", i, " is ", given, ", but differences give ", measured);
      }
    }
  }
}

}  // namespace

void gradcheck(const TensorFunction& function, const Tensors& inputs, const GradcheckOptions& options) {
  if (options.order != 1 && options.order != 2)
    fail<ValueError>("gradcheck: the order is ", options.order, ", not 1 or 2");
  Tensors reals;
  for (const Tensor& input : inputs) {
    const DType dtype = ops::node_of(input, "gradcheck")->dtype;
    if (is_floating(dtype) && dtype != widened(dtype))
      fail<DTypeError>("gradcheck: ", dtype, " is too coarse for differences; use float64");
    reals.push_back(as_reals(input.detach()));
  }
  if (std::ranges::none_of(reals, [](const Tensor& x) { return is_floating(x.dtype()); }))
    fail<DTypeError>("gradcheck: no input is floating-point");
  const TensorFunction on_reals = [&](Tensors parts) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (is_complex(inputs[i].dtype())) parts[i] = make_complex(parts[i][{ellipsis, 0}], parts[i][{ellipsis, 1}]);
    }
    return as_reals(function(parts));
  };
  compare(on_reals, reals, options, "the value");
  if (options.order == 1) return;
  const Tensor value = on_reals(reals);
  reals.push_back(reshape(cos(arange(value.numel(), ops::beside(value, value.dtype())) * 2.4), value.shape()));
  const TensorFunction gradients = [&](const Tensors& all) {
    Tensors flat;
    for (const Tensor& gradient : vjp(on_reals, {all.begin(), all.end() - 1}, all.back()).gradients) {
      if (gradient.defined()) flat.push_back(flatten(gradient));
    }
    return concat(flat);
  };
  compare(gradients, reals, options, "the gradients");
}

}  // namespace frit
