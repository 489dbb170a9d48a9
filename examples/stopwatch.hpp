#pragma once

#include <chrono>
#include <utility>

class Stopwatch {
 public:
  // The seconds since the start, or since the last call.
  double lap() {
    const auto now = std::chrono::steady_clock::now();
    return std::chrono::duration<double>(now - std::exchange(since_, now)).count();
  }

 private:
  std::chrono::steady_clock::time_point since_ = std::chrono::steady_clock::now();
};
