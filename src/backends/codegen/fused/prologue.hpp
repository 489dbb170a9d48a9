#pragma once

#include "backends/codegen/module.hpp"

namespace frit::codegen {

inline constexpr int prologue_lanes = 8;

// The statements with which one workgroup runs all of a `Launch::prologue`. In place of the store, every thread calls
// `keep(at, inside, items...)` for `prologue_lanes` neighbours, `steps` times.
struct Prologue {
  std::string loads, rest;
};

Prologue write_prologue(Module& module, const kernel::Launch& launch, std::int64_t threads, std::int64_t steps,
                        const Target& target);

}  // namespace frit::codegen
