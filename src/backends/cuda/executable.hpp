#pragma once

#include "backends/cuda/stages.hpp"
#include "kernel/backend.hpp"

namespace frit::cuda {

std::unique_ptr<kernel::Executable> compile(Context& context, const std::vector<kernel::Batch>& batches, int slots);

}  // namespace frit::cuda
