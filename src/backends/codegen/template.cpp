#include "backends/codegen/template.hpp"

#include <algorithm>
#include <set>
#include <vector>

#include "core/lru_cache.hpp"

namespace frit::codegen {
namespace {

using Variables = std::map<std::string, std::string, std::less<>>;

std::string_view take_line(std::string_view& rest) {
  const std::string_view line = rest.substr(0, rest.find('\n'));
  rest.remove_prefix(std::min(rest.size(), line.size() + 1));
  return line;
}

std::string_view take_word(std::string_view& rest) {
  const auto in_word = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
  };
  const auto* const begin = std::ranges::find_if(rest, in_word);
  const std::string_view word(begin, std::find_if_not(begin, rest.end(), in_word));
  rest = {word.end(), rest.end()};
  return word;
}

class Expander {
 public:
  Expander(std::string_view source, Variables variables) : rest_(source), variables_(std::move(variables)) {}

  std::string run() {
    block(true);
    return std::move(out_);
  }

 private:
  // Goes on to the line that ends this block, and returns it.
  std::string_view block(bool active) {
    while (!rest_.empty()) {
      const std::string_view line = take_line(rest_);
      if (line.starts_with("#el") || line == "#end") return line;
      if (line.starts_with("#if")) {
        choose(line, active);
      } else if (line.starts_with("#for")) {
        repeat(line.substr(4), active);
      } else if (active && !line.empty() && !line.starts_with("//")) {
        substitute(line);
      }
    }
    return "#end";
  }

  void choose(std::string_view line, bool active) {
    while (line != "#end") {
      const bool otherwise = take_word(line) == "else";
      const bool taken = active && (otherwise || holds(line));
      line = block(taken);
      active = active && !taken;
    }
  }

  [[nodiscard]] bool holds(std::string_view condition) const {
    const std::string& value = lookup(take_word(condition));
    return condition.empty() ? !value.empty() && value != "0" : value == take_word(condition);
  }

  void repeat(std::string_view header, bool active) {
    const std::string counter(take_word(header));
    const int count = active ? std::stoi(lookup(take_word(header))) : 0;
    const std::string_view body = rest_;
    if (count == 0) block(false);
    for (int i = 0; i < count; ++i) {
      rest_ = body;
      variables_[counter] = text(i);
      variables_["last_" + counter] = text(i + 1 == count);
      block(true);
    }
  }

  void substitute(std::string_view line) {
    for (std::size_t at = line.find('$'); at != std::string_view::npos; at = line.find('$')) {
      out_ += line.substr(0, at);
      line.remove_prefix(at + 1);
      const bool braced = line.starts_with('{');
      out_ += lookup(take_word(line));
      if (braced) line.remove_prefix(1);
    }
    out_ += line;
    out_ += '\n';
  }

  [[nodiscard]] const std::string& lookup(std::string_view name) const {
    const auto found = variables_.find(name);
    if (found == variables_.end()) fail<Error>("a kernel template uses ", name, ", which is not set");
    return found->second;
  }

  std::string_view rest_;
  Variables variables_;
  std::string out_;
};

std::map<std::string_view, std::string> read_library() {
  std::map<std::string_view, std::string> functions;
  for (const char* file : {"float.wgsl", "integer.wgsl", "convert.wgsl"}) {
    std::string* current = nullptr;
    for (std::string_view rest = embedded_source(file); !rest.empty();) {
      const std::string_view line = take_line(rest);
      if (line.empty() || line.starts_with("//")) continue;
      if (line.starts_with("fn ")) current = &functions[line.substr(3, line.find('(') - 3)];
      if (current != nullptr) *current += text(line, "\n");
    }
  }
  return functions;
}

}  // namespace

// Sizes are arguments, so a new shape mostly asks for an old text.
std::string Template::expand(std::string_view file) const {
  constexpr std::size_t most_bytes = 4 << 20;
  static auto* const cache = new LruCache<std::string>(most_bytes);  // A thread may flush at exit.
  std::string key(file);
  for (const auto& [name, value] : variables_) key.append(1, '\0').append(name).append(1, '\0').append(value);
  if (const auto known = cache->find(key)) return *known;
  const auto expanded = std::make_shared<std::string>(Expander(embedded_source(file), variables_).run());
  cache->insert(key, expanded, key.size() + expanded->size());
  return *expanded;
}

std::string library_for(std::string_view source) {
  static const std::map<std::string_view, std::string> library = read_library();
  std::set<std::string_view> included;
  std::vector<std::string_view> unread{source};
  std::string out;
  while (!unread.empty()) {
    std::string_view rest = unread.back();
    unread.pop_back();
    while (!rest.empty()) {
      const auto function = library.find(take_word(rest));
      if (function == library.end() || !included.insert(function->first).second) continue;
      out += function->second;
      unread.push_back(function->second);
    }
  }
  return out;
}

}  // namespace frit::codegen
