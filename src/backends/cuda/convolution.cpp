#include "backends/cuda/cudnn.hpp"

namespace frit::cuda {
namespace {

using cudnn::Descriptor;
using kernel::Convolution;

// What cuDNN calls a pass's parts. The tensors are in the order of the anchor op's operands.
struct PassNames {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t alpha, beta, window;
  std::array<cudnnBackendAttributeName_t, 3> tensors;
  std::array<Shape Convolution::*, 3> shapes;
};

#define FRIT_NAME(pass, part) CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##part
#define FRIT_NAMES(pass, a, b, result)                                         \
  FRIT_NAME(pass, ALPHA), FRIT_NAME(pass, BETA), FRIT_NAME(pass, CONV_DESC), { \
    FRIT_NAME(pass, a), FRIT_NAME(pass, b), FRIT_NAME(pass, result)            \
  }
constexpr std::array<PassNames, 3> passes{{{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                                            FRIT_NAMES(FORWARD, X, W, Y),
                                            {&Convolution::input, &Convolution::weight, &Convolution::output}},
                                           {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                                            FRIT_NAMES(BWD_DATA, DY, W, DX),
                                            {&Convolution::output, &Convolution::weight, &Convolution::input}},
                                           {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                                            FRIT_NAMES(BWD_FILTER, DY, X, DW),
                                            {&Convolution::output, &Convolution::input, &Convolution::weight}}}};
#undef FRIT_NAMES
#undef FRIT_NAME

Descriptor describe(const kernel::Window& window) {
  const auto both = [](kernel::Window::Pair pair) { return Shape{pair[0], pair[1]}; };
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 2)
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, both(window.pad_before))
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, both(window.pad_after))
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, both(window.dilation))
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, both(window.stride))
      .finalize();
}

}  // namespace

std::shared_ptr<LibraryCall> make_call(Gpu& gpu, const Convolution& op, const kernel::AnchorOp& anchor,
                                       bool deterministic) {
  constexpr std::size_t most_kernels = 10;
  const PassNames& names = passes[static_cast<std::size_t>(op.pass)];
  const DType dtype = anchor.outputs[0].dtype;
  auto graph = std::make_shared<cudnn::Graph>(gpu);
  Descriptor operation(names.operation);
  for (std::size_t i = 0; i < 3; ++i) {
    const Strides& strides = (i < 2 ? anchor.inputs[i] : anchor.outputs[0]).strides;
    operation.set(names.tensors[i], graph->operand(i, dtype, op.*names.shapes[i], strides).descriptor);
  }
  graph->add(operation.set(names.window, describe(op.window))
                 .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
                 .set(names.beta, CUDNN_TYPE_FLOAT, 0.0F));
  if (!graph->plan({.tensor_cores = op.tf32 || dtype != float32, .any_order = !deterministic}, most_kernels))
    fail<DeviceError>("conv2d: cuDNN has no ", dtype, " kernel for images ", op.input, " and filters ", op.weight);
  return graph;
}

}  // namespace frit::cuda
