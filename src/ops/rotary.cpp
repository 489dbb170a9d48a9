
#include "autograd/tape.hpp"
#include "core/dtype.hpp"
#include "frit/ops.hpp"
#include "ops/formula_op.hpp"

namespace frit {
namespace {

using namespace ops;

// Each pair lies along an axis of size 2, so its partner is a reversed view. `sines` has the partner's sign.
Tensor turn(const Tensor& x, const Tensor& cosines, const Tensor& sines, bool interleaved) {
  static const FormulaOp op("rotary", kernel::Accepts::Floats, "x, partner, c, s", "x * c + partner * s");
  Shape pairs = x.shape();
  pairs.back() /= 2;
  pairs.insert(pairs.end() - (interleaved ? 0 : 1), 2);
  const Tensor paired = reshape(x.detach(), pairs);
  const Tensor partner =
      interleaved ? paired[{ellipsis, Slice{.step = -1}}] : paired[{ellipsis, Slice{.step = -1}, Slice{}}];
  const Tensor turned = reshape(op(paired, partner, cosines, sines).to(x.dtype()), x.shape());
  return autograd::differentiable("rotary", turned, {x}, {cosines, sines},
                                  [interleaved](const autograd::Backward& backward) {
                                    return turn(backward.grad, backward.saved[0], -backward.saved[1], interleaved);
                                  });
}

}  // namespace

Tensor rotary(const Tensor& x, const RotaryOptions& options) {
  require_floating("rotary", x);
  if (x.ndim() < 2 || x.size(-1) % 2 != 0)
    fail<ShapeError>("rotary: needs [..., length, size] with an even size, not shape ", x.shape());
  if (!(options.base > 0)) fail<ValueError>("rotary: the base ", options.base, " is not above 0");
  if (autograd::is_recorded({options.positions}))
    fail<AutogradError>("rotary: there is no gradient for the positions; detach them");
  const TensorOptions wide{.dtype = widened(x.dtype()), .device = x.device()};
  const Tensor positions = options.positions.defined() ? options.positions.detach() : arange(x.size(-2), wide);
  const Shape rows(x.shape().begin(), x.shape().end() - 1);
  Shape joint = rows;
  broadcast_into("rotary", joint, positions.shape());
  if (joint != rows)
    fail<ShapeError>("rotary: positions of shape ", positions.shape(), " do not fit shape ", x.shape());

  const Tensor frequencies = pow(options.base, arange(0, -x.size(-1), -2, wide) / x.size(-1));
  const Tensor angles =
      expand_dims(expand_dims(positions.to(frequencies.dtype()), -1) * frequencies, options.interleaved ? -1 : -2);
  const Tensor signs = reshape(arange(-1, 2, 2, wide), options.interleaved ? Shape{2} : Shape{2, 1});
  const Tensor cosines = cos(angles);
  return turn(x, cosines, sin(angles) * signs, options.interleaved);
}

}  // namespace frit
