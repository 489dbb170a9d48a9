#include <oneapi/dnnl/dnnl.h>

#include <atomic>

#include "backends/cpu/heavy.hpp"
#include "backends/cpu/matmul/bfloat16_matmul.hpp"
#include "backends/cpu/matmul/dot_products.hpp"
#include "backends/cpu/matmul/gemm.hpp"
#include "backends/cpu/matmul/weighted_sums.hpp"
#include "backends/cpu/threads.hpp"
#include "core/text.hpp"

namespace frit::cpu {
namespace {

// It is our own kernel because oneDNN's matmul measured slower on plain row-major operands.
// Threads share out the batch if it is large enough, and otherwise each matmul.
class MatmulKernel final : public HeavyKernel {
 public:
  MatmulKernel(const kernel::Matmul& op, const kernel::AnchorOp& anchor, int threads)
      : op_(op),
        inputs_(anchor.inputs),
        a_pitch_(plain_pitch(inputs_[0].strides, op.m, op.k)),
        b_pitch_(plain_pitch(inputs_[1].strides, op.k, op.n)) {
    const std::int64_t batch = numel(op.batch);
    threads = threads_for(batch * op.m * op.n * op.k / 8, threads);
    (batch % threads == 0 || batch > 4 * std::int64_t{threads} ? batch_threads_ : matmul_threads_) = threads;
    // Packing does not pay for a matmul with a vector, and oneDNN has kernels for those.
    by_onednn_ = inputs_[0].dtype == float32 && std::min(op.m, op.n) == 1;
    if (!by_onednn_) scratch_bytes_ = gemm_scratch_bytes * matmul_threads_;
  }

  [[nodiscard]] std::int64_t workspace_bytes() const override { return scratch_bytes_ * batch_threads_; }

  void run(const HeavyArgs& args) const override {
    const ThreadCountScope scope(matmul_threads_);
    std::atomic<int> next_scratch = 0;
    std::atomic<bool> failed = false;
    parallel_for(numel(op_.batch), batch_threads_, [&](std::int64_t begin, std::int64_t end) {
      std::byte* scratch = args.workspace + scratch_bytes_ * next_scratch++;
      for (std::int64_t item = begin; item < end; ++item) {
        if (!multiply(args, item, scratch)) failed = true;
      }
    });
    if (failed) fail<OutOfMemory>("matmul: out of memory on cpu");
  }

 private:
  bool multiply(const HeavyArgs& args, std::int64_t item, std::byte* scratch) const {
    const auto size = static_cast<std::int64_t>(item_size(inputs_[0].dtype));
    const std::byte* a = args.inputs[0];
    const std::byte* b = args.inputs[1];
    std::byte* c = args.results[0] + item * op_.m * op_.n * size;
    for (std::size_t axis = op_.batch.size(); axis-- > 0; item /= op_.batch[axis]) {
      a += item % op_.batch[axis] * inputs_[0].strides[axis] * size;
      b += item % op_.batch[axis] * inputs_[1].strides[axis] * size;
    }
    if (!by_onednn_) {
      gemm({inputs_[0].dtype, op_.m, op_.n, op_.k, a, a_pitch_, b, b_pitch_, c}, matmul_threads_, scratch);
      return true;
    }
    const auto order = [](Pitch pitch, std::int64_t columns) {
      return pitch.column == 1 && pitch.row >= columns ? 'N' : 'T';
    };
    const auto leading = [](Pitch pitch) { return std::max(pitch.row, pitch.column); };
    return dnnl_sgemm(order(a_pitch_, op_.k), order(b_pitch_, op_.n), op_.m, op_.n, op_.k, 1,
                      reinterpret_cast<const float*>(a), leading(a_pitch_), reinterpret_cast<const float*>(b),
                      leading(b_pitch_), 0, reinterpret_cast<float*>(c), op_.n) == dnnl_success;
  }

  kernel::Matmul op_;
  std::vector<kernel::Operand> inputs_;
  Pitch a_pitch_;
  Pitch b_pitch_;
  int batch_threads_ = 1;
  int matmul_threads_ = 1;
  std::int64_t scratch_bytes_ = 0;
  bool by_onednn_ = false;
};

}  // namespace

std::unique_ptr<HeavyKernel> make_heavy(const kernel::Matmul& op, const kernel::AnchorOp& anchor, int threads) {
  constexpr std::int64_t least_dot_depth = 16;
  if (anchor.inputs[0].dtype == bfloat16) return make_bfloat16_matmul(op, anchor, threads);
  const Pitch rows = plain_pitch(anchor.inputs[0].strides, op.m, op.k);
  const bool is_layer = anchor.inputs[0].dtype == float32 && numel(op.batch) == 1 && rows.column == 1;
  const bool is_one_row = is_layer && op.m == 1 && anchor.inputs[1].strides[op.batch.size()] == 1;
  if (item_size(anchor.inputs[1].dtype) == 2 || (is_one_row && op.k >= least_dot_depth))
    return make_dot_products(op, anchor, threads);
  if (is_layer && op.m > 1) {
    const WeightedSums sums{.input = {op.m, 1},
                            .output = {op.m, 1},
                            .channels = op.k,
                            .filters = op.n,
                            .pixel_pitch = rows.row,
                            .weight_pitch = plain_pitch(anchor.inputs[1].strides, op.k, op.n)};
    if (std::unique_ptr<HeavyKernel> own = make_weighted_sums(sums, threads)) return own;
  }
  return std::make_unique<MatmulKernel>(op, anchor, threads);
}

}  // namespace frit::cpu
