#include "core/placement.hpp"
#include "ops/array/indexed.hpp"
#include "ops/recording/operation_with.hpp"
#include "ops/recording/tracer.hpp"

namespace frit {

using namespace ops;

namespace {

using GatherAttributes = tracing::GatherAttributes<plan::Bounds>;

constexpr Op take_op{.name = "take", .traced_as = TracedAs::Take};

}  // namespace

void ops::check_indices(std::string_view op, const Tensor& index, std::int64_t size) {
  const DType dtype = node_of(index, op)->dtype;
  if (!is_integer(dtype)) fail<DTypeError>(op, ": indices must be integers, not ", dtype);
  if (size == 0 && index.numel() > 0) fail<IndexError>(op, ": no index is in range for an empty axis");
}

Indices ops::reach_of(std::string_view op, const Shape& shape, std::int64_t axis, const Tensor& index) {
  check_indices(op, index, shape[axis]);
  bool fits = index.shape().size() == shape.size();
  Indices reached;
  for (std::int64_t i = 0; fits && i < index.ndim(); ++i) {
    fits = i == axis || index.size(i) <= shape[i];
    reached.emplace_back(i == axis ? Slice{} : Slice{0, index.size(i)});
  }
  if (!fits)
    fail<ShapeError>(op, ": indices of shape ", index.shape(), " do not fit within shape ", shape, " outside axis ",
                     axis);
  return reached;
}

Tensor ops::gather_exactly(const Tensor& x, std::int64_t axis, const Tensor& index, bool wraps) {
  return gather_within(x, axis, index, wraps ? plan::Bounds::Wrap : plan::Bounds::FromStart);
}

Tensor ops::gather_within(const Tensor& x, std::int64_t axis, const Tensor& index, plan::Bounds bounds) {
  const bool wraps = bounds == plan::Bounds::Wrap;
  static constexpr OperationWith<GatherAttributes> op{
      {.name = "gather", .complex = ComplexInputs::Componentwise, .traced_as = TracedAs::Gather},
      [](Builder& builder, const Call& call, const GatherAttributes& attributes) -> Values {
        return {builder.gather(call.inputs[0], attributes.axis, call.inputs[1], attributes.bounds)};
      }};
  const char* const label = Indexing::current();
  const Tensor result = Record(op, index.shape(), x.dtype(), {axis, bounds}).inputs({x, index}).label(label).submit();
  return autograd::differentiable(op.name, result, {x}, {index},
                                  [axis, wraps, label](const autograd::Backward& backward) {
                                    const Indexing named(label);
                                    const Tensor& g = backward.grad;
                                    Tensor& total = backward.scattered;
                                    if (!total.defined())
                                      total = zeros(backward.input_shape, beside(g, widened(g.dtype())));
                                    total = add_at(total.to(g.device()), axis, backward.saved[0], g, wraps);
                                    return Tensor();
                                  });
}

Tensor ops::checked_positions(const Tensor& index, std::int64_t size) {
  static constexpr Operation op{{"index"}, [](Builder& builder, const Call& call) -> Values {
                                  return {builder.checked(call.inputs[0], call.scalars[0])};
                                }};
  check_indices("index", index, size);
  const auto unchecked = [&] {  // An exported model leaves bad indices to its runtime.
    const Tensor wide = index.to(int64);
    return where(wide < 0, wide + size, wide);
  };
  return decomposed_in_traces(unchecked, [&] {
    return Record(op, index.shape(), int64).input(index).scalar(size).label(Indexing::current()).submit();
  });
}

Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& index) {
  const Indexing named("gather");
  axis = axis_of("gather", x, axis);
  const Tensor reached = x[reach_of("gather", x.shape(), axis, index)];
  // A trace keeps the slice, which may cut something off at another batch size.
  return decomposed_in_traces([&] { return gather_exactly(reached, axis, index); },
                              [&] { return gather_exactly(reached.shape() == x.shape() ? x : reached, axis, index); });
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, std::int64_t axis) {
  constexpr const char* op = "take_along_axis";
  const Indexing named(op);
  axis = axis_of(op, x, axis);
  if (rank_of(op, indices) != x.shape().size())
    fail<ShapeError>(op, ": indices of shape ", indices.shape(), " need as many axes as shape ", x.shape());
  Shape shape = indices.shape();
  broadcast_into(op, shape, with_size(x.shape(), axis, 1));
  const Tensor index = broadcast_to(indices, shape);
  check_indices(op, index, x.size(axis));
  return gather_exactly(broadcast_to(x, with_size(shape, axis, x.size(axis))), axis, index);
}

Tensor index_select(const Tensor& x, std::int64_t axis, const Tensor& index) {
  if (rank_of("index_select", index) > 1)
    fail<ShapeError>("index_select: needs a vector of indices, not shape ", index.shape(), "; use take");
  const Indexing named("index_select");
  return take(x, flatten(index), axis);
}

Tensor gather_nd(const Tensor& x, const Tensor& indices, std::int64_t batch_axes) {
  const bool fits = batch_axes >= 0 && batch_axes < std::ssize(node_of(indices, "gather_nd")->shape) &&
                    indices.size(-1) > 0 && batch_axes + indices.size(-1) <= x.ndim() &&
                    std::equal(x.shape().begin(), x.shape().begin() + batch_axes, indices.shape().begin());
  if (!fits)
    fail<ShapeError>("gather_nd: coordinates of shape ", indices.shape(), " do not fit shape ", x.shape(), " with ",
                     batch_axes, " batch axes");
  check_indices("gather_nd", indices, 1);
  const Indexing named("gather_nd");
  const Tensors coordinates = unstack(indices, -1);
  Indices items;
  for (std::int64_t axis = 0; axis < batch_axes; ++axis) items.emplace_back(positions_along(coordinates[0], axis));
  items.insert(items.end(), coordinates.begin(), coordinates.end());
  return x[items];
}

Tensor take(const Tensor& x, const Tensor& indices, std::int64_t axis) { return take_slices(x, indices, axis, true); }

Tensor ops::take_slices(const Tensor& x, const Tensor& indices, std::int64_t axis, bool wraps) {
  const Indexing named("take");
  const Shape& shape = node_of(x, "take")->shape;
  const std::size_t along = normalize_axis("take", axis, shape.size());
  const auto describe = [&] { return TracedCall({x, indices}, tracing::AlongAxis{static_cast<std::int64_t>(along)}); };
  return traced(take_op, describe, [&] {
    check_indices("take", indices, shape[along]);
    Shape flat = shape;
    flat[along] = indices.numel();
    const Tensor placed = follows_other_operands(indices.device(), indices.ndim()) ? indices.to(x.device()) : indices;
    const Tensor index = broadcast_to(reshape(placed, reduced_shape(flat, ~axis_bit(along))), flat);
    Shape result(shape.begin(), shape.begin() + along);
    result.append(indices.shape().begin(), indices.shape().end());
    result.append(shape.begin() + along + 1, shape.end());
    return reshape(gather_exactly(x, static_cast<std::int64_t>(along), index, wraps), result);
  });
}

Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options) {
  if (node_of(weight, "embedding")->shape.size() != 2)
    fail<ShapeError>("embedding: needs a weight [rows, size], not shape ", weight.shape());
  return traced(
      take_op, [&] { return TracedCall({weight, indices}, tracing::AlongAxis{0}); },
      [&] {
        const std::int64_t rows = weight.size(0);
        check_indices("embedding", indices, rows);
        const Indexing named("embedding");
        Tensor found = take_slices(weight, indices, 0, false);
        if (!options.padding_idx) return found;
        if (*options.padding_idx < -rows || *options.padding_idx >= rows)
          fail<IndexError>("embedding: padding_idx ", *options.padding_idx, " is out of range for ", rows, " rows");
        return where(expand_dims(indices.to(int64) == (*options.padding_idx + rows) % rows, -1), found.detach(), found);
      });
}

}  // namespace frit
