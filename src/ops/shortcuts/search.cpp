// Looks through a trace for work that has a shortcut.
#include <algorithm>
#include <deque>

#include "ops/nn/attention.hpp"
#include "ops/nn/float8.hpp"
#include "ops/shortcuts/aligned_rows.hpp"
#include "ops/shortcuts/flash_attention.hpp"

namespace frit::ops {
namespace {

bool is_either_pass(const graph::Node& node) { return is_attention(node, false) || is_attention(node, true); }

// Neighbouring layers with one input, such as those for queries, keys and values, share its 8-bit floats. Conversions
// that lie further apart are made again, so that none is kept for long.
bool share_conversion(TraceReader& reader, int entry, std::deque<std::pair<Region, int>>& recent,
                      plan::Shortcuts& shortcuts) {
  const graph::Node& node = reader.node(entry);
  const int input = reader.inputs(entry)[0];
  const Region source = reader.origin(reader.region(input, node.shape), reader.node(input).dtype);
  const auto same = std::ranges::find_if(recent, [&](const auto& earlier) {
    const graph::Node& other = reader.node(earlier.second);
    return earlier.first == source && other.dtype == node.dtype && other.attributes == node.attributes &&
           other.inputs[0]->dtype == node.inputs[0]->dtype;
  });
  const int first = same != recent.end() ? same->second : entry;
  recent.emplace_back(source, first);
  if (recent.size() > 2) recent.pop_front();
  if (first != entry)
    shortcuts.by_entry[entry] = [first](Builder&, std::span<const Values> values) { return values[first]; };
  return first != entry;
}

plan::Shortcuts search(const graph::Trace& trace, const kernel::Capabilities& capabilities,
                       std::span<const Scalar> params) {
  AlignedRows rows(capabilities);
  bool has_softmax = false;
  bool has_other = false;
  for (const graph::Trace::Entry& entry : trace.entries()) {
    if (entry.state == graph::State::Ready || entry.state == graph::State::View) continue;
    const graph::Node& node = *entry.node;
    has_softmax = has_softmax || node.op->traced_as == TracedAs::Softmax;
    has_other = has_other || is_either_pass(node) || is_float8_conversion(node) || rows.concerns(node);
  }
  plan::Shortcuts shortcuts;
  if (!has_softmax && !has_other) return shortcuts;
  TraceReader reader(trace, params);
  FlashAttention flash(capabilities);
  const auto converted_heads = std::make_shared<std::map<int, Value>>();
  std::deque<std::pair<Region, int>> recent_conversions;
  const auto find = [&](int entry) {
    const graph::Node& node = reader.node(entry);
    if (is_either_pass(node)) return group_heads(reader, entry, shortcuts, converted_heads);
    if (is_float8_conversion(node)) return share_conversion(reader, entry, recent_conversions, shortcuts);
    if (has_softmax && flash.replace(reader, entry, shortcuts)) return true;
    reader.assumed.clear();
    return rows.align(reader, entry, shortcuts);
  };
  for (int entry = 0; entry < std::ssize(trace.entries()); ++entry) {
    const bool is_conversion = is_float8_conversion(reader.node(entry));  // A later one may rely on its offset.
    if (find(entry) || is_conversion)
      shortcuts.assumed.insert(shortcuts.assumed.end(), reader.assumed.begin(), reader.assumed.end());
    reader.assumed.clear();
  }
  return shortcuts;
}

[[maybe_unused]] const bool is_installed = (plan::find_shortcuts = search) != nullptr;

}  // namespace
}  // namespace frit::ops
