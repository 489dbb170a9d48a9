#pragma once

#include <vector>

#include "backends/cuda/command.hpp"

namespace frit::cuda {

// A kernel's second parameter, which describes its factors to Hopper's copy engine.
class TensorMaps {
 public:
  explicit TensorMaps(const codegen::Kernel& kernel);

  // True if an address differs from the last run's.
  bool bind(const Bindings& bindings);
  [[nodiscard]] void* parameter() { return maps_.data(); }

 private:
  struct Source {
    codegen::TensorMap layout;
    int slot;
    codegen::Argument offset;
    void* address = nullptr;
  };

  std::vector<Source> sources_;
  std::vector<CUtensorMap> maps_;
};

}  // namespace frit::cuda
