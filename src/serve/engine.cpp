#include "serve/engine.hpp"

#include "core/text.hpp"
#include "frit/settings.hpp"
#include "serve/refusal.hpp"

namespace frit::serve {
namespace {

using Clock = std::chrono::steady_clock;

// A stream's client collects its tokens at this interval, so that fast steps wake no thread, and share a packet.
constexpr std::chrono::milliseconds time_between_collections{10};

}  // namespace

struct Engine::Job {
  std::vector<Sequence> sequences;
  bool streams = false;
  Clock::time_point start = Clock::now();
  std::vector<llm::Update> updates;
  Clock::time_point next_collection;
  bool wants_any_update = false;  // Its client sleeps until the next one.
  bool has_an_end = false;        // Among the updates.
  bool is_abandoned = false;
  std::condition_variable news;
};

Engine::Ticket::Ticket(Engine& engine, std::vector<Sequence> sequences, bool streams)
    : engine_(engine), pass_(engine.admission_), job_(std::make_shared<Job>()) {
  const std::int64_t count = std::ssize(sequences);
  if (count > engine.capacity_)
    throw Refusal(400, text(count, " choices are more than the batch and the queue hold, which is ", engine.capacity_));
  for (const Sequence& sequence : sequences) engine.scheduler_.check(sequence.prompt, sequence.options);
  job_->sequences = std::move(sequences);
  job_->streams = streams;
  const std::lock_guard lock(engine.mutex_);
  if (std::ssize(engine.arrivals_) + std::ssize(engine.scheduled_) + count > engine.capacity_)
    refuse_full_queue(engine.capacity_);
  for (std::int64_t index = 0; index < count; ++index) engine.arrivals_.push_back({job_, index});
  engine.has_work_.notify_one();
}

Engine::Ticket::~Ticket() {
  const std::lock_guard lock(engine_.mutex_);
  job_->is_abandoned = true;
}

std::vector<llm::Update> Engine::Ticket::wait(std::chrono::milliseconds timeout) {
  std::unique_lock lock(engine_.mutex_);
  Job& job = *job_;
  const Clock::time_point deadline = Clock::now() + timeout;
  const Clock::time_point collection = job.streams ? std::min(job.next_collection, deadline) : deadline;
  job.news.wait_until(lock, collection, [&] { return job.has_an_end; });
  job.wants_any_update = job.streams;
  job.news.wait_until(lock, deadline, [&] { return !job.updates.empty(); });
  job.wants_any_update = job.has_an_end = false;
  if (!job.updates.empty()) job.next_collection = Clock::now() + time_between_collections;
  return std::exchange(job.updates, {});
}

Engine::Engine(const llm::Model& model, const llm::SchedulerOptions& options, std::int64_t max_queue,
               Admission& admission)
    : scheduler_(model, options),
      capacity_(options.max_batch + max_queue),
      admission_(admission),
      worker_([this, threads = num_threads()] {
        set_num_threads(threads);
        work();
      }) {}

Engine::~Engine() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  has_work_.notify_one();
  worker_.join();
}

Metrics Engine::metrics() const {
  const std::lock_guard lock(mutex_);
  Metrics metrics = metrics_;
  metrics.scheduler.waiting += std::ssize(arrivals_);
  return metrics;
}

void Engine::work() {
  std::unique_lock lock(mutex_);
  while (!is_stopping_) {
    take_requests();
    metrics_.scheduler = scheduler_.stats();
    if (scheduler_.idle()) {
      has_work_.wait(lock, [&] { return is_stopping_ || !arrivals_.empty(); });
      continue;
    }
    lock.unlock();
    std::vector<llm::Update> updates = scheduler_.step();
    const Clock::time_point now = Clock::now();
    lock.lock();
    for (llm::Update& update : updates) deliver(std::move(update), now);
  }
}

void Engine::take_requests() {
  for (Place& place : std::exchange(arrivals_, {})) {
    Sequence& sequence = place.job->sequences[place.index];
    const std::int64_t number = scheduler_.add(std::move(sequence.prompt), sequence.options);
    scheduled_.emplace(number, std::move(place));
  }
  const bool is_past_deadline = admission_.is_past_deadline();
  std::vector<std::int64_t> dropped;
  for (const auto& [number, place] : scheduled_) {
    if (place.job->is_abandoned || is_past_deadline) dropped.push_back(number);
  }
  for (const std::int64_t number : dropped) {
    scheduler_.cancel(number);
    if (is_past_deadline) {
      const std::exception_ptr error = std::make_exception_ptr(cut_short());
      deliver({.request = number, .finish_reason = llm::FinishReason::Error, .error = error}, Clock::now());
    } else {
      scheduled_.erase(number);
      ++metrics_.cancelled;
    }
  }
}

void Engine::deliver(llm::Update update, Clock::time_point now) {
  const auto found = scheduled_.find(update.request);
  Place& place = found->second;
  Job& job = *place.job;
  const bool is_last = update.finish_reason.has_value();
  const double seconds = std::chrono::duration<double>(now - job.start).count();
  if (update.token && !std::exchange(place.has_begun, true)) metrics_.time_to_first_token.add(seconds);
  if (is_last) metrics_.duration.add(seconds);
  if (update.error) admission_.note_failure(update.error);
  update.request = place.index;
  job.updates.push_back(std::move(update));
  job.has_an_end |= is_last;
  if (std::exchange(job.wants_any_update, false) || is_last) job.news.notify_one();
  if (is_last) scheduled_.erase(found);
}

}  // namespace frit::serve
