#pragma once

#include <atomic>

#include "frit/export.hpp"

namespace frit {

// For locks that every small plan takes and that are nearly always free. It takes one atomic instruction where
// std::mutex takes two, and a waiter spins before it sleeps, since waking costs more than such a plan.
class BriefMutex {
 public:
  void lock() {
    while (is_locked_.exchange(true, std::memory_order_acquire)) wait_until_free();
  }
  void unlock() { is_locked_.store(false, std::memory_order_release); }

 private:
  FRIT_API void wait_until_free() const;

  std::atomic<bool> is_locked_{false};
};

}  // namespace frit
