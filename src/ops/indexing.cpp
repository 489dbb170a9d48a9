// Slices, and the writes that give a handle a new value.
#include <algorithm>

#include "autograd/tape.hpp"
#include "core/dtype.hpp"
#include "frit/ops.hpp"

namespace frit {
namespace {

using autograd::Backward;
using autograd::differentiable;
using graph::Layout;
using namespace ops;

void append_slice(Layout& result, const Slice& slice, std::int64_t size, std::int64_t stride) {
  if (slice.step == 0) fail<ValueError>("index: a slice's step cannot be 0");
  const std::int64_t step = std::clamp(slice.step, -size - 1, size + 1);
  const std::int64_t low = step > 0 ? 0 : -1;
  const auto bound = [&](std::optional<std::int64_t> given, bool at_top) {
    if (!given) return at_top ? size + low : low;
    return std::clamp(*given < 0 ? *given + size : *given, low, size + low);
  };
  const std::int64_t start = bound(slice.start, step < 0);
  const std::int64_t distance = (bound(slice.stop, step > 0) - start) * (step > 0 ? 1 : -1);
  const std::int64_t count = distance > 0 ? ceil_div(distance, std::abs(step)) : 0;
  result.shape.push_back(count);
  result.strides.push_back(count > 1 ? stride * step : stride);
  result.offset += count > 0 ? start * stride : 0;
  result.partial = result.partial || count != size || step < 0;
}

Layout indexed(const Layout& layout, const Indices& indices) {
  const auto count = [&]<class Kind>(Kind) {
    return static_cast<std::size_t>(
        std::ranges::count_if(indices, [](const Index& index) { return std::holds_alternative<Kind>(index.item()); }));
  };
  const std::size_t rank = layout.shape.size();
  const std::size_t named = count(std::int64_t{}) + count(Slice{});
  if (named > rank) fail<IndexError>("index: ", named, " indices are too many for shape ", layout.shape);
  if (count(ellipsis) > 1) fail<IndexError>("index: only one ellipsis is allowed");
  Layout result{.offset = layout.offset, .partial = layout.partial};
  std::size_t axis = 0;
  const auto keep_until = [&](std::size_t end) {
    for (; axis < end; ++axis) append_slice(result, {}, layout.shape[axis], layout.strides[axis]);
  };
  for (const Index& index : indices) {
    if (const auto* position = std::get_if<std::int64_t>(&index.item())) {
      const std::int64_t size = layout.shape[axis];
      if (*position < -size || *position >= size)
        fail<IndexError>("index: ", *position, " is out of range for axis ", axis, " of shape ", layout.shape);
      result.offset += (*position < 0 ? *position + size : *position) * layout.strides[axis++];
      result.partial = result.partial || size > 1;
    } else if (const auto* slice = std::get_if<Slice>(&index.item())) {
      append_slice(result, *slice, layout.shape[axis], layout.strides[axis]);
      ++axis;
    } else if (std::holds_alternative<NewAxis>(index.item())) {
      append_slice(result, {}, 1, 0);
    } else {
      keep_until(axis + rank - named);
    }
  }
  keep_until(rank);
  check_shape("index", result.shape);
  return result;
}

// The attributes are whether the offset is aligned, then the strides.
constexpr Operation set_op{{"set"}, [](const Operation&, Builder& builder, const Call& call) -> Values {
                             const Value target = builder.clone(call.inputs[0]);
                             builder.write(target, call.inputs[1],
                                           Strides(call.attributes.begin() + 1, call.attributes.end()),
                                           {.param = call.scalars[0].id, .param_aligned = call.attributes[0] != 0});
                             return {target};
                           }};

Tensor fitted(const Operand& value, const Shape& shape, const Tensor& target) {
  if (value.is_number()) return full(shape, value.number(), {.dtype = target.dtype(), .device = target.device()});
  Tensor source = value.tensor();
  if (node_of(source, "set")->device != target.device() && (source.ndim() > 0 || !source.device().is_cpu())) {
    fail<DeviceError>("set: cannot write a tensor on ", source.device(), " to one on ", target.device(),
                      "; move it with to(device)");
  }
  source = source.to(target.dtype()).to(target.device());
  while (source.shape().size() > shape.size() && source.size(0) == 1) source = squeeze(source, 0);
  return broadcast_to(source, shape);
}

Tensor with_region(const Tensor& x, const Indices& indices, const Operand& value) {
  const Layout region = indexed(Layout::dense(node_of(x, "set")->shape), indices);
  const Tensor source = fitted(value, region.shape, x);
  if (!region.partial) return reshape(source, x.shape());
  const Tensor result = Record(set_op, x.shape(), x.dtype())
                            .inputs({x, source})
                            .scalar(region.offset)
                            .attribute(region.offset % kernel::Offset::alignment == 0 ? 1 : 0)
                            .attributes(region.strides)
                            .submit();
  return differentiable("set", result, {x, source}, {}, [indices](const Backward& backward) {
    return backward.input == 0 ? with_region(backward.grad, indices, 0) : backward.grad[indices];
  });
}

Tensor& update(std::string_view op, Tensor& target, const Tensor& result) {
  if (result.shape() != target.shape())
    fail<ShapeError>(op, ": a result of shape ", result.shape(), " does not fit the target's ", target.shape());
  if (result.device() != target.device())
    fail<DeviceError>(op, ": a result on ", result.device(), " does not fit a target on ", target.device());
  if (kind_rank(result.dtype()) > kind_rank(target.dtype())) {
    fail<DTypeError>(op, ": a ", result.dtype(), " result does not fit a ", target.dtype(),
                     " target; assign it to a new tensor");
  }
  autograd::overwrite(op, target, result.to(target.dtype()));
  return target;
}

}  // namespace

Tensor Tensor::operator[](const Indices& indices) const {
  Tensor view = wrap(make_view(node_, indexed(layout_of(*node_of(*this, "index")), indices)));
  if (!autograd::is_recorded({*this})) return view;
  return differentiable("index", std::move(view), {*this}, {}, [indices](const Backward& backward) {
    return with_region(zeros(backward.input_shape, {.dtype = backward.grad.dtype(), .device = backward.grad.device()}),
                       indices, backward.grad);
  });
}

Tensor& Tensor::set(const Indices& indices, const Operand& value) & {
  Tensor result = with_region(*this, indices, value);
  // A leaf that is written whole must not make this handle a second name for it.
  if (result.requires_grad() && result.is_leaf())
    result = differentiable("set", result.detach(), {result}, {}, autograd::pass_through);
  return update("set", *this, result);
}

Tensor& Tensor::operator+=(const Operand& other) & { return update("+=", *this, *this + other); }
Tensor& Tensor::operator-=(const Operand& other) & { return update("-=", *this, *this - other); }
Tensor& Tensor::operator*=(const Operand& other) & { return update("*=", *this, *this * other); }
Tensor& Tensor::operator/=(const Operand& other) & { return update("/=", *this, *this / other); }

}  // namespace frit
