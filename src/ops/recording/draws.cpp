#include "ops/recording/draws.hpp"

#include <atomic>
#include <random>
#include <utility>

#include "core/text.hpp"

namespace frit::ops {
namespace {

thread_local DrawLog* innermost = nullptr;
thread_local bool draws_dropout = false;
std::atomic<std::uint64_t> dropout_rank{0};

}  // namespace

std::uint64_t unchosen_seed() {
  static const std::uint64_t seed = [] {
    std::random_device source;
    return std::uniform_int_distribution<std::uint64_t>()(source);
  }();
  return seed;
}

void set_dropout_rank(int rank) { dropout_rank = rank; }

DropoutDraws::DropoutDraws() : before_(std::exchange(draws_dropout, true)) {}
DropoutDraws::~DropoutDraws() { draws_dropout = before_; }

bool DropoutDraws::is_active() { return draws_dropout; }

// No program makes the 2^44 draws that would reach another rank's streams.
RandomKey DropoutDraws::adapted(RandomKey key) {
  return draws_dropout ? RandomKey{key.seed, key.stream ^ dropout_rank << 44} : key;
}

DrawLog::DrawLog(std::vector<RandomKey>& keys, bool replays)
    : keys_(keys), replays_(replays), outer_(std::exchange(innermost, this)) {}
DrawLog::~DrawLog() { innermost = outer_; }

RandomKey DrawLog::draw(const std::function<RandomKey()>& fresh) { return draw(innermost, fresh); }

bool DrawLog::is_replaying() {
  const DrawLog* log = innermost;
  while (log != nullptr && !log->replays_) log = log->outer_;
  return log != nullptr;
}

RandomKey DrawLog::draw(DrawLog* log, const std::function<RandomKey()>& fresh) {
  if (log == nullptr) return fresh();
  if (!log->replays_) return log->keys_.emplace_back(draw(log->outer_, fresh));
  if (log->next_ == log->keys_.size())
    fail<AutogradError>("checkpoint: the function drew more random numbers when it ran again");
  return log->keys_[log->next_++];
}

}  // namespace frit::ops
