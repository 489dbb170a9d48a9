#pragma once

#include <functional>

#include "backends/cuda/command.hpp"

// Two implementations of one fused group, of which measuring picks the faster.
namespace frit::cuda {

using Commands = std::vector<std::unique_ptr<Command>>;

struct Alternative {
  Commands commands = {};
  std::int64_t scratch_bytes = 0;  // They get the device's scratch memory in place of the run's workspace.
};

// Runs `first`, until `Command::choose` has `make_other` build the second and finds that faster.
std::unique_ptr<Command> choice_command(Gpu& gpu, Commands first, std::function<Alternative()> make_other);

}  // namespace frit::cuda
