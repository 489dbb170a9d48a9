#include "graph/node.hpp"

namespace frit::graph {

Layout layout_of(const Node& node) {
  if (!node.is(State::View)) return Layout::dense(node.shape);
  const bool partial = !node.scalars.empty();
  return {.shape = node.shape,
          .strides = Strides(node.attributes.begin(), node.attributes.end()),
          .offset = partial ? node.scalars[0].as<std::int64_t>() : 0,
          .partial = partial};
}

NodeRef make_view(const NodeRef& node, const Layout& layout) {
  NodeRef base = NodeRef::share(&node->base());
  if (layout.shape == base->shape && layout.offset == 0 && is_dense(layout.shape, layout.strides)) return base;
  NodeRef view = NodeRef::make(State::View, layout.shape, base->dtype, base->device);
  view->order = next_order();
  view->attributes.append(layout.strides.begin(), layout.strides.end());
  if (layout.partial) view->scalars.push_back(numel(layout.shape) == 0 ? 0 : layout.offset);
  if (layout.partial && is_complex(base->dtype)) view->scalars.push_back(2 * view->scalars[0].as<std::int64_t>());
  view->inputs.push_back(std::move(base));
  return view;
}

NodeRef make_ready(const Shape& shape, DType dtype, Device device, kernel::BufferRef buffer) {
  NodeRef node = NodeRef::make(State::Ready, shape, dtype, device);
  node->order = next_order();
  node->buffer = std::move(buffer);
  return node;
}

const Op& part_op() {
  static constexpr Op op{"part", ComplexInputs::Converts};
  return op;
}

std::uint64_t next_order() {
  static std::atomic<std::uint64_t> counter{0};
  return counter.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace frit::graph
