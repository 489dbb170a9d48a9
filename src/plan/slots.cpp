#include "plan/slots.hpp"

#include <algorithm>
#include <set>

namespace frit::plan {
namespace {

using kernel::Batch;
using kernel::Code;
using kernel::Instruction;
using kernel::Launch;
using kernel::Operand;

// Whether `target` may be written over `source`: each element is read only by the point that then writes it.
bool can_overwrite(const Launch& launch, const Operand& source, const Operand& target) {
  if (source.dtype != target.dtype || source.bytes != target.bytes || source.limit > 0) return false;
  if (!target.offset.is_zero() || source.offset != target.offset || source.strides != target.strides) return false;
  if (launch.reduces() && target.strides.back() == 0 && kernel::Schedule(launch).passes > 1) return false;
  const auto sums_into_it = [&](const Instruction& instruction) {
    return instruction.code == Code::SideSum && &launch.operands[instruction.ref] == &target;
  };
  if (std::ranges::any_of(launch.program, sums_into_it)) return false;
  const auto reads_it = [&](const Operand& operand) { return operand.buffer == source.buffer; };
  if (launch.anchor && std::ranges::any_of(launch.anchor->inputs, reads_it)) return false;
  if (!launch.prologue.empty() && std::ranges::any_of(launch.prologue[0].operands, reads_it)) return false;
  // A library writes its result before the program reads anything.
  const auto is_target = [&](const Operand& output) { return output.buffer == target.buffer; };
  if (launch.anchor && std::ranges::any_of(launch.anchor->outputs, is_target)) return false;
  // A library kernel with a program is timed, and only what it makes anew and small stand-ins may be overwritten then.
  if (launch.anchor && !launch.anchor->outputs.empty() && !reads_it(launch.anchor->outputs[0]) &&
      source.bytes > kernel::largest_stand_in)
    return false;
  return std::ranges::count_if(launch.program, [&](const Instruction& instruction) {
           return instruction.touches_buffer() && reads_it(launch.operands[instruction.ref]);
         }) == 1;
}

// The instructions that the value stored to `target` is computed from.
std::vector<bool> sources_of(const Launch& launch, const Operand& target) {
  std::vector<bool> is_source(launch.program.size());
  for (std::size_t i = launch.program.size(); i-- > 0;) {
    const Instruction& instruction = launch.program[i];
    if (!is_source[i] && (!instruction.writes() || &launch.operands[instruction.ref] != &target)) continue;
    for (const int arg : instruction.args) {
      if (arg >= 0) is_source[arg] = true;
    }
  }
  return is_source;
}

bool copies_onto_itself(const Launch& launch) {
  return launch.program.size() == 2 && launch.program[0].code == Code::Load && launch.operands[0] == launch.operands[1];
}

// Packing takes quadratic time, so it gets only so many of the largest storages.
std::int64_t least_packed_bytes(std::vector<std::int64_t> sizes) {
  constexpr std::int64_t least_bytes = 32 << 10;
  constexpr std::ptrdiff_t most_storages = 2048;
  if (std::ssize(sizes) <= most_storages) return least_bytes;
  std::ranges::nth_element(sizes, sizes.begin() + most_storages, std::ranges::greater());
  return std::max(least_bytes, sizes[most_storages] + 1);
}

class SlotAssigner {
 public:
  SlotAssigner(const std::vector<Storage>& storages, std::vector<Batch>& batches)
      : storages_(storages), batches_(batches), slot_of_(storages.size(), -1), last_use_(storages.size()) {}

  std::vector<Slot> run(bool packs) {
    std::vector<std::int64_t> sizes;
    for (const Batch& batch : batches_) {
      std::int64_t& largest = largest_new_.emplace_back();
      for (const Launch& launch : batch) {
        Launch::for_each_buffer(launch, [&](const Operand& operand, bool written) {
          Use& use = last_use_[operand.buffer];
          if (written && use.batch == nullptr)
            largest = std::max(largest, sizes.emplace_back(storages_[operand.buffer].bytes));
          use = {&batch, use.batch != &batch || use.only == &launch ? &launch : nullptr};
        });
      }
    }
    if (packs) least_packed_ = least_packed_bytes(std::move(sizes));
    for (std::size_t id = 0; id < storages_.size(); ++id) {
      if (storages_[id].is_input && last_use_[id].batch != nullptr)
        occupy(id, add_slot({.bytes = storages_[id].bytes, .input = storages_[id].entry}));
    }
    for (Batch& batch : batches_) place(batch);
    for (std::size_t id = 0; id < storages_.size(); ++id) {
      const Storage& storage = storages_[id];
      if (storage.held && !storage.is_input && slot_of_[id] < 0)
        occupy(id, add_slot({.bytes = storage.bytes}));  // Empty.
    }
    for (Batch& batch : batches_) std::erase_if(batch, copies_onto_itself);
    std::erase_if(batches_, [](const Batch& batch) { return batch.empty(); });
    return std::move(slots_);
  }

 private:
  struct Use {
    const Batch* batch = nullptr;
    const Launch* only = nullptr;  // Null if several launches of the batch use it.
  };

  int add_slot(const Slot& slot) {
    slots_.push_back(slot);
    occupant_.push_back(-1);
    return static_cast<int>(slots_.size()) - 1;
  }

  void occupy(std::size_t storage, int slot) {
    slot_of_[storage] = slot;
    occupant_[slot] = static_cast<int>(storage);
    if (storages_[storage].held && !storages_[storage].is_input) slots_[slot].output = storages_[storage].entry;
  }

  [[nodiscard]] bool is_disposable(int storage) const {
    return !storages_[storage].held && occupant_[slot_of_[storage]] == storage;
  }

  // A batch's launches run at the same time, so no slot is freed until all have theirs.
  void place(Batch& batch) {
    for (const Launch& launch : batch) {
      Launch::for_each_buffer(launch, [&](const Operand& target, bool written) {
        if (!written || slot_of_[target.buffer] >= 0) return;
        const int slot = slot_to_overwrite(launch, target);
        occupy(target.buffer, slot >= 0 ? slot : free_slot(target.buffer, batch));
      });
    }
    for (Launch& launch : batch) {
      Launch::for_each_buffer(launch, [&](Operand& operand, bool) {
        const int slot = slot_of_[operand.buffer];
        const bool is_reusable = slots_[slot].input < 0 && !slots_[slot].is_large;
        if (last_use_[operand.buffer].batch == &batch && is_disposable(operand.buffer) && is_reusable)
          free_.emplace(slots_[slot].bytes, slot);
        operand.buffer = slot;
      });
    }
  }

  // A result that is kept prefers the buffer of an input that it is made from, so that state such as a parameter stays
  // where it is.
  [[nodiscard]] int slot_to_overwrite(const Launch& launch, const Operand& target) const {
    const bool held = storages_[target.buffer].held;
    const std::vector<bool> is_source = held ? sources_of(launch, target) : std::vector<bool>();
    int best = -1;
    for (const Instruction& instruction : launch.program) {
      if (instruction.code != Code::Load) continue;
      const Operand& source = launch.operands[instruction.ref];
      const bool ends_here =
          last_use_[source.buffer].only == &launch && slot_of_[source.buffer] >= 0 && is_disposable(source.buffer);
      if (!ends_here || !can_overwrite(launch, source, target)) continue;
      const int slot = slot_of_[source.buffer];
      if (held && slots_[slot].bytes != target.bytes) continue;
      const bool is_of_kind = (slots_[slot].input >= 0) == held;
      if (is_of_kind && (!held || is_source[&instruction - launch.program.data()])) return slot;
      if (best < 0 || is_of_kind) best = slot;
    }
    return best;
  }

  // Whether it would sit in a far larger slot while something as large is made.
  [[nodiscard]] bool would_waste(int id, const Batch& from, std::int64_t slot_bytes) const {
    const std::int64_t far_larger = 8 * storages_[id].bytes;
    return slot_bytes > far_larger &&
           std::any_of(largest_new_.begin() + (&from - batches_.data()),
                       largest_new_.begin() + (last_use_[id].batch - batches_.data()) + 1,
                       [&](std::int64_t bytes) { return bytes > std::max(far_larger, slot_bytes / 2); });
  }

  // Scratch takes the smallest free slot that fits, or enlarges the largest. A kept result takes only an exact fit.
  int free_slot(int id, const Batch& batch) {
    const Storage& storage = storages_[id];
    if (storage.bytes >= least_packed_) return add_slot({.bytes = storage.bytes, .is_large = true});
    auto found = free_.lower_bound({storage.bytes, 0});
    if (found == free_.end() || would_waste(id, batch, found->first))
      found = found == free_.begin() ? free_.end() : std::prev(found);
    if (found == free_.end() || (storage.held && found->first != storage.bytes))
      return add_slot({.bytes = storage.bytes});
    const int slot = found->second;
    free_.erase(found);
    slots_[slot].bytes = std::max(slots_[slot].bytes, storage.bytes);
    return slot;
  }

  const std::vector<Storage>& storages_;
  std::vector<Batch>& batches_;
  std::vector<Slot> slots_;
  std::vector<int> occupant_;
  std::vector<int> slot_of_;
  std::vector<Use> last_use_;
  std::vector<std::int64_t> largest_new_;  // For each batch, the bytes of the largest storage that it begins.
  std::set<std::pair<std::int64_t, int>> free_;
  std::int64_t least_packed_ = INT64_MAX;
};

}  // namespace

std::vector<Slot> assign_slots(const std::vector<Storage>& storages, std::vector<Batch>& batches, bool packs) {
  return SlotAssigner(storages, batches).run(packs);
}

}  // namespace frit::plan
