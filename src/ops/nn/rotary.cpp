#include "autograd/tape.hpp"
#include "core/dtype.hpp"
#include "frit/ops.hpp"
#include "ops/recording/formula_op.hpp"

namespace frit {
namespace {

using namespace ops;

// Each pair lies along an axis of size 2, so its partner is a reversed view. `sines` has the partner's sign.
Tensor turn(const Tensor& x, const Tensor& cosines, const Tensor& sines, bool interleaved) {
  static const FormulaOp op("rotary", kernel::Accepts::Floats, "x, partner, c, s", "x * c + partner * s");
  Shape pairs = x.shape();
  pairs.back() /= 2;
  pairs.insert(pairs.end() - (interleaved ? 0 : 1), 2);
  const bool learns_angles = autograd::is_recorded({cosines, sines});
  const Tensor paired = reshape(learns_angles ? x : x.detach(), pairs);
  const Tensor partner =
      interleaved ? paired[{ellipsis, Slice{.step = -1}}] : paired[{ellipsis, Slice{.step = -1}, Slice{}}];
  Tensor turned = reshape(op(paired, partner, cosines, sines).to(x.dtype()), x.shape());
  if (learns_angles) return turned;
  // Turning back is one kernel; the formula's own gradient would be two, and a sum.
  return autograd::differentiable("rotary", turned, {x}, {cosines, sines},
                                  [interleaved](const autograd::Backward& backward) {
                                    return turn(backward.grad, backward.saved[0], -backward.saved[1], interleaved);
                                  });
}

Tensor frequencies_for(const Tensor& x, const RotaryOptions& options) {
  const bool are_given = options.frequencies.defined();
  const std::int64_t width = options.width.value_or(are_given ? 2 * options.frequencies.numel() : x.size(-1));
  if (width < 0 || width > x.size(-1) || width % 2 != 0)
    fail<ShapeError>("rotary: needs an even size to turn, within that of shape ", x.shape(), ", not ", width);
  const DType wide = widened(x.dtype());
  if (!are_given) return pow(options.base, arange(0, -width, -2, {wide, x.device()}) / width);
  if (options.frequencies.shape() != Shape{width / 2})
    fail<ShapeError>("rotary: needs ", width / 2, " frequencies in a vector, not shape ", options.frequencies.shape());
  return options.frequencies.to(wide);
}

}  // namespace

detail::Rotation::Rotation(const Tensor& cosines, const Tensor& sines, bool interleaved)
    : cosines_(expand_dims(cosines, interleaved ? -1 : -2)), width_(2 * cosines.size(-1)), interleaved_(interleaved) {
  const Tensor signs = arange(-1, 2, 2, {sines.dtype(), sines.device()});
  signed_sines_ = expand_dims(sines, interleaved ? -1 : -2) * (interleaved ? signs : reshape(signs, {2, 1}));
}

Tensor detail::Rotation::operator()(const Tensor& x) const {
  if (width_ == x.size(-1)) return turn(x, cosines_, signed_sines_, interleaved_);
  const Tensors parts = split_at(x, {width_}, -1);
  return concat({turn(parts[0], cosines_, signed_sines_, interleaved_), parts[1]}, -1);
}

Tensor rotary(const Tensor& x, const RotaryOptions& options) {
  require_floating("rotary", x);
  if (x.ndim() < 2) fail<ShapeError>("rotary: needs [..., length, size], not shape ", x.shape());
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

  const Tensor frequencies = frequencies_for(x, options);
  const Tensor angles = expand_dims(positions.to(frequencies.dtype()), -1) * frequencies;
  const Tensor cosines = cos(angles);
  return detail::Rotation(cosines, sin(angles), options.interleaved)(x);
}

}  // namespace frit
