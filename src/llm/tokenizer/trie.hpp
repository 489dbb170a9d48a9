#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace frit::llm {

// Finds the keys that a text starts with.
class Trie {
 public:
  struct Entry {
    std::string_view key;
    std::int32_t value;  // Not negative.
  };

  // Of equal keys, the last counts. An empty one is never found.
  explicit Trie(std::vector<Entry> entries = {});

  // The bytes that keys start with.
  [[nodiscard]] std::string_view first_bytes() const { return children_of(nodes_[0]); }

  // Calls `visit(length, value)` for each such key, shortest first.
  template <class Visit>
  void for_each_prefix(std::string_view text, Visit visit) const {
    const Node* node = nodes_.data();
    for (std::size_t length = 1; length <= text.size(); ++length) {
      const std::size_t child = children_of(*node).find(text[length - 1]);
      if (child == std::string_view::npos) return;
      node = &nodes_[node->first_child + child];
      if (node->value >= 0) visit(length, node->value);
    }
  }

  // Its key is empty if there is none.
  [[nodiscard]] Entry longest_prefix(std::string_view text) const {
    Entry longest{};
    for_each_prefix(text, [&](std::size_t length, std::int32_t value) { longest = {text.substr(0, length), value}; });
    return longest;
  }

 private:
  struct Node {
    std::uint32_t first_child = 0;
    std::uint32_t children = 0;
    std::int32_t value = -1;
  };

  [[nodiscard]] std::string_view children_of(const Node& node) const {
    return {bytes_.data() + node.first_child, node.children};
  }

  std::vector<Node> nodes_;  // Level by level, so that siblings are neighbours.
  std::string bytes_;        // The one that leads to each node.
};

}  // namespace frit::llm
