// The ranks meet and compare their calls. Then NCCL moves the data if each has a GPU of its own, and otherwise MPI.
#include "distributed/transport.hpp"

#include <cstring>
#include <set>

#include "core/text.hpp"
#include "distributed/nccl.hpp"
#include "ops/runtime/collective.hpp"

namespace frit::distributed {
namespace {

using Kind = CollectiveRequest::Kind;
using Identity = std::array<char, 16>;

struct Signature {
  std::uint64_t hash = 0;  // Of the whole description.
  Identity device{};       // Zeros if NCCL cannot use it.
  std::array<char, 168> description{};

  [[nodiscard]] std::string_view words() const { return description.data(); }
};

MPI_Datatype number_type(DType dtype) {
  switch (dtype) {
    case DType::I32: return MPI_INT32_T;
    case DType::I64: return MPI_INT64_T;
    case DType::F32: return MPI_FLOAT;
    case DType::F64: return MPI_DOUBLE;
    default: return MPI_UINT8_T;
  }
}

std::int64_t bytes_round_a_ring(const CollectiveRequest& call, std::int64_t ranks) {
  if (call.kind == Kind::AllReduce) return 2 * call.block_bytes() * (ranks - 1) / ranks;
  return call.block_bytes() * (ranks - 1) / (call.kind == Kind::Broadcast ? ranks : 1);
}

class CollectiveTransfer final : public Transfer {
 public:
  struct Buffers {
    const void* input = nullptr;
    void* output = nullptr;
    bool is_for_nccl = false;
  };

  CollectiveTransfer(CollectiveRequest call, std::shared_ptr<Communicator> group, const Identity& device,
                     std::optional<Buffers> given)
      : buffers(given), call_(std::move(call)), group_(std::move(group)), all_(group_->size()) {
    own_ = {std::hash<std::string>()(call_.description), device};
    call_.description.copy(own_.description.data(), own_.description.size() - 1);
    ++traffic_counters().calls;
    traffic_counters().bytes_sent += bytes_round_a_ring(call_, group_->size());
  }

  void advance() override {
    if (turn_ < 0) {
      turn_ = group_->collectives.given++;
      check(MPI_Iallgather(&own_, sizeof(own_), MPI_BYTE, all_.data(), sizeof(own_), MPI_BYTE, group_->control,
                           &request_),
            call_.description);
    }
    if (!has_met && is_finished(request_)) compare();
    if (has_met && state == State::Meeting && buffers && group_->collectives.current == turn_) {
      if (!buffers->is_for_nccl && call_.block > 0) check(post(buffers->input, buffers->output), call_.description);
      ++group_->collectives.current;
      state = State::Moving;
    }
    if (state == State::Moving && is_finished(request_)) state = State::Done;
  }

  [[nodiscard]] std::string awaited() const override { return text("the other ranks at ", call_.description); }

  // The ranks' devices, if each has its own and NCCL can use it.
  [[nodiscard]] std::optional<std::string> distinct_devices() const {
    std::set<Identity> seen{Identity{}};
    std::string joined;
    for (const Signature& other : all_) {
      if (!seen.insert(other.device).second) return std::nullopt;
      joined.append(other.device.begin(), other.device.end());
    }
    return joined;
  }

  bool has_met = false;
  std::optional<Buffers> buffers;

 private:
  void compare() {
    for (std::size_t rank = 0; rank < all_.size(); ++rank) {
      if (all_[rank].hash == own_.hash) continue;
      give_up(text("the ranks disagree: it has come to ", own_.words(), ", and rank ", group_->world_ranks[rank],
                   " to ", all_[rank].words()));
    }
    has_met = true;
  }

  int post(const void* input, void* output) {
    const auto [word, count] = Words(call_.dtype, call_.block);
    MPI_Datatype number = number_type(call_.dtype);
    MPI_Op op = call_.op == ReduceOp::Min ? MPI_MIN : call_.op == ReduceOp::Max ? MPI_MAX : MPI_SUM;
    MPI_Comm channel = group_->payloads;
    switch (call_.kind) {
      case Kind::AllReduce: return MPI_Iallreduce(input, output, count, number, op, channel, &request_);
      case Kind::ReduceScatter: return MPI_Ireduce_scatter_block(input, output, count, number, op, channel, &request_);
      case Kind::AllGather: return MPI_Iallgather(input, count, word, output, count, word, channel, &request_);
      case Kind::AllToAll: return MPI_Ialltoall(input, count, word, output, count, word, channel, &request_);
      case Kind::Broadcast:
        if (group_->rank() == call_.root) std::memcpy(output, input, call_.block_bytes());
        return MPI_Ibcast(output, count, word, call_.root, channel, &request_);
      case Kind::Barrier: break;
    }
    return MPI_SUCCESS;
  }

  CollectiveRequest call_;
  std::shared_ptr<Communicator> group_;
  Signature own_;
  std::vector<Signature> all_;
  std::int64_t turn_ = -1;
  MPI_Request request_ = MPI_REQUEST_NULL;
};

class GroupCollective final : public kernel::Collective {
 public:
  GroupCollective(CollectiveRequest call, std::shared_ptr<Communicator> group)
      : call_(std::move(call)), group_(std::move(group)) {}

  void start(kernel::CollectiveMemory& memory) override {
    kernel::SideStream* const stream = call_.block > 0 ? memory.side_stream() : nullptr;
    if (stream == nullptr) {
      transfer_ = begin_on_host(call_, group_, memory.host_input(), memory.host_output());
      return;
    }
    const auto transfer = std::make_shared<CollectiveTransfer>(call_, group_, stream->identity(), std::nullopt);
    transfer_ = transfer;
    begin(transfer);
    wait_until([&] { return transfer->has_met; });
    const std::optional<std::string> devices = transfer->distinct_devices();
    CollectiveTransfer::Buffers buffers{.is_for_nccl = true};
    if (!devices) buffers = {memory.host_input(), memory.host_output()};
    {
      const auto lock = lock_mpi();
      transfer->buffers = buffers;
      transfer->advance();
    }
    if (devices) work_ = start_with_nccl(call_, group_, *devices, memory);
  }

  void wait() override {
    wait_for(*transfer_);
    if (work_) work_->join();
  }

  [[noreturn]] void abandon(const char* reason) override {
    give_up(text("it has failed during ", call_.description, ": ", reason));
  }

 private:
  CollectiveRequest call_;
  std::shared_ptr<Communicator> group_;
  std::shared_ptr<const Transfer> transfer_;
  std::shared_ptr<kernel::SideStream::Work> work_;
};

}  // namespace

std::shared_ptr<const Transfer> begin_on_host(CollectiveRequest collective, std::shared_ptr<Communicator> group,
                                              const void* input, void* output) {
  auto transfer = std::make_shared<CollectiveTransfer>(std::move(collective), std::move(group), Identity{},
                                                       CollectiveTransfer::Buffers{input, output});
  begin(transfer);
  return transfer;
}

Tensor record(CollectiveRequest collective, const Group& group, const Tensor& x, const Shape& result) {
  require_countable(collective.description, collective.dtype, collective.block);
  const bool is_read = collective.kind != Kind::Broadcast || collective.root == group.rank();
  return ops::record_collective(std::make_unique<GroupCollective>(std::move(collective), Communicator::of(group)),
                                is_read ? x.detach() : Tensor(), result, x.dtype(), x.device());
}

}  // namespace frit::distributed
