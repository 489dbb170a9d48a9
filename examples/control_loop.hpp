// The parts of a control loop that do not depend on the tensor library.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <mutex>
#include <optional>
#include <random>
#include <span>
#include <utility>
#include <vector>

inline constexpr int sensors = 64;
inline constexpr int motors = 8;

// Holds the newest thing that one thread has for another. Taking it never waits.
template <class T>
class Mailbox {
 public:
  void put(T value) {
    const std::scoped_lock lock(mutex_);
    newest_ = std::move(value);
  }
  std::optional<T> take() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    return lock ? std::exchange(newest_, std::nullopt) : std::nullopt;
  }

 private:
  std::mutex mutex_;
  std::optional<T> newest_;
};

// Calls `act(readings, commands)` on random readings. The right command for motor i is the tanh of reading i.
template <class Act>
void run_ticks(int ticks, const Act& act) {
  std::mt19937 engine(std::random_device{}());
  std::normal_distribution<float> normal;
  std::array<float, sensors> readings{};
  std::array<float, motors> commands{};
  std::vector<double> micros;
  double recent_error = 0;
  for (int tick = 0; tick < ticks; ++tick) {
    std::ranges::generate(readings, [&] { return normal(engine); });
    const auto start = std::chrono::steady_clock::now();
    act(std::span<const float>(readings), std::span<float>(commands));
    micros.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
    recent_error += 0.01 * (std::abs(commands[0] - std::tanh(readings[0])) - recent_error);
  }
  std::ranges::sort(micros);
  std::printf("median %.2f us, 99.9th percentile %.2f us, error at the end %.3f\n", micros[micros.size() / 2],
              micros[micros.size() * 999 / 1000], recent_error);
}
