// PyTorch programs often branch on masks and positions. A read on the GPU would wait for the whole previous step, and
// the host could not record while the GPU runs. Integers are exact on every device, so the host answers such reads
// itself.
#include <algorithm>
#include <unordered_map>

#include "autograd/rerun.hpp"
#include "core/dtype.hpp"
#include "core/lru_cache.hpp"
#include "frit/detail/front_end.hpp"
#include "frit/ops/manipulation.hpp"
#include "graph/pending.hpp"
#include "ops/array/creation.hpp"
#include "ops/runtime/host.hpp"

namespace frit::detail {
namespace {

using graph::Node;
using graph::NodeRef;
using graph::State;

constexpr std::int64_t most_elements = 1 << 17;
constexpr std::size_t most_nodes = 64;
constexpr std::size_t kept_bytes = 32 << 20;

using Bytes = std::vector<std::byte>;

// By the number of their node, whose value never changes.
LruCache<Bytes>& uploads() {
  static auto* const all = new LruCache<Bytes>(kept_bytes);
  return *all;
}

std::string_view key_of(const Node& node) { return {reinterpret_cast<const char*>(&node.order), sizeof node.order}; }

bool is_small_and_exact(const Node& node) { return !is_inexact(node.dtype) && numel(node.shape) <= most_elements; }

// The node and its ancestors, inputs first. Empty unless the host can compute them all.
std::vector<Node*> known_ancestors(Node& target) {
  std::vector<Node*> found{&target};
  for (std::size_t next = 0; next < found.size(); ++next) {
    const Node& node = *found[next];
    if (found.size() > most_nodes || !is_small_and_exact(node)) return {};
    if (node.is(State::Ready)) continue;
    if (!node.is(State::View) && (!node.is(State::Pending) || node.op == &graph::part_op())) return {};
    for (const NodeRef& input : node.inputs) {
      if (std::ranges::find(found, input.get()) == found.end()) found.push_back(input.get());
    }
  }
  std::ranges::sort(found, {}, &Node::order);
  return found;
}

}  // namespace

void keep_host_copy(const Tensor& uploaded, std::span<const std::byte> bytes) {
  const Node& node = *ops::node_of(uploaded);
  constexpr std::size_t bookkeeping = 4096;  // It also bounds the number of copies.
  if (node.is(State::Ready) && is_small_and_exact(node))
    uploads().insert(key_of(node), std::make_shared<Bytes>(bytes.begin(), bytes.end()), bytes.size() + bookkeeping);
}

Tensor computed_on_host(const Tensor& x) {
  if (autograd::Watch::is_active()) return {};  // What is being compiled has no values yet.
  std::unordered_map<const Node*, NodeRef> twins;
  for (const Node* node : known_ancestors(*ops::node_of(x))) {
    if (node->is(State::Ready)) {
      const std::shared_ptr<Bytes> bytes = uploads().find(key_of(*node));
      if (!bytes) return {};
      twins[node] = ops::node_of(ops::upload(bytes->data(), node->shape, node->dtype, Device()));
      continue;
    }
    const NodeRef twin = twins[node] = NodeRef::make(node->state.load(), node->shape, node->dtype, Device());
    twin->order = graph::next_order();
    twin->op = node->op;
    twin->label = node->label;
    twin->attributes = node->attributes;
    twin->scalars = node->scalars;
    for (const NodeRef& input : node->inputs) twin->inputs.push_back(twins.at(input.get()));
  }
  if (twins.empty()) return {};
  const Tensor result = ops::wrap(std::exchange(twins, {}).at(ops::node_of(x).get()));
  // On a list of its own, so that the step's recording goes on.
  struct Aside {
    Aside() { graph::PendingList::stand_in(&own); }
    Aside(const Aside&) = delete;
    Aside& operator=(const Aside&) = delete;
    ~Aside() { graph::PendingList::stand_in(&usual); }

    graph::PendingList& usual = graph::PendingList::current();
    graph::PendingList own;
  } aside;
  Tensor dense = contiguous(result);
  ops::computed_base(dense);
  return dense;
}

}  // namespace frit::detail
