#pragma once

#include <omp.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace frit::cpu {

// How many of `available` threads are worth waking for `work`, counted in simple operations on one element.
inline int threads_for(std::int64_t work, int available) {
  constexpr std::int64_t work_per_thread = 1 << 16;
  return static_cast<int>(std::clamp<std::int64_t>(work / work_per_thread, 1, available));
}

// Calls `body(begin, end)` on each thread with its share of [0, count). `body` must not throw.
template <class Body>
void parallel_for(std::int64_t count, int threads, const Body& body) {
  threads = static_cast<int>(std::min<std::int64_t>(threads, count));
  if (threads <= 1) {
    body(std::int64_t{0}, count);
    return;
  }
#pragma omp parallel num_threads(threads)
  {
    const std::int64_t team = omp_get_num_threads();
    const std::int64_t member = omp_get_thread_num();
    body(count * member / team, count * (member + 1) / team);
  }
}

// Sets how many threads oneDNN uses on this thread, and puts back the host program's setting.
class ThreadCountScope {
 public:
  explicit ThreadCountScope(int threads) { omp_set_num_threads(threads); }
  ThreadCountScope(const ThreadCountScope&) = delete;
  ThreadCountScope& operator=(const ThreadCountScope&) = delete;
  ~ThreadCountScope() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

}  // namespace frit::cpu
