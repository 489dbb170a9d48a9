#include "llm/finetune/packing.hpp"

#include <algorithm>
#include <map>

namespace frit::models {

std::vector<Row> pack(std::vector<Sequence> sequences, std::int64_t length, bool keeps_order) {
  const auto size_of = [](const Sequence& sequence) { return std::ssize(sequence.ids); };
  if (!keeps_order) std::ranges::stable_sort(sequences, std::greater(), size_of);
  std::vector<Row> rows;
  std::multimap<std::int64_t, std::size_t> open_rows;  // By their room.
  for (Sequence& sequence : sequences) {
    auto found = open_rows.lower_bound(size_of(sequence));
    if (found == open_rows.end()) {
      if (keeps_order) open_rows.clear();
      found = open_rows.emplace(length, rows.size());
      rows.emplace_back();
    }
    const auto [room, row] = *found;
    open_rows.erase(found);
    open_rows.emplace(room - size_of(sequence), row);
    rows[row].push_back(std::move(sequence));
  }
  return rows;
}

}  // namespace frit::models
