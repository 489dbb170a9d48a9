// For each byte of the keys, from the lowest: count each tile's digits, sum the counts up, and move the tiles.
#include "backends/codegen/array/sort.hpp"
#include "backends/codegen/heavy.hpp"
#include "backends/codegen/template.hpp"

namespace frit::codegen {
namespace {

using kernel::Operand;

constexpr std::int64_t items = 13;  // With these, a tile takes exactly the 16 KiB that every adapter has.
constexpr std::int64_t digits = 256;
constexpr int passes = 4;

class RadixSort {
 public:
  RadixSort(const kernel::ArgSort& op, const kernel::AnchorOp& anchor, const Target& target)
      : op_(op), anchor_(anchor), target_(target), tiles_(ceil_div(op.length, usual_threads * items)) {
    workspace_ = {.buffer = target.workspace_slot,
                  .dtype = int32,
                  .bytes = round_up(4 * (array(4) + op.rows * digits * tiles_), 32)};
  }

  [[nodiscard]] Kernels generate() const {
    Kernels kernels;
    Operand counts = workspace_;
    counts.offset.constant = array(4);
    for (int pass = 0; pass < passes; ++pass) {
      kernels.workspace_bytes = workspace_.bytes;
      kernels.list.push_back(count(pass));
      add_scan(kernels, {kernel::Prim::Add, op_.rows, digits * tiles_, 1}, counts, counts, target_);
      kernels.list.push_back(move(pass));
    }
    return kernels;
  }

 private:
  // Where one of the arrays starts: keys and indices, in two sets that take turns, and then the counts.
  [[nodiscard]] std::int64_t array(int number) const {
    return target_.workspace_start / 4 + number * op_.rows * op_.length;
  }

  Template common(Module& module, int pass) const {
    Template kernel;
    kernel.set("ITEMS", items)
        .set("TILE", usual_threads * items)
        .set("TILES", module.word(tiles_))
        .set("LENGTH", module.word(op_.length))
        .set("SHIFT", module.word(8L * pass))
        .set("COUNTS", module.size(array(4)))
        .set("LOAD", module.loader(pass == 0 ? anchor_.inputs[0] : workspace_, 1))
        .set("KEYS", pass == 0 ? module.offset(anchor_.inputs[0].offset) : module.size(array((pass + 1) % 2 * 2)));
    return kernel;
  }

  [[nodiscard]] Kernel count(int pass) const {
    Module module(target_);
    module.add(common(module, pass).set("STORE", module.storer(workspace_, 1)).expand("radix_count.wgsl"));
    return module.finish("  count_digits(group, thread);\n", usual_threads, op_.rows * tiles_);
  }

  [[nodiscard]] Kernel move(int pass) const {
    const bool last = pass + 1 == passes;
    Module module(target_);
    module.add(common(module, pass)
                   .set("FIRST", pass == 0)
                   .set("LAST", last)
                   .set("HALVES", 2)
                   .set("EIGHT", 8)
                   .set("WORK", module.loader(workspace_, 1))
                   .set("PLACES", module.size(array((pass + 1) % 2 * 2 + 1)))
                   .set("NEW_KEYS", module.size(last ? 0 : array(pass % 2 * 2)))
                   .set("NEW_PLACES", module.size(array(pass % 2 * 2 + 1)))
                   .set("STORE_KEY", module.storer(last ? anchor_.outputs[1] : workspace_, 1))
                   .set("STORE_PLACE", module.storer(last ? anchor_.outputs[0] : workspace_, 1))
                   .expand("radix_move.wgsl"));
    return module.finish("  move_tile(group, thread);\n", usual_threads, op_.rows * tiles_);
  }

  const kernel::ArgSort& op_;
  const kernel::AnchorOp& anchor_;
  const Target& target_;
  std::int64_t tiles_;  // In a row.
  Operand workspace_;
};

}  // namespace

Kernels radix_sort(const kernel::ArgSort& op, const kernel::AnchorOp& anchor, const Target& target) {
  return RadixSort(op, anchor, target).generate();
}

}  // namespace frit::codegen
