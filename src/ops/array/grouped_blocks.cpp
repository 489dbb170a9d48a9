#include "ops/array/grouped_blocks.hpp"

#include "core/dtype.hpp"
#include "ops/array/indexed.hpp"
#include "ops/array/matmul.hpp"
#include "ops/recording/axes.hpp"

namespace frit::ops {
namespace {

// The interval that each position lies in, or the last one.
Tensor interval_of(const Tensor& positions, const Tensor& ends) {
  return sum(expand_dims(positions, 1) >= ends[Slice{0, -1}], 1);
}

// Cuts each group of rows into blocks of one size. There are always as many, so one plan serves all sizes of groups.
class Blocks {
 public:
  Blocks(const Tensor& ends, std::int64_t rows)
      : rows_(rows),
        size_(round_up(ceil_div(rows, 2 * ends.numel()), 16)),
        ends_(ends.to(int64)),
        starts_(pad(ends_[Slice{0, -1}], {{1, 0}})) {
    const Tensor counts = floor_divide(ends_ - starts_ + (size_ - 1), size_);
    const Tensor block_ends = cumsum(counts, 0);
    first_blocks_ = block_ends - counts;
    const Tensor blocks = arange(rows / size_ + ends.numel(), beside(ends));
    groups_ = interval_of(blocks, block_ends);
    const Tensor first_rows = of_groups(starts_) + (blocks - of_groups(first_blocks_)) * size_;
    members_ = expand_dims(first_rows, 1) + arange(size_, beside(ends));
    is_used_ = members_ < expand_dims(of_groups(ends_), 1);
  }

  [[nodiscard]] const Tensor& groups() const { return groups_; }

  // Each block needs a whole matrix, so few are multiplied at a time.
  [[nodiscard]] std::vector<Slice> turns() const {
    std::vector<Slice> slices;
    for (std::int64_t first = 0; first < groups_.numel(); first += ends_.numel())
      slices.push_back({first, first + ends_.numel()});
    return slices;
  }

  [[nodiscard]] Tensor cut(const Tensor& matrix) const {
    return where(expand_dims(is_used_, -1), take(matrix, where(is_used_, members_, 0), 0), 0);
  }

  [[nodiscard]] Tensor joined(const Tensor& blocks) const {
    const Tensor rows = arange(rows_, beside(ends_));
    const Tensor groups = interval_of(rows, ends_);
    const Tensor is_used = rows < ends_[-1];
    const Tensor places = take(first_blocks_, groups, 0) * size_ + rows - take(starts_, groups, 0);
    return where(expand_dims(is_used, 1), take(flatten(blocks, 0, 1), where(is_used, places, 0), 0), 0);
  }

 private:
  [[nodiscard]] Tensor of_groups(const Tensor& values) const { return take(values, groups_, 0); }

  std::int64_t rows_, size_;
  Tensor ends_, starts_, first_blocks_;  // By group.
  Tensor groups_;                        // By block.
  Tensor members_, is_used_;             // By block, and row within it.
};

// Transposed matrices are copied as they lie.
Tensor taken(const Tensor& matrices, const Tensor& groups) {
  return is_column_major(matrices) ? transpose(take(transpose(matrices), groups, 0)) : take(matrices, groups, 0);
}

}  // namespace

Tensor grouped_matmul_by_blocks(const Tensor& a, const Tensor& b, const Tensor& ends) {
  const Blocks blocks(ends, a.size(b.ndim() == 3 ? 0 : 1));
  if (b.ndim() == 3) {
    const Tensor left = blocks.cut(a);
    Tensors products;
    for (const Slice& turn : blocks.turns()) products.push_back(matmul(left[turn], taken(b, blocks.groups()[turn])));
    return blocks.joined(concat(products));
  }
  const Tensor left = transpose(blocks.cut(transpose(a)));
  const Tensor right = blocks.cut(b);
  Tensor total = zeros({ends.numel(), a.size(0), b.size(1)}, beside(a, widened(a.dtype())));
  for (const Slice& turn : blocks.turns()) {
    const Tensor products = matmul(left[turn], right[turn]).to(total.dtype());
    total = add_at(total, 0, broadcast_to(reshape(blocks.groups()[turn], {-1, 1, 1}), products.shape()), products);
  }
  return total.to(a.dtype());
}

}  // namespace frit::ops
