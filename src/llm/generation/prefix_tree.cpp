#include "llm/generation/prefix_tree.hpp"

#include <algorithm>
#include <string_view>

namespace frit::llm {

std::optional<PrefixTree::Page> PrefixTree::hold(Page parent, std::span<const Token> tokens) {
  const auto found = children_.find({parent, {tokens.begin(), tokens.end()}});
  if (found == children_.end()) return std::nullopt;
  Node& node = nodes_.at(found->second);
  if (node.holders++ == 0) unheld_.erase(node.place);
  return found->second;
}

void PrefixTree::add(Page parent, std::span<const Token> tokens, Page page) {
  nodes_.emplace(
      page, Node{children_.emplace(Key{parent, {tokens.begin(), tokens.end()}}, page).first, hash_of(parent, tokens)});
}

void PrefixTree::release(Page page) {
  Node& node = nodes_.at(page);
  if (--node.holders == 0) node.place = unheld_.insert(unheld_.end(), page);
}

// The children that agree with `tokens` for longest are its neighbours in their order.
std::optional<PrefixTree::Part> PrefixTree::take_partial(Page parent, std::span<const Token> tokens,
                                                         std::int64_t page_size) {
  std::optional<Part> best;
  const auto consider = [&](const Children::value_type& child) {
    const auto& [its_parent, own] = child.first;
    const std::int64_t same = std::ranges::mismatch(own, tokens).in1 - own.begin();
    const bool fits = its_parent == parent && std::ssize(own) < page_size && 2 * same >= std::ssize(own);
    if (fits && (!best || same > best->tokens)) best = {child.second, same};
  };
  const auto next = children_.lower_bound({parent, {tokens.begin(), tokens.end()}});
  if (next != children_.end()) consider(*next);
  if (next != children_.begin()) consider(*std::prev(next));
  if (best) remove(best->page);
  return best;
}

PrefixTree::Page PrefixTree::evict(std::int64_t remembered) {
  const Page page = unheld_.front();
  evicted_.insert(eviction_order_.emplace_back(nodes_.at(page).hash));
  for (; std::ssize(eviction_order_) > remembered; eviction_order_.pop_front())
    evicted_.erase(evicted_.find(eviction_order_.front()));
  remove(page);
  return page;
}

bool PrefixTree::remembers(Page parent, std::span<const Token> tokens) const {
  return evicted_.contains(hash_of(parent, tokens));
}

std::size_t PrefixTree::hash_of(Page parent, std::span<const Token> tokens) const {
  const std::size_t before = parent < 0 ? static_cast<std::size_t>(parent) : nodes_.at(parent).hash;
  return 31 * before +
         std::hash<std::string_view>()({reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes()});
}

void PrefixTree::remove(Page page) {
  const Node node = nodes_.extract(page).mapped();
  children_.erase(node.entry);
  unheld_.erase(node.place);
}

}  // namespace frit::llm
