#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "frit/tensor.hpp"

namespace frit::models {
struct ServedModel;
}

// Several LoRA adapters over one model, whose tokens may share a step.
namespace frit::llm {

using AdapterFolders = std::map<std::string, std::filesystem::path>;

// Wraps the linear layers that any adapter changes. The adapters are numbered from 1, in the order of their names.
void add_adapters(models::ServedModel& served, const AdapterFolders& folders, Device device);

// While it lives, the layers that this thread calls give each row the adapter of its int32 number, or none for 0.
// Without `numbers`, and outside of any scope, they only call the model's own layer.
class AdapterScope {
 public:
  explicit AdapterScope(const Tensor& numbers);
  AdapterScope(const AdapterScope&) = delete;
  AdapterScope& operator=(const AdapterScope&) = delete;
  ~AdapterScope();
};

}  // namespace frit::llm
