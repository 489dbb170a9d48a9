#include <algorithm>
#include <vector>

#include "backends/cpu/fused/scalar_ops.hpp"
#include "backends/cpu/heavy.hpp"
#include "backends/cpu/threads.hpp"
#include "core/dtype.hpp"

namespace frit::cpu {
namespace {

constexpr std::int64_t widest_band = 1024;

// Threads take bands of neighbouring columns. If there are few, these are also cut along their length: one pass finds
// each part's total, and a second scans the parts. The cuts depend on the shape alone, so that results repeat.
template <class T, class Total, class Combine>
class ScanKernel final : public HeavyKernel {
 public:
  ScanKernel(const kernel::Scan& op, Total identity, int threads)
      : op_(op),
        identity_(identity),
        width_(std::min(op.inner, widest_band)),
        bands_(op.outer * ceil_div(op.inner, width_)),
        threads_(threads_for(2 * op.outer * op.length * op.inner, threads)) {
    constexpr std::int64_t enough_bands = 8;
    constexpr std::int64_t most_parts = 64;
    constexpr std::int64_t least_part = 1 << 15;
    if (bands_ < enough_bands) parts_ = std::clamp<std::int64_t>(op.length * width_ / least_part, 1, most_parts);
  }

  [[nodiscard]] std::int64_t workspace_bytes() const override {
    return parts_ == 1 ? 0 : bands_ * parts_ * width_ * std::int64_t{sizeof(Total)};
  }

  void run(const HeavyArgs& args) const override {
    auto* const starts = reinterpret_cast<Total*>(args.workspace);
    if (parts_ > 1) find_starts(args, starts);
    parallel_for(bands_ * parts_, threads_, [&](std::int64_t begin, std::int64_t end) {
      std::array<Total, widest_band> totals;
      for (std::int64_t part = begin; part < end; ++part) {
        for (std::int64_t i = 0; i < width_; ++i) totals[i] = parts_ == 1 ? identity_ : starts[part * width_ + i];
        walk<true>(args, part, totals.data());
      }
    });
  }

 private:
  void find_starts(const HeavyArgs& args, Total* starts) const {
    parallel_for(bands_ * parts_, threads_, [&](std::int64_t begin, std::int64_t end) {
      std::fill(starts + begin * width_, starts + end * width_, identity_);
      for (std::int64_t part = begin; part < end; ++part) walk<false>(args, part, starts + part * width_);
    });
    for (std::int64_t column = 0; column < bands_ * width_; ++column) {
      Total* start = starts + column / width_ * parts_ * width_ + column % width_;
      Total total = identity_;
      for (std::int64_t part = 0; part < parts_; ++part, start += width_)
        total = combine_(total, std::exchange(*start, total));
    }
  }

  template <bool writes>
  void walk(const HeavyArgs& args, std::int64_t part, Total* totals) const {
    const std::int64_t bands_across = bands_ / op_.outer;
    const std::int64_t column = part / parts_ % bands_across * width_;
    const std::int64_t first = op_.length * (part % parts_) / parts_;
    const std::int64_t count = op_.length * (part % parts_ + 1) / parts_ - first;
    const std::int64_t start = (part / parts_ / bands_across * op_.length + first) * op_.inner + column;
    const T* from = reinterpret_cast<const T*>(args.inputs[0]) + start;
    T* to = reinterpret_cast<T*>(args.results[0]) + start;
    if (op_.inner == 1) {
      *totals = walk_row<writes>(from, to, count, *totals);
      return;
    }
    const std::int64_t width = std::min(width_, op_.inner - column);
    for (std::int64_t step = 0; step < count; ++step, from += op_.inner, to += op_.inner) {
#pragma omp simd
      for (std::int64_t i = 0; i < width; ++i) {
        totals[i] = combine_(totals[i], from[i]);
        if constexpr (writes) to[i] = static_cast<T>(totals[i]);
      }
    }
  }

  // Long rows go four at a time, so that only one operation in four waits for the running total. Short ones round
  // exactly like a plain loop.
  template <bool writes>
  Total walk_row(const T* from, T* to, std::int64_t count, Total total) const {
    std::int64_t i = 0;
    for (const std::int64_t end = count < 1024 ? 0 : count; i + 4 <= end; i += 4) {
      const Total one = from[i];
      const Total two = combine_(one, from[i + 1]);
      const Total three = combine_(two, from[i + 2]);
      const Total next = combine_(total, combine_(three, from[i + 3]));
      if constexpr (writes) {
        to[i] = static_cast<T>(combine_(total, one));
        to[i + 1] = static_cast<T>(combine_(total, two));
        to[i + 2] = static_cast<T>(combine_(total, three));
        to[i + 3] = static_cast<T>(next);
      }
      total = next;
    }
    for (; i < count; ++i) {
      total = combine_(total, from[i]);
      if constexpr (writes) to[i] = static_cast<T>(total);
    }
    return total;
  }

  kernel::Scan op_;
  Total identity_;
  Combine combine_;
  std::int64_t width_;
  std::int64_t bands_;
  std::int64_t parts_ = 1;
  int threads_;
};

}  // namespace

std::unique_ptr<HeavyKernel> make_heavy(const kernel::Scan& op, const kernel::AnchorOp& anchor, int threads) {
  std::unique_ptr<HeavyKernel> made;
  const DType dtype = anchor.inputs[0].dtype;
  with_wide_type(dtype, [&]<class T>(T) {
    using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;
    scalar::with_reduction<Total>(op.prim, [&]<class Combine>(Combine) {
      made = std::make_unique<ScanKernel<T, Total, Combine>>(op, identity(op.prim, dtype).as<Total>(), threads);
    });
  });
  return made;
}

}  // namespace frit::cpu
