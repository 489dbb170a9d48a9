#include "backends/codegen/nn/depthwise.hpp"

#include <algorithm>

#include "backends/codegen/fused/emitter.hpp"
#include "backends/codegen/fused/fused.hpp"
#include "backends/codegen/support.hpp"
#include "backends/codegen/template.hpp"

namespace frit::codegen {
namespace {

using kernel::Convolution;
using Pass = Convolution::Pass;

// The length of a thread's run that leaves the least idle. Those of an input gradient are whole strides.
std::int64_t pixels_in_run(const Convolution& op, std::int64_t width) {
  const std::int64_t unit = op.pass == Pass::InputGradient ? op.window.stride[1] : 1;
  const std::array lengths{round_up(8, unit), round_up(7, unit), round_up(6, unit), round_up(4, unit)};
  return std::ranges::min(lengths, {}, [&](std::int64_t run) { return ceil_div(width, run) * (run + 1); });
}

// The statements for one row of the filter: each column of the image, and then its products.
std::string products(const Convolution& op, std::int64_t pixels) {
  const kernel::Window& window = op.window;
  std::map<std::int64_t, std::string> by_column;
  for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
    for (std::int64_t tap = 0; tap < window.size[1]; ++tap) {
      const std::int64_t shift = tap * window.dilation[1] - window.pad_before[1];
      const bool of_input = op.pass == Pass::InputGradient;
      if (of_input && (pixel - shift) % window.stride[1] != 0) continue;
      const std::int64_t column = of_input ? (pixel - shift) / window.stride[1] : pixel * window.stride[1] + shift;
      // A pixel beyond the row must not turn an infinity in the image into NaN.
      by_column[column] +=
          op.pass == Pass::WeightGradient
              ? text(" if (has", pixel, ") { tap", tap, " = fma(under, pixel", pixel, ", tap", tap, "); }")
              : text(" pixel", pixel, " = fma(under, tap", tap, ", pixel", pixel, ");");
    }
  }
  std::string loads;
  std::string sums;
  int number = 0;
  for (const auto& [column, statements] : by_column) {
    loads += text("    let column", number, " = image_at(start, x + ", fixed(column), ");\n");
    sums += text("    { let under = column", number++, ";", statements, " }\n");
  }
  return loads + sums;
}

bool lies_as_asked(const Convolution& op, const kernel::AnchorOp& anchor) {
  const bool of_weight = op.pass == Pass::WeightGradient;
  const auto lies = [](const kernel::Operand& operand, const Strides& strides) {
    return operand.strides == strides && operand.offset.is_aligned();
  };
  const Strides filters = kernel::filters_last_strides(op.weight);
  return lies(anchor.inputs[0], kernel::channels_last_strides(op.pass == Pass::Forward ? op.input : op.output)) &&
         lies(anchor.inputs[1], of_weight ? kernel::channels_last_strides(op.input) : filters) &&
         anchor.strides == (of_weight ? filters : kernel::channels_last_strides(anchor.shape));
}

}  // namespace

std::optional<Kernels> generate_depthwise(const Convolution& op, const kernel::AnchorOp& anchor,
                                          const kernel::Launch& launch, const Target& target) {
  constexpr std::int64_t enough_threads = 1 << 17;
  if (!depthwise_support(op, anchor.inputs[0].dtype) || !lies_as_asked(op, anchor)) return std::nullopt;
  require_short_positions(launch, target);
  const bool of_weight = op.pass == Pass::WeightGradient;
  const bool of_input = op.pass == Pass::InputGradient;
  const Shape& image = of_input ? op.output : op.input;
  const Shape& own = of_input ? op.input : op.output;
  const kernel::Operand& pixels = anchor.inputs[of_weight ? 1 : 0];
  const kernel::Operand& other = anchor.inputs[of_weight ? 0 : 1];
  const std::int64_t run = pixels_in_run(op, own[3]);
  const std::int64_t lines = own[0] * own[2];
  Module module(target);
  Template source;
  source.set("OF_WEIGHT", of_weight)
      .set("OF_INPUT", of_input)
      .set("LOAD_IMAGE", module.loader(pixels, 4))
      .set("IMAGE", module.offset(pixels.offset))
      .set("LOAD_OTHER", module.loader(other, 4))
      .set("OTHER", module.offset(other.offset))
      .set("CHANNELS", module.size(op.groups))
      .set("HEIGHT", module.size(image[2]))
      .set("WIDTH", module.size(image[3]))
      .set("OWN_HEIGHT", module.size(own[2]))
      .set("OWN_WIDTH", module.size(own[3]))
      .set("TAPS_HIGH", op.window.size[0])
      .set("TAPS_WIDE", op.window.size[1])
      .set("STRIDE_Y", op.window.stride[0])
      .set("STRIDE_X", op.window.stride[1])
      .set("DILATION_Y", op.window.dilation[0])
      .set("PAD_Y", op.window.pad_before[0])
      .set("PIXELS", run)
      .set("PRODUCTS", products(op, run));
  const auto kernel_for = [&](std::int64_t items) {
    module.add(source.expand("depthwise.wgsl"));
    const std::string item = text("group * ", usual_threads, "u + thread");
    return module.finish(text("  if (", item, " < ", module.size(items), ") { convolve(", item, "); }\n"),
                         usual_threads, ceil_div(items, usual_threads));
  };
  if (!of_weight) {
    const int lanes = Emitter::width_for(launch, launch.domain.size() - 1);
    add_epilogue(module, launch, lanes, std::array{float32});
    source.set("LANES", lanes).set("RUNS", module.size(ceil_div(own[3], run)));
    return Kernels{.list = {kernel_for(lines * ceil_div(own[3], run) * op.groups / 4)}};
  }
  const std::int64_t in_part = op.groups / 4 * op.window.size[0];
  const std::int64_t share = ceil_div(lines, ceil_div(enough_threads, in_part));
  const std::int64_t parts = ceil_div(lines, share);
  const std::int64_t bytes = round_up(4 * parts * numel(op.weight), 32);
  source.set("LINES", module.size(lines))
      .set("SHARE", module.size(share))
      .set("STORE_PART", module.storer({.buffer = target.workspace_slot, .bytes = bytes}, 4));
  return Kernels{{kernel_for(parts * in_part), finish_split_k(launch, float32, parts, target)}, bytes};
}

}  // namespace frit::codegen
