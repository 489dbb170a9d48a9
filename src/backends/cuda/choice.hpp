#pragma once

#include <functional>

#include "backends/cuda/command.hpp"

// Two implementations of one fused group, of which measuring picks the faster.
namespace frit::cuda {

using Commands = std::vector<std::unique_ptr<Command>>;

struct Alternative {
  std::string name;
  Commands commands = {};
  std::int64_t scratch_bytes = 0;       // They get the device's scratch memory in place of the run's workspace.
  std::vector<int> updated_slots = {};  // Both sides are timed with scratch memory in their place.
};

// Runs `first`, until `Command::choose` has `make_other` build the second and finds that faster.
std::unique_ptr<Command> choice_command(Gpu& gpu, Commands first, std::function<Alternative()> make_other,
                                        bool is_costly);

}  // namespace frit::cuda
