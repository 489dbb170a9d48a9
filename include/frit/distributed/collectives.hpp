#pragma once

#include "frit/distributed/group.hpp"
#include "frit/tensor.hpp"

// Collectives are recorded like other operations, and run in that order. Their gradients are those of the sum of all
// ranks' losses, so every rank must run the backward pass.
namespace frit::distributed {

enum class ReduceOp : std::uint8_t { Sum, Mean, Min, Max };

/// Finishes this thread's work, and waits until every rank has.
FRIT_DISTRIBUTED_API void barrier(const Group& group = world());

/// Combines the ranks' tensors element by element. Every rank gets the same bits.
FRIT_DISTRIBUTED_API Tensor all_reduce(const Tensor& x, ReduceOp op = ReduceOp::Sum, const Group& group = world());

/// This rank's `share_of` the axis of what `all_reduce` would give.
FRIT_DISTRIBUTED_API Tensor reduce_scatter(const Tensor& x, ReduceOp op = ReduceOp::Sum, const Group& group = world(),
                                           std::int64_t axis = 0);

struct GatherOptions {
  std::int64_t axis = 0;
  std::optional<std::int64_t> total = {};  ///< For unequal pieces: the result's size, of which each has its `share_of`.
};

/// Joins the ranks' tensors along an axis.
FRIT_DISTRIBUTED_API Tensor all_gather(const Tensor& x, const Group& group = world(),
                                       const GatherOptions& options = {});

/// The tensor of the rank `root`. The others give one of the same shape and dtype.
FRIT_DISTRIBUTED_API Tensor broadcast(const Tensor& x, int root = 0, const Group& group = world());

/// Cuts the first axis into one equal piece for each rank, and joins the pieces that this rank gets.
FRIT_DISTRIBUTED_API Tensor all_to_all(const Tensor& x, const Group& group = world());

struct MessageOptions {
  int tag = 0;  ///< From 0 to 16,000. Messages between two ranks with one tag keep their order.
  /// The gradient goes back: the receiver's backward pass sends it, and one from the result of `send` takes it.
  bool differentiable = false;
};

/// Sends `x`, and never waits for the receiver. The result is a zero, which can be added to a loss.
FRIT_DISTRIBUTED_API Tensor send(const Tensor& x, int to, const Group& group = world(),
                                 const MessageOptions& options = {});

/// Records the receipt of a tensor with the shape, dtype and device of `like`. The options must be the sender's.
FRIT_DISTRIBUTED_API Tensor receive_like(const Tensor& like, int from, const Group& group = world(),
                                         const MessageOptions& options = {});

struct ReceiveOptions {
  int tag = 0;
  Device device = default_device();
};

/// Receives whatever `from` sends, differentiable or not. It waits until the message is under way.
FRIT_DISTRIBUTED_API Tensor receive(int from, const Group& group = world(), const ReceiveOptions& options = {});

/// What this process has exchanged so far.
struct Traffic {
  std::int64_t calls = 0;       ///< Collectives, and messages sent.
  std::int64_t nccl_calls = 0;  ///< Those that NCCL has carried.
  std::int64_t bytes_sent = 0;  ///< If each collective goes round a ring.
};

FRIT_DISTRIBUTED_API Traffic traffic();

}  // namespace frit::distributed
