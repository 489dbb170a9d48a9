#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

#include "core/op.hpp"
#include "core/shape.hpp"
#include "frit/scalar.hpp"
#include "kernel/memory.hpp"

namespace frit::graph {

enum class State : std::uint8_t {
  Pending,
  Claimed,  // A thread is computing it.
  Ready,    // Its buffer holds it, dense and row-major.
  View,     // A strided window on inputs[0], which is never a view itself.
  Tuple,    // Several results of one operation, never stored; `part` nodes pick from it.
};

class Outcome;
struct Node;
using NodeRef = detail::Ref<Node>;
using Attributes = SmallVector<std::int64_t, 4>;
using Scalars = SmallVector<Scalar, 2>;

struct Node final : detail::Counted {
  Node(State initial, const Shape& sizes, DType type, Device where)
      : state(initial), dtype(type), device(where), shape(sizes) {}

  std::atomic<State> state;
  std::atomic<bool> counted{false};     // Its buffer has been counted against a pending list's limit.
  std::atomic<bool> is_watched{false};  // A checkpointed function has read it.
  DType dtype;
  Device device;
  int mark = -1;   // Scratch for whoever holds the graph's lock.
  int entry = -1;  // Its place in `outcome`.
  std::uint64_t order = 0;
  const Op* op = nullptr;
  kernel::BufferRef buffer;
  detail::Ref<Outcome> outcome;  // For a ready node that was not known to be valid: the run that made it.
  const char* label = nullptr;   // What an error calls the operation, if not by its name.
  Shape shape;
  SmallVector<NodeRef, 3> inputs;  // Dropped once the node is ready.
  Attributes attributes;           // Encoded, and part of a plan's key. For a view, its strides.
  // Free to change between runs of a plan. For a view of a part of its base, the offset; if that is complex, also the
  // offset in real numbers.
  Scalars scalars;

  [[nodiscard]] bool is(State expected) const { return state.load(std::memory_order_acquire) == expected; }
  [[nodiscard]] std::int64_t bytes() const { return numel(shape) * static_cast<std::int64_t>(item_size(dtype)); }
  // For a node of `part_op`.
  [[nodiscard]] std::int64_t part_number() const { return attributes.back(); }
  // The node whose elements this one shows.
  [[nodiscard]] Node& base() { return is(State::View) ? *inputs[0] : *this; }
};

// Which elements of a dense value a view shows.
struct Layout {
  Shape shape;
  Strides strides;
  std::int64_t offset = 0;
  bool partial = false;  // Made by slicing, so that its offset may differ between runs.

  static Layout dense(const Shape& shape) { return {.shape = shape, .strides = dense_strides(shape)}; }
};

// The layout of `node` within its base.
Layout layout_of(const Node& node);

// A view of the base of `node`.
NodeRef make_view(const NodeRef& node, const Layout& layout);

NodeRef make_ready(const Shape& shape, DType dtype, Device device, kernel::BufferRef buffer);

// The operation that picks one result from a tuple, or one part of a complex tensor.
const Op& part_op();

// Numbers nodes across all threads, so that sorting by it puts inputs first.
std::uint64_t next_order();

}  // namespace frit::graph
