#pragma once

#include <mpi.h>

#include <cstdint>
#include <functional>
#include <memory>

#include "distributed/failure.hpp"
#include "frit/dtype.hpp"

// MPI moves data only inside its calls. A thread that waits makes them, and otherwise one in the background does, so
// that traffic goes on during kernels. One lock covers MPI and every transfer.
namespace frit::distributed {

class Transfer {
 public:
  enum class State : std::uint8_t { Meeting, Moving, Done };

  Transfer() = default;
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  virtual ~Transfer() = default;

  // Does what it can without waiting.
  virtual void advance() = 0;
  [[nodiscard]] virtual std::string awaited() const = 0;

  State state = State::Meeting;
  Clock::time_point start = Clock::now();
};

// MPI matches payloads by the order in which they are posted, so transfers take turns.
struct Turns {
  std::int64_t given = 0;
  std::int64_t current = 0;
};

[[nodiscard]] std::unique_lock<std::mutex> lock_mpi();

void begin(std::shared_ptr<Transfer> transfer);
// `condition` is called with the lock.
void wait_until(const std::function<bool()>& condition);
void wait_for(const Transfer& transfer);
// Forgets what is left. Nothing can begin afterwards.
void end_progress();

void check(int code, std::string_view doing);
bool is_finished(MPI_Request& request);

// Elements as MPI counts them when it only moves them.
struct Words {
  Words(DType dtype, std::int64_t elements);

  MPI_Datatype type;
  int count;
};

// Raises if MPI cannot count so many elements.
void require_countable(std::string_view op, DType dtype, std::int64_t elements);

}  // namespace frit::distributed
