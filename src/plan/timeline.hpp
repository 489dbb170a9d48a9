#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "frit/device.hpp"

namespace frit::plan {

// What one thread's plans did while it was being profiled. Times are seconds since `start`.
struct Timeline {
  struct Span {
    std::string name;
    Device device;
    bool is_kernel;  // Otherwise it is the host's work on a plan.
    double start;
    double seconds;
  };

  // This thread's, or null.
  static Timeline*& current() {
    thread_local Timeline* timeline = nullptr;
    return timeline;
  }

  [[nodiscard]] double now() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  std::vector<Span> spans;
};

}  // namespace frit::plan
