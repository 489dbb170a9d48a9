#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace frit::ops {

// Names one stream of random numbers.
struct RandomKey {
  std::uint64_t seed;
  std::uint64_t stream;
};

// While one lives, this thread's random keys are written to a list, or are taken from it again.
class DrawLog {
 public:
  DrawLog(std::vector<RandomKey>& keys, bool replays);
  DrawLog(const DrawLog&) = delete;
  DrawLog& operator=(const DrawLog&) = delete;
  ~DrawLog();

  // The next key, which comes from `fresh` unless it is replayed.
  static RandomKey draw(const std::function<RandomKey()>& fresh);

  // Whether this thread is running a function for the second time.
  static bool is_replaying();

 private:
  static RandomKey draw(DrawLog* log, const std::function<RandomKey()>& fresh);

  std::vector<RandomKey>& keys_;
  bool replays_;
  std::size_t next_ = 0;
  DrawLog* outer_;
};

}  // namespace frit::ops
