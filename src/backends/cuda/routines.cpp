#include "backends/cuda/routines.hpp"

namespace frit::cuda {

std::shared_ptr<LibraryCall> make_call(Gpu&, const kernel::Routine&, const kernel::Head&, bool) { return nullptr; }

}  // namespace frit::cuda
