#include "ops/draws.hpp"

#include <utility>

#include "core/text.hpp"

namespace frit::ops {
namespace {

thread_local DrawLog* innermost = nullptr;

}  // namespace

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
