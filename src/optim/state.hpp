#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "frit/ops/creation.hpp"
#include "frit/parameter.hpp"

// Saved state is a flat `StateDict`: plain numbers are CPU tensors, and nested parts have dotted keys.
namespace frit::optim {

// The setting in which schedules note a group's rate from before them.
inline constexpr const char* initial_rate = "initial_lr";
// The one that makes Adam decay its weights as AdamW does.
inline constexpr const char* decoupled_decay = "decoupled_weight_decay";
// A group may have these, or not.
inline constexpr std::array optional_settings{initial_rate, decoupled_decay};

template <Element T>
Tensor stored(const std::vector<T>& numbers) {
  return asarray(numbers, {.device = Device()});
}

template <Element T>
Tensor stored(T number) {
  return asarray(std::vector{number}, Shape{}, {.device = Device()});
}

void insert_under(StateDict& whole, std::string_view prefix, const StateDict& part);

// Removes the entries whose keys start with `prefix`, and returns them without it.
StateDict take_under(StateDict& whole, std::string_view prefix);

// A line for each key that `given` lacks or has too many, or whose shape is not that in `expected`.
std::string differences(const StateDict& given, const StateDict& expected);

}  // namespace frit::optim
