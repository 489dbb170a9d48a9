#include "serve/admission.hpp"

#include "core/text.hpp"

namespace frit::serve {

Admission::Pass::Pass(Admission& admission) : admission_(admission) {
  const std::lock_guard lock(admission.mutex_);
  if (!admission.why_closed_.empty()) throw Refusal(503, admission.why_closed_);
  ++admission.passes_;
}

Admission::Pass::~Pass() {
  const std::lock_guard lock(admission_.mutex_);
  if (--admission_.passes_ == 0) admission_.has_no_passes_.notify_all();
}

void Admission::check_health() const {
  const std::lock_guard lock(mutex_);
  if (!why_closed_.empty()) throw Refusal(503, why_closed_);
}

void Admission::note_failure(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const DeviceLost&) {
    const std::lock_guard lock(mutex_);
    why_closed_ = "the device is lost; the server must be restarted";
  } catch (...) {
    return;  // It concerns only its own request.
  }
}

void Admission::drain(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  why_closed_ = "the server is shutting down";
  is_past_deadline_ = !has_no_passes_.wait_for(lock, timeout, [&] { return passes_ == 0; });
  has_no_passes_.wait(lock, [&] { return passes_ == 0; });
}

Refusal cut_short() { return {503, "the server shut down before the request had finished"}; }

// The status is nginx's. Only the metrics see it.
Refusal client_left() { return {499, "the client closed the connection"}; }

void refuse_full_queue(std::int64_t capacity) {
  throw Refusal(503, text("the queue is full: at most ", capacity, " requests can run or wait; try again"), "",
                "queue_full");
}

}  // namespace frit::serve
