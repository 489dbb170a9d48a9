#include "train/meter.hpp"

#include "autograd/variable.hpp"
#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/ops/reduction.hpp"
#include "graph/outcome.hpp"
#include "ops/recording/record.hpp"
#include "optim/state.hpp"

namespace frit::train {

using optim::stored;

void Totals::add(const Totals& other) {
  for (const auto& [name, sum] : other.sums) {
    sums[name].value += sum.value;
    sums[name].weight += sum.weight;
  }
}

Totals Totals::over(const autograd::Ranks* world) const {
  if (world == nullptr) return *this;
  std::vector<double> numbers;
  for (const auto& [name, sum] : sums) numbers.insert(numbers.end(), {sum.value, sum.weight});
  numbers = world->sum(stored(numbers)).to_vector<double>();
  Totals all = *this;
  auto next = numbers.begin();
  for (auto& [name, sum] : all.sums) sum = {*next++, *next++};
  return all;
}

Metrics Totals::means() const {
  Metrics all;
  for (const auto& [name, sum] : sums) all[name] = sum.value / sum.weight;
  return all;
}

StateDict Totals::state_dict() const {
  StateDict state;
  for (const auto& [name, sum] : sums) state[name] = stored(std::vector{sum.value, sum.weight});
  return state;
}

Totals Totals::from(const StateDict& state) {
  Totals totals;
  for (const auto& [name, pair] : state) {
    if (pair.shape() != Shape{2})
      fail<ValueError>("the total of '", without_controls(name), "' is not a sum and a weight");
    const std::vector<double> numbers = pair.to_vector<double>();
    totals.sums[name] = {numbers[0], numbers[1]};
  }
  return totals;
}

void Meter::add(const BatchLoss& result, double weight) {
  for (const auto& [name, values] : result.metrics) {
    if (name == "loss" || name == "lr" || name.starts_with("val_"))
      fail<ValueError>("Trainer: the metric name '", without_controls(name),
                       "' is taken; so are 'loss', 'lr' and 'val_...'");
    if (!values.defined()) fail<ValueError>("Trainer: the metric '", without_controls(name), "' is undefined");
    if (values.numel() > 0) add(name, values, weight);
  }
  add("loss", result.loss, weight);
}

void Meter::add(const std::string& name, const Tensor& values, double weight) {
  const Tensor value = mean(values.detach().to(values.dtype() == float64 ? float64 : float32));
  Sum& sum = sums_[name];
  // A zero that is already in memory, so that the first step has the same plan as the others.
  if (!sum.value.defined()) sum.value = value.dtype() == float64 ? stored(0.0) : stored(0.0F);
  sum.value = sum.value.to(value.device()) + value * weight;
  sum.weight += weight;
}

Totals Meter::read() {
  Totals totals;
  for (const auto& [name, sum] : std::exchange(sums_, {})) totals.sums[name] = {sum.value.item<double>(), sum.weight};
  return totals;
}

void Meter::drop_invalid() {
  std::erase_if(sums_, [](const auto& entry) {
    graph::Node& node = ops::node_of(entry.second.value)->base();
    return node.is(graph::State::Ready) && failure_of(node) != nullptr;
  });
}

StateDict Meter::state_dict() const {
  StateDict state;
  for (const auto& [name, sum] : sums_)
    state.insert({{"sum." + name, sum.value}, {"weight." + name, stored(sum.weight)}});
  return state;
}

Meter Meter::from(StateDict state) {
  Meter meter;
  for (const auto& [name, value] : optim::take_under(state, "sum.")) {
    if (value.ndim() != 0 || !state.contains("weight." + name))
      fail<ValueError>("the sum of '", without_controls(name), "' is not a number with a weight");
    meter.sums_[name] = {autograd::own_value(value, value.dtype(), Device()),
                         state.at("weight." + name).item<double>()};
  }
  return meter;
}

}  // namespace frit::train
