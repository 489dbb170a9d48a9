#include "frit/runtime.hpp"

#include "core/settings.hpp"
#include "ops/record.hpp"
#include "ops/runtime.hpp"
#include "plan/evaluate.hpp"

namespace frit {

void ops::raise_fault(Device device) {
  if (kernel::backend(device).take_fault()) {
    fail<IndexError>(
        "an index of gather, take or embedding, a class of cross_entropy or nll_loss, or a probability of "
        "binary_cross_entropy was out of range on ",
        device, "; results since then are not valid, and optimizer steps were skipped");
  }
}

Tensor ops::fault_flag(Device device) {
  static constexpr Operation op{
      {"fault flag"}, [](const Operation&, Builder& builder, const Call&) -> Values { return {builder.fault()}; }};
  return Record(op, {}, bool_).on(device).submit();
}

void eval(const std::vector<Tensor>& tensors) {
  std::vector<graph::Node*> targets;
  targets.reserve(tensors.size());
  for (const Tensor& tensor : tensors) targets.push_back(ops::node_of(tensor, "eval").get());
  plan::evaluate(targets);
}

void synchronize() {
  plan::evaluate({});
  ++counters().waits;
  for (const Device device : kernel::open_devices()) {
    kernel::backend(device).synchronize();
    ops::raise_fault(device);
  }
}

void set_memory_limit(Device device, std::int64_t bytes) {
  if (bytes < 0) fail<ValueError>("set_memory_limit: ", bytes, " is negative");
  kernel::backend(device).memory().set_limit(bytes);
}

void release_cached_memory() {
  for (const Device device : kernel::open_devices()) kernel::backend(device).memory().release_cache();
}

}  // namespace frit
