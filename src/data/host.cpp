#include "data/host.hpp"

#include "plan/evaluate.hpp"

namespace frit::data {

HostView host_view(const Tensor& tensor) {
  const Tensor source = tensor.detach().to(Device());
  const graph::Layout layout = layout_of(*ops::node_of(source));
  graph::Node* base = &ops::node_of(source)->base();
  if (!base->is(graph::State::Ready)) plan::evaluate({&base, 1});
  const auto* const start = static_cast<const std::byte*>(base->buffer->block().handle);
  return {base->buffer, start + layout.offset * static_cast<std::int64_t>(item_size(base->dtype)), layout.strides};
}

Blank::Blank(const Shape& shape, DType dtype) {
  check_shape("data", shape);
  kernel::BufferRef buffer =
      kernel::backend(Device()).memory().allocate(numel(shape) * static_cast<std::int64_t>(item_size(dtype)));
  data = static_cast<std::byte*>(buffer->block().handle);
  tensor = ops::wrap(graph::make_ready(shape, dtype, Device(), std::move(buffer)));
}

// SplitMix64 (Steele, Lea and Flood, 2014), started from the scrambled seed so that nearby seeds share nothing.
std::uint64_t mix(std::uint64_t seed, std::uint64_t counter) {
  const auto scramble = [](std::uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  };
  return scramble(scramble(seed) + (counter + 1) * 0x9E3779B97F4A7C15);
}

}  // namespace frit::data
