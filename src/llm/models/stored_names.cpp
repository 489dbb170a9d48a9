#include "llm/models/stored_names.hpp"

#include <algorithm>

#include "frit/ops/elementwise.hpp"
#include "frit/ops/reduction.hpp"

namespace frit::models {

void rename(StateDict& stored, std::string_view from, std::string_view to) {
  for (const auto& [name, value] : StateDict(stored)) {
    const std::size_t at = name.find(from);
    // One whose new name is taken keeps its old one, for which the model has no place.
    if (at != std::string::npos && stored.emplace(std::string(name).replace(at, from.size(), to), value).second)
      stored.erase(name);
  }
}

void tie(StateDict& stored, std::initializer_list<const char*> names) {
  const auto* const first = std::ranges::find_if(names, [&](const char* name) { return stored.contains(name); });
  if (first == names.end()) return;
  const Tensor shared = stored[*first];
  for (const char* name : names) {
    Tensor& own = stored[name];
    if (!own.defined() || (!own.is(shared) && own.shape() == shared.shape() && all(own == shared).item<bool>()))
      own = shared;
  }
}

}  // namespace frit::models
