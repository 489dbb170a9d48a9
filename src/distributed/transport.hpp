#pragma once

#include "distributed/communicator.hpp"
#include "frit/distributed/collectives.hpp"

namespace frit::distributed {

// A collective as MPI and NCCL have it: every rank's block is equally long.
struct CollectiveRequest {
  enum class Kind : std::uint8_t { Barrier, AllReduce, ReduceScatter, AllGather, Broadcast, AllToAll };

  Kind kind = Kind::Barrier;
  std::string description;  // In the user's terms. The ranks' must be equal.
  DType dtype = uint8;      // For a reduction: uint8 (not summed), int32, int64, float32 or float64.
  std::int64_t block = 0;   // Elements: of all that is reduced or broadcast, or else of one rank's piece.
  ReduceOp op = ReduceOp::Sum;
  int root = 0;

  [[nodiscard]] std::int64_t block_bytes() const { return block * static_cast<std::int64_t>(item_size(dtype)); }
};

// Off the tape. The result has the dtype and device of `x`.
Tensor record(CollectiveRequest collective, const Group& group, const Tensor& x, const Shape& result);

// These take no place among the recorded collectives, so none of those may be pending on the group.
std::shared_ptr<const Transfer> begin_on_host(CollectiveRequest collective, std::shared_ptr<Communicator> group,
                                              const void* input = nullptr, void* output = nullptr);

inline void run_on_host(CollectiveRequest collective, std::shared_ptr<Communicator> group, const void* input = nullptr,
                        void* output = nullptr) {
  wait_for(*begin_on_host(std::move(collective), std::move(group), input, output));
}

}  // namespace frit::distributed
