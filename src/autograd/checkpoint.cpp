// The function is put on the tape as usual, but its saved values are dropped. The first that is needed brings all back.
#include "autograd/hooks.hpp"
#include "autograd/rerun.hpp"
#include "frit/autocast.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/draws.hpp"

namespace frit {
namespace {

using namespace ops;

// `x`, which no kernel that was recorded so far may work on. Otherwise the second run would be fused into the first.
Tensor from_here_on(Tensor x) {
  static constexpr Operation op{{"checkpoint", ComplexInputs::Componentwise}, [](Builder& builder, const Call& call) {
                                  builder.open_phase();
                                  return call.inputs;
                                }};
  // On the base, so that a view keeps its strides, and the second run takes the same paths.
  const graph::NodeRef& node = node_of(x);
  const Tensor base = wrap(graph::NodeRef::share(&node->base()));
  const Tensor later = Record(op, base.shape(), base.dtype()).input(base).submit();
  detail::TensorAccess::set_node(x, make_view(node_of(later), layout_of(*node)));
  return x;
}

struct Segment {
  struct Saved {
    Shape shape;
    DType dtype;
    Tensor value;
  };

  Tensor take(std::size_t number) {
    const std::scoped_lock lock(mutex);
    if (!saved[number].value.defined()) run_again();
    return std::move(saved[number].value);
  }

  void run_again() {
    const auto refuse = [] { fail<AutogradError>("checkpoint: the function did something else when it ran again"); };
    const autograd::Rerun second_run(*first_run);
    Tensors later;
    for (const Tensor& input : inputs) later.push_back(input.defined() ? from_here_on(input) : input);
    std::size_t next = 0;
    const GradMode recording(true);
    const Autocast precision(autocast, float8);
    const DrawLog draws(keys, true);
    const SavedTensorHooks hooks([&](const Tensor& value) {
      if (next == saved.size() || saved[next].shape != value.shape() || saved[next].dtype != value.dtype()) refuse();
      saved[next++].value = value;
      return [value] { return value; };
    });
    function(later);
    if (next != saved.size()) refuse();
  }

  std::function<Tensors(const Tensors&)> function;
  Tensors inputs;
  std::optional<DType> autocast = autocast_dtype();
  Float8 float8 = autocast_float8();
  std::shared_ptr<autograd::FirstRun> first_run = autograd::FirstRun::make();
  std::vector<RandomKey> keys;
  std::vector<Saved> saved;
  std::mutex mutex;
};

}  // namespace

Tensors checkpoint(std::function<Tensors(const Tensors&)> function, const Tensors& inputs) {
  if (!is_grad_enabled()) return function(inputs);
  const auto segment = std::make_shared<Segment>(std::move(function), inputs);
  // A backward pass within the function still finds the values.
  const auto while_running = std::make_shared<Tensors>();
  const DrawLog draws(segment->keys, false);
  const SavedTensorHooks hooks([&](const Tensor& value) {
    autograd::note_read(*node_of(value));
    segment->saved.push_back({value.shape(), value.dtype()});
    while_running->push_back(value);
    return [segment, early = std::weak_ptr(while_running), number = segment->saved.size() - 1] {
      const std::shared_ptr<Tensors> values = early.lock();
      return values ? (*values)[number] : segment->take(number);
    };
  });
  const autograd::Watch watch(*segment->first_run);
  for (const Tensor& input : inputs) {
    if (input.defined()) autograd::note_read(*node_of(input));
  }
  return segment->function(inputs);
}

}  // namespace frit
