// Slots of different sizes cannot take each other's place without waste, so large ones get offsets in shared memory.
// The largest goes first, to the lowest offset that is free for its lifetime ("greedy by size", Pisarchyk and Lee,
// 2020).
#include "plan/arena.hpp"

#include <algorithm>
#include <numeric>
#include <optional>

namespace frit::plan {
namespace {

// A kernel may run over the end of a buffer into this much padding.
std::int64_t padded(std::int64_t bytes) { return round_up(bytes, kernel::smallest_block); }

class Host {
 public:
  // It takes guests that end before the batch `until`.
  Host(int number, std::int64_t capacity, int until) : number_(number), capacity_(capacity), until_(until) {}

  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] std::int64_t capacity() const { return capacity_; }
  [[nodiscard]] std::int64_t used() const { return used_; }

  // The offset, if it fits.
  std::optional<std::int64_t> admit(std::int64_t bytes, Lifetime life) {
    if (life.last >= until_ || bytes > capacity_) return std::nullopt;
    std::int64_t offset = 0;
    for (const Guest& other : guests_) {
      if (other.begin >= offset + bytes) break;
      if (other.life.first <= life.last && life.first <= other.life.last) offset = std::max(offset, other.end);
    }
    if (offset + bytes > capacity_) return std::nullopt;
    put(offset, bytes, life);
    return offset;
  }

  void put(std::int64_t offset, std::int64_t bytes, Lifetime life) {
    guests_.insert(std::ranges::upper_bound(guests_, offset, {}, &Guest::begin), {offset, offset + bytes, life});
    used_ = std::max(used_, offset + bytes);
  }

 private:
  struct Guest {
    std::int64_t begin, end;
    Lifetime life;
  };

  int number_;
  std::int64_t capacity_;
  int until_;
  std::int64_t used_ = 0;
  std::vector<Guest> guests_;  // By offset.
};

int fullest_batch(std::span<const int> guests, std::span<const Slot> slots, std::span<const Lifetime> lifetimes) {
  std::vector<std::int64_t> bytes(std::ranges::max(lifetimes, {}, &Lifetime::last).last + 2);
  for (const int slot : guests) {
    bytes[lifetimes[slot].first] += slots[slot].bytes;
    bytes[lifetimes[slot].last + 1] -= slots[slot].bytes;
  }
  std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
  return static_cast<int>(std::ranges::max_element(bytes) - bytes.begin());
}

}  // namespace

std::vector<Lifetime> lifetimes_of(std::size_t slots, const std::vector<kernel::Batch>& batches) {
  std::vector<Lifetime> lifetimes(slots);
  for (int batch = 0; batch < std::ssize(batches); ++batch) {
    for (const kernel::Launch& launch : batches[batch]) {
      kernel::Launch::for_each_buffer(launch, [&](const kernel::Operand& operand, bool) {
        Lifetime& life = lifetimes[operand.buffer];
        life = {life.first < 0 ? batch : life.first, batch};
      });
    }
  }
  return lifetimes;
}

Packing pack(std::span<const Slot> slots, std::span<const Lifetime> lifetimes, std::span<const std::int64_t> workspaces,
             std::int64_t most_bytes) {
  std::vector<int> guests;
  std::vector<Host> results;
  for (int i = 0; i < std::ssize(slots); ++i) {
    if (!slots[i].is_large || lifetimes[i].first < 0) continue;
    if (slots[i].output < 0) guests.push_back(i);
    if (slots[i].output >= 0) results.emplace_back(i, padded(slots[i].bytes), lifetimes[i].first);
  }
  if (guests.empty()) return {};
  std::ranges::stable_sort(guests, std::ranges::greater(), [&](int slot) { return slots[slot].bytes; });
  std::ranges::stable_sort(results, {}, &Host::capacity);

  Packing packing{.holds_workspace = !workspaces.empty()};
  const auto place = [&](int slot, std::span<Host> hosts) {
    return std::ranges::any_of(hosts, [&](Host& host) {
      const std::optional<std::int64_t> offset = host.admit(padded(slots[slot].bytes), lifetimes[slot]);
      if (offset) packing.places.push_back({slot, host.number(), *offset});
      return offset.has_value();
    });
  };
  // The results' buffers shrink the arena only by what they hold when it is fullest.
  const int fullest = fullest_batch(guests, slots, lifetimes);
  std::vector<int> rest;
  for (const int slot : guests) {
    if (lifetimes[slot].first > fullest || lifetimes[slot].last < fullest || !place(slot, results))
      rest.push_back(slot);
  }
  std::vector<Host> arenas{{static_cast<int>(slots.size()), most_bytes, INT32_MAX}};
  for (int batch = 0; batch < std::ssize(workspaces); ++batch) {
    if (workspaces[batch] > 0) arenas[0].put(0, padded(workspaces[batch]), {batch, batch});
  }
  for (const int slot : rest) {
    if (place(slot, results) || place(slot, arenas)) continue;
    arenas.emplace_back(arenas.back().number() + 1, std::max(most_bytes, padded(slots[slot].bytes)), INT32_MAX);
    place(slot, {&arenas.back(), 1});
  }
  for (const Host& arena : arenas) packing.arenas.push_back(arena.used());
  return packing;
}

kernel::Overlaps overlaps_in(const Packing& packing, std::span<const Slot> slots, std::span<const Lifetime> lifetimes) {
  kernel::Overlaps overlaps(slots.size());
  for (const Packing::Place& place : packing.places) {
    if (place.host < std::ssize(slots)) overlaps[place.host].push_back(place.slot);
    for (const Packing::Place& earlier : packing.places) {
      if (earlier.host == place.host && lifetimes[earlier.slot].last < lifetimes[place.slot].first &&
          earlier.offset < place.offset + slots[place.slot].bytes &&
          place.offset < earlier.offset + slots[earlier.slot].bytes)
        overlaps[place.slot].push_back(earlier.slot);
    }
  }
  return overlaps;
}

}  // namespace frit::plan
