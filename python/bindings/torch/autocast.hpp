#pragma once

#include "tensors.hpp"

namespace frit::aten {

// Under autocast, linear layers and convolutions convert their own operands. As calls of their own, the conversions and
// their gradients would be a third of all calls in a step.

// The operand in `dtype` if autocast would convert it, and otherwise as it is. Undefined for None.
Tensor operand_in(const Handle& operand, DType dtype);
// The same for the forward pass.
Tensor narrowed(const Handle& operand);
// The gradient in the dtype of its operand. Undefined stays.
Tensor gradient_for(const Handle& operand, const Tensor& gradient);
// Whether two factors fit each other. A second derivative meets an operand that autocast has not converted.
bool are_factors(DType a, DType b);

void bind_autocast(nb::module_& m);

}  // namespace frit::aten
