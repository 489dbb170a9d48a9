#include "frit/nn/activation.hpp"

#include "ops/recording/axes.hpp"

namespace frit::nn {

PReLU::PReLU(std::int64_t num_parameters, const PReLUOptions& options) {
  check_shape("PReLU", {num_parameters});
  weight = Parameter(full({num_parameters}, options.init, {options.dtype, options.device}));
}

Tensor Unflatten::forward(const Tensor& x) const {
  const std::int64_t axis = ops::axis_of("Unflatten", x, dim);
  Shape sizes = unflattened_size;
  std::int64_t* const unknown = std::ranges::find(sizes, -1);
  if (unknown != sizes.end()) *unknown = 1;
  check_shape("Unflatten", sizes);
  if (unknown != sizes.end() && numel(sizes) > 0) *unknown = x.size(axis) / numel(sizes);
  if (sizes.empty() || numel(sizes) != x.size(axis))
    fail<ShapeError>("Unflatten: sizes ", unflattened_size, " do not make up axis ", dim, " of shape ", x.shape());
  Shape shape(x.shape().begin(), x.shape().begin() + axis);
  shape.append(sizes.begin(), sizes.end());
  shape.append(x.shape().begin() + axis + 1, x.shape().end());
  return reshape(x, shape);
}

Dropout2d::Dropout2d(double probability) : p(probability) {
  if (!(p >= 0) || p > 1) fail<ValueError>("Dropout2d: the probability ", p, " is not between 0 and 1");
}

}  // namespace frit::nn
