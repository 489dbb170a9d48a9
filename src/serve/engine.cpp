#include "serve/engine.hpp"

#include "core/text.hpp"
#include "frit/settings.hpp"
#include "serve/refusal.hpp"

namespace frit::serve {
namespace {

using Clock = std::chrono::steady_clock;

bool is_device_lost(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const DeviceLost&) {
    return true;
  } catch (...) {
    return false;
  }
}

}  // namespace

struct Engine::Job {
  std::vector<Sequence> sequences;
  bool streams = false;
  Clock::time_point start = Clock::now();
  std::vector<llm::Update> updates;
  bool has_news = false;
  bool is_abandoned = false;
  std::condition_variable news;
};

Engine::Ticket::Ticket(Engine& engine, std::vector<Sequence> sequences, bool streams)
    : engine_(engine), job_(std::make_shared<Job>()) {
  const std::int64_t count = std::ssize(sequences);
  if (count > engine.capacity_)
    throw Refusal(400, text(count, " choices are more than the batch and the queue hold, which is ", engine.capacity_));
  for (const Sequence& sequence : sequences) engine.scheduler_.check(sequence.prompt, sequence.options);
  job_->sequences = std::move(sequences);
  job_->streams = streams;
  const std::lock_guard lock(engine.mutex_);
  if (!engine.why_closed_.empty()) throw Refusal(503, engine.why_closed_);
  if (std::ssize(engine.arrivals_) + std::ssize(engine.scheduled_) + count > engine.capacity_)
    throw Refusal(503, text("the queue is full: at most ", engine.capacity_, " requests can run or wait; try again"),
                  "", "queue_full");
  for (std::int64_t index = 0; index < count; ++index) engine.arrivals_.push_back({job_, index});
  ++engine.tickets_;
  engine.has_work_.notify_one();
}

Engine::Ticket::~Ticket() {
  const std::lock_guard lock(engine_.mutex_);
  job_->is_abandoned = true;
  if (--engine_.tickets_ == 0) engine_.has_no_tickets_.notify_all();
}

std::vector<llm::Update> Engine::Ticket::wait(std::chrono::milliseconds timeout) {
  std::unique_lock lock(engine_.mutex_);
  job_->news.wait_for(lock, timeout, [&] { return job_->has_news; });
  job_->has_news = false;
  return std::exchange(job_->updates, {});
}

Engine::Engine(const llm::Model& model, const llm::SchedulerOptions& options, std::int64_t max_queue)
    : scheduler_(model, options), capacity_(options.max_batch + max_queue), worker_([this, threads = num_threads()] {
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

void Engine::check_health() const {
  const std::lock_guard lock(mutex_);
  if (!why_closed_.empty()) throw Refusal(503, why_closed_);
}

Metrics Engine::metrics() const {
  const std::lock_guard lock(mutex_);
  Metrics metrics = metrics_;
  metrics.scheduler.waiting += std::ssize(arrivals_);
  return metrics;
}

void Engine::count_response(int status) {
  const std::lock_guard lock(mutex_);
  ++metrics_.responses[status];
}

void Engine::drain(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  why_closed_ = "the server is shutting down";
  is_past_deadline_ = !has_no_tickets_.wait_for(lock, timeout, [&] { return tickets_ == 0; });
  has_no_tickets_.wait(lock, [&] { return tickets_ == 0; });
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
    lock.lock();
    for (llm::Update& update : updates) deliver(std::move(update));
  }
}

void Engine::take_requests() {
  for (Place& place : std::exchange(arrivals_, {})) {
    Sequence& sequence = place.job->sequences[place.index];
    const std::int64_t number = scheduler_.add(std::move(sequence.prompt), sequence.options);
    scheduled_.emplace(number, std::move(place));
  }
  std::vector<std::int64_t> dropped;
  for (const auto& [number, place] : scheduled_) {
    if (place.job->is_abandoned || is_past_deadline_) dropped.push_back(number);
  }
  for (const std::int64_t number : dropped) {
    scheduler_.cancel(number);
    if (is_past_deadline_) {
      const Refusal cut_short(503, "the server shut down before the request had finished");
      deliver(
          {.request = number, .finish_reason = llm::FinishReason::Error, .error = std::make_exception_ptr(cut_short)});
    } else {
      scheduled_.erase(number);
      ++metrics_.cancelled;
    }
  }
}

void Engine::deliver(llm::Update update) {
  const auto found = scheduled_.find(update.request);
  Place& place = found->second;
  Job& job = *place.job;
  const bool is_last = update.finish_reason.has_value();
  const double seconds = std::chrono::duration<double>(Clock::now() - job.start).count();
  if (update.token && !std::exchange(place.has_begun, true)) metrics_.time_to_first_token.add(seconds);
  if (is_last) metrics_.duration.add(seconds);
  if (update.error && is_device_lost(update.error)) why_closed_ = "the device is lost; the server must be restarted";
  update.request = place.index;
  job.updates.push_back(std::move(update));
  if (is_last || job.streams) {
    job.has_news = true;
    job.news.notify_one();
  }
  if (is_last) scheduled_.erase(found);
}

}  // namespace frit::serve
