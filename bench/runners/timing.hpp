// The timing method, the same as in timing.py. A side greets in JSON. Then an empty line of input prints the seconds
// that one call took in a timed block, and the line `profile` prints one call's kernels.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <frit/frit.hpp>
#include <functional>
#include <iostream>

using Workload = std::function<void(std::int64_t)>;

inline double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double seconds_for(const Workload& call, std::int64_t calls) {
  return seconds_of([&] {
           for (std::int64_t i = 0; i < calls; ++i) call(i);
           frit::synchronize();
         }) /
         static_cast<double>(calls);
}

inline void serve(const std::function<double()>& time_block, const Workload& call, const std::string& facts = "") {
  std::printf("{%s}\n", facts.c_str());
  for (std::string line; std::fflush(stdout) == 0 && std::getline(std::cin, line) && line != "done";) {
    if (line == "profile") {
      std::printf("%s", frit::profile([&] { call(0); }).table(60).c_str());
    } else {
      std::printf("%.9g\n", time_block());
    }
  }
}

inline void serve_blocks(const Workload& call, const std::string& facts = "") {
  seconds_for(call, 4);
  double seconds = seconds_for(call, 4);
  const auto time_block = [&] {
    // A block begins with an idle GPU, which a real loop has only once. Sixteen calls make that count for little. The
    // count follows the last block's time, since the first calls may still have waited for a compiler.
    const auto calls = static_cast<std::int64_t>(std::max(std::clamp(16 * seconds, 0.05, 0.3) / seconds, 1.0));
    seconds_for(call, calls / 4 + 1);  // The other side has run in between.
    return seconds = seconds_for(call, calls);
  };
  serve(time_block, call, facts);
}
