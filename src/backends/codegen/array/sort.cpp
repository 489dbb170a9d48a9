#include "backends/codegen/array/sort.hpp"

#include "backends/codegen/heavy.hpp"
#include "core/text.hpp"

namespace frit::codegen {

Kernels generate(const kernel::ArgSort& op, const kernel::AnchorOp& anchor, const kernel::Launch&,
                 const Target& target) {
  // Both keep two sets of keys and indices in the workspace, and a little more.
  Target wide = target;
  wide.long_positions =
      target.long_positions || 5 * op.rows * op.length + target.workspace_start > most_short_positions;
  if (wide.long_positions && !target.has_long_positions)
    fail<DeviceError>("sort: ", op.rows * op.length, " elements are too many for this device; the most is ",
                      most_short_positions / 5);
  // Below these, merging takes fewer or cheaper passes.
  const bool is_long = op.length > 1 << 16 && op.rows * op.length > 1 << 19;
  return (is_long && anchor.inputs[0].dtype == int32 ? radix_sort : merge_sort)(op, anchor, wide);
}

}  // namespace frit::codegen
