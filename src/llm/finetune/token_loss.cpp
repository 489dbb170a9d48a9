#include "llm/finetune/token_loss.hpp"

#include "frit/autocast.hpp"
#include "frit/autograd.hpp"
#include "frit/ops/functional.hpp"
#include "kernel/backend.hpp"
#include "llm/models/decoders/decoder.hpp"

namespace frit::models {
namespace {

// Each slice reads all of the head's weights, so it has enough rows to pay for that.
std::int64_t rows_in_a_slice(std::int64_t vocabulary, Device device) {
  const std::int64_t logits = kernel::capabilities(device).has_costly_launches ? 1 << 27 : 1 << 23;
  return std::max<std::int64_t>(logits / vocabulary / 128, 1) * 128;
}

}  // namespace

// The gradients of a slice are found right after its loss, so its logits are neither kept nor computed twice.
Tensor summed_token_loss(Model& model, const std::vector<Parameter>& trained, const Inputs& inputs,
                         const Tensor& places, const Tensor& targets) {
  auto& causal = dynamic_cast<CausalModel&>(model);
  const Tensor last_states = causal.base()(inputs).last_hidden_state;
  const Tensor states =
      embedding(places, flatten(last_states.to(autocast_dtype().value_or(last_states.dtype())), 0, 1));
  const bool learns = is_grad_enabled();
  Tensors sources{Tensor()};  // A slice, and then the parameters.
  sources.insert(sources.end(), trained.begin(), trained.end());
  Tensors gradients(sources.size());
  // A slice's gradient takes its place here. So each slice waits for the last, and the planner cannot join them.
  Tensor work = states.detach();
  Tensor total;
  const std::int64_t step = rows_in_a_slice(causal.base().layout().vocabulary, states.device());
  for (std::int64_t first = 0; first < states.size(0); first += step) {
    const Slice rows{first, std::min(first + step, states.size(0))};
    sources[0] = Parameter(work[rows], learns);
    const Tensor loss = cross_entropy(causal.logits_of(sources[0]), targets[rows], {.reduction = Reduction::Sum});
    total = total.defined() ? total + loss.detach() : loss.detach();
    if (!learns) continue;
    const Autocast off(std::nullopt);
    const Tensors found = grad({loss}, sources, {.allow_unused = true});
    work.set({rows}, found[0]);
    for (std::size_t i = 1; i < found.size(); ++i) {
      if (found[i].defined()) gradients[i] = gradients[i].defined() ? gradients[i] + found[i] : found[i];
    }
  }
  if (!learns) return total;

  Tensors used{states}, known{work};
  for (std::size_t i = 1; i < sources.size(); ++i) {
    if (!gradients[i].defined()) continue;
    used.push_back(sources[i]);
    known.push_back(gradients[i]);
  }
  return with_gradient({total}, used, [kept = std::make_shared<Tensors>(std::move(known))](const GradientCall& call) {
    Tensors scaled = std::exchange(*kept, {});  // There is one backward pass, and they are large.
    for (Tensor& gradient : scaled) gradient = (gradient.to(float32) * call.gradients[0]).to(gradient.dtype());
    return scaled;
  })[0];
}

}  // namespace frit::models
