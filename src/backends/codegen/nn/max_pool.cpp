#include <array>

#include "backends/codegen/fused/emitter.hpp"
#include "backends/codegen/fused/fused.hpp"
#include "backends/codegen/heavy.hpp"
#include "backends/codegen/template.hpp"
#include "core/dtype.hpp"

namespace frit::codegen {

Kernels generate(const kernel::MaxPool& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target) {
  constexpr std::int64_t threads = 256;
  constexpr std::int64_t most_unrolled = 25;
  const kernel::Window& window = op.window;
  const Shape& source = op.gradient ? op.output : op.input;
  const DType dtype = widened(anchor.inputs[0].dtype);
  const bool channels_last = !is_dense(anchor.shape, anchor.strides);
  const int lanes =
      anchor.shape[channels_last ? 1 : 3] % 4 == 0 ? Emitter::width_for(launch, launch.domain.size() - 1) : 1;
  Module module(target);
  Template kernel;
  kernel::Window::Pair taps = window.size;
  bool padded = op.gradient;
  for (std::size_t i = 0; i < 2; ++i) {
    const std::string_view axis = i == 0 ? "_Y" : "_X";
    if (op.gradient) taps[i] = ceil_div(window.span(i), window.stride[i]);
    padded = padded || window.pad_before[i] > 0 ||
             (op.output[2 + i] - 1) * window.stride[i] + window.span(i) > op.input[2 + i];
    kernel.set(text("STRIDE", axis), fixed(window.stride[i]))
        .set(text("PADDING", axis), fixed(window.pad_before[i]))
        .set(text("DILATION", axis), fixed(window.dilation[i]));
  }
  for (std::size_t i = 0; i < anchor.inputs.size(); ++i) {
    const kernel::Operand& input = anchor.inputs[i];
    kernel.set(text("LOAD_", i), module.loader(input, 1)).set(text("START_", i), module.offset(input.offset));
    for (std::size_t axis = 0; axis < 4; ++axis) {
      const bool is_unit = axis == (channels_last ? 1 : 3) && input.strides[axis] == 1;
      kernel.set(text("STRIDE_", i, "_", axis), is_unit ? "1u" : module.size(input.strides[axis]));
    }
  }
  const std::int64_t count = taps[0] * taps[1];
  kernel.set("GRADIENT", op.gradient)
      .set("T", type_name(dtype))
      .set("START", literal(identity(op.gradient ? kernel::Prim::Add : kernel::Prim::Maximum, dtype), dtype))
      .set("LANES", lanes)
      .set("CHANNELS_LAST", channels_last)
      .set("PADDED", padded)
      .set("TAPS", fixed(count))
      .set("TAPS_WIDE", fixed(taps[1]))
      .set("LOOPED", count > most_unrolled)
      .set("UNROLLED", count > most_unrolled ? 1 : count)
      .set("SOURCE_HEIGHT", module.word(source[2]))
      .set("SOURCE_WIDTH", module.word(source[3]))
      .set("CHANNELS", module.size(anchor.shape[1]))
      .set("HEIGHT", module.word(anchor.shape[2]))
      .set("WIDTH", module.word(anchor.shape[3]))
      .set("RESULTS", module.size(numel(anchor.shape)));
  add_epilogue(module, launch, lanes, std::array{dtype, int32});
  module.add(kernel.expand("max_pool.wgsl"));
  return {.list = {module.finish("  pool(group, thread);\n", threads, ceil_div(numel(anchor.shape), threads * lanes))}};
}

}  // namespace frit::codegen
