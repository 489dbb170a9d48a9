// Saving and loading an optimizer.
#include "optim/state.hpp"

#include <algorithm>
#include <numeric>

#include "autograd/variable.hpp"
#include "core/control_characters.hpp"
#include "core/dtype.hpp"
#include "core/text.hpp"
#include "frit/optim.hpp"

namespace frit::optim {
namespace {

using detail::VariableAccess;

// A state has its parameter's shape or, as factored statistics do, one that broadcasts to it.
bool fits(const Shape& state, const Shape& parameter) {
  if (state.size() != parameter.size()) return state.empty();
  return std::ranges::equal(state, parameter,
                            [](std::int64_t size, std::int64_t full) { return size == full || size == 1; });
}

// At least as wide as the parameter, and as float32. A wider state keeps its digits, but float64 is not forced on a
// device.
DType state_dtype(DType saved, DType parameter) {
  if (!is_floating(saved)) return saved;
  return widened(saved == float64 && is_floating(parameter) ? parameter : result_type(saved, parameter));
}

bool is_count(const Tensor& step) {
  if (step.numel() != 1 || is_complex(step.dtype())) return false;
  const auto count = step.item<double>();
  return count >= 0 && count <= INT32_MAX;
}

StateDict settings_of(const std::vector<ParamGroup>& groups) {
  StateDict settings;
  std::int64_t first = 0;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    std::vector<std::int64_t> numbers(groups[i].params.size());
    std::iota(numbers.begin(), numbers.end(), std::exchange(first, first + std::ssize(numbers)));
    settings[text("param_groups.", i, ".params")] = stored(numbers);
    for (const auto& [name, value] : groups[i].options) settings[text("param_groups.", i, ".", name)] = stored(value);
  }
  return settings;
}

// Gives parameters with equal counts one counter, as stepping together does.
class Counters {
 public:
  Tensor of(const StateDict& saved, Device device) {
    // PyTorch's SGD counts no steps, and has a state only after the first.
    const std::int32_t count = saved.contains("step") ? saved.at("step").item<std::int32_t>() : 1;
    Tensor& counter = counters_[{count, to_string(device)}];
    if (!counter.defined()) counter = stored(count).to(device);
    return counter;
  }

 private:
  std::map<std::pair<std::int32_t, std::string>, Tensor> counters_;
};

}  // namespace

void insert_under(StateDict& whole, std::string_view prefix, const StateDict& part) {
  for (const auto& [name, value] : part) whole[text(prefix, name)] = value;
}

StateDict take_under(StateDict& whole, std::string_view prefix) {
  StateDict part;
  for (auto item = whole.lower_bound(std::string(prefix)); item != whole.end() && item->first.starts_with(prefix);) {
    part[item->first.substr(prefix.size())] = item->second;
    item = whole.erase(item);
  }
  return part;
}

std::string differences(const StateDict& given, const StateDict& expected) {
  std::string lines;
  for (const auto& [name, value] : expected) {
    if (!given.contains(name)) {
      lines += text("\n  missing: ", name);
    } else if (given.at(name).shape() != value.shape()) {
      lines += text("\n  ", name, " has shape ", given.at(name).shape(), ", not ", value.shape());
    }
  }
  for (const auto& [name, value] : given) {
    if (!expected.contains(name)) lines += text("\n  unexpected: ", without_controls(name));
  }
  return lines;
}

StateDict Optimizer::state_dict() const {
  StateDict all = settings_of(groups_);
  std::int64_t number = 0;
  for (const ParamGroup& group : groups_) {
    for (const Parameter& parameter : group.params) insert_under(all, text("state.", number++, "."), state(parameter));
  }
  return all;
}

void Optimizer::load_state_dict(const StateDict& state) {
  StateDict rest = state;
  std::string problems;
  std::vector<std::pair<Parameter, StateDict>> saved;
  std::vector<ParamGroup> groups = groups_;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    for (const char* name : optional_settings) {
      groups[i].options.erase(name);
      if (state.contains(text("param_groups.", i, ".", name))) groups[i].options[name] = 0;
    }
    for (const Parameter& parameter : groups[i].params) {
      const std::string prefix = text("state.", saved.size(), ".");
      for (const auto& [name, value] : saved.emplace_back(parameter, take_under(rest, prefix)).second) {
        if (name == "step") {
          if (!is_count(value)) problems += text("\n  ", prefix, name, " is not a count");
        } else if (!fits(value.shape(), parameter.shape())) {
          problems +=
              text("\n  ", prefix, without_controls(name), " has shape ", value.shape(), ", not ", parameter.shape());
        }
      }
    }
  }
  problems += differences(rest, settings_of(groups));
  if (!problems.empty()) fail<ValueError>("load_state_dict: the state does not fit the optimizer:", problems);

  for (std::size_t i = 0; i < groups.size(); ++i) {
    for (auto& [name, value] : groups[i].options) value = rest.at(text("param_groups.", i, ".", name)).item<double>();
  }
  decltype(states_) states;
  Counters counters;
  for (const auto& [parameter, tensors] : saved) {
    if (tensors.empty()) continue;
    StateDict& kept = states[VariableAccess::variable(parameter)];
    kept["step"] = counters.of(tensors, parameter.device());
    for (const auto& [name, value] : tensors) {
      if (name != "step")
        kept[name] = autograd::own_value(value, state_dtype(value.dtype(), parameter.dtype()), parameter.device());
    }
  }
  for (std::size_t i = 0; i < groups.size(); ++i) groups_[i].options.swap(groups[i].options);
  states_.swap(states);
}

}  // namespace frit::optim
