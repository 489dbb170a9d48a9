#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "serve/refusal.hpp"

namespace frit::serve {

// Whether the server takes work, and how much is under way. Any thread may use it.
class Admission {
 public:
  // A request holds one while a model works for it.
  class Pass {
   public:
    // Raises what `check_health` does.
    explicit Pass(Admission& admission);
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass();

   private:
    Admission& admission_;
  };

  // Raises `Refusal` once the server drains, or has lost its device.
  void check_health() const;
  void note_failure(const std::exception_ptr& error);
  // Gives out no more passes, and waits for those that are out. Past the timeout, their work is to be `cut_short`.
  void drain(std::chrono::milliseconds timeout);
  [[nodiscard]] bool is_past_deadline() const { return is_past_deadline_; }

 private:
  mutable std::mutex mutex_;
  std::condition_variable has_no_passes_;
  std::int64_t passes_ = 0;
  std::string why_closed_;
  std::atomic<bool> is_past_deadline_ = false;
};

Refusal cut_short();
Refusal client_left();
[[noreturn]] void refuse_full_queue(std::int64_t capacity);

// How often a request that waits looks whether its client is still there.
inline constexpr std::chrono::milliseconds time_between_looks_at_the_client{50};

}  // namespace frit::serve
