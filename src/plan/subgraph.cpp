#include "plan/subgraph.hpp"

#include <map>
#include <mutex>

namespace frit::plan {
namespace {

using graph::NodeRef;

struct Registry {
  struct Entry {
    NodeRef handle;
    Subgraph subgraph;
  };

  std::mutex mutex;
  std::map<std::int64_t, Entry> entries;
  std::int64_t next_number = 0;
};

Registry& registry() {
  static auto* const only = new Registry;  // A thread may flush at exit.
  return *only;
}

}  // namespace

NodeRef handle_of(Subgraph subgraph, Device device) {
  static constexpr Op handle_op{"subgraph"};
  NodeRef handle = NodeRef::make(graph::State::Tuple, Shape(), bool_, device);
  handle->op = &handle_op;
  handle->order = graph::next_order();
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex);
  // A subgraph holds no buffer, so a dead one can wait until the next is made.
  std::erase_if(all.entries, [](const auto& entry) { return entry.second.handle->use_count() == 1; });
  handle->attributes.push_back(all.next_number);
  all.entries[all.next_number++] = {handle, std::move(subgraph)};
  return handle;
}

const Subgraph& subgraph_of(const graph::Node& handle) {
  const std::scoped_lock lock(registry().mutex);
  return registry().entries.at(handle.attributes[0]).subgraph;
}

const Operation& subgraph_call_op() {
  static constexpr Operation op{{"compiled function", ComplexInputs::Converts}, nullptr};
  return op;
}

NodeRef bare_copy(const graph::Node& node, graph::State state) {
  NodeRef copy = NodeRef::make(state, node.shape, node.dtype, node.device);
  copy->order = graph::next_order();
  copy->op = node.op;
  copy->label = node.label;
  copy->attributes = node.attributes;
  copy->scalars = node.scalars;
  return copy;
}

}  // namespace frit::plan
