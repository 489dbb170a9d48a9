#include "ops/runtime/derived_copies.hpp"

#include "frit/runtime.hpp"
#include "kernel/backend.hpp"
#include "ops/recording/record.hpp"

namespace frit::ops {

void keep_no_derived_copies(const Tensor& x) {
  eval(x);
  const kernel::BufferRef& buffer = node_of(x)->base().buffer;
  kernel::DerivedCopies* const copies = kernel::backend(x.device()).memory().derived();
  if (copies != nullptr && buffer) copies->exclude(buffer->block());
}

}  // namespace frit::ops
