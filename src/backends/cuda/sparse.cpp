#include "backends/cuda/routines.hpp"

namespace frit::cuda {

// Every sparse routine has a generated kernel.
std::shared_ptr<LibraryCall> make_sparse_call(Gpu&, const kernel::Routine&, const kernel::Head&) { return nullptr; }

}  // namespace frit::cuda
