#include "ops/host.hpp"

#include "plan/evaluate.hpp"

namespace frit::ops {

HostView host_view(const Tensor& tensor) {
  const Tensor source = tensor.detach().to(Device());
  const graph::Layout layout = layout_of(*node_of(source));
  graph::Node* base = &node_of(source)->base();
  if (!base->is(graph::State::Ready)) plan::evaluate({&base, 1});
  const auto* const start = static_cast<const std::byte*>(base->buffer->block().handle);
  return {base->buffer, start + layout.offset * static_cast<std::int64_t>(item_size(base->dtype)), layout.strides};
}

Blank::Blank(const Shape& shape, DType dtype) {
  check_shape("a new tensor", shape);
  kernel::BufferRef buffer =
      kernel::backend(Device()).memory().allocate(numel(shape) * static_cast<std::int64_t>(item_size(dtype)));
  data = static_cast<std::byte*>(buffer->block().handle);
  tensor = wrap(graph::make_ready(shape, dtype, Device(), std::move(buffer)));
}

}  // namespace frit::ops
