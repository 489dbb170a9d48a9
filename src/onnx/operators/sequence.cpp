// Sequences inside a graph, as exporters write them for loops and splits.
#include "onnx/operators/common.hpp"

namespace frit::onnx::importer {
namespace {

Value sequence_of(Tensors items) {
  const std::int64_t length = std::ssize(items);
  return Value(Sequence{std::make_shared<Tensors>(std::move(items)), length});
}

const Sequence& given(const NodeContext& c) {
  const Sequence& sequence = c.value(0).sequence;
  if (sequence.list == nullptr) fail<ValueError>("input 0 needs a sequence, not a tensor");
  return sequence;
}

Tensors items_of(const Sequence& sequence) {
  return {sequence.list->begin(), sequence.list->begin() + sequence.length};
}

// A position that counts from either end, from 0 to `last`. If it is left out, it is `last`.
std::int64_t position(const NodeContext& c, std::size_t input, std::int64_t last) {
  const std::int64_t length = given(c).length;
  const std::int64_t asked = c.has(input) ? c.read_integer(input) : last;
  const std::int64_t place = asked < 0 ? asked + length : asked;
  if (place < 0 || place > last) fail<ValueError>("position ", asked, " is outside a sequence of ", length);
  return place;
}

Value construct(NodeContext& c) {
  Tensors items;
  for (std::size_t i = 0; i < c.count(); ++i) items.push_back(c[i]);
  return sequence_of(std::move(items));
}

Value insert(NodeContext& c) {
  const Sequence& sequence = given(c);
  const std::int64_t place = position(c, 2, sequence.length);
  if (place == std::ssize(*sequence.list)) {
    sequence.list->push_back(c[1]);
    return Value(Sequence{sequence.list, place + 1});
  }
  Tensors items = items_of(sequence);
  items.insert(items.begin() + place, c[1]);
  return sequence_of(std::move(items));
}

Value erase(NodeContext& c) {
  Tensors items = items_of(given(c));
  items.erase(items.begin() + position(c, 1, std::ssize(items) - 1));
  return sequence_of(std::move(items));
}

Value join(NodeContext& c) {
  const Tensors items = items_of(given(c));
  return c.flag("new_axis") ? stack(items, c.integer("axis")) : concat(items, c.integer("axis"));
}

Value split_up(NodeContext& c) {
  const std::int64_t axis = c.integer("axis");
  if (!c.has(1) && !c.flag("keepdims", true)) return sequence_of(unstack(c[0], axis));
  const std::int64_t length = c[0].size(axis);
  std::vector<std::int64_t> cuts;
  if (c.has(1) && c.rank(1) > 0) {
    std::int64_t end = 0;
    for (const std::int64_t size : c.read_integers(1)) {
      if (size < 0 || size > length - end) fail<ShapeError>("the sizes do not add up to ", length);
      cuts.push_back(end += size);
    }
    if (end != length || cuts.empty()) fail<ShapeError>("the sizes do not add up to ", length);
    cuts.pop_back();
  } else {
    const std::int64_t size = c.has(1) ? positive("split", c.read_integer(1)) : 1;
    for (std::int64_t cut = size; cut < length; cut += size) cuts.push_back(cut);
  }
  return sequence_of(split_at(c[0], cuts, axis));
}

constexpr Operator table[]{
    {"SequenceEmpty", [](NodeContext&) { return sequence_of({}); }, 0, 0, "dtype"},
    {"SequenceConstruct", construct, 1, any_number},
    {"SequenceInsert", insert, 2, 3, "", 0, 0b100},
    {"SequenceErase", erase, 1, 2, "", 0, 0b10},
    {"SequenceAt", [](NodeContext& c) -> Value { return (*given(c).list)[position(c, 1, given(c).length - 1)]; }, 2, 2,
     "", 0, 0b10},
    {"SequenceLength", [](NodeContext& c) { return Value(int64, {}, {given(c).length}); }},
    {"ConcatFromSequence", join, 1, 1, "axis! new_axis"},
    {"SplitToSequence", split_up, 1, 2, "axis keepdims", 0, 0b10},
};

}  // namespace

Operators sequence_operators() { return table; }

}  // namespace frit::onnx::importer
