#pragma once

#include <thread>

#include "data/assembly.hpp"

namespace frit::data {

// Threads that load an epoch's batches ahead of their caller. They share out examples, not batches, so the first batch
// comes early and memory does not grow with their number.
class Workers {
 public:
  Workers(std::shared_ptr<const Schedule> schedule, std::int64_t first_batch, int count, int prefetch);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { stop(); }

  // Waits for the next batch, which is finished.
  std::unique_ptr<Assembly> next();

 private:
  class Queue;

  void stop();

  std::shared_ptr<Queue> queue_;
  std::vector<std::thread> threads_;
  std::int64_t process_;
};

}  // namespace frit::data
