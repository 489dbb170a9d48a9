#pragma once

#include <functional>

#include "frit/tensor.hpp"

// Derivatives of functions. They nest, and a result requires a gradient if something outside the call does.
namespace frit {

using TensorFunction = std::function<Tensor(const Tensors&)>;

struct ValueAndGradients {
  Tensor value;
  Tensors gradients;  ///< One for each input.
};

struct ValueAndTangent {
  Tensor value;
  Tensor tangent;
};

/// The function's value, and `cotangent` times its Jacobians. A value with one element needs no cotangent.
FRIT_API ValueAndGradients vjp(const TensorFunction& function, const Tensors& inputs, const Tensor& cotangent = {});

/// The function's value, and its derivative in the direction `tangents`, which is carried forward from the inputs.
FRIT_API ValueAndTangent jvp(const TensorFunction& function, const Tensors& inputs, const Tensors& tangents);

/// A scalar function's value, and its Hessian times `vectors`.
FRIT_API ValueAndGradients hvp(const TensorFunction& function, const Tensors& inputs, const Tensors& vectors);

/// For each input, the derivatives of a real value, in the value's shape followed by the input's.
FRIT_API Tensors jacobian(const TensorFunction& function, const Tensors& inputs);

struct GradcheckOptions {
  std::optional<double> eps = {};   ///< The step; by default 1e-6 in double precision, and 1e-2 in single.
  std::optional<double> atol = {};  ///< By default 1e-5 in double precision, and 1e-2 in single.
  double rtol = 1e-3;
  int order = 1;  ///< With 2, the gradients of the gradients are checked too.
};

/// Compares the gradients by all floating-point inputs with central differences. Raises `AutogradError` if they differ.
FRIT_API void gradcheck(const TensorFunction& function, const Tensors& inputs, const GradcheckOptions& options = {});

}  // namespace frit
