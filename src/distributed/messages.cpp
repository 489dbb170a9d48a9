// A message is an envelope and a payload, both through MPI. The sender keeps a copy, so two ranks may send to each
// other before either receives.
#include <algorithm>

#include "core/dtype.hpp"
#include "core/text.hpp"
#include "distributed/collectives.hpp"
#include "frit/autograd.hpp"
#include "frit/ops/creation.hpp"
#include "ops/runtime/collective.hpp"

namespace frit::distributed {
namespace {

constexpr int most_tags = 16000;  // MPI promises 32,767, and each tag has a twin for gradients.

struct Envelope {
  static Envelope of(const Shape& shape, DType dtype, bool differentiable) {
    Envelope result{static_cast<std::int64_t>(dtype), differentiable ? 1 : 0, std::ssize(shape)};
    if (shape.size() > result.sizes.size()) fail<ShapeError>("a message cannot have ", shape.size(), " dimensions");
    std::ranges::copy(shape, result.sizes.begin());
    return result;
  }

  [[nodiscard]] DType dtype() const { return static_cast<DType>(type); }
  [[nodiscard]] Shape shape() const { return {sizes.begin(), sizes.begin() + ndim}; }
  [[nodiscard]] Words words() const { return {dtype(), numel(shape())}; }
  [[nodiscard]] std::string described() const {
    return text(differentiable != 0 ? "differentiable " : "", dtype(), " ", shape());
  }
  friend bool operator==(const Envelope&, const Envelope&) = default;

  std::int64_t type = 0;
  std::int64_t differentiable = 0;
  std::int64_t ndim = 0;
  std::array<std::int64_t, 64> sizes{};
};

struct Route {
  Route(std::string_view op, const Group& among, int other, int users_tag)
      : group(Communicator::of(among)), peer(other), tag(2 * users_tag) {
    require_member(op, other, among);
    if (other == among.rank()) fail<ValueError>(op, ": rank ", other, " is this rank itself");
    if (users_tag < 0 || users_tag > most_tags)
      fail<ValueError>(op, ": the tag ", users_tag, " is not between 0 and ", most_tags);
  }

  [[nodiscard]] Route for_gradients() const {
    Route back = *this;
    back.tag |= 1;
    return back;
  }
  [[nodiscard]] std::string peer_name() const { return text("rank ", group->world_ranks[peer]); }
  [[nodiscard]] std::string subject() const {
    return text(tag % 2 == 0 ? "a message" : "a gradient", " with tag ", tag / 2);
  }

  std::shared_ptr<Communicator> group;
  int peer;
  int tag;
};

class Outgoing final : public Transfer {
 public:
  Outgoing(Route route, const Envelope& envelope, const void* payload) : route_(std::move(route)), envelope_(envelope) {
    const auto* const first = static_cast<const std::byte*>(payload);
    copy_.assign(first, first + numel(envelope.shape()) * item_size(envelope.dtype()));
    ++traffic_counters().calls;
    traffic_counters().bytes_sent += std::ssize(copy_);
  }

  void advance() override {
    if (!std::exchange(is_posted_, true)) {
      const auto& [group, peer, tag] = route_;
      const auto [word, count] = envelope_.words();
      check(MPI_Isend(&envelope_, sizeof(envelope_), MPI_BYTE, peer, tag, group->control, &announced_), "sending");
      check(MPI_Isend(copy_.data(), count, word, peer, tag, group->payloads, &delivered_), "sending");
    }
    if (is_finished(announced_) && is_finished(delivered_)) state = State::Done;
  }

  [[nodiscard]] std::string awaited() const override {
    return text(route_.peer_name(), " to receive ", route_.subject());
  }

 private:
  Route route_;
  Envelope envelope_;
  std::vector<std::byte> copy_;
  bool is_posted_ = false;
  MPI_Request announced_ = MPI_REQUEST_NULL;
  MPI_Request delivered_ = MPI_REQUEST_NULL;
};

class Incoming final : public Transfer {
 public:
  Incoming(Route route, const std::optional<Envelope>& expected) : route_(std::move(route)), expected_(expected) {}

  void advance() override {
    const auto& [group, peer, tag] = route_;
    Turns& turns = group->receipts[{peer, tag}];
    if (turn_ < 0) {
      turn_ = turns.given++;
      check(MPI_Irecv(&envelope, sizeof(envelope), MPI_BYTE, peer, tag, group->control, &request_), "receiving");
    }
    if (!is_announced && is_finished(request_)) compare();
    if (is_announced && state == State::Meeting && target && turns.current == turn_) {
      const auto [word, count] = envelope.words();
      check(MPI_Irecv(*target, count, word, peer, tag, group->payloads, &request_), "receiving");
      ++turns.current;
      state = State::Moving;
    }
    if (state == State::Moving && is_finished(request_)) state = State::Done;
  }

  [[nodiscard]] std::string awaited() const override { return text(route_.subject(), " from ", route_.peer_name()); }

  Envelope envelope;
  bool is_announced = false;
  bool has_begun = false;
  std::optional<void*> target;

 private:
  void compare() {
    if (expected_ && envelope != *expected_) {
      give_up(text("the ranks disagree: it expects ", expected_->described(), " in ", route_.subject(), ", and ",
                   route_.peer_name(), " has sent ", envelope.described()));
    }
    is_announced = true;
  }

  Route route_;
  std::optional<Envelope> expected_;
  std::int64_t turn_ = -1;
  MPI_Request request_ = MPI_REQUEST_NULL;
};

class Sending final : public kernel::Collective {
 public:
  Sending(Route route, const Envelope& envelope) : route_(std::move(route)), envelope_(envelope) {}

  void start(kernel::CollectiveMemory& memory) override {
    begin(std::make_shared<Outgoing>(route_, envelope_, memory.host_input()));
  }
  void wait() override {}
  [[noreturn]] void abandon(const char* reason) override { give_up(text("it has failed while sending: ", reason)); }

 private:
  Route route_;
  Envelope envelope_;
};

class Receiving final : public kernel::Collective {
 public:
  explicit Receiving(std::shared_ptr<Incoming> transfer) : transfer_(std::move(transfer)) {}

  void start(kernel::CollectiveMemory& memory) override {
    void* const target = memory.host_output();
    {
      const auto lock = lock_mpi();
      transfer_->target = target;
      transfer_->start = Clock::now();
    }
    if (!transfer_->has_begun) begin(transfer_);
  }
  void wait() override { wait_for(*transfer_); }
  [[noreturn]] void abandon(const char* reason) override { give_up(text("it has failed while receiving: ", reason)); }

 private:
  std::shared_ptr<Incoming> transfer_;
};

void record_send(const Tensor& x, const Route& route, bool differentiable) {
  require_countable("send", x.dtype(), x.numel());
  ops::record_collective(std::make_unique<Sending>(route, Envelope::of(x.shape(), x.dtype(), differentiable)),
                         x.detach(), {0}, uint8, x.device());
}

Tensor record_receipt(std::shared_ptr<Incoming> transfer, const Envelope& envelope, const Route& route, Device device) {
  require_countable("receive", envelope.dtype(), numel(envelope.shape()));
  Tensor result = ops::record_collective(std::make_unique<Receiving>(std::move(transfer)), {}, envelope.shape(),
                                         envelope.dtype(), device);
  if (envelope.differentiable == 0) return result;
  const Tensor far_leaf = zeros({}, {float32, device, true});
  return with_rule("receive", result, far_leaf, [back = route.for_gradients()](const Tensor& gradient) {
    record_send(gradient, back, false);
    return Tensor();
  });
}

Tensor record_receipt(const Envelope& envelope, const Route& route, Device device) {
  return record_receipt(std::make_shared<Incoming>(route, envelope), envelope, route, device);
}

}  // namespace

Tensor send(const Tensor& x, int to, const Group& group, const MessageOptions& options) {
  const Route route("send", group, to, options.tag);
  if (options.differentiable && !(x.requires_grad() && is_grad_enabled()))
    fail<AutogradError>("send: the message is to be differentiable, but the tensor needs no gradient");
  record_send(x, route, options.differentiable);
  Tensor zero = zeros({}, {float32, x.device()});
  if (!options.differentiable) return zero;
  return with_rule("send", zero, x,
                   [back = route.for_gradients(), envelope = Envelope::of(x.shape(), x.dtype(), false),
                    device = x.device()](const Tensor&) { return record_receipt(envelope, back, device); });
}

Tensor receive_like(const Tensor& like, int from, const Group& group, const MessageOptions& options) {
  if (options.differentiable && !is_inexact(like.dtype()))
    fail<DTypeError>("receive: a message of ", like.dtype(), " cannot be differentiable");
  return record_receipt(Envelope::of(like.shape(), like.dtype(), options.differentiable),
                        Route("receive", group, from, options.tag), like.device());
}

Tensor receive(int from, const Group& group, const ReceiveOptions& options) {
  const Route route("receive", group, from, options.tag);
  ops::flush_collectives();  // The sender may be waiting for one of them.
  const auto transfer = std::make_shared<Incoming>(route, std::nullopt);
  transfer->has_begun = true;
  begin(transfer);
  wait_until([&] { return transfer->is_announced; });
  return record_receipt(transfer, transfer->envelope, route, options.device);
}

}  // namespace frit::distributed
