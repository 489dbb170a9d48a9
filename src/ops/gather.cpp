#include "autograd/tape.hpp"
#include "core/dtype.hpp"
#include "frit/ops.hpp"

namespace frit {
namespace {

using namespace ops;

constexpr Operation gather_op{{"gather"}, [](const Operation&, Builder& builder, const Call& call) -> Values {
                                return {builder.gather(call.inputs[0], call.attributes[0], call.inputs[1])};
                              }};

constexpr Operation gather_gradient{
    {"gather gradient"}, [](const Operation&, Builder& builder, const Call& call) -> Values {
      const Value sums = builder.clone(builder.full(call.shape, 0, widened(call.dtype)));
      builder.scatter_add(sums, call.attributes[0], call.inputs[0], call.inputs[1]);
      return {sums};
    }};

void check_indices(std::string_view op, const Tensor& index, std::int64_t size) {
  const DType dtype = node_of(index, op)->dtype;
  if (kind_rank(dtype) != kind_rank(int64)) fail<DTypeError>(op, ": indices must be integers, not ", dtype);
  if (size == 0 && index.numel() > 0) fail<IndexError>(op, ": no index is in range for an empty axis");
}

// `index` has the shape of `x` on all other axes.
Tensor gather_exactly(const Tensor& x, std::int64_t axis, const Tensor& index) {
  const Tensor result = Record(gather_op, index.shape(), x.dtype()).inputs({x, index}).attribute(axis).submit();
  return autograd::differentiable("gather", result, {x}, {index}, [axis](const autograd::Backward& backward) {
    return Record(gather_gradient, backward.input_shape, backward.grad.dtype())
        .inputs({backward.saved[0], backward.grad})
        .attribute(axis)
        .submit();
  });
}

}  // namespace

Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& index) {
  const Shape& shape = node_of(x, "gather")->shape;
  const std::size_t along = normalize_axis("gather", axis, shape.size());
  check_indices("gather", index, shape[along]);
  bool fits = index.shape().size() == shape.size();
  Indices reached;
  for (std::size_t i = 0; fits && i < shape.size(); ++i) {
    fits = i == along || index.shape()[i] <= shape[i];
    reached.emplace_back(i == along ? Slice{} : Slice{0, index.shape()[i]});
  }
  if (!fits)
    fail<ShapeError>("gather: indices of shape ", index.shape(), " do not fit within shape ", shape, " outside axis ",
                     along);
  return gather_exactly(x[reached], static_cast<std::int64_t>(along), index);
}

Tensor take(const Tensor& x, const Tensor& indices, std::int64_t axis) {
  const Shape& shape = node_of(x, "take")->shape;
  const std::size_t along = normalize_axis("take", axis, shape.size());
  check_indices("take", indices, shape[along]);
  Shape flat = shape;
  flat[along] = indices.numel();
  const Tensor placed = indices.ndim() == 0 && indices.device().is_cpu() ? indices.to(x.device()) : indices;
  const Tensor index = broadcast_to(reshape(placed, reduced_shape(flat, ~axis_bit(along))), flat);
  Shape result(shape.begin(), shape.begin() + along);
  result.append(indices.shape().begin(), indices.shape().end());
  result.append(shape.begin() + along + 1, shape.end());
  return reshape(gather_exactly(x, static_cast<std::int64_t>(along), index), result);
}

Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options) {
  if (node_of(weight, "embedding")->shape.size() != 2)
    fail<ShapeError>("embedding: needs a weight [rows, size], not shape ", weight.shape());
  const std::int64_t rows = weight.size(0);
  check_indices("embedding", indices, rows);
  // `take` would count a negative index from the end.
  const Tensor wide = indices.to(int64);
  Tensor found = take(weight, where(wide < 0, rows, wide));
  if (!options.padding_idx) return found;
  if (*options.padding_idx < -rows || *options.padding_idx >= rows)
    fail<IndexError>("embedding: padding_idx ", *options.padding_idx, " is out of range for ", rows, " rows");
  return where(expand_dims(wide == (*options.padding_idx + rows) % rows, -1), found.detach(), found);
}

}  // namespace frit
