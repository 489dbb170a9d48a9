#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "llm/tokenizer/tokenizer_file.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm {

// Finds added tokens in a text: the leftmost first, and of those the longest.
class AddedTokens {
 public:
  void add(const AddedToken& token) {
    std::size_t node = 0;
    for (const char byte : token.content) {
      if (nodes_[node].bytes.find(byte) == std::string::npos) {
        nodes_[node].bytes += byte;
        nodes_[node].children.push_back(nodes_.size());
        nodes_.emplace_back();
      }
      node = nodes_[node].children[nodes_[node].bytes.find(byte)];
    }
    nodes_[node].token = &token;
  }

  // Passes on the tokens that `accepts(token, position)`, and the text between them, in order.
  template <class Accepts, class OnText>
  void split(std::string_view text, Tokens& ids, Accepts accepts, OnText on_text) const {
    std::size_t done = 0;
    for (std::size_t start = text.find_first_of(nodes_[0].bytes); start < text.size();) {
      const AddedToken* const token = longest_at(text.substr(start));
      const std::size_t end = start + (token != nullptr ? token->content.size() : 1);
      if (token != nullptr && accepts(*token, start)) {
        std::string_view before = text.substr(done, start - std::min(start, done));
        if (token->strips_left) before = before.substr(0, skip_spaces_back(before, before.size(), Spaces::Unicode));
        if (!before.empty()) on_text(before);
        ids.push_back(token->id);
        done = token->strips_right ? skip_spaces(text, std::max(end, done), Spaces::Unicode) : end;
      }
      start = text.find_first_of(nodes_[0].bytes, end);
    }
    if (done < text.size()) on_text(text.substr(done));
  }

 private:
  struct Node {
    std::string bytes;
    std::vector<std::size_t> children;  // One for each of `bytes`.
    const AddedToken* token = nullptr;
  };

  [[nodiscard]] const AddedToken* longest_at(std::string_view text) const {
    const AddedToken* longest = nullptr;
    const Node* node = nodes_.data();
    for (const char byte : text) {
      const std::size_t branch = node->bytes.find(byte);
      if (branch == std::string::npos) break;
      node = &nodes_[node->children[branch]];
      if (node->token != nullptr) longest = node->token;
    }
    return longest;
  }

  std::vector<Node> nodes_{1};
};

}  // namespace frit::llm
