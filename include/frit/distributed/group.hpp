#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "frit/device.hpp"
#include "frit/distributed/api.hpp"
#include "frit/index.hpp"

namespace frit::detail {
class Communicator;
}

namespace frit::distributed {

/// Some of a job's processes, which are its ranks. All of them make the same collective calls in the same order.
class FRIT_DISTRIBUTED_API Group {
 public:
  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;
  /// The group of the ranks that give the same `color`, which is 0 or more, ordered by `key` and then by rank.
  [[nodiscard]] Group split(int color, int key = 0) const;
  /// This rank's part of `total` items. The parts differ by at most one item, and the first are the longer ones.
  [[nodiscard]] Slice share_of(std::int64_t total) const;

 private:
  friend class detail::Communicator;

  explicit Group(std::shared_ptr<detail::Communicator> communicator) : communicator_(std::move(communicator)) {}

  std::shared_ptr<detail::Communicator> communicator_;
};

/// All processes of the job; without a launcher, this one alone. The first call starts MPI.
FRIT_DISTRIBUTED_API Group world();

/// This process's number among those of its machine.
FRIT_DISTRIBUTED_API int local_rank();

/// A device of the kind of `best_device()`. The ranks of a machine take its devices in turn.
FRIT_DISTRIBUTED_API Device local_device();

/// Sets how long a rank waits for others before it ends the job. By default FRIT_DISTRIBUTED_TIMEOUT, or 600 seconds.
FRIT_DISTRIBUTED_API void set_timeout(std::chrono::duration<double> limit);

struct MeshShape {
  std::optional<int> data = {};  ///< By default, what the other two leave of the world.
  int tensor = 1;
  int pipeline = 1;
};

/// The world as a grid, and this rank's group along each axis. Neighbouring ranks, which tend to share a machine, make
/// up a tensor group; a pipeline's are furthest apart.
struct FRIT_DISTRIBUTED_API Mesh {
  explicit Mesh(const MeshShape& shape = {});

  Group data;
  Group tensor;
  Group pipeline;
};

}  // namespace frit::distributed
