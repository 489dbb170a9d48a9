#pragma once

#include "distributed/variables.hpp"
#include "frit/distributed/data_parallel.hpp"

namespace frit::distributed {

// Gives every rank the first one's variables, and keeps them equal: after each backward pass the buffers, and if
// `averages`, the gradients.
void replicate(std::string_view op, nn::Module& model, const Group& group, const DataParallelOptions& options,
               bool averages);

}  // namespace frit::distributed
