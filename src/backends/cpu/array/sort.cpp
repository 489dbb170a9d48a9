// Each key is packed above its position into one unsigned number. No two of those are equal, so Highway's vectorised
// quicksort is stable on them.
#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <bit>

#include "backends/cpu/heavy.hpp"
#include "backends/cpu/threads.hpp"

namespace frit::cpu {
namespace {

std::uint64_t packed(std::int32_t key, std::uint64_t position) {
  return std::uint64_t{static_cast<std::uint32_t>(key) ^ 0x80000000U} << 32 | position;
}
hwy::uint128_t packed(std::int64_t key, std::uint64_t position) {
  return {.lo = position, .hi = static_cast<std::uint64_t>(key) ^ std::uint64_t{1} << 63};
}
std::int32_t key_of(std::uint64_t item) { return static_cast<std::int32_t>(item >> 32 ^ 0x80000000U); }
std::int64_t key_of(hwy::uint128_t item) { return static_cast<std::int64_t>(item.hi ^ std::uint64_t{1} << 63); }
std::int64_t position_of(std::uint64_t item) { return static_cast<std::uint32_t>(item); }
std::int64_t position_of(hwy::uint128_t item) { return static_cast<std::int64_t>(item.lo); }

// Threads share out the rows if there are enough. Otherwise a row is first split among them by value.
template <class Key>
class SortKernel final : public HeavyKernel {
  using Item = decltype(packed(Key(), 0));
  static constexpr std::int64_t samples_per_thread = 1024;
  static constexpr int most_threads = 64;

 public:
  SortKernel(const kernel::ArgSort& op, int threads) : op_(op) {
    threads = threads_for(16 * op.rows * op.length, std::min(threads, most_threads));
    const bool splits = op.rows < 2 * threads && op.rows != threads && op.length >= 16 * samples_per_thread * threads;
    (splits ? row_threads_ : batch_threads_) = threads;
  }

  // 32-bit keys are sorted within the result.
  [[nodiscard]] std::int64_t workspace_bytes() const override {
    return sizeof(Item) == 8 ? 0 : std::min<std::int64_t>(batch_threads_, op_.rows) * op_.length * 16;
  }

  void run(const HeavyArgs& args) const override {
    std::atomic<std::int64_t> next_scratch = 0;
    parallel_for(op_.rows, batch_threads_, [&](std::int64_t begin, std::int64_t end) {
      const std::int64_t scratch = next_scratch++;
      for (std::int64_t row = begin; row < end; ++row) {
        const Key* keys = reinterpret_cast<const Key*>(args.inputs[0]) + row * op_.length;
        std::int64_t* positions = reinterpret_cast<std::int64_t*>(args.results[0]) + row * op_.length;
        Key* sorted = reinterpret_cast<Key*>(args.results[1]) + row * op_.length;
        Item* items = sizeof(Item) == 8 ? reinterpret_cast<Item*>(positions)
                                        : reinterpret_cast<Item*>(args.workspace) + scratch * op_.length;
        if (row_threads_ > 1) {
          sort_by_buckets(keys, items, positions, sorted);
          continue;
        }
        for (std::int64_t i = 0; i < op_.length; ++i) items[i] = packed(keys[i], i);
        finish(items, positions, sorted, op_.length);
      }
    });
  }

 private:
  static void finish(Item* items, std::int64_t* positions, Key* sorted, std::int64_t count) {
    hwy::VQSort(items, count, hwy::SortAscending());
    for (std::int64_t i = 0; i < count; ++i) {
      sorted[i] = key_of(items[i]);
      positions[i] = position_of(items[i]);
    }
  }

  void sort_by_buckets(const Key* keys, Item* items, std::int64_t* positions, Key* sorted) const {
    const std::int64_t parts = row_threads_;
    std::vector<Item> bounds = splitters(keys);
    std::vector<std::int64_t> places(parts * parts + 1);  // By bucket, then by the part that the items come from.
    const auto each_part = [&](const auto& visit) {
      parallel_for(parts, row_threads_, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t part = begin; part < end; ++part) visit(part);
      });
    };
    // Without branches, which would be mispredicted half of the time.
    const auto each_item = [&](std::int64_t part, const auto& visit) {
      for (std::int64_t i = op_.length * part / parts, end = op_.length * (part + 1) / parts; i < end; ++i) {
        const Item item = packed(keys[i], i);
        std::size_t bucket = 0;
        for (std::size_t step = bounds.size() / 2; step > 0; step /= 2)
          bucket += step * std::size_t{bounds[bucket + step] < item};
        visit(bucket, item);
      }
    };
    each_part([&](std::int64_t part) {
      std::array<std::int64_t, most_threads> counts{};
      each_item(part, [&](std::size_t bucket, Item) { ++counts[bucket]; });
      for (std::int64_t bucket = 0; bucket < parts; ++bucket) places[bucket * parts + part + 1] = counts[bucket];
    });
    for (std::size_t i = 1; i < places.size(); ++i) places[i] += places[i - 1];
    each_part([&](std::int64_t part) {
      std::array<Item*, most_threads> next{};
      for (std::int64_t bucket = 0; bucket < parts; ++bucket) next[bucket] = items + places[bucket * parts + part];
      each_item(part, [&](std::size_t bucket, Item item) { *next[bucket]++ = item; });
    });
    each_part([&](std::int64_t bucket) {
      const std::int64_t start = places[bucket * parts];
      finish(items + start, positions + start, sorted + start, places[(bucket + 1) * parts] - start);
    });
  }

  // Each bucket's items are above its entry. The list is padded to a power of two with bounds that nothing exceeds.
  [[nodiscard]] std::vector<Item> splitters(const Key* keys) const {
    std::vector<Item> samples(samples_per_thread * row_threads_);
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const std::uint64_t at = (i * 0x9E3779B97F4A7C15U >> 8) % op_.length;  // Scattered, since data may have a period.
      samples[i] = packed(keys[at], at);
    }
    hwy::VQSort(samples.data(), samples.size(), hwy::SortAscending());
    std::vector<Item> bounds(std::bit_ceil(static_cast<unsigned>(row_threads_)),
                             packed(std::numeric_limits<Key>::max(), UINT32_MAX));
    for (int bucket = 0; bucket < row_threads_; ++bucket) bounds[bucket] = samples[bucket * samples_per_thread];
    return bounds;
  }

  kernel::ArgSort op_;
  int batch_threads_ = 1;
  int row_threads_ = 1;
};

}  // namespace

std::unique_ptr<HeavyKernel> make_heavy(const kernel::ArgSort& op, const kernel::AnchorOp& anchor, int threads) {
  if (anchor.inputs[0].dtype == int32) return std::make_unique<SortKernel<std::int32_t>>(op, threads);
  return std::make_unique<SortKernel<std::int64_t>>(op, threads);
}

}  // namespace frit::cpu
