#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "frit/export.hpp"

namespace frit {

struct ProgressBarOptions {
  std::string unit = "it";
  std::int64_t initial = 0;  ///< What was done before the bar started, and does not count towards the rate.
  bool enabled = true;
};

/// A bar with the rate and the time left, on standard error. It is drawn only if that is a terminal.
class FRIT_API ProgressBar {
 public:
  ProgressBar(std::string label, std::int64_t total, ProgressBarOptions options = {});
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  /// Says how much is done by now. It draws at most ten times a second.
  void update(std::int64_t done);
  /// Sets a text that follows the figures.
  void set_note(std::string note);
  /// Erases the bar until the next `update`, so that something else can be printed.
  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  std::string label_;
  std::string note_;
  std::int64_t total_;
  ProgressBarOptions options_;
  bool is_drawn_ = false;
  Clock::time_point started_ = Clock::now();
  Clock::time_point drawn_at_;
};

}  // namespace frit
