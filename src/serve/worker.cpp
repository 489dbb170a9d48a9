#include "serve/worker.hpp"

#include "frit/settings.hpp"

namespace frit::serve {

struct Worker::Entry {
  const Task& task;
  bool has_started = false;
  bool has_ended = false;
  std::atomic<bool> is_unwanted = false;
  std::exception_ptr error = {};
  std::condition_variable ended = {};
};

Worker::Worker(Admission& admission, std::int64_t max_queue)
    : admission_(admission), capacity_(max_queue + 1), thread_([this, threads = num_threads()] {
        set_num_threads(threads);
        work();
      }) {}

Worker::~Worker() {
  std::unique_lock lock(mutex_);
  is_stopping_ = true;
  has_work_.notify_one();
  lock.unlock();
  thread_.join();
}

void Worker::run(const Task& task, const IsConnected& is_connected) {
  const Admission::Pass pass(admission_);
  Entry entry{task};
  std::unique_lock lock(mutex_);
  if (std::ssize(entries_) >= capacity_) refuse_full_queue(capacity_);
  entries_.push_back(&entry);
  has_work_.notify_one();
  while (!entry.ended.wait_for(lock, time_between_looks_at_the_client, [&] { return entry.has_ended; })) {
    entry.is_unwanted = !is_connected();
    if (!entry.is_unwanted || entry.has_started) continue;
    entries_.remove(&entry);
    throw client_left();
  }
  if (!entry.error) return;
  admission_.note_failure(entry.error);
  std::rethrow_exception(entry.error);
}

void Worker::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [&] { return is_stopping_ || !entries_.empty(); });
    if (entries_.empty()) return;
    Entry& entry = *entries_.front();
    entry.has_started = true;
    lock.unlock();
    const Checkpoint checkpoint = [&] {
      if (entry.is_unwanted) throw client_left();
      if (admission_.is_past_deadline()) throw cut_short();
    };
    try {
      checkpoint();
      entry.task(checkpoint);
    } catch (...) {
      entry.error = std::current_exception();
    }
    lock.lock();
    entries_.pop_front();
    entry.has_ended = true;
    entry.ended.notify_one();
  }
}

}  // namespace frit::serve
