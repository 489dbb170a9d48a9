#include "data/workers.hpp"

#include <algorithm>
#include <condition_variable>
#include <deque>

#include "core/os.hpp"

namespace frit::data {

// No code of the user's runs under the mutex, not even a destructor, since it may take locks such as Python's.
class Workers::Queue {
 public:
  Queue(std::shared_ptr<const Schedule> schedule, std::int64_t first_batch, int prefetch)
      : schedule_(std::move(schedule)), next_batch_(first_batch) {
    while (std::ssize(slots_) < prefetch && next_batch_ < schedule_->batches) open_slot();
  }

  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      has_work_.wait(lock, [&] { return stopped_ || !unclaimed_.empty() || next_batch_ == schedule_->batches; });
      if (stopped_ || unclaimed_.empty()) return;
      Slot& slot = *unclaimed_.front();
      Assembly& assembly = *slot.assembly;
      const std::int64_t row = slot.claimed++;
      if (slot.claimed == assembly.rows()) unclaimed_.pop_front();
      lock.unlock();
      assembly.load(row);
      lock.lock();
      if (++slot.loaded < assembly.rows() || stopped_) continue;
      lock.unlock();
      assembly.finish();
      lock.lock();
      slot.finished = true;
      has_batch_.notify_one();
    }
  }

  std::unique_ptr<Assembly> next() {
    std::unique_lock lock(mutex_);
    has_batch_.wait(lock, [&] { return slots_.front().finished; });
    if (next_batch_ < schedule_->batches) open_slot();
    std::unique_ptr<Assembly> assembly = std::move(slots_.front().assembly);
    slots_.pop_front();
    has_work_.notify_all();
    return assembly;
  }

  void stop() {
    const std::scoped_lock lock(mutex_);
    stopped_ = true;
    has_work_.notify_all();
  }

 private:
  struct Slot {
    std::unique_ptr<Assembly> assembly;
    std::int64_t claimed = 0;
    std::int64_t loaded = 0;
    bool finished = false;
  };

  void open_slot() {
    slots_.push_back({.assembly = std::make_unique<Assembly>(*schedule_, next_batch_)});
    unclaimed_.push_back(&slots_.back());
    ++next_batch_;
  }

  std::shared_ptr<const Schedule> schedule_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_batch_;
  std::deque<Slot> slots_;
  std::deque<Slot*> unclaimed_;  // Those with rows that no thread has begun.
  std::int64_t next_batch_;
  bool stopped_ = false;
};

Workers::Workers(std::shared_ptr<const Schedule> schedule, std::int64_t first_batch, int count, int prefetch)
    : queue_(std::make_shared<Queue>(std::move(schedule), first_batch, prefetch)), process_(os::process_id()) {
  os::watch_for_fork();
  try {
    while (std::ssize(threads_) < count) threads_.emplace_back([queue = queue_] { queue->work(); });
  } catch (const std::exception& error) {
    stop();
    fail<Error>("DataLoader: cannot start ", count, " workers: ", error.what());
  }
}

std::unique_ptr<Assembly> Workers::next() {
  os::check_not_forked();
  return queue_->next();
}

void Workers::stop() {
  if (os::process_id() != process_) {
    // A forked child has the threads' handles but not the threads, so the handles can only be abandoned.
    for (std::thread& thread : threads_) std::construct_at(&thread);
    return;
  }
  queue_->stop();
  // A garbage collector may drop an epoch on one of its own workers, which cannot wait for itself.
  const bool on_worker = std::ranges::count(threads_, std::this_thread::get_id(), &std::thread::get_id) > 0;
  for (std::thread& thread : threads_) on_worker ? thread.detach() : thread.join();
}

}  // namespace frit::data
