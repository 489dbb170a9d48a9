#pragma once

#include "frit/nn/module.hpp"

namespace frit::detail {

struct ModuleAccess {
  static ModuleMark& mark(nn::Module& module) { return module; }
  static nn::Module& module(ModuleMark& mark) { return static_cast<nn::Module&>(mark); }
  static auto& enter_call(nn::Module& module) { return module.enter_call_; }
};

// The parameters and buffers, with a tied one under each of its names.
FRIT_API NamedParameters all_variables(const nn::Module& module);

}  // namespace frit::detail
