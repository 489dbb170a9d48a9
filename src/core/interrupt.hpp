#pragma once

#include <cstdint>
#include <functional>

namespace frit {

// Lets long work be interrupted: it calls the program's interrupt check, which may throw, every tenth of a second.
class InterruptTimer {
 public:
  InterruptTimer();

  // No lock may be held.
  void poll() {
    if (check_ != nullptr) check_if_due();
  }
  [[nodiscard]] bool is_active() const { return check_ != nullptr; }

 private:
  void check_if_due();

  void (*check_)();
  std::int64_t due_ = 0;  // In nanoseconds.
};

// While one lives, this thread has this interrupt check, or none, in place of the program's.
class OwnInterruptCheck {
 public:
  explicit OwnInterruptCheck(void (*check)());
  OwnInterruptCheck(const OwnInterruptCheck&) = delete;
  OwnInterruptCheck& operator=(const OwnInterruptCheck&) = delete;
  ~OwnInterruptCheck();

 private:
  friend class InterruptTimer;

  void (*check_)();
  const OwnInterruptCheck* outer_;
};

// To be called before a wait that cannot be interrupted, for `work` multiply-adds on a GPU. If that may take long and
// there is an interrupt check, it polls until `is_done`.
void wait_interruptibly(double work, const std::function<bool()>& is_done);

}  // namespace frit
