#include "llm/tokenizer/trie.hpp"

#include <algorithm>
#include <queue>
#include <span>

namespace frit::llm {

Trie::Trie(std::vector<Entry> entries) : nodes_(1), bytes_(1, '\0') {
  std::ranges::stable_sort(entries, {}, &Entry::key);
  std::queue<std::pair<std::span<const Entry>, std::size_t>>
      waiting;  // For each node: the keys below it, and its depth.
  waiting.emplace(entries, 0);
  for (std::size_t node = 0; !waiting.empty(); ++node, waiting.pop()) {
    std::span<const Entry> below = waiting.front().first;
    const std::size_t depth = waiting.front().second;
    for (; !below.empty() && below[0].key.size() == depth; below = below.subspan(1))
      nodes_[node].value = below[0].value;
    nodes_[node].first_child = static_cast<std::uint32_t>(nodes_.size());
    while (!below.empty()) {
      const char byte = below[0].key[depth];
      const auto end = std::ranges::find_if(below, [&](const Entry& entry) { return entry.key[depth] != byte; });
      waiting.emplace(std::span(below.begin(), end), depth + 1);
      below = {end, below.end()};
      ++nodes_[node].children;
      nodes_.emplace_back();
      bytes_ += byte;
    }
  }
}

}  // namespace frit::llm
