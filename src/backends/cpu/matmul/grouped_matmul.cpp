#include <algorithm>
#include <atomic>
#include <cstring>

#include "backends/cpu/heavy.hpp"
#include "backends/cpu/matmul/gemm.hpp"
#include "backends/cpu/threads.hpp"

namespace frit::cpu {
namespace {

// Threads take whole groups, one by one, if there are many. Otherwise they share each matmul.
class GroupedKernel final : public HeavyKernel {
 public:
  GroupedKernel(const kernel::GroupedMatmul& op, const kernel::AnchorOp& anchor, int threads)
      : op_(op),
        dtype_(anchor.inputs[0].dtype),
        item_bytes_(static_cast<std::int64_t>(item_size(dtype_))),
        a_pitch_(plain_pitch(anchor.inputs[0].strides, op.m, op.k)),
        b_pitch_(plain_pitch(anchor.inputs[1].strides, op.k, op.n)),
        group_pitch_(anchor.inputs[1].strides[0]),
        threads_(threads_for(op.m * op.n * op.k / 8, threads)) {}

  [[nodiscard]] std::int64_t workspace_bytes() const override { return gemm_scratch_bytes * threads_; }

  void run(const HeavyArgs& args) const override {
    const auto* const ends = reinterpret_cast<const std::int32_t*>(args.inputs[2]);
    SmallVector<std::int64_t, 64> bounds{0};
    for (std::int64_t group = 0; group < op_.groups; ++group)
      bounds.push_back(std::max<std::int64_t>(bounds.back(), ends[group]));
    const int takers = op_.groups >= 8 * std::int64_t{threads_} ? threads_ : 1;
    std::atomic<std::int64_t> next = 0;
    parallel_for(takers, takers, [&](std::int64_t taker, std::int64_t) {
      for (std::int64_t group = next++; group < op_.groups; group = next++) {
        const GemmArgs product = product_of(args, group, bounds[group], bounds[group + 1] - bounds[group]);
        if (product.k == 0) std::memset(product.c, 0, product.m * product.n * item_bytes_);
        if (product.k == 0 || product.m == 0) continue;
        gemm(product, threads_for(product.m * product.n * product.k / 8, threads_ / takers),
             args.workspace + taker * gemm_scratch_bytes);
      }
    });
    if (!op_.splits_sum)
      std::memset(args.results[0] + bounds.back() * op_.n * item_bytes_, 0,
                  (op_.m - bounds.back()) * op_.n * item_bytes_);
  }

 private:
  [[nodiscard]] GemmArgs product_of(const HeavyArgs& args, std::int64_t group, std::int64_t first,
                                    std::int64_t count) const {
    const bool in_sum = op_.splits_sum;
    return {.dtype = dtype_,
            .m = in_sum ? op_.m : count,
            .n = op_.n,
            .k = in_sum ? count : op_.k,
            .a = args.inputs[0] + first * (in_sum ? a_pitch_.column : a_pitch_.row) * item_bytes_,
            .a_pitch = a_pitch_,
            .b = args.inputs[1] + (in_sum ? first * b_pitch_.row : group * group_pitch_) * item_bytes_,
            .b_pitch = b_pitch_,
            .c = args.results[0] + (in_sum ? group * op_.m : first) * op_.n * item_bytes_};
  }

  kernel::GroupedMatmul op_;
  DType dtype_;
  std::int64_t item_bytes_;
  Pitch a_pitch_, b_pitch_;
  std::int64_t group_pitch_;
  int threads_;
};

}  // namespace

std::unique_ptr<HeavyKernel> make_heavy(const kernel::GroupedMatmul& op, const kernel::AnchorOp& anchor, int threads) {
  return std::make_unique<GroupedKernel>(op, anchor, threads);
}

}  // namespace frit::cpu
