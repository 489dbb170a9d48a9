#pragma once

#include <atomic>
#include <ranges>

#include "backends/cpu/heavy.hpp"
#include "backends/cpu/threads.hpp"
#include "kernel/routines/sparse.hpp"

namespace frit::cpu {

// `Product`, `Winners` or `Sampled`.
std::unique_ptr<HeavyKernel> make_sparse_product(const kernel::Routine& op, DType dtype, int threads);

// Calls `body(begin, end, thread)` for ranges of rows with about as many entries each, which the threads take as they
// get to them.
template <class Body>
void for_balanced_rows(const std::int32_t* starts, std::int64_t rows, int threads, const Body& body) {
  const std::int64_t ranges = threads == 1 ? 1 : 8 * threads;
  const auto first_row = [&](std::int64_t range) {
    const std::int64_t work = (starts[rows] + rows) * range / ranges;
    const auto all = std::views::iota(std::int32_t{0}, static_cast<std::int32_t>(rows));
    return std::ranges::partition_point(all, [&](std::int64_t row) { return starts[row] + row < work; }) - all.begin();
  };
  std::atomic<std::int64_t> next = 0;
  parallel_for(threads, threads, [&](std::int64_t thread, std::int64_t) {
    for (std::int64_t range = 0; (range = next.fetch_add(1, std::memory_order_relaxed)) < ranges;)
      body(first_row(range), first_row(range + 1), thread);
  });
}

}  // namespace frit::cpu
