#include "plan/direct_writes.hpp"

#include <algorithm>
#include <numeric>

#include "plan/builder.hpp"
#include "plan/step_queries.hpp"

namespace frit::plan {
namespace {

// The axes of `value`, from the outermost in memory.
Shape memory_order(const Value& value) {
  Shape order(value.shape.size(), 0);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::int64_t axis) { return std::pair(-value.strides[axis], axis); });
  return order;
}

// Where `result` has to be written to make `copy` needless, if that can be done.
std::optional<Value> destination(const Value& result, const Step& copy) {
  if (!copy.partial || copy.formula != &kernel::Formula::copy()) return std::nullopt;
  const Value& source = copy.inputs[0];
  Value target = copy.outputs[0];
  const Shape from = memory_order(source);
  const Shape to = memory_order(result);
  const bool whole = numel(source.shape) == numel(result.shape) &&
                     is_dense(permuted(source.shape, from), permuted(source.strides, from));
  if (!whole || target.dtype != result.dtype || !target.offset.is_aligned()) return std::nullopt;
  const std::optional<Strides> strides =
      reshaped_strides(permuted(source.shape, from), permuted(target.strides, from), permuted(result.shape, to));
  if (!strides) return std::nullopt;
  target.shape = result.shape;
  target.strides = result.strides;
  for (std::size_t i = 0; i < to.size(); ++i) {
    const std::int64_t stride = (*strides)[i];
    const bool is_last = to[i] + 1 == std::ssize(to);
    if (result.shape[to[i]] == 1) continue;
    if (is_last ? stride != 1 : stride <= 0 || stride % kernel::Offset::alignment != 0) return std::nullopt;
    target.strides[to[i]] = stride;
  }
  return target;
}

void redirect(Steps& lowered, int index) {
  std::vector<Value> targets;
  std::vector<int> copies;
  for (const Value& result : lowered.steps[index].outputs) {
    const Storage& storage = lowered.storages[result.id];
    if (storage.held || storage.readers.size() != 1) return;
    const std::optional<Value> target = destination(result, lowered.steps[storage.readers[0]]);
    if (!target || (!targets.empty() && target->id != targets[0].id)) return;
    targets.push_back(*target);
    copies.push_back(storage.readers[0]);
  }
  // Any other write to the tensor would have to keep its place among these.
  Storage& joint = lowered.storages[targets[0].id];
  const auto is_copy = [&](int step) { return std::ranges::count(copies, step) > 0; };
  const auto follows_only_copies = [&](int step) { return std::ranges::all_of(lowered.steps[step].after, is_copy); };
  if (!is_copy(joint.writer) || !std::ranges::all_of(copies, follows_only_copies)) return;

  for (const int copy : copies) lowered.steps[copy] = {.opens_phase = lowered.steps[copy].opens_phase};
  joint.readers.resize(std::remove_if(joint.readers.begin(), joint.readers.end(), is_copy) - joint.readers.begin());
  joint.writer = index;
  for (const int reader : joint.readers) {
    for (Value& input : lowered.steps[reader].inputs) {
      if (is_copy(input.writer)) input.writer = index;
    }
  }
  lowered.steps[index].outputs = std::move(targets);
}

// Its rows stay whole, so that the scattered writes are still contiguous runs.
bool only_rearranges_rows(const Steps& lowered, int index) {
  constexpr std::int64_t least_row = 8;
  const Step& copy = lowered.steps[index];
  if (copy.kind != Step::Kind::Map || copy.formula != &kernel::Formula::copy() || copy.partial) return false;
  const Value& source = copy.inputs[0];
  if (source.writer < 0 || copy.shape.size() < 3 || copy.shape.back() < least_row || source.strides.back() != 1 ||
      copy.outputs[0].strides.back() != 1)
    return false;
  const Step& map = lowered.steps[source.writer];
  const Storage& result = lowered.storages[copy.outputs[0].id];
  return map.kind == Step::Kind::Map && !map.partial && result.writer == index &&
         std::ranges::all_of(result.readers, [&](int reader) { return lowered.steps[reader].anchor != nullptr; });
}

}  // namespace

void reorder_copies(Steps& lowered) {
  for (int index = 0; index < std::ssize(lowered.steps); ++index) {
    if (!only_rearranges_rows(lowered, index)) continue;
    Step& copy = lowered.steps[index];
    const Shape order = memory_order(copy.inputs[0]);
    if (!is_whole(permute(copy.inputs[0], order), lowered.storages)) continue;
    copy.shape = permuted(copy.shape, order);
    for (Value* const value : {copy.inputs.data(), copy.outputs.data()}) *value = permute(*value, order);
  }
}

void write_directly(Steps& lowered) {
  for (int index = 0; index < std::ssize(lowered.steps); ++index) {
    const kernel::AnchorOp* const anchor = lowered.steps[index].anchor.get();
    const auto* attention = anchor ? std::get_if<kernel::Attention>(&anchor->op) : nullptr;
    if (attention != nullptr && attention->gradient) redirect(lowered, index);
  }
}

}  // namespace frit::plan
