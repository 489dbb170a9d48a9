#pragma once

#include "distributed/transport.hpp"
#include "kernel/collective.hpp"

namespace frit::distributed {

// Starts `call` beside the device's kernels. `devices` names the ranks' GPUs, for each set of which NCCL starts anew.
std::shared_ptr<kernel::SideStream::Work> start_with_nccl(const CollectiveRequest& call,
                                                          const std::shared_ptr<Communicator>& group,
                                                          const std::string& devices, kernel::CollectiveMemory& memory);

}  // namespace frit::distributed
