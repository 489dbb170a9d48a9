#include "plan/background.hpp"

#include <atomic>
#include <cstdlib>
#include <thread>

#include "core/interrupt.hpp"
#include "core/settings.hpp"
#include "core/text.hpp"

namespace frit::plan {
namespace {

struct Exiting {};

std::atomic<int> unfinished{0};
std::atomic<bool> is_exiting{false};

// Their kernels use what the exit is about to destroy.
void stop_all() {
  is_exiting = true;
  while (unfinished > 0) std::this_thread::yield();
}

}  // namespace

void finish_in_background(std::function<void()> rest) {
  [[maybe_unused]] static const int once = std::atexit(stop_all);
  ++unfinished;
  std::thread([rest = std::move(rest)]() mutable {
    const OwnInterruptCheck at_exit([] {
      if (is_exiting) throw Exiting();
    });
    try {
      rest();
    } catch (const Exiting&) {  // NOLINT(bugprone-empty-catch)
    } catch (const std::exception& error) {
      log_message(text("an interrupted plan failed: ", error.what()));
    }
    rest = nullptr;
    --unfinished;
  }).detach();
}

}  // namespace frit::plan
