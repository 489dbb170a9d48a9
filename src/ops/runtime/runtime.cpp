#include "frit/runtime.hpp"

#include "autograd/capture.hpp"
#include "core/settings.hpp"
#include "graph/outcome.hpp"
#include "ops/recording/record.hpp"
#include "plan/evaluate.hpp"

namespace frit {

void eval(const std::vector<Tensor>& tensors) {
  std::vector<graph::Node*> targets;
  targets.reserve(tensors.size());
  for (const Tensor& tensor : tensors) targets.push_back(ops::node_of(tensor, "eval").get());
  // A compiled function is computed when its results are.
  std::erase_if(targets, [](const graph::Node* target) { return autograd::Capture::varies(*target); });
  plan::evaluate(targets);
}

void synchronize() {
  plan::evaluate({});
  ++counters().waits;
  for (const Device device : kernel::open_devices()) kernel::backend(device).synchronize();
  graph::Outcome::raise_unheard();
}

void set_memory_limit(Device device, std::int64_t bytes) {
  if (bytes < 0) fail<ValueError>("set_memory_limit: ", bytes, " is negative");
  kernel::backend(device).memory().set_limit(bytes);
}

void release_cached_memory() {
  for (const Device device : kernel::open_devices()) kernel::backend(device).memory().release_cache();
}

}  // namespace frit
