#include "frit/detail/ref.hpp"

namespace frit::detail {

void Counted::destroy() noexcept {
  // A destructor that drops further objects only queues them; the outermost call works the queue off.
  thread_local Counted* queue = nullptr;
  thread_local bool draining = false;
  next_to_destroy_ = std::exchange(queue, this);
  if (draining) return;
  draining = true;
  while (queue != nullptr) delete std::exchange(queue, queue->next_to_destroy_);
  draining = false;
}

}  // namespace frit::detail
