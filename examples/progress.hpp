#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>

#ifdef _WIN32
#include <io.h>
#else
#include <unistd.h>
#endif

// A progress bar on standard error, drawn only if that is a terminal.
class Progress {
 public:
  Progress(std::string label, std::int64_t steps) : label_(std::move(label)), steps_(steps) {}

  void advance() {
    constexpr std::int64_t width = 30;
    const std::int64_t filled = ++done_ * width / steps_;
    if (!visible_ || (done_ > 1 && filled == (done_ - 1) * width / steps_)) return;
    const std::string bar = std::string(filled, '#') + std::string(width - filled, '.');
    std::fprintf(stderr, "\r%s [%s] %s/%s", label_.c_str(), bar.c_str(), std::to_string(done_).c_str(),
                 std::to_string(steps_).c_str());
  }

  // Erases the bar, and returns the seconds since the start.
  [[nodiscard]] double finish() const {
    if (visible_) std::fputs("\r\033[K", stderr);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::string label_;
  std::int64_t steps_;
  std::int64_t done_ = 0;
  bool visible_ = isatty(fileno(stderr)) != 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};
