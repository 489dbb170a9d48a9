#pragma once

#include <list>
#include <thread>

#include "serve/admission.hpp"
#include "serve/http.hpp"

namespace frit::serve {

// Runs a model's tasks one after the other, on a thread of its own. So the memory and the CPU threads of one task
// serve any number of connections.
class Worker {
 public:
  // A task calls this between its steps. It throws if the result is no longer wanted.
  using Checkpoint = std::function<void()>;
  using Task = std::function<void(const Checkpoint&)>;

  Worker(Admission& admission, std::int64_t max_queue);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // Waits for the task, and raises what it does. Raises `Refusal` if there is no room, or if the client leaves.
  void run(const Task& task, const IsConnected& is_connected);

 private:
  struct Entry;

  void work();

  Admission& admission_;
  const std::int64_t capacity_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::list<Entry*> entries_;  // The first may be running.
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace frit::serve
