#include "ops/runtime/later_read.hpp"

#include "core/settings.hpp"
#include "frit/ops/manipulation.hpp"
#include "graph/outcome.hpp"
#include "ops/runtime/host.hpp"

namespace frit::ops {

LaterRead::LaterRead(const Tensor& x) : tensor_(contiguous(x)) {
  const graph::NodeRef node = computed_base(tensor_);
  download_ = kernel::backend(x.device()).start_download(node->buffer->block(), node->bytes());
}

void LaterRead::read(void* target) {
  const graph::Node& node = *node_of(tensor_);
  ++counters().waits;
  if (download_) {
    download_->read(target);
  } else {
    kernel::backend(node.device).download(target, node.buffer->block(), 0, node.bytes());
  }
  raise_if_failed(node);
}

}  // namespace frit::ops
