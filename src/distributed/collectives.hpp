#pragma once

#include "core/shape.hpp"
#include "distributed/transport.hpp"

// Collectives off the tape. `name` says to the other ranks, and in errors, what the call is for.
namespace frit::distributed {

Tensor reduced(std::string_view name, const Tensor& x, ReduceOp op, const Group& group);
// Of `rows`, with one row for each rank, this rank's.
Tensor reduced_row(std::string_view name, const Tensor& rows, ReduceOp op, const Group& group);
// Along a new first axis.
Tensor stacked(std::string_view name, const Tensor& x, const Group& group);
Tensor broadcast_from(std::string_view name, const Tensor& x, int root, const Group& group);

// `result`, with `rule` from its gradient to that of `x`.
Tensor with_rule(std::string_view op, const Tensor& result, const Tensor& x, std::function<Tensor(const Tensor&)> rule);

std::int64_t checked_axis(std::string_view op, const Tensor& x, std::int64_t axis);
Tensor own_share(const Tensor& x, std::int64_t axis, const Group& group);
// With zeros at the end of its first axis.
Tensor padded_to(const Tensor& x, std::int64_t size);

}  // namespace frit::distributed
