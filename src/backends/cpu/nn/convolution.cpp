#include "backends/cpu/heavy.hpp"
#include "backends/cpu/matmul/onednn.hpp"
#include "backends/cpu/matmul/weighted_sums.hpp"
#include "backends/cpu/nn/depthwise_gradient.hpp"
#include "backends/cpu/threads.hpp"

namespace frit::cpu {
namespace {

using kernel::Convolution;
using Pass = Convolution::Pass;
using Desc = dnnl::memory::desc;
using Dims = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;

constexpr auto f32 = dnnl::memory::data_type::f32;

// Images are channels-last. Weights are dense, and are repacked to or from the layout that oneDNN picks.
class ConvolutionKernel final : public HeavyKernel {
 public:
  ConvolutionKernel(const Convolution& op, int threads)
      : pass_(op.pass),
        threads_(threads_for(numel(op.output) * (numel(op.weight) / op.weight[0]) / 8, threads)),
        input_(Dims(op.input.begin(), op.input.end()), f32, Tag::nhwc),
        output_(Dims(op.output.begin(), op.output.end()), f32, Tag::nhwc) {
    const ThreadCountScope scope(threads_);
    Dims filters(op.weight.begin(), op.weight.end());
    if (op.groups > 1) {
      filters[0] /= op.groups;
      filters.insert(filters.begin(), op.groups);
    }
    dense_weight_ = Desc(filters, f32, op.groups > 1 ? Tag::goihw : Tag::oihw);
    const Desc any_weight(filters, f32, Tag::any);
    const kernel::Window& window = op.window;
    const Dims stride{window.stride[0], window.stride[1]};
    const Dims gaps{window.dilation[0] - 1, window.dilation[1] - 1};
    const Dims before{window.pad_before[0], window.pad_before[1]};
    const Dims after{window.pad_after[0], window.pad_after[1]};
    constexpr auto direct = dnnl::algorithm::convolution_direct;
    const dnnl::convolution_forward::primitive_desc forward(dnnl_engine(), dnnl::prop_kind::forward_training, direct,
                                                            input_, any_weight, output_, stride, gaps, before, after,
                                                            dnnl_attributes());
    dnnl::primitive_desc chosen = forward;
    if (pass_ == Pass::InputGradient) {
      chosen = dnnl::convolution_backward_data::primitive_desc(dnnl_engine(), direct, input_, any_weight, output_,
                                                               stride, gaps, before, after, forward, dnnl_attributes());
    } else if (pass_ == Pass::WeightGradient) {
      chosen = dnnl::convolution_backward_weights::primitive_desc(
          dnnl_engine(), direct, input_, any_weight, output_, stride, gaps, before, after, forward, dnnl_attributes());
    }
    primitive_ = dnnl::primitive(chosen);
    scratch_ = chosen.scratchpad_desc();
    const bool unpacks = pass_ == Pass::WeightGradient;
    packed_weight_ = unpacks ? chosen.diff_weights_desc(0) : chosen.weights_desc(0);
    repack_ = dnnl::reorder(dnnl::reorder::primitive_desc(dnnl_engine(), unpacks ? packed_weight_ : dense_weight_,
                                                          dnnl_engine(), unpacks ? dense_weight_ : packed_weight_));
  }

  [[nodiscard]] std::int64_t workspace_bytes() const override {
    return dnnl_bytes(packed_weight_) + dnnl_bytes(scratch_);
  }

  void run(const HeavyArgs& args) const override {
    translating_errors("conv2d", [&] { execute(args); });
  }

 private:
  void execute(const HeavyArgs& args) const {
    const ThreadCountScope scope(threads_);
    dnnl::stream& stream = dnnl_stream();
    dnnl::memory packed = dnnl_memory(packed_weight_, args.workspace);
    dnnl::memory dense = dnnl_memory(dense_weight_, pass_ == Pass::WeightGradient ? args.results[0] : args.inputs[1]);
    std::unordered_map<int, dnnl::memory> bound{
        {DNNL_ARG_SCRATCHPAD, dnnl_memory(scratch_, args.workspace + dnnl_bytes(packed_weight_))}};
    if (pass_ == Pass::Forward) {
      bound.insert({{DNNL_ARG_SRC, dnnl_memory(input_, args.inputs[0])},
                    {DNNL_ARG_WEIGHTS, packed},
                    {DNNL_ARG_DST, dnnl_memory(output_, args.results[0])}});
    } else if (pass_ == Pass::InputGradient) {
      bound.insert({{DNNL_ARG_DIFF_DST, dnnl_memory(output_, args.inputs[0])},
                    {DNNL_ARG_WEIGHTS, packed},
                    {DNNL_ARG_DIFF_SRC, dnnl_memory(input_, args.results[0])}});
    } else {
      bound.insert({{DNNL_ARG_DIFF_DST, dnnl_memory(output_, args.inputs[0])},
                    {DNNL_ARG_SRC, dnnl_memory(input_, args.inputs[1])},
                    {DNNL_ARG_DIFF_WEIGHTS, packed}});
    }
    if (pass_ != Pass::WeightGradient) repack_.execute(stream, dense, packed);
    primitive_.execute(stream, bound);
    if (pass_ == Pass::WeightGradient) repack_.execute(stream, packed, dense);
  }

  Pass pass_;
  int threads_;
  Desc input_, output_, dense_weight_, packed_weight_, scratch_;
  dnnl::primitive primitive_;
  dnnl::reorder repack_;
};

}  // namespace

std::unique_ptr<HeavyKernel> make_heavy(const Convolution& op, const kernel::AnchorOp&, int threads) {
  if (op.pass == Pass::Forward && op.groups == 1) {
    const std::int64_t taps = op.weight[2] * op.weight[3];
    const WeightedSums sums{.images = op.input[0],
                            .input = {op.input[2], op.input[3]},
                            .output = {op.output[2], op.output[3]},
                            .channels = op.input[1],
                            .filters = op.output[1],
                            .pixel_pitch = op.input[1],
                            .window = op.window,
                            .weight_pitch = {taps, op.input[1] * taps}};
    if (std::unique_ptr<HeavyKernel> own = make_weighted_sums(sums, threads)) return own;
  }
  const bool is_depthwise = op.groups > 1 && op.groups == op.input[1] && op.groups == op.output[1];
  if (op.pass == Pass::WeightGradient && is_depthwise) return make_depthwise_gradient(op, threads);
  return translating_errors("conv2d", [&] { return std::make_unique<ConvolutionKernel>(op, threads); });
}

}  // namespace frit::cpu
