#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "frit/export.hpp"

namespace frit::ops {

// Names one stream of random numbers.
struct RandomKey {
  std::uint64_t seed;
  std::uint64_t stream;
};

// The seed that this process has drawn for itself. It applies until the program chooses one.
FRIT_API std::uint64_t unchosen_seed();

// Ranks draw the same numbers, so that they agree on weights and on the order of the data. Only dropout masks differ,
// between ranks with different numbers here.
FRIT_API void set_dropout_rank(int rank);

// While one lives, this thread draws a dropout mask.
class DropoutDraws {
 public:
  DropoutDraws();
  DropoutDraws(const DropoutDraws&) = delete;
  DropoutDraws& operator=(const DropoutDraws&) = delete;
  ~DropoutDraws();

  static bool is_active();
  // The key for what is being drawn.
  static RandomKey adapted(RandomKey key);

 private:
  bool before_;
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
