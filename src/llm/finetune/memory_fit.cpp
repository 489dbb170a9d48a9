#include "llm/finetune/memory_fit.hpp"

#include "core/text.hpp"
#include "frit/autograd.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/runtime.hpp"
#include "frit/settings.hpp"
#include "kernel/backend.hpp"

namespace frit::models {
namespace {

// From the fastest to the leanest. Accumulating costs less than computing each layer twice.
std::vector<MemoryFit> candidates_for(const FitRequest& request) {
  // More tokens at a time than these gain little speed.
  const bool is_wide = kernel::capabilities(request.trained[0].device()).has_costly_launches;
  const std::int64_t enough = is_wide ? 8192 : std::max(512, 128 * num_threads());
  std::vector<MemoryFit> candidates;
  for (const bool checkpoints : {false, true}) {
    if (request.gradient_checkpointing.value_or(checkpoints) != checkpoints) continue;
    const std::int64_t most = request.micro_batch_size.value_or(std::max<std::int64_t>(enough / request.row_length, 1));
    for (std::int64_t size = std::min(most, request.rows); size > 0; --size) {
      if (request.rows % size != 0) continue;
      candidates.push_back({size, checkpoints});
      if (request.micro_batch_size) break;
    }
  }
  return candidates;
}

// A plan takes its memory before it starts, so a trial that fails is quick.
bool fits(const FitRequest& request, const MemoryFit& fit, const std::function<Tensor(const MemoryFit&)>& trial_loss) {
  try {
    // These stand for AdamW's two moments, and for the gradients that are being summed or exchanged.
    const int copies = fit.micro_batch_size < request.rows || request.world != nullptr ? 3 : 2;
    Tensors variables, ballast;
    for (const Parameter& variable : request.trained) {
      variables.push_back(variable);
      for (int copy = 1; copy <= copies; ++copy) ballast.push_back(variables.back().detach() + copy);
    }
    eval(ballast);
    const Tensors gradients = grad({trial_loss(fit)}, variables, {.allow_unused = true});
    synchronize();
    return true;
  } catch (const OutOfMemory&) {
    return false;
  }
}

}  // namespace

MemoryFit fit_to_memory(const FitRequest& request, const std::function<Tensor(const MemoryFit&)>& trial_loss) {
  const std::vector<MemoryFit> candidates = candidates_for(request);
  if (candidates.size() == 1) return candidates[0];
  for (const MemoryFit& fit : candidates) {
    const Tensor fails = full({}, !fits(request, fit, trial_loss), {bool_, Device()});
    release_cached_memory();  // A step's plan has other sizes.
    if (!(request.world != nullptr ? request.world->max(fails) : fails).item<bool>()) return fit;
  }
  const MemoryFit& last = candidates.back();
  fail<OutOfMemory>("finetune: ", request.trained[0].device(), " has too little memory for ", last.micro_batch_size,
                    " x ", request.row_length, " tokens, ", last.gradient_checkpointing ? "even with" : "without",
                    " gradient checkpointing; lower max_length, or train an adapter over 4 bits");
}

}  // namespace frit::models
