#include "core/text.hpp"
#include "distributed/communicator.hpp"
#include "distributed/transport.hpp"
#include "frit/distributed/collectives.hpp"
#include "frit/ops/manipulation.hpp"
#include "ops/runtime/collective.hpp"

namespace frit {

using distributed::check;
using distributed::ReduceOp;

detail::Communicator::Communicator(MPI_Comm own) : control(own) {
  constexpr std::string_view doing = "making a group";
  check(MPI_Comm_set_errhandler(control, MPI_ERRORS_RETURN), doing);
  check(MPI_Comm_dup(control, &payloads), doing);
  int size = 0;
  int own_world_rank = 0;
  check(MPI_Comm_size(control, &size), doing);
  check(MPI_Comm_rank(control, &rank_), doing);
  check(MPI_Comm_rank(MPI_COMM_WORLD, &own_world_rank), doing);
  world_ranks.resize(size);
  check(MPI_Allgather(&own_world_rank, 1, MPI_INT, world_ranks.data(), 1, MPI_INT, control), doing);
}

Tensor detail::Communicator::sum(const Tensor& x) const { return all_reduce(x.detach(), ReduceOp::Sum, group()); }
Tensor detail::Communicator::max(const Tensor& x) const { return all_reduce(x.detach(), ReduceOp::Max, group()); }
Tensor detail::Communicator::stack(const Tensor& x) const { return all_gather(expand_dims(x.detach(), 0), group()); }

namespace distributed {
namespace {

Group lone_group() { return std::make_shared<Communicator>()->group(); }

}  // namespace

int Group::rank() const { return communicator_->rank(); }
int Group::size() const { return communicator_->size(); }

Group Group::split(int color, int key) const {
  if (color < 0) fail<ValueError>("split: the color ", color, " is negative");
  if (size() == 1) return lone_group();
  ops::flush_collectives();
  run_on_host({.description = "a split of the group"}, communicator_);
  const Deadline deadline("a split of the group");
  const auto lock = lock_mpi();
  MPI_Comm own = MPI_COMM_NULL;
  check(MPI_Comm_split(communicator_->control, color, key, &own), "splitting a group");
  const auto result = std::make_shared<Communicator>(own);
  return result->size() == 1 ? lone_group() : result->group();
}

Slice Group::share_of(std::int64_t total) const {
  if (total < 0) fail<ValueError>("share_of: ", total, " is negative");
  const Span own = even_share(total, rank(), size());
  return {own.begin, own.end};
}

Mesh::Mesh(const MeshShape& shape) : data(world()), tensor(lone_group()), pipeline(lone_group()) {
  const Group all = world();
  const std::int64_t model_ranks = std::int64_t{shape.tensor} * shape.pipeline;
  const bool divides = shape.tensor > 0 && shape.pipeline > 0 && all.size() % model_ranks == 0;
  if (!divides || shape.data.value_or(all.size() / model_ranks) != all.size() / model_ranks) {
    fail<ValueError>("Mesh: ", shape.data ? text(*shape.data, " data x ") : "", shape.tensor, " tensor x ",
                     shape.pipeline, " pipeline ranks do not ", shape.data ? "make" : "divide", " the world's ",
                     all.size(), "; start as many with mpirun -n");
  }
  if (all.size() == 1) return;
  ops::flush_collectives();
  run_on_host({.description = text("a mesh of ", shape.tensor, " tensor x ", shape.pipeline, " pipeline ranks")},
              Communicator::of(all));
  const auto along = [&](int stride, int size) {
    if (size == 1) return lone_group();
    return size == all.size() ? all : all.split(all.rank() - all.rank() / stride % size * stride);
  };
  const int stage_ranks = all.size() / shape.pipeline;
  tensor = along(1, shape.tensor);
  data = along(shape.tensor, stage_ranks / shape.tensor);
  pipeline = along(stage_ranks, shape.pipeline);
}

void require_member(std::string_view op, int rank, const Group& group) {
  if (rank < 0 || rank >= group.size()) fail<ValueError>(op, ": a group of ", group.size(), " has no rank ", rank);
}

TrafficCounters& traffic_counters() {
  static TrafficCounters counters;
  return counters;
}

Traffic traffic() { return {traffic_counters().calls, traffic_counters().nccl_calls, traffic_counters().bytes_sent}; }

}  // namespace distributed
}  // namespace frit
