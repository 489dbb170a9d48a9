#include "ops/runtime/collective.hpp"

#include <mutex>
#include <thread>

#include "autograd/capture.hpp"
#include "autograd/rerun.hpp"
#include "core/dtype.hpp"
#include "core/settings.hpp"
#include "frit/ops/creation.hpp"
#include "frit/runtime.hpp"
#include "ops/recording/routine.hpp"
#include "ops/recording/tracer.hpp"
#include "plan/collectives.hpp"
#include "plan/evaluate.hpp"

namespace frit::ops {
namespace {

constexpr RoutineOp collective_op("collective", kernel::Routine::Family::Collective, plan::CollectivePhase::Start);

// Its first input. A plan that needs either result of a collective thus stores both, and none has to run twice.
Values lower_first(Builder&, const Call& call) { return {call.inputs[0]}; }
constexpr Operation first_op{{"collective"}, lower_first};
constexpr Operation token_op{{.name = "collective", .inherits_faults = 0}, lower_first};  // It only gives an order.

struct Chain {
  std::mutex mutex;
  Tensor token;  // A result of the last collective, which no kernel reads.
};

Chain& chain() {
  static auto* const only = new Chain;  // It is used at exit.
  return *only;
}

Tensor last_token() {
  const std::scoped_lock lock(chain().mutex);
  return chain().token;
}

bool is_pending(const Tensor& token) { return token.defined() && !node_of(token)->is(graph::State::Ready); }

// Other processes may be waiting for what this thread has recorded and never read.
struct FlushAtThreadExit {
  FlushAtThreadExit() = default;
  FlushAtThreadExit(const FlushAtThreadExit&) = delete;
  FlushAtThreadExit& operator=(const FlushAtThreadExit&) = delete;
  ~FlushAtThreadExit() {
    if (!is_pending(last_token())) return;
    // On a new thread, since this one has begun to destroy its variables.
    std::thread([] {
      try {
        flush_collectives();
      } catch (const std::exception& error) {
        log_message(text("the last collectives failed: ", error.what()));
      }
    }).join();
  }
};

}  // namespace

Tensor record_collective(std::unique_ptr<kernel::Collective> collective, const Tensor& input, const Shape& shape,
                         DType dtype, Device device) {
  if (tracer::is_present()) fail<ValueError>("export: the model talks to other ranks; export an unsplit copy");
  autograd::Capture::refuse("talks to other ranks");
  check_placement("collective", device, dtype);
  thread_local const FlushAtThreadExit guard;
  const bool has_input = input.defined() && input.numel() > 0;
  const bool has_output = numel(shape) > 0;
  if (has_input) autograd::note_read(*node_of(input));
  Tensor result;
  {
    const autograd::Unwatched of_the_token;
    const std::scoped_lock lock(chain().mutex);
    Tensor token = chain().token;
    if (!token.defined() || token.device() != device) {
      if (is_pending(token)) eval(token);  // No edge crosses devices.
      token = zeros({1}, {uint8, device});
    }
    std::vector<Record::Part> parts{{{1}, uint8}};
    if (has_output) parts.insert(parts.begin(), {is_complex(dtype) ? with_pair_axis(shape) : shape, component(dtype)});
    const plan::FlushGuard until_chained;
    const Tensors results = collective_op(has_input ? Tensors{input, token} : Tensors{token}, parts,
                                          {has_input, has_output}, {plan::deposit(std::move(collective))});
    const auto first_of = [](const Operation& op, const Tensor& a, const Tensor& b) {
      return Record(op, a.shape(), a.dtype()).inputs({a, b}).submit();
    };
    chain().token = first_of(token_op, results.back(), results[0]);
    result = has_output ? first_of(first_op, results[0], results[1]) : zeros(shape, {dtype, device});
    if (has_output && is_complex(dtype)) result = from_pairs(result);
  }
  plan::flush_if_due();
  return result;
}

void flush_collectives() {
  if (const Tensor token = last_token(); is_pending(token)) eval(token);
}

}  // namespace frit::ops
