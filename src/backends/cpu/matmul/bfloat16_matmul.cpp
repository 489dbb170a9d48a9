#include "backends/cpu/matmul/bfloat16_matmul.hpp"

#include "backends/cpu/matmul/gemm.hpp"
#include "backends/cpu/matmul/onednn.hpp"
#include "backends/cpu/threads.hpp"

namespace frit::cpu {
namespace {

using Desc = dnnl::memory::desc;
using Type = dnnl::memory::data_type;

Desc layout_of(const kernel::Operand& factor, std::int64_t rows, std::int64_t columns) {
  const Pitch pitch = plain_pitch(factor.strides, rows, columns);
  return {{rows, columns}, Type::bf16, {pitch.row, pitch.column}};
}

class Bfloat16Kernel final : public HeavyKernel {
 public:
  Bfloat16Kernel(const kernel::Matmul& op, const kernel::AnchorOp& anchor, int threads)
      : threads_(threads_for(op.m * op.n * op.k / 16, threads)),
        left_(layout_of(anchor.inputs[0], op.m, op.k)),
        right_(layout_of(anchor.inputs[1], op.k, op.n)),
        result_({op.m, op.n}, Type::f32, dnnl::memory::format_tag::ab) {
    const ThreadCountScope scope(threads_);
    dnnl::primitive_attr attributes = dnnl_attributes();
    attributes.set_deterministic(true);
    const dnnl::matmul::primitive_desc chosen(dnnl_engine(), left_, right_, result_, attributes);
    primitive_ = dnnl::matmul(chosen);
    scratch_ = chosen.scratchpad_desc();
  }

  [[nodiscard]] std::int64_t workspace_bytes() const override { return dnnl_bytes(scratch_); }

  void run(const HeavyArgs& args) const override {
    const ThreadCountScope scope(threads_);
    translating_errors("matmul", [&] {
      primitive_.execute(dnnl_stream(), {{DNNL_ARG_SRC, dnnl_memory(left_, args.inputs[0])},
                                         {DNNL_ARG_WEIGHTS, dnnl_memory(right_, args.inputs[1])},
                                         {DNNL_ARG_DST, dnnl_memory(result_, args.results[0])},
                                         {DNNL_ARG_SCRATCHPAD, dnnl_memory(scratch_, args.workspace)}});
    });
  }

 private:
  int threads_;
  Desc left_, right_, result_, scratch_;
  dnnl::primitive primitive_;
};

}  // namespace

bool has_bfloat16_instructions() {
  // On x86, the number of an instruction set has all the bits of those that it includes.
  constexpr auto wanted = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  static const bool has_it = (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) == wanted;
  return has_it;
}

std::unique_ptr<HeavyKernel> make_bfloat16_matmul(const kernel::Matmul& op, const kernel::AnchorOp& anchor,
                                                  int threads) {
  return translating_errors("matmul", [&] { return std::make_unique<Bfloat16Kernel>(op, anchor, threads); });
}

}  // namespace frit::cpu
