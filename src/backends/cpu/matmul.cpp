#include <atomic>

#include "backends/cpu/gemm.hpp"
#include "backends/cpu/heavy.hpp"
#include "backends/cpu/onednn.hpp"
#include "backends/cpu/threads.hpp"

namespace frit::cpu {
namespace {

// The pitch of a matrix that is contiguous along one axis, in the form that BLAS wants even if a size is 1.
Pitch plain_pitch(const Strides& strides, std::int64_t rows, std::int64_t columns) {
  const Pitch pitch{strides[strides.size() - 2], strides.back()};
  if ((pitch.column == 1 || columns == 1) && (rows == 1 || pitch.row >= columns))
    return {rows == 1 ? columns : pitch.row, 1};
  return {1, columns == 1 ? rows : pitch.column};
}

// Threads share out the batch if it is large enough, and otherwise each product.
class MatmulKernel final : public HeavyKernel {
 public:
  MatmulKernel(const kernel::Matmul& op, const kernel::Head& head, int threads)
      : op_(op),
        inputs_(head.inputs),
        a_pitch_(plain_pitch(inputs_[0].strides, op.m, op.k)),
        b_pitch_(plain_pitch(inputs_[1].strides, op.k, op.n)) {
    const std::int64_t batch = numel(op.batch);
    threads = threads_for(batch * op.m * op.n * op.k / 8, threads);
    (batch % threads == 0 || batch > 4 * std::int64_t{threads} ? batch_threads_ : product_threads_) = threads;
    if (inputs_[0].dtype == float64) return;
    const ThreadCountScope scope(product_threads_);
    const auto layout = [](std::int64_t rows, std::int64_t columns, Pitch pitch) {
      return dnnl::memory::desc({rows, columns}, dnnl::memory::data_type::f32,
                                dnnl::memory::dims{pitch.row, pitch.column});
    };
    const dnnl::matmul::primitive_desc description(dnnl_engine(), layout(op.m, op.k, a_pitch_),
                                                   layout(op.k, op.n, b_pitch_), layout(op.m, op.n, {op.n, 1}),
                                                   dnnl_attributes());
    layouts_ = {description.src_desc(), description.weights_desc(), description.dst_desc(),
                description.scratchpad_desc()};
    scratch_bytes_ = dnnl_bytes(layouts_[3]);
    primitive_ = dnnl::matmul(description);
  }

  [[nodiscard]] std::int64_t workspace_bytes() const override { return scratch_bytes_ * batch_threads_; }

  void run(const HeavyArgs& args) const override {
    const ThreadCountScope scope(product_threads_);
    std::atomic<int> next_scratch = 0;
    std::atomic<bool> failed = false;
    parallel_for(numel(op_.batch), batch_threads_, [&](std::int64_t begin, std::int64_t end) {
      std::byte* scratch = args.workspace + scratch_bytes_ * next_scratch++;
      try {
        for (std::int64_t item = begin; item < end; ++item) multiply(args, item, scratch);
      } catch (const std::exception&) {
        failed = true;
      }
    });
    if (failed) fail<OutOfMemory>("matmul: out of memory on cpu");
  }

 private:
  void multiply(const HeavyArgs& args, std::int64_t item, std::byte* scratch) const {
    const auto size = static_cast<std::int64_t>(item_size(inputs_[0].dtype));
    auto [a, b] = args.inputs;
    std::byte* c = args.results[0] + item * op_.m * op_.n * size;
    for (std::size_t axis = op_.batch.size(); axis-- > 0; item /= op_.batch[axis]) {
      a += item % op_.batch[axis] * inputs_[0].strides[axis] * size;
      b += item % op_.batch[axis] * inputs_[1].strides[axis] * size;
    }
    if (inputs_[0].dtype == float64) {
      gemm({op_.m, op_.n, op_.k, reinterpret_cast<const double*>(a), a_pitch_, reinterpret_cast<const double*>(b),
            b_pitch_, reinterpret_cast<double*>(c)},
           product_threads_);
      return;
    }
    primitive_.execute(dnnl_stream(), {{DNNL_ARG_SRC, dnnl_memory(layouts_[0], a)},
                                       {DNNL_ARG_WEIGHTS, dnnl_memory(layouts_[1], b)},
                                       {DNNL_ARG_DST, dnnl_memory(layouts_[2], c)},
                                       {DNNL_ARG_SCRATCHPAD, dnnl_memory(layouts_[3], scratch)}});
  }

  kernel::Matmul op_;
  std::vector<kernel::Operand> inputs_;
  Pitch a_pitch_;
  Pitch b_pitch_;
  int batch_threads_ = 1;
  int product_threads_ = 1;
  std::int64_t scratch_bytes_ = 0;
  std::array<dnnl::memory::desc, 4> layouts_;
  dnnl::matmul primitive_;
};

}  // namespace

std::unique_ptr<HeavyKernel> make_heavy(const kernel::Matmul& op, const kernel::Head& head, int threads) {
  return translating_errors("matmul", [&] { return std::make_unique<MatmulKernel>(op, head, threads); });
}

}  // namespace frit::cpu
