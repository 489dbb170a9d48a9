#include "graph/pending.hpp"
#include <algorithm>

namespace frit::graph {

namespace {

thread_local PendingList* in_use = nullptr;

}  // namespace

PendingList& PendingList::current() {
  if (in_use != nullptr) return *in_use;
  thread_local PendingList own;
  return *(in_use = &own);
}

void PendingList::stand_in(PendingList* other) { in_use = other; }

void PendingList::add(NodeRef node) {
  count_inputs(*node);
  nodes_.push_back(std::move(node));
}

void PendingList::count_inputs(const Node& node) {
  for (const NodeRef& input : node.inputs) count(input->base());
}

void PendingList::count(Node& base) {
  if (!base.is(State::Ready) || base.counted.load(std::memory_order_relaxed)) return;
  base.counted.store(true, std::memory_order_relaxed);
  unchecked_bytes_ += base.buffer->block().capacity;
}

void PendingList::add_write(PendingWrite write) {
  count(write.before->base());
  write.is_of_step = expects_flush_;
  writes_.push_back(std::move(write));
}

bool PendingList::is_full() {
  if (std::max(nodes_.size(), writes_.size()) >= max_nodes) return true;
  // Counting exactly takes a walk over the list, so it waits until enough new buffers have been read.
  if (unchecked_bytes_ < max_stranded_bytes || expects_flush_) return false;
  unchecked_bytes_ = 0;
  drop_dead();
  std::vector<Node*> released;
  std::int64_t unread_bytes = 0;
  for (const PendingWrite& write : writes_) {
    Node* const before = released.emplace_back(write.before.get());
    const Node& base = before->base();
    if (before->use_count() == 1 && base.use_count() == 1 && base.is(State::Ready))
      unread_bytes += base.buffer->block().capacity;
  }
  return unread_bytes + stranded_bytes(nodes_, released) >= max_stranded_bytes;
}

void PendingList::drop_dead() {
  // Backwards, so that dropping a node frees its inputs before they are looked at.
  for (std::size_t i = nodes_.size(); i-- > 0;) {
    if (nodes_[i]->use_count() == 1 || nodes_[i]->is(State::Ready)) nodes_[i] = {};
  }
  std::erase(nodes_, NodeRef());
}

std::vector<Node*> PendingList::live_nodes() {
  drop_dead();
  std::vector<Node*> live(nodes_.size());
  std::ranges::transform(nodes_, live.begin(), &NodeRef::get);
  return live;
}

FlushVector<NodeRef> PendingList::take_claimed() {
  FlushVector<NodeRef> taken;
  for (NodeRef& node : nodes_) {
    if (node->is(State::Claimed)) taken.push_back(std::exchange(node, {}));
  }
  std::erase(nodes_, NodeRef());
  return taken;
}

FlushVector<NodeRef> PendingList::take() {
  drop_dead();
  unchecked_bytes_ = 0;
  expects_flush_ = false;
  FlushVector<NodeRef> taken(std::make_move_iterator(nodes_.begin()), std::make_move_iterator(nodes_.end()));
  nodes_.clear();
  return taken;
}

}  // namespace frit::graph
