#include "distributed/failure.hpp"

#include <atomic>
#include <charconv>
#include <cstdio>
#include <cstdlib>

#include "core/text.hpp"
#include "frit/distributed/group.hpp"

namespace frit::distributed {
namespace {

constexpr const char* timeout_variable = "FRIT_DISTRIBUTED_TIMEOUT";
constexpr double longest_timeout = 1e9;  // The clock can still count it.

std::atomic<double> timeout_seconds = 0;
std::atomic<int> own_rank = -1;

double timeout_from_environment() {
  const char* const value = std::getenv(timeout_variable);
  const std::string_view given = value == nullptr ? "" : value;
  if (given.empty()) return 600;
  double seconds = 0;
  const char* const end = value + given.size();
  if (std::from_chars(value, end, seconds).ptr != end || !(seconds > 0))
    fail<ValueError>(timeout_variable, " is '", given, "', not a positive number of seconds");
  return std::min(seconds, longest_timeout);
}

}  // namespace

void set_timeout(std::chrono::duration<double> limit) {
  if (!(limit.count() > 0)) fail<ValueError>("set_timeout: ", limit.count(), " is not a positive number of seconds");
  timeout_seconds = std::min(limit.count(), longest_timeout);
}

std::chrono::duration<double> timeout() {
  if (timeout_seconds == 0) timeout_seconds = timeout_from_environment();
  return std::chrono::duration<double>(timeout_seconds);
}

void set_own_rank(int rank) { own_rank = rank; }

// Not MPI_Abort, which needs the network that may have failed.
void give_up(const std::string& reason, int status) {
  const std::string who = own_rank < 0 ? "a rank" : text("rank ", own_rank.load());
  std::fputs(text("frit: ", who, " ends the job: ", reason, "\n").c_str(), stderr);
  std::fflush(stdout);
  std::_Exit(status);
}

void give_up_waiting(const std::string& awaited) {
  give_up(text("it has waited ", timeout().count(), " s for ", awaited,
               ". Another rank has died, hangs or cannot be reached; if it is only slow, raise ", timeout_variable));
}

Deadline::Deadline(std::string awaited)
    : watcher_([this, what = std::move(awaited), limit = timeout()] {
        std::unique_lock lock(mutex_);
        if (!ended_.wait_for(lock, limit, [this] { return is_over_; })) give_up_waiting(what);
      }) {}

Deadline::~Deadline() {
  {
    const std::scoped_lock lock(mutex_);
    is_over_ = true;
  }
  ended_.notify_one();
  watcher_.join();
}

}  // namespace frit::distributed
