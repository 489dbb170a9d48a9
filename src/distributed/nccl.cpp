// NCCL is opened on first use. Its few functions are declared here, so that a build needs none of its headers.
#include "distributed/nccl.hpp"

#include "core/nvidia_library.hpp"
#include "core/os.hpp"
#include "core/text.hpp"
#include "distributed/failure.hpp"

namespace frit::distributed {
namespace {

using Kind = CollectiveRequest::Kind;
using Handle = void*;
using Stream = void*;

struct UniqueId {
  std::array<char, 128> bytes;
};

constexpr int byte_type = 1;

int number_type(DType dtype) {
  switch (dtype) {
    case DType::I32: return 2;
    case DType::I64: return 4;
    case DType::F32: return 7;
    case DType::F64: return 8;
    default: return byte_type;
  }
}

int operator_code(ReduceOp op) { return op == ReduceOp::Max ? 2 : op == ReduceOp::Min ? 3 : 0; }

class Nccl {
  static void* open() {
    std::string reason;
    void* const library = open_nvidia_library("libnccl.so.2", reason);
    if (library == nullptr) fail<DeviceError>("NCCL is missing (", reason, ")");
    return library;
  }

  template <class Function>
  Function* find(const char* name) const {
    void* const symbol = os::find_symbol(library_, name);
    if (symbol == nullptr) fail<DeviceError>("NCCL is too old: it has no ", name);
    return reinterpret_cast<Function*>(symbol);
  }

  using Reduce = int(const void*, void*, std::size_t, int, int, Handle, Stream);
  using Gather = int(const void*, void*, std::size_t, int, Handle, Stream);
  using Message = int(const void*, std::size_t, int, int, Handle, Stream);
  using Init = int(Handle*, int, UniqueId, int);

  void* library_ = open();

 public:
  void check(int code) const {
    if (code != 0) fail<DeviceError>("NCCL has failed: ", error_text(code), "; NCCL_DEBUG=WARN tells more");
  }

  const char* (*error_text)(int) = find<const char*(int)>("ncclGetErrorString");
  int (*unique_id)(UniqueId*) = find<int(UniqueId*)>("ncclGetUniqueId");
  Init* init = find<Init>("ncclCommInitRank");
  Reduce* all_reduce = find<Reduce>("ncclAllReduce");
  Reduce* reduce_scatter = find<Reduce>("ncclReduceScatter");
  Reduce* broadcast = find<Reduce>("ncclBroadcast");  // With the root in place of the operator.
  Gather* all_gather = find<Gather>("ncclAllGather");
  Message* send = find<Message>("ncclSend");
  Message* receive = find<Message>("ncclRecv");
  int (*async_error)(Handle, int*) = find<int(Handle, int*)>("ncclCommGetAsyncError");
  int (*group_start)() = find<int()>("ncclGroupStart");
  int (*group_end)() = find<int()>("ncclGroupEnd");
};

const Nccl& nccl() {
  static const Nccl functions;
  return functions;
}

void enqueue(const CollectiveRequest& call, int ranks, const void* input, void* output, Handle handle, Stream stream) {
  const Nccl& api = nccl();
  const int type = number_type(call.dtype);
  const int op = operator_code(call.op);
  const std::int64_t bytes = call.block_bytes();
  switch (call.kind) {
    case Kind::AllReduce: api.check(api.all_reduce(input, output, call.block, type, op, handle, stream)); break;
    case Kind::ReduceScatter: api.check(api.reduce_scatter(input, output, call.block, type, op, handle, stream)); break;
    case Kind::AllGather: api.check(api.all_gather(input, output, bytes, byte_type, handle, stream)); break;
    case Kind::Broadcast:
      api.check(api.broadcast(input != nullptr ? input : output, output, bytes, byte_type, call.root, handle, stream));
      break;
    case Kind::AllToAll:
      api.check(api.group_start());
      for (int peer = 0; peer < ranks; ++peer) {
        api.check(api.send(static_cast<const char*>(input) + peer * bytes, bytes, byte_type, peer, handle, stream));
        api.check(api.receive(static_cast<char*>(output) + peer * bytes, bytes, byte_type, peer, handle, stream));
      }
      api.check(api.group_end());
      break;
    case Kind::Barrier: break;
  }
}

// Nothing on the host waits for NCCL, but its kernel would wait for a dead rank for ever.
class Watched final : public Transfer {
 public:
  Watched(std::shared_ptr<const kernel::SideStream::Work> work, Handle handle, std::string description)
      : work_(std::move(work)), handle_(handle), description_(std::move(description)) {}

  // NCCL reports the errors of the network in no other way.
  void advance() override {
    constexpr int in_progress = 7;
    int code = 0;
    if (const int own = nccl().async_error(handle_, &code); own != 0) code = own;
    if (code != 0 && code != in_progress)
      give_up(text("NCCL has failed in ", description_, ": ", nccl().error_text(code), "; NCCL_DEBUG=WARN tells more"));
    state = work_->is_done() ? State::Done : State::Meeting;
  }
  [[nodiscard]] std::string awaited() const override { return text("NCCL to finish ", description_); }

 private:
  std::shared_ptr<const kernel::SideStream::Work> work_;
  Handle handle_;
  std::string description_;
};

}  // namespace

std::shared_ptr<kernel::SideStream::Work> start_with_nccl(const CollectiveRequest& call,
                                                          const std::shared_ptr<Communicator>& group,
                                                          const std::string& devices,
                                                          kernel::CollectiveMemory& memory) {
  const Nccl& api = nccl();
  Handle& handle = group->nccl[devices];
  UniqueId id{};
  std::optional<Deadline> deadline;
  if (handle == nullptr) {
    UniqueId own{};
    if (group->rank() == 0) api.check(api.unique_id(&own));
    run_on_host({.kind = Kind::Broadcast, .description = "the start of NCCL", .block = sizeof(id)}, group, &own, &id);
    deadline.emplace("NCCL to start");
  }
  auto work = memory.side_stream()->start_beside([&](Stream stream) {
    if (handle == nullptr) api.check(api.init(&handle, group->size(), id, group->rank()));
    enqueue(call, group->size(), memory.device_input(), memory.device_output(), handle, stream);
  });
  ++traffic_counters().nccl_calls;
  begin(std::make_shared<Watched>(work, handle, call.description));
  return work;
}

}  // namespace frit::distributed
