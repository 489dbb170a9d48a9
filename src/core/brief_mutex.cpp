#include "core/brief_mutex.hpp"

#include <chrono>
#include <thread>

namespace frit {

void BriefMutex::wait_until_free() const {
  constexpr std::chrono::microseconds patience(30);
  const auto give_up = std::chrono::steady_clock::now() + patience;
  while (is_locked_.load(std::memory_order_relaxed)) {
    // Yielding would not let a holder of lower priority run.
    if (std::chrono::steady_clock::now() > give_up) std::this_thread::sleep_for(patience);
  }
}

}  // namespace frit
