#pragma once

#include <atomic>
#include <map>

#include "autograd/placement.hpp"
#include "distributed/progress.hpp"
#include "frit/distributed/group.hpp"

namespace frit::detail {

// What a group refers to. MPI's handles are never freed, since all ranks would have to do that together.
class Communicator final : public autograd::Ranks, public std::enable_shared_from_this<Communicator> {
 public:
  // This process alone, without MPI.
  Communicator() = default;
  // Takes `own`. The caller has the lock.
  explicit Communicator(MPI_Comm own);

  static const std::shared_ptr<Communicator>& of(const distributed::Group& group) { return group.communicator_; }
  [[nodiscard]] distributed::Group group() const {
    return distributed::Group(std::const_pointer_cast<Communicator>(shared_from_this()));
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return static_cast<int>(world_ranks.size()); }
  [[nodiscard]] Tensor sum(const Tensor& x) const override;
  [[nodiscard]] Tensor max(const Tensor& x) const override;
  [[nodiscard]] Tensor stack(const Tensor& x) const override;

  // Ranks first compare what they are about to do, since MPI does not. That has a channel of its own, so that it can
  // run ahead of the payloads.
  MPI_Comm control = MPI_COMM_NULL;
  MPI_Comm payloads = MPI_COMM_NULL;
  std::vector<int> world_ranks = {0};
  distributed::Turns collectives;
  std::map<std::pair<int, int>, distributed::Turns> receipts;  // By sender and tag.
  std::map<std::string, void*> nccl;                           // By the identities of the ranks' devices.

 private:
  int rank_ = 0;
};

}  // namespace frit::detail

namespace frit::distributed {

using detail::Communicator;

// Whether its collectives have nothing to do. A launched world of one rank still makes the calls.
inline bool is_alone(const Group& group) { return Communicator::of(group)->control == MPI_COMM_NULL; }

void require_member(std::string_view op, int rank, const Group& group);

struct TrafficCounters {
  std::atomic<std::int64_t> calls, nccl_calls, bytes_sent;
};

TrafficCounters& traffic_counters();

}  // namespace frit::distributed
