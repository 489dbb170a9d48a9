#include "distributed/progress.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "core/dtype.hpp"
#include "core/text.hpp"

namespace frit::distributed {
namespace {

using namespace std::chrono_literals;
using State = Transfer::State;

struct Progress {
  void advance() {
    for (const auto& transfer : transfers) {
      transfer->advance();
      if (transfer->state != State::Done && Clock::now() - transfer->start > timeout())
        give_up_waiting(transfer->awaited());
    }
    std::erase_if(transfers, [](const auto& transfer) { return transfer->state == State::Done; });
  }

  void run_in_background() {
    std::unique_lock lock(mutex);
    while (true) {
      has_work.wait(lock, [&] { return has_ended || !transfers.empty(); });
      if (has_work.wait_for(lock, 1ms, [&] { return has_ended; })) return;
      advance();
    }
  }

  std::mutex mutex;
  std::condition_variable has_work;
  std::vector<std::shared_ptr<Transfer>> transfers;
  std::thread background;
  bool has_ended = false;
};

Progress& progress() {
  static auto* const only = new Progress;  // It is used at exit.
  return *only;
}

}  // namespace

std::unique_lock<std::mutex> lock_mpi() { return std::unique_lock(progress().mutex); }

void begin(std::shared_ptr<Transfer> transfer) {
  Progress& all = progress();
  const auto lock = lock_mpi();
  if (all.has_ended) give_up(text("MPI has been shut down before ", transfer->awaited()));
  if (!all.background.joinable()) all.background = std::thread([&all] { all.run_in_background(); });
  transfer->start = Clock::now();
  const bool was_idle = all.transfers.empty();
  all.transfers.push_back(std::move(transfer));
  all.advance();
  if (was_idle && !all.transfers.empty()) all.has_work.notify_one();
}

void wait_until(const std::function<bool()>& condition) {
  Progress& all = progress();
  for (const Clock::time_point start = Clock::now();;) {
    std::unique_lock lock = lock_mpi();
    all.advance();
    if (condition()) return;
    const bool is_moving = std::ranges::any_of(all.transfers, [](auto& each) { return each->state == State::Moving; });
    lock.unlock();
    // A rank that is late may need this very core.
    if (is_moving || Clock::now() - start < 1ms) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(50us);
    }
  }
}

void wait_for(const Transfer& transfer) {
  wait_until([&] { return transfer.state == State::Done; });
}

void end_progress() {
  Progress& all = progress();
  {
    const auto lock = lock_mpi();
    all.has_ended = true;
  }
  all.has_work.notify_one();
  if (all.background.joinable()) all.background.join();
}

void check(int code, std::string_view doing) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> reason{};
  int length = 0;
  MPI_Error_string(code, reason.data(), &length);
  give_up(text("MPI failed while ", doing, ": ", std::string_view(reason.data(), length)));
}

bool is_finished(MPI_Request& request) {
  int flag = 0;
  check(MPI_Test(&request, &flag, MPI_STATUS_IGNORE), "waiting for another rank");
  return flag != 0;
}

Words::Words(DType dtype, std::int64_t elements) : count(static_cast<int>(elements * (is_complex(dtype) ? 2 : 1))) {
  switch (item_size(component(dtype))) {
    case 1: type = MPI_UINT8_T; break;
    case 2: type = MPI_UINT16_T; break;
    case 4: type = MPI_UINT32_T; break;
    default: type = MPI_UINT64_T;
  }
}

void require_countable(std::string_view op, DType dtype, std::int64_t elements) {
  if (const std::int64_t most = INT32_MAX / (is_complex(dtype) ? 2 : 1); elements > most)
    fail<ShapeError>(op, ": ", elements, " elements are too many for one call, which takes ", most, "; split them");
}

}  // namespace frit::distributed
