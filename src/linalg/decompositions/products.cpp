#include "linalg/decompositions/modes.hpp"

namespace frit::linalg {
namespace {

Shape followed_by(const Tensor& x, std::int64_t dropped, const Shape& sizes) {
  return factoring::extended(factoring::batch_of(x, dropped), sizes);
}

void require_parts(const Tensors& parts, std::size_t rank, std::string_view what) {
  if (parts.empty()) fail<ValueError>("reconstruct: there are no ", what);
  for (const Tensor& part : parts) {
    if (ops::rank_of("reconstruct", part) < rank)
      fail<ShapeError>("reconstruct: ", what, " need ", rank, " axes or more, not shape ", part.shape());
  }
}

}  // namespace

Tensor khatri_rao(const Tensor& a, const Tensor& b) {
  if (ops::rank_of("khatri_rao", a) < 2 || ops::rank_of("khatri_rao", b) < 2 || a.size(-1) != b.size(-1))
    fail<ShapeError>("khatri_rao: needs matrices with as many columns, not shapes ", a.shape(), " and ", b.shape());
  factoring::common_batch("khatri_rao", a, b);
  return flatten(expand_dims(a, -2) * expand_dims(b, -3), -3, -2);
}

Tensor mode_product(const Tensor& x, const Tensor& matrix, std::int64_t axis) {
  axis = ops::axis_of("mode_product", x, axis);
  const std::int64_t batch_axes = static_cast<std::int64_t>(ops::rank_of("mode_product", matrix)) - 2;
  if (batch_axes < 0 || batch_axes > axis || matrix.size(-1) != x.size(axis))
    fail<ShapeError>("mode_product: a matrix of shape ", matrix.shape(), " does not fit axis ", axis, " of shape ",
                     x.shape());
  Shape others;
  for (std::int64_t i = batch_axes; i < x.ndim(); ++i) {
    if (i != axis) others.push_back(x.size(i));
  }
  const std::int64_t modes = x.ndim() - batch_axes;
  if (axis == batch_axes) {
    const Tensor product = matmul(matrix, reshape(x, followed_by(x, modes, {x.size(axis), numel(others)})));
    return reshape(product, followed_by(product, 1, others));
  }
  const Tensor rows = reshape(moveaxis(x, axis, -1), followed_by(x, modes, {numel(others), x.size(axis)}));
  const Tensor product = matmul(rows, transpose(matrix));
  others.push_back(matrix.size(-2));
  return moveaxis(reshape(product, followed_by(product, 2, others)), -1, axis);
}

Tensor reconstruct(const Tucker& parts) {
  require_parts(parts.factors, 2, "factors");
  const std::int64_t modes = std::ssize(parts.factors);
  if (ops::rank_of("reconstruct", parts.core) < parts.factors.size())
    fail<ShapeError>("reconstruct: a core of shape ", parts.core.shape(), " does not fit ", modes, " factors");
  Tensor result = parts.core;
  for (std::int64_t mode = modes - 1; mode >= 0; --mode)
    result = mode_product(result, parts.factors[mode], mode - modes);
  return result;
}

// One product joins the two halves, so that nothing larger than the result is stored.
Tensor reconstruct(const Cp& parts) {
  require_parts(parts.factors, 2, "factors");
  require_parts({parts.weights}, 1, "weights");
  Tensor front = expand_dims(parts.weights, -2);
  Tensor back = ones({1, front.size(-1)}, ops::beside(front, front.dtype()));
  Shape sizes;
  for (const Tensor& factor : parts.factors) {
    if (factor.size(-1) != front.size(-1))
      fail<ShapeError>("reconstruct: a factor of shape ", factor.shape(), " does not fit ", front.size(-1), " weights");
    Tensor& half = 2 * sizes.size() < parts.factors.size() ? front : back;
    half = khatri_rao(half, factor);
    sizes.push_back(factor.size(-2));
  }
  const Tensor product = matmul(front, transpose(back));
  return reshape(product, followed_by(product, 2, sizes));
}

Tensor reconstruct(const TensorTrain& parts) {
  require_parts(parts.cores, 3, "cores");
  Tensor result;
  Shape sizes;
  for (const Tensor& core : parts.cores) {
    if (core.size(-3) != (result.defined() ? result.size(-1) : 1) ||
        (&core == &parts.cores.back() && core.size(-1) != 1))
      fail<ShapeError>("reconstruct: core ", sizes.size(), " has shape ", core.shape(),
                       ", but neighbours must share a rank, and those at the ends must be 1");
    const Tensor joined = result.defined() ? matmul(result, flatten(core, -2)) : flatten(core, -2);
    sizes.push_back(core.size(-2));
    result = reshape(joined, followed_by(joined, 2, {numel(sizes), core.size(-1)}));
  }
  return reshape(result, followed_by(result, 2, sizes));
}

}  // namespace frit::linalg
