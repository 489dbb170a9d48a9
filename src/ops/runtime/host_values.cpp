#include "ops/runtime/host_values.hpp"

#include <algorithm>

#include "autograd/capture.hpp"
#include "autograd/rerun.hpp"
#include "core/dtype.hpp"
#include "core/lru_cache.hpp"
#include "frit/detail/front_end.hpp"
#include "frit/ops/manipulation.hpp"
#include "graph/lock.hpp"
#include "graph/pending.hpp"
#include "ops/runtime/host.hpp"

namespace frit::ops {
namespace {

using graph::Node;
using graph::NodeRef;
using graph::State;

constexpr std::int64_t most_elements = 1 << 17;
constexpr std::size_t most_nodes = 64;
constexpr std::size_t kept_bytes = 16 << 20;
constexpr std::size_t bookkeeping_bytes = 4096;  // It also bounds the number of copies.

struct HostCopy {
  std::vector<std::byte> bytes;
  std::atomic<bool> is_trusted = true;
};

// By the number of their node, whose value never changes.
LruCache<HostCopy>& copies() {
  static auto* const all = new LruCache<HostCopy>(kept_bytes);
  return *all;
}

std::string_view key_of(const Node& node) { return {reinterpret_cast<const char*>(&node.order), sizeof node.order}; }

// Whether the CPU would give the same from the same inputs. A part's operation has further results, and the others
// exist to pass faults on.
bool can_repeat(const Node& node) {
  if (node.is(State::View)) return true;
  return node.is(State::Pending) && node.op->complex != ComplexInputs::Converts && node.op->inherits_faults == SIZE_MAX;
}

// The node and its ancestors down to the ready ones, inputs first. Empty unless the host can compute it from those. It
// needs the graph's lock.
std::vector<Node*> exact_ancestors(Node& target) {
  std::vector<Node*> found{&target};
  for (std::size_t next = 0; next < found.size(); ++next) {
    const Node& node = *found[next];
    if (found.size() > most_nodes || !is_small_and_exact(node)) return {};
    if (node.is(State::Ready)) continue;
    if (!can_repeat(node)) return {};
    for (const NodeRef& input : node.inputs) {
      if (std::ranges::find(found, input.get()) == found.end()) found.push_back(input.get());
    }
  }
  std::ranges::sort(found, {}, &Node::order);
  return found;
}

// The work that gives a value, copied to the CPU.
struct Twin {
  NodeRef result;
  std::vector<std::pair<NodeRef, NodeRef>> unknown;  // Ready nodes without a host copy, and their twins to be filled.
};

Twin twin_of(Node& target) {
  const graph::Lock lock;
  const std::vector<Node*> nodes = exact_ancestors(target);
  std::vector<NodeRef> twins;
  Twin made;
  for (Node* node : nodes) {
    const NodeRef& twin = twins.emplace_back(NodeRef::make(node->state.load(), node->shape, node->dtype, Device()));
    twin->order = graph::next_order();
    if (!node->is(State::Ready)) {
      twin->op = node->op;
      twin->label = node->label;
      twin->attributes = node->attributes;
      twin->scalars = node->scalars;
      for (const NodeRef& input : node->inputs)
        twin->inputs.push_back(twins[std::ranges::find(nodes, input.get()) - nodes.begin()]);
    } else if (const std::shared_ptr<HostCopy> copy = copies().find(key_of(*node)); copy && copy->is_trusted) {
      twin->buffer = kernel::BufferRef::make(copy->bytes.data(), node->bytes(), [copy] {});
    } else {
      made.unknown.emplace_back(NodeRef::share(node), twin);
    }
  }
  if (!twins.empty()) made.result = twins.back();
  return made;
}

// On a list of its own, so that the step's recording goes on.
Tensor computed_aside(const NodeRef& node) {
  struct Aside {
    Aside() { graph::PendingList::stand_in(&own); }
    Aside(const Aside&) = delete;
    Aside& operator=(const Aside&) = delete;
    ~Aside() { graph::PendingList::stand_in(&usual); }

    graph::PendingList& usual = graph::PendingList::current();
    graph::PendingList own;
  } aside;
  Tensor dense = contiguous(wrap(node));
  computed_base(dense);
  return dense;
}

}  // namespace

bool is_small_and_exact(const Node& node) { return !is_inexact(node.dtype) && numel(node.shape) <= most_elements; }

bool is_nearly_computed(Node& node) {
  if (!is_small_and_exact(node)) return false;
  const graph::Lock lock;
  return !exact_ancestors(node).empty();
}

void keep_host_copy(const Node& node, const void* elements) {
  if (!is_small_and_exact(node) || kernel::is_in_host_memory(node.device)) return;
  if (node.buffer->is_borrowed() || node.buffer->use_count() > 1) return;
  const auto* const first = static_cast<const std::byte*>(elements);
  copies().insert(key_of(node), std::make_shared<HostCopy>(std::vector(first, first + node.bytes())),
                  node.bytes() + bookkeeping_bytes);
}

void distrust_host_copy(const Node& node) {
  if (const std::shared_ptr<HostCopy> copy = copies().find(key_of(node))) copy->is_trusted = false;
}

Tensor fetched(const Tensor& x) {
  constexpr std::size_t most_downloads = 2;
  if (!kernel::is_in_host_memory(x.device())) {
    if (const Twin twin = twin_of(*node_of(x)); twin.result && twin.unknown.size() <= most_downloads) {
      const autograd::Unwatched read_earlier;
      for (const auto& [node, its_twin] : twin.unknown) {
        its_twin->buffer = node_of(wrap(node).to(Device()))->buffer;
        keep_host_copy(*node, its_twin->buffer->block().handle);
      }
      return computed_aside(twin.result);
    }
  }
  const Tensor dense = contiguous(x);
  computed_base(dense, Flush::Ancestors);
  return dense.to(Device());
}

}  // namespace frit::ops

namespace frit::detail {

Tensor computed_on_host(const Tensor& x) {
  if (autograd::Watch::is_active()) return {};  // What is being compiled has no values yet.
  const ops::Twin twin = ops::twin_of(*ops::node_of(x));
  return twin.result && twin.unknown.empty() ? ops::computed_aside(twin.result) : Tensor();
}

void compute_for_reading(const Tensor& x) { ops::computed_base(x); }

}  // namespace frit::detail
