#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <utility>

namespace frit::cpu {

// What went wrong in kernels since the last read. A plan cannot stop half-way, since it overwrites its inputs.
class Faults {
 public:
  std::atomic<bool> is_set{false};

  // Call it in a `catch`.
  void keep_exception() {
    const std::scoped_lock lock(mutex_);
    if (!thrown_) thrown_ = std::current_exception();
    is_set = true;
  }

  bool take() {
    if (!is_set.load(std::memory_order_relaxed) || !is_set.exchange(false)) return false;
    const std::scoped_lock lock(mutex_);
    if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
    return true;
  }

 private:
  std::mutex mutex_;
  std::exception_ptr thrown_;
};

}  // namespace frit::cpu
