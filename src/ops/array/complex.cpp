// Complex tensors are joined from real ones and taken apart again, so their gradients need no rules of their own.
#include "ops/recording/axes.hpp"

namespace frit {
namespace {

using namespace ops;

constexpr Operation join_op{{"complex", ComplexInputs::Converts}, [](Builder&, const Call& call) -> Values {
                              return {broadcast(call.inputs[0], call.shape), broadcast(call.inputs[1], call.shape)};
                            }};

Tensor part(const Tensor& x, std::int64_t number) {
  const Tensor picked = Record::part_of(x, number).submit();
  return autograd::differentiable(
      number == 0 ? "real" : "imag", picked, {x}, {}, [number](const autograd::Backward& backward) {
        const Tensor zero = zeros_like(backward.grad);
        return number == 0 ? make_complex(backward.grad, zero) : make_complex(zero, backward.grad);
      });
}

}  // namespace

Tensor make_complex(const Tensor& real, const Tensor& imag) {
  require_real(join_op.name, real);
  require_real(join_op.name, imag);
  Shape shape = real.shape();
  broadcast_into(join_op.name, shape, imag.shape());
  const DType dtype = real.dtype() == float64 || imag.dtype() == float64 ? complex128 : complex64;
  return autograd::differentiable(join_op.name, Record(join_op, shape, dtype).inputs({real, imag}).submit(),
                                  {real, imag}, {}, [](const autograd::Backward& backward) {
                                    return part(backward.grad, static_cast<std::int64_t>(backward.input));
                                  });
}

Tensor real(const Tensor& x) { return is_complex(node_of(x, "real")->dtype) ? part(x, 0) : x; }
Tensor imag(const Tensor& x) { return is_complex(node_of(x, "imag")->dtype) ? part(x, 1) : zeros_like(x); }
Tensor conj(const Tensor& x) { return is_complex(node_of(x, "conj")->dtype) ? make_complex(real(x), -imag(x)) : x; }
Tensor angle(const Tensor& x) { return atan2(imag(x), real(x)); }

}  // namespace frit
