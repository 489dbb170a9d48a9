#include "ops/runtime/host.hpp"

#include "autograd/capture.hpp"
#include "autograd/rerun.hpp"
#include "graph/outcome.hpp"
#include "ops/runtime/host_values.hpp"
#include "plan/evaluate.hpp"

namespace frit::ops {

graph::NodeRef computed_base(const Tensor& tensor, Flush flush) {
  graph::Node* base = &node_of(tensor)->base();
  autograd::note_read(*base);
  if (autograd::Capture::varies(*base)) {
    autograd::Capture::refuse(text("reads a tensor of shape ", tensor.shape(),
                                   " that differs from call to call, as item, printing, nonzero, a mask, a move to "
                                   "another device and a CPU fallback do"));
  }
  if (!base->is(graph::State::Ready)) {
    // Such as `mask.any()` in a loop, which should not cut the loop's work into many plans.
    const bool goes_alone = flush == Flush::Ancestors || is_nearly_computed(*base);
    if (!goes_alone || !plan::evaluate_ancestors(*base)) plan::evaluate({&base, 1});
  }
  return graph::NodeRef::share(base);
}

HostView host_view(const Tensor& tensor) {
  const Tensor source = tensor.detach().to(Device());
  const graph::Layout layout = layout_of(*node_of(source));
  const graph::NodeRef base = computed_base(source);
  raise_if_failed(*base);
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
