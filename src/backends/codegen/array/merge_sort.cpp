// A merge sort: one pass sorts tiles, and each further one doubles the sorted runs. Keys, indices and splits all lie in
// the workspace in the keys' dtype, so that one binding serves them.
#include <algorithm>
#include <bit>

#include "backends/codegen/array/sort.hpp"
#include "backends/codegen/template.hpp"
#include "core/dtype.hpp"

namespace frit::codegen {
namespace {

using kernel::Operand;
using kernel::Prim;

class MergeSort {
 public:
  MergeSort(const kernel::ArgSort& op, const kernel::AnchorOp& anchor, const Target& target)
      : op_(op),
        anchor_(anchor),
        target_(target),
        dtype_(anchor.inputs[0].dtype),
        size_(static_cast<std::int64_t>(item_size(dtype_))) {
    // Two tiles should fit a multiprocessor, and short rows should not be padded much.
    const std::int64_t room = std::min<std::int64_t>(target.workgroup_bytes, 24 << 10) / usual_threads / (size_ + 4);
    items_ =
        std::min<std::int64_t>((std::min<std::int64_t>(room, 11) - 1) | 1, op.length <= 5 * usual_threads ? 5 : 11);
    lanes_ =
        std::min<std::int64_t>(usual_threads, std::bit_ceil(static_cast<std::uint64_t>(ceil_div(op.length, items_))));
    tiles_ = ceil_div(op.length, lanes_ * items_);
    const int passes = std::bit_width(static_cast<std::uint64_t>(tiles_ - 1));
    splits_ = target.workspace_start / size_;
    workspace_ = {.buffer = target.workspace_slot,
                  .dtype = dtype_,
                  .bytes = passes == 0 ? 0 : round_up(array(2 * std::min(passes, 2)) * size_, 32)};
  }

  Kernels generate() {
    Kernels kernels{.list = {tile_pass(0, 0)}, .workspace_bytes = workspace_.bytes};
    int pass = 1;
    for (std::int64_t run = lanes_ * items_; run < op_.length; run *= 2, ++pass) {
      kernels.list.push_back(split_pass(pass, run));
      kernels.list.push_back(tile_pass(pass, run));
    }
    return kernels;
  }

 private:
  // Where one of the four arrays starts: keys and indices, in two sets that take turns.
  [[nodiscard]] std::int64_t array(int number) const { return splits_ + op_.rows * (tiles_ + number * op_.length); }

  Template common(Module& module, int pass, std::int64_t run) const {
    Template kernel;
    kernel.set("TYPE", type_name(dtype_))
        .set("LESS", function_of(Prim::Less, dtype_))
        .set("TO_KEY", dtype_ == int32 ? "" : "i64_from_i32")
        .set("FROM_KEY", dtype_ == int32 ? "" : "i32_from_i64")
        .set("TILE", usual_threads * items_)
        .set("TILES", module.word(tiles_))
        .set("ALL_TILES", module.size(op_.rows * tiles_))
        .set("LENGTH", module.word(op_.length))
        .set("RUN", module.word(run))
        .set("SPLITS", module.size(splits_))
        .set("LOAD", module.loader(pass == 0 ? anchor_.inputs[0] : workspace_, 1))
        .set("KEYS", pass == 0 ? module.offset(anchor_.inputs[0].offset) : module.size(array((pass + 1) % 2 * 2)));
    return kernel;
  }

  [[nodiscard]] Kernel split_pass(int pass, std::int64_t run) const {
    Module module(target_);
    module.add(common(module, pass, run).set("STORE", module.storer(workspace_, 1)).expand("merge_split.wgsl"));
    return module.finish("  split(group, thread);\n", usual_threads, ceil_div(op_.rows * tiles_, usual_threads));
  }

  [[nodiscard]] Kernel tile_pass(int pass, std::int64_t run) const {
    const bool last = pass == 0 ? tiles_ == 1 : 2 * run >= op_.length;
    Module module(target_);
    module.add(common(module, pass, run)
                   .set("FIRST", pass == 0)
                   .set("LAST", last)
                   .set("ITEMS", items_)
                   .set("PAIRS", items_ / 2)
                   .set("LANES", lanes_)
                   .set("TEAMS", usual_threads / lanes_)
                   .set("SEGMENT", lanes_ * items_)
                   .set("LARGEST", literal(identity(Prim::Minimum, dtype_), dtype_))
                   .set("PLACES", module.size(array((pass + 1) % 2 * 2 + 1)))
                   .set("NEW_KEYS", module.size(last ? 0 : array(pass % 2 * 2)))
                   .set("NEW_PLACES", module.size(array(pass % 2 * 2 + 1)))
                   .set("STORE_KEY", module.storer(last ? anchor_.outputs[1] : workspace_, 1))
                   .set("STORE_PLACE", module.storer(last ? anchor_.outputs[0] : workspace_, 1))
                   .expand("merge_sort.wgsl"));
    return module.finish("  sort(group, thread);\n", usual_threads,
                         ceil_div(op_.rows * tiles_ * lanes_, usual_threads));
  }

  const kernel::ArgSort& op_;
  const kernel::AnchorOp& anchor_;
  const Target& target_;
  DType dtype_;
  std::int64_t size_;
  std::int64_t items_;
  std::int64_t lanes_;  // The threads that sort one segment.
  std::int64_t tiles_;  // Segments in a row.
  std::int64_t splits_;
  Operand workspace_;
};

}  // namespace

Kernels merge_sort(const kernel::ArgSort& op, const kernel::AnchorOp& anchor, const Target& target) {
  return MergeSort(op, anchor, target).generate();
}

}  // namespace frit::codegen
