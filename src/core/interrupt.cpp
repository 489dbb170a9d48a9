#include "core/interrupt.hpp"

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

#include "frit/settings.hpp"

namespace frit {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

std::atomic<void (*)()> programs_check{nullptr};
thread_local const OwnInterruptCheck* own_check = nullptr;

}  // namespace

void set_interrupt_check(void (*check)()) { programs_check = check; }

InterruptTimer::InterruptTimer() : check_(own_check != nullptr ? own_check->check_ : programs_check.load()) {}

void InterruptTimer::check_if_due() {
  const std::int64_t now = std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
  if (now < due_) return;
  const bool has_started = due_ != 0;
  due_ = now + std::chrono::nanoseconds(100ms).count();
  if (has_started) check_();
}

OwnInterruptCheck::OwnInterruptCheck(void (*check)()) : check_(check), outer_(std::exchange(own_check, this)) {}
OwnInterruptCheck::~OwnInterruptCheck() { own_check = outer_; }

void wait_interruptibly(double work, const std::function<bool()>& is_done) {
  constexpr double long_work = 1e10;
  InterruptTimer timer;
  if (work < long_work || !timer.is_active()) return;
  for (const Clock::time_point start = Clock::now(); !is_done(); timer.poll()) {
    // Oversleeping then costs a hundredth of the wait at most.
    Clock::now() - start < 20ms ? std::this_thread::yield() : std::this_thread::sleep_for(100us);
  }
}

}  // namespace frit
