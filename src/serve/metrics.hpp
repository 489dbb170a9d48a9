#pragma once

#include <array>
#include <map>
#include <string>

#include "frit/llm/scheduler.hpp"

namespace frit::serve {

struct Histogram {
  static constexpr std::array bounds{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0};

  void add(double seconds);

  std::array<std::int64_t, bounds.size()> at_most{};
  std::int64_t count = 0;
  double sum = 0;
};

struct Metrics {
  llm::SchedulerStats scheduler;
  std::int64_t cancelled = 0;
  std::map<int, std::int64_t> responses;  // By status.
  Histogram time_to_first_token;
  Histogram duration;
};

// In Prometheus's text format.
std::string exposition(const Metrics& metrics);

}  // namespace frit::serve
