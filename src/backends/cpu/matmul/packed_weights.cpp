#include "backends/cpu/matmul/packed_weights.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <unordered_map>
#include <vector>

#include "core/os.hpp"
#include "core/settings.hpp"

namespace frit::cpu::packed_weights {
namespace {

constexpr std::size_t most_per_block = 8;  // Slices of one weight, or a tied weight's two uses.

struct Entry {
  Shape key;
  Form form;
  std::int64_t bytes = 0;
};

struct Forms {
  std::vector<Entry> entries;  // The oldest first.
  bool is_excluded = false;
};

struct Table {
  void drop(Entry& entry) {
    bytes -= entry.bytes;
    counters().cached_bytes -= entry.bytes;
    entry = {};
  }

  std::atomic<int>& tally_of(const Block& block) { return tallies[block.id % tallies.size()]; }

  Forms& forms_of(const Block& block) {
    const auto [found, is_new] = by_block.try_emplace(block.id);
    if (is_new) ++tally_of(block);
    return found->second;
  }

  Entry* entry_of(const Block& block, const Shape& key) {
    std::vector<Entry>& entries = forms_of(block).entries;
    const auto found = std::ranges::find(entries, key, &Entry::key);
    return found == entries.end() ? nullptr : &*found;
  }

  std::mutex mutex;
  std::unordered_map<std::uint64_t, Forms> by_block;
  // How many of those have each remainder, so that most blocks are known to be absent without the lock.
  std::array<std::atomic<int>, 4096> tallies{};
  std::int64_t bytes = 0;
  std::int64_t budget = os::total_memory() / 8;
};

Table& table() {
  static auto* const forms = new Table;  // Never destroyed, since tensors may outlive it.
  return *forms;
}

}  // namespace

Form find(const Block& block, const Shape& key, std::int64_t bytes, const std::function<void(void*)>& pack) {
  if (block.id == 0) return {};
  Table& all = table();
  std::unique_lock lock(all.mutex);
  Forms& forms = all.forms_of(block);
  if (forms.is_excluded) return {};
  const Entry* known = all.entry_of(block, key);
  if (known == nullptr) {
    if (forms.entries.size() == most_per_block) {
      all.drop(forms.entries.front());
      forms.entries.erase(forms.entries.begin());
    }
    forms.entries.push_back({.key = key});
    return {};
  }
  // Evicting for a model that does not fit would only have each form packed just before it is dropped.
  if (known->form || all.bytes + bytes > all.budget) return known->form;

  lock.unlock();
  void* const memory = os::allocate(bytes);
  if (memory == nullptr) return {};
  Form form(memory, [bytes](void* owned) { os::release(owned, bytes); });
  pack(memory);
  lock.lock();
  // The caller holds the block, so it is unchanged. But another thread may have packed it too, or released all.
  if (Entry* entry = all.entry_of(block, key); entry != nullptr && !entry->form && all.bytes + bytes <= all.budget) {
    *entry = {key, form, bytes};
    all.bytes += bytes;
    counters().cached_bytes += bytes;
  }
  return form;
}

void forget(const Block& block) {
  Table& all = table();
  if (all.tally_of(block) == 0) return;
  const std::scoped_lock lock(all.mutex);
  const auto found = all.by_block.find(block.id);
  if (found == all.by_block.end()) return;
  for (Entry& entry : found->second.entries) all.drop(entry);
  all.by_block.erase(found);
  --all.tally_of(block);
}

static void exclude(const Block& block) {
  if (block.id == 0) return;
  Table& all = table();
  const std::scoped_lock lock(all.mutex);
  Forms& forms = all.forms_of(block);
  for (Entry& entry : forms.entries) all.drop(entry);
  forms = {.is_excluded = true};
}

static void release_all() {
  Table& all = table();
  const std::scoped_lock lock(all.mutex);
  for (auto& [id, forms] : all.by_block) {
    for (Entry& entry : forms.entries) all.drop(entry);
    forms.entries.clear();
  }
}

static void set_memory_is_limited(bool limited) {
  {
    const std::scoped_lock lock(table().mutex);
    table().budget = limited ? 0 : os::total_memory() / 8;
  }
  if (limited) release_all();
}

kernel::DerivedCopies& as_derived_copies() {
  struct Hooks final : kernel::DerivedCopies {
    void forget(const Block& block) override { packed_weights::forget(block); }
    void exclude(const Block& block) override { packed_weights::exclude(block); }
    void release_all() override { packed_weights::release_all(); }
    void set_memory_is_limited(bool limited) override { packed_weights::set_memory_is_limited(limited); }
  };
  static Hooks hooks;
  return hooks;
}

}  // namespace frit::cpu::packed_weights
