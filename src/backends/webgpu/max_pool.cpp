#include <array>

#include "backends/codegen/emitter.hpp"
#include "backends/codegen/fused.hpp"
#include "backends/codegen/template.hpp"
#include "backends/webgpu/heavy.hpp"

namespace frit::webgpu {

codegen::Dispatches generate(const kernel::MaxPool& op, const kernel::Head& head, const kernel::Launch& launch,
                             const codegen::Target& target) {
  constexpr std::int64_t threads = 256;
  constexpr std::int64_t most_unrolled = 25;
  const kernel::Window& window = op.window;
  const Shape& source = op.gradient ? op.output : op.input;
  const int lanes = head.shape[3] % 4 == 0 ? codegen::Emitter::width_for(launch) : 1;
  codegen::Module module(target);
  codegen::Template kernel;
  kernel::Window::Pair taps = window.size;
  bool padded = false;
  for (std::size_t i = 0; i < 2; ++i) {
    const std::string_view axis = i == 0 ? "_Y" : "_X";
    if (op.gradient) taps[i] = ceil_div(window.span(i), window.stride[i]);
    padded = padded || window.pad_before[i] > 0 ||
             (op.output[2 + i] - 1) * window.stride[i] + window.span(i) > op.input[2 + i];
    kernel.set(text("STRIDE", axis), fixed(window.stride[i]))
        .set(text("PADDING", axis), fixed(window.pad_before[i]))
        .set(text("DILATION", axis), fixed(window.dilation[i]));
  }
  for (std::size_t i = 0; i < head.inputs.size(); ++i) {
    const kernel::Operand& input = head.inputs[i];
    kernel.set(text("LOAD_", i), module.loader(input, false)).set(text("START_", i), module.offset(input.offset));
    for (std::size_t axis = 0; axis < 4; ++axis) {
      kernel.set(text("STRIDE_", i, "_", axis),
                 axis == 3 && input.strides[3] == 1 ? "1u" : module.size(input.strides[axis]));
    }
  }
  const std::int64_t count = taps[0] * taps[1];
  kernel.set("GRADIENT", op.gradient)
      .set("LANES", lanes)
      .set("PADDED", padded)
      .set("TAPS", fixed(count))
      .set("TAPS_WIDE", fixed(taps[1]))
      .set("UNROLLED", count <= most_unrolled ? count : 0)
      .set("SOURCE_HEIGHT", module.size(source[2]))
      .set("SOURCE_WIDTH", module.size(source[3]))
      .set("CHANNELS", module.size(head.shape[1]))
      .set("HEIGHT", module.size(head.shape[2]))
      .set("WIDTH", module.size(head.shape[3]))
      .set("RESULTS", module.size(numel(head.shape)));
  module.add(kernel.expand("max_pool.wgsl"));
  add_epilogue(module, launch, lanes, std::array{float32, int32});
  return {.list = {module.finish("  pool(group, thread);\n", threads, ceil_div(numel(head.shape), threads * lanes))}};
}

}  // namespace frit::webgpu
