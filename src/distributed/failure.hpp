#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

// Ranks that are out of step cannot recover, so such a fault ends the process, and the launcher then ends the others.
namespace frit::distributed {

using Clock = std::chrono::steady_clock;

std::chrono::duration<double> timeout();

// From now on, messages name this rank.
void set_own_rank(int rank);

[[noreturn]] void give_up(const std::string& reason, int status = 1);
[[noreturn]] void give_up_waiting(const std::string& awaited);

// Gives up if it lives for longer than the timeout. For calls that block.
class Deadline {
 public:
  explicit Deadline(std::string awaited);
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;
  ~Deadline();

 private:
  std::mutex mutex_;
  std::condition_variable ended_;
  bool is_over_ = false;
  std::thread watcher_;
};

}  // namespace frit::distributed
