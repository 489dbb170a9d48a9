#include "ops/recording/faults.hpp"

#include <deque>
#include <map>

#include "core/settings.hpp"
#include "graph/outcome.hpp"
#include "ops/recording/record.hpp"

namespace frit::ops {
namespace {

thread_local const char* indexing_op = nullptr;

// Waits for the update.
graph::FailureRef failure_among(const Tensors& witnesses) {
  for (const Tensor& witness : witnesses) {
    if (graph::FailureRef failure = failure_of(*node_of(witness))) return failure;
  }
  return nullptr;
}

bool is_settled(const Tensors& witnesses) {
  return std::ranges::all_of(witnesses, [](const Tensor& witness) {
    const graph::Node& node = *node_of(witness);
    return !node.outcome || node.outcome->is_settled();
  });
}

// A thread's last updates, of which it is not yet known whether they were skipped.
struct RecentUpdates : std::deque<Tensors> {
  RecentUpdates() = default;
  RecentUpdates(const RecentUpdates&) = delete;
  RecentUpdates& operator=(const RecentUpdates&) = delete;
  ~RecentUpdates() {
    try {
      raise_beyond(0);
    } catch (const std::exception& error) {
      log_message(text("one of the last optimizer steps was skipped: ", error.what()));
    }
  }

  void raise_beyond(std::size_t unawaited) {
    while (!empty() && (size() > unawaited || is_settled(front()))) {
      const graph::FailureRef failure = failure_among(front());
      pop_front();
      if (failure && !failure->is_known()) failure->raise();
    }
  }
};

}  // namespace

Tensors witnesses_of(const Tensors& tensors) {
  static constexpr Operation op{{"witness", ComplexInputs::Converts}, [](Builder& builder, const Call& call) -> Values {
                                  return {builder.allocate(call.shape, call.dtype)};
                                }};
  std::vector<Device> devices;
  for (const Tensor& tensor : tensors) {
    if (tensor.defined() && std::ranges::count(devices, tensor.device()) == 0) devices.push_back(tensor.device());
  }
  Tensors witnesses;
  for (const Device device : devices) {
    Record record(op, {0}, bool_);
    for (const Tensor& tensor : tensors) {
      if (tensor.defined() && tensor.device() == device) record.input(tensor);
    }
    witnesses.push_back(record.submit());
  }
  return witnesses;
}

Tensor unless_negative(const Tensor& x, const char* message) {
  static constexpr Operation op{{"check"}, [](Builder& builder, const Call& call) -> Values {
                                  static const kernel::Formula checked(kernel::Prim::CheckIndex);
                                  return {builder.map(checked, int64,
                                                      {call.inputs[0], builder.constant(INT64_MAX),
                                                       builder.check(graph::Check::Kind::Condition)})};
                                }};
  return Record(op, x.shape(), int64).input(x).label(message).submit();
}

// Views stay views, of one stand-in for their base, so that nothing is copied.
Tensors depending_on(Tensors tensors, const Tensor& other) {
  static constexpr Operation op{{"check", ComplexInputs::Componentwise},
                                [](Builder& builder, const Call& call) -> Values {
                                  builder.keep(call.inputs[1]);
                                  return {call.inputs[0]};
                                }};
  std::map<graph::Node*, Tensor> stand_ins;
  for (Tensor& x : tensors) {
    if (!x.defined()) continue;
    graph::Node& base = node_of(x)->base();
    Tensor& stand_in = stand_ins[&base];
    if (!stand_in.defined()) {
      stand_in = Record(op, base.shape, base.dtype)
                     .input(wrap(graph::NodeRef::share(&base)))
                     .input(other.to(base.device))
                     .submit();
    }
    const bool is_view = node_of(x)->is(graph::State::View);
    detail::TensorAccess::set_node(x,
                                   is_view ? make_view(node_of(stand_in), layout_of(*node_of(x))) : node_of(stand_in));
  }
  return tensors;
}

// The further inputs only pass their faults on, so that this process reports its own index rather than its echo.
Tensor unless_failed_remotely(const Tensor& flag, const Tensors& own) {
  static constexpr Operation op{{"check", ComplexInputs::Converts}, [](Builder& builder, const Call& call) -> Values {
                                  static const kernel::Formula checked(kernel::Prim::CheckIndex);
                                  return {builder.map(checked, int64,
                                                      {builder.cast(call.inputs[0], int64), builder.constant(1),
                                                       builder.check(graph::Check::Kind::Remote)})};
                                }};
  Record record(op, flag.shape(), int64);
  record.input(flag).label("the work of another rank depends on an index that is out of range");
  for (const Tensor& tensor : own) {
    if (tensor.defined() && tensor.device() == flag.device()) record.input(tensor);
  }
  return record.submit();
}

Tensor unless_failed(const Tensor& before, const Tensor& after, const Tensor& witness) {
  static constexpr Operation op{
      {.name = "update", .complex = ComplexInputs::Componentwise, .inherits_faults = 1, .sees_faults = true},
      [](Builder& builder, const Call& call) -> Values {
        static const kernel::Formula chosen(kernel::Prim::Where);
        return {builder.map(chosen, call.dtype,
                            {builder.has_failed(call.shape, call.scalars[0]), call.inputs[0], call.inputs[1]})};
      }};
  return Record(op, before.shape(), before.dtype()).inputs({before, after, witness}).scalar(false).submit();
}

void report_skipped_updates(Tensors witnesses) {
  constexpr std::size_t in_flight = 2;  // Waiting for these would leave the device idle.
  thread_local RecentUpdates recent;
  if (!is_settled(witnesses)) {
    recent.push_back(std::move(witnesses));
  } else if (const graph::FailureRef failure = failure_among(witnesses)) {
    failure->raise();
  }
  recent.raise_beyond(in_flight);
}

Indexing::Indexing(const char* op) : outer_(indexing_op) {
  if (outer_ == nullptr) indexing_op = op;
}
Indexing::~Indexing() { indexing_op = outer_; }
const char* Indexing::current() { return indexing_op; }

}  // namespace frit::ops
