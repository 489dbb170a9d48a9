#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <thread>

#include "core/os.hpp"
#include "frit/error.hpp"

namespace frit::codegen {

// Desktop drivers reset a GPU that spends about two seconds on one submission. This is a fifth of a second for a slow
// one.
inline constexpr double safe_submission_work = 1e11;

// A thread's last two submissions to one GPU. Waiting for the older one keeps the host from running far ahead.
class InFlight {
 public:
  InFlight(bool is_software, std::function<bool(std::uint64_t)> has_finished)
      : is_software_(is_software), has_finished_(std::move(has_finished)) {}
  InFlight(const InFlight&) = delete;
  InFlight& operator=(const InFlight&) = delete;

  // A software GPU compiles on threads of its own, which crash if the program's exit destroys the compiler under them.
  // A thread's variables go before those, so this waits, though not for a plan that would take hours.
  ~InFlight() {
    using namespace std::chrono_literals;
    if (!is_software_) return;
    const auto patience = std::chrono::steady_clock::now() + 10s;
    try {
      os::check_not_forked();
      while (!has_finished_(submissions_[1]) && std::chrono::steady_clock::now() < patience)
        std::this_thread::sleep_for(1ms);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a lost device, or a forked child, has no such threads.
    }
  }

  [[nodiscard]] std::uint64_t older() const { return submissions_[0]; }
  void add(std::uint64_t submission) { submissions_ = {submissions_[1], submission}; }

 private:
  bool is_software_;
  std::function<bool(std::uint64_t)> has_finished_;
  std::array<std::uint64_t, 2> submissions_{};
};

}  // namespace frit::codegen
