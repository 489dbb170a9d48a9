#include "autograd/tape.hpp"
#include "frit/ops/manipulation.hpp"
#include "ops/recording/operation_with.hpp"
#include "tracing/attributes.hpp"

namespace frit {
namespace {

using namespace ops;

constexpr OperationWith<tracing::AlongAxis> concat_op{
    {.name = "concat", .complex = ComplexInputs::Componentwise, .traced_as = TracedAs::Concat},
    [](Builder& builder, const Call& call, const tracing::AlongAxis& attributes) -> Values {
      const Value result = builder.allocate_for(call.inputs, call.shape, call.dtype);
      const std::int64_t axis = attributes.axis;
      std::int64_t start = 0;
      for (const Value& piece : call.inputs) {
        builder.write(result, piece, result.strides, {.constant = start * result.strides[axis]});
        start += piece.shape[axis];
      }
      return {result};
    }};

const Shape& first_shape(std::string_view op, const std::vector<Tensor>& tensors) {
  if (tensors.empty()) fail<ValueError>(op, ": needs at least one tensor");
  return node_of(tensors[0], op)->shape;
}

}  // namespace

Tensor concat(const std::vector<Tensor>& tensors, std::int64_t axis) {
  Shape shape = first_shape("concat", tensors);
  const std::size_t along = normalize_axis("concat", axis, shape.size());
  const Shape across = reduced_shape(shape, axis_bit(along));
  DType dtype = bool_;
  std::vector<std::int64_t> starts{0};
  SmallVector<autograd::TapeRef, 2> edges;
  bool needs_gradient = false;
  for (const Tensor& tensor : tensors) {
    if (reduced_shape(node_of(tensor, "concat")->shape, axis_bit(along)) != across) {
      fail<ShapeError>("concat: shapes ", shape, " and ", tensor.shape(), " may differ only along axis ", along);
    }
    dtype = result_type(dtype, tensor.dtype());
    if (tensor.shape()[along] > INT64_MAX - starts.back())
      fail<ShapeError>("concat: the sizes add up to more than a tensor can hold");
    starts.push_back(starts.back() + tensor.shape()[along]);
    edges.push_back(autograd::tape_of(tensor));
    needs_gradient = needs_gradient || autograd::is_recorded({tensor});
  }
  shape[along] = starts.back();
  check_shape("concat", shape);
  Record record(concat_op, shape, dtype, {static_cast<std::int64_t>(along)});
  for (const Tensor& tensor : tensors) record.input(is_complex(dtype) ? tensor.detach().to(dtype) : tensor);
  Tensor result = record.submit();
  if (!needs_gradient) return result;
  autograd::attach(result, "concat", std::move(edges), {},
                   [along, starts = std::move(starts)](const autograd::Backward& backward) {
                     Indices piece;
                     piece.resize(along, Slice{});
                     piece.emplace_back(Slice{starts[backward.input], starts[backward.input + 1]});
                     return backward.grad[piece];
                   });
  return result;
}

Tensor stack(const std::vector<Tensor>& tensors, std::int64_t axis) {
  const Shape& shape = first_shape("stack", tensors);
  normalize_axis("stack", axis, shape.size() + 1);
  std::vector<Tensor> pieces;
  for (const Tensor& tensor : tensors) {
    if (node_of(tensor, "stack")->shape != shape)
      fail<ShapeError>("stack: shapes ", shape, " and ", tensor.shape(), " differ");
    pieces.push_back(expand_dims(tensor, axis));
  }
  return concat(pieces, axis);
}

}  // namespace frit
