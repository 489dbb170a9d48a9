#include "plan/narrow_weights.hpp"

#include <algorithm>
#include <map>

#include "core/dtype.hpp"
#include "core/settings.hpp"
#include "plan/step_queries.hpp"

namespace frit::plan {
namespace {

constexpr int first_copy_entry = 1 << 30;  // No trace is that long.

// A step that narrows a whole weight into a storage, or into a contiguous part of a joint one.
struct Cast {
  int weight;  // A storage.
  Value target;
  std::array<int, 2> steps;
};

// For each float32 input that ends in the plan, the last result that is computed from it element by element.
std::vector<int> successors_in(const Steps& lowered) {
  const std::vector<Storage>& storages = lowered.storages;
  std::vector<int> origins(storages.size(), -1), successors(storages.size(), -1);
  for (int index = 0; index < std::ssize(lowered.steps); ++index) {
    const Step& step = lowered.steps[index];
    if (step.kind != Step::Kind::Map || step.outputs.empty() || step.partial) continue;
    const Value& result = step.outputs[0];
    if (result.dtype != float32 || storages[result.id].writer != index || !is_whole(result, storages)) continue;
    for (const Value& input : step.inputs) {
      if (input.dtype != float32 || !is_whole(input, storages) || storages[input.id].held) continue;
      const int origin = storages[input.id].is_input ? input.id : origins[input.id];
      if (origin < 0) continue;
      if (storages[result.id].held) successors[origin] = result.id;
      if (origins[result.id] < 0) origins[result.id] = origin;
    }
  }
  return successors;
}

// By the storage that they write.
std::map<int, std::vector<Cast>> casts_in(const Steps& lowered) {
  const std::vector<Storage>& storages = lowered.storages;
  std::map<int, std::vector<Cast>> casts;
  for (int index = 0; index < std::ssize(lowered.steps); ++index) {
    const Step& step = lowered.steps[index];
    if (!is_copy(step) || step.partial || item_size(step.outputs[0].dtype) != 2) continue;
    const Value& weight = step.inputs[0];
    const Value& narrow = step.outputs[0];
    const Storage& storage = storages[narrow.id];
    if (weight.dtype != float32 || !is_whole(weight, storages) || !storages[weight.id].is_input ||
        storages[weight.id].held || !is_floating(narrow.dtype) || !is_whole(narrow, storages) || storage.held ||
        storage.kept || storage.writer != index)
      continue;
    Cast cast{weight.id, narrow, {index, index}};
    const Step& next = lowered.steps[storage.readers[0]];
    if (storage.readers.size() == 1 && is_copy(next) && storages[next.outputs[0].id].is_joint && next.partial) {
      if (!is_whole(next.inputs[0], storages) || !is_dense(next.shape, next.outputs[0].strides)) continue;
      cast = {weight.id, next.outputs[0], {index, storage.readers[0]}};
    }
    casts[cast.target.id].push_back(std::move(cast));
  }
  return casts;
}

// It is stored anyway, and no collective reads it, which may go on after its step.
bool suits_readers(const Steps& lowered, int id) {
  bool is_stored = false;
  for (const int reader : lowered.storages[id].readers) {
    const Step& step = lowered.steps[reader];
    if (step.anchor && std::holds_alternative<kernel::Routine>(step.anchor->op)) return false;
    is_stored = is_stored || step.anchor || 2 * numel(step.shape) > lowered.storages[id].bytes;
  }
  return is_stored;
}

// Copies that are kept live beside all the gradients, where others end one by one during the backward pass. That is a
// small part of the peak only if the forward pass leaves more behind than the copies and the gradients take.
bool are_affordable(const Steps& lowered, const std::map<int, std::vector<Cast>>& casts) {
  int turn = 0;
  std::int64_t copies = 0;
  for (const auto& [id, parts] : casts) {
    turn = std::max(turn, lowered.storages[id].writer);
    copies += lowered.storages[id].bytes;
  }
  std::int64_t saved = 0;
  for (const Storage& storage : lowered.storages) {
    if (!storage.is_input && storage.writer <= turn && !storage.readers.empty() && storage.readers[0] > turn)
      saved += storage.bytes;
  }
  // Beside far more of those, the casts take too little of the step to be worth megabytes.
  return saved >= 3 * copies && (saved <= 24 * copies || copies <= 1 << 20);
}

}  // namespace

std::unique_ptr<NarrowWeights> NarrowWeights::carry(Steps& lowered) {
  std::vector<Step>& steps = lowered.steps;
  std::vector<Storage>& storages = lowered.storages;
  std::map<int, std::vector<Cast>> casts = casts_in(lowered);
  if (casts.empty()) return nullptr;
  const std::vector<int> successors = successors_in(lowered);
  std::vector<bool> has_copy(storages.size());
  std::erase_if(casts, [&](const auto& entry) {
    std::int64_t bytes = 0;
    for (const Cast& cast : entry.second) {
      const int next = successors[cast.weight];
      if (next < 0 || has_copy[next]) return true;
      has_copy[next] = true;
      bytes += 2 * numel(cast.target.shape);
    }
    return bytes != storages[entry.first].bytes || !suits_readers(lowered, entry.first);
  });
  if (casts.empty() || !are_affordable(lowered, casts)) return nullptr;

  auto carried = std::make_unique<NarrowWeights>();
  for (const auto& [id, parts] : casts) {
    for (const Cast& cast : parts) {
      for (const int step : cast.steps) steps[step] = {.opens_phase = steps[step].opens_phase};
    }
  }
  for (const auto& [id, parts] : casts) {
    Storage& storage = storages[id];
    storage.entry = first_copy_entry + static_cast<int>(carried->copies_.size());
    storage.is_input = storage.held = true;
    Copy& copy = carried->copies_.emplace_back(Copy{storage.entry, parts[0].target.dtype, storage.bytes, {}});
    for (const int reader : storage.readers) {
      for (Value& input : steps[reader].inputs) {
        if (input.source == Value::Source::Storage && input.id == id) input.writer = -1;
      }
    }
    for (const Cast& cast : parts) {
      const int next = successors[cast.weight];
      const int writer = storages[next].writer;
      const Shape& shape = cast.target.shape;
      copy.weights.push_back(
          {storages[cast.weight].entry, storages[next].entry, cast.target.offset.constant, numel(shape)});
      steps.push_back({.shape = shape,
                       .formula = &kernel::Formula::copy(),
                       .inputs = {{.id = next, .shape = shape, .strides = dense_strides(shape), .writer = writer}},
                       .outputs = {cast.target},
                       .partial = true,
                       .after = {storage.readers.begin(), storage.readers.end()},
                       .origin = steps[writer].origin});
    }
  }
  link_readers(lowered);
  return carried;
}

void NarrowWeights::find_slots(std::vector<Slot>& slots) {
  std::map<int, int> slot_of;  // By entry.
  for (int i = 0; i < std::ssize(slots); ++i) {
    slot_of[slots[i].input] = slot_of[slots[i].output] = i;
    slots[i].is_narrow_copy = slots[i].input >= first_copy_entry;
    if (slots[i].is_narrow_copy) slots[i].input = -1;
  }
  for (Copy& copy : copies_) {
    copy.place = slot_of.at(copy.place);
    for (Weight& weight : copy.weights) {
      weight.before = slot_of.at(weight.before);
      weight.after = slot_of.at(weight.after);
    }
  }
}

bool NarrowWeights::take(const graph::Trace& trace, std::span<const Slot> slots, std::span<kernel::BufferRef> buffers,
                         kernel::MemoryPool& memory) const {
  bool are_all_filled = true;
  for (const Copy& copy : copies_) {
    kernel::BufferRef& buffer = buffers[copy.place];
    bool is_filled = true;
    for (const Weight& weight : copy.weights) {
      const kernel::NarrowCopy found = trace.entries()[slots[weight.before].input].node->buffer->take_copy();
      if (&weight == copy.weights.data()) buffer = found.buffer;
      is_filled =
          is_filled && buffer && found.buffer == buffer && found.offset == weight.offset && found.dtype == copy.dtype;
    }
    if (is_filled && buffer->use_count() == 1) continue;
    buffer = {};
    buffer = memory.allocate(copy.bytes);
    are_all_filled = false;
  }
  return are_all_filled;
}

void NarrowWeights::fill(kernel::Backend& backend, std::span<const kernel::Block> blocks) {
  std::call_once(is_compiled_, [&] {
    std::map<DType, kernel::Batch> by_dtype;
    for (const Copy& copy : copies_) {
      for (const Weight& weight : copy.weights) {
        kernel::Launch& cast = by_dtype[copy.dtype].emplace_back(kernel::Launch{.domain = {weight.count}, .kept = 1});
        const int value =
            cast.add(kernel::Code::Load, {.buffer = weight.before, .strides = {1}, .bytes = 4 * weight.count});
        cast.add(kernel::Code::Store,
                 {.buffer = copy.place,
                  .dtype = copy.dtype,
                  .strides = {1},
                  .offset = {.constant = weight.offset},
                  .bytes = copy.bytes},
                 {value, -1, -1});
      }
    }
    std::vector<kernel::Batch> batches;
    batches.reserve(by_dtype.size());
    for (auto& [dtype, batch] : by_dtype) batches.push_back(std::move(batch));
    casts_ = backend.compile(std::move(batches), static_cast<int>(blocks.size()));
  });
  kernel::Run run{.slots = blocks};
  casts_->run(run);
  ++counters().kernels_launched;
}

void NarrowWeights::attach(std::span<const kernel::BufferRef> buffers) const {
  for (const Copy& copy : copies_) {
    for (const Weight& weight : copy.weights)
      buffers[weight.after]->keep_copy({buffers[copy.place], weight.offset, copy.dtype});
  }
}

}  // namespace frit::plan
