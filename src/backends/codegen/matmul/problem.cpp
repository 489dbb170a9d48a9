#include "backends/codegen/matmul/problem.hpp"

#include <cstdlib>

#include "backends/codegen/fused/emitter.hpp"
#include "backends/codegen/fused/fused.hpp"
#include "core/dtype.hpp"

namespace frit::codegen {
namespace {

using kernel::Convolution;
using kernel::Operand;

std::string stride(Module& module, std::int64_t value) { return value == 1 ? "1u" : module.size(value); }

// The widest aligned vector along an axis of `length` elements.
int lanes_along(const Operand& operand, std::size_t axis, std::int64_t length) {
  for (const int lanes : {8, 4}) {
    if (length % lanes == 0 && is_vectorizable(operand, axis, lanes)) return lanes;
  }
  return 1;
}

// Its strides are over [batch..., outer, inner].
Factor matrix(const Operand& operand, const Shape& batch, std::int64_t count, std::int64_t depth) {
  const std::int64_t outer = operand.strides[batch.size()];
  const std::int64_t inner = operand.strides.back();
  const auto describe = [=](Module& module, Template& factor) {
    factor.set("KIND", "matrix").set("OUTER_STRIDE", stride(module, outer)).set("INNER_STRIDE", stride(module, inner));
  };
  if (const int lanes = lanes_along(operand, batch.size(), count); lanes > 1)
    return {operand, batch, describe, false, lanes};
  const int lanes = lanes_along(operand, batch.size() + 1, depth);
  return {operand, batch, describe, lanes > 1 || std::abs(inner) < std::abs(outer), lanes};
}

// Filters with their channels as the outer axis. The sum goes over filters and taps, `fast` of one for each of the
// other.
Factor transposed_filters(Operand operand, const Convolution& conv, bool channels_last) {
  const std::int64_t filters = conv.weight[0] / conv.groups;
  const std::int64_t taps = conv.weight[2] * conv.weight[3];
  const std::int64_t channels = conv.weight[1];
  const auto describe = [=](Module& module, Template& factor) {
    factor.set("KIND", "transposed_filters")
        .set("CHANNEL_STRIDE", fixed(channels_last ? 1 : taps))
        .set("TAPS_WIDE", "")
        .set("FAST", channels_last ? module.size(filters) : fixed(taps))
        .set("FAST_STRIDE", stride(module, channels_last ? taps * channels : 1))
        .set("SLOW_STRIDE", module.size(channels_last ? channels : taps * channels));
  };
  operand.strides = {filters * taps * channels, channels, 1};
  return {operand, {conv.groups}, describe, !channels_last, channels_last ? lanes_along(operand, 2, channels) : 1};
}

// The patches of an image under `window`, one for each pixel of `output` (im2col). A backward window finds the pixels
// of an output that read a pixel of the input.
struct Patches {
  Shape image;
  Shape output;
  kernel::Window window;
  bool pixels_are_outer = true;
  bool backward = false;
  bool channels_last = false;  // In memory, and within a patch.

  [[nodiscard]] bool is_padded() const {
    constexpr kernel::Window::Pair none{};
    return backward || window.pad_before != none || window.pad_after != none;
  }
};

void describe_patches(Module& module, Template& factor, const Strides& strides, const Patches& patches) {
  const kernel::Window& window = patches.window;
  for (std::size_t i = 0; i < 2; ++i) {
    const std::string_view axis = i == 0 ? "_Y" : "_X";
    const std::int64_t direction = patches.backward ? -1 : 1;
    factor.set(text("STRIDE", axis), fixed(patches.backward ? 1 : window.stride[i]))
        .set(text("SPREAD", axis), fixed(window.stride[i]))
        .set(text("START", axis), fixed(-direction * window.pad_before[i]))
        .set(text("DILATION", axis), fixed(direction * window.dilation[i]));
  }
  factor.set("KIND", "patches")
      .set("OUTER", patches.pixels_are_outer ? "pixel" : "tap")
      .set("INNER", patches.pixels_are_outer ? "tap" : "pixel")
      .set("SPREAD", patches.backward && window.stride[0] * window.stride[1] > 1)
      .set("CHANNELS", patches.channels_last ? module.size(patches.image[1]) : "")
      .set("TAPS", fixed(window.size[0] * window.size[1]))
      .set("TAPS_WIDE", fixed(window.size[1]))
      .set("OUTPUT_HIGH", module.size(patches.output[2]))
      .set("OUTPUT_WIDE", module.size(patches.output[3]))
      .set("HEIGHT", module.size(patches.image[2]))
      .set("WIDTH", module.size(patches.image[3]))
      .set("IMAGE_STRIDE", module.size(strides[0]))
      .set("CHANNEL_STRIDE", patches.channels_last ? "1u" : module.size(strides[1]))
      .set("ROW_STRIDE", module.size(strides[2]))
      .set("COLUMN_STRIDE", stride(module, strides[3]));
}

constexpr kernel::Window one_pixel{.size = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}};

Factor patches_of(Operand operand, const Patches& patches, std::int64_t groups) {
  const std::int64_t channels = patches.image[1];
  if (patches.channels_last) operand.strides = kernel::channels_last_strides(patches.image);
  if (patches.channels_last && patches.window == one_pixel && patches.image[2] == patches.output[2] &&
      patches.image[3] == patches.output[3]) {
    const std::int64_t pixels = numel(patches.image) / channels;
    operand.strides = patches.pixels_are_outer ? Strides{channels, 1} : Strides{1, channels};
    return patches.pixels_are_outer ? matrix(operand, {}, pixels, channels) : matrix(operand, {}, channels, pixels);
  }
  const auto describe = [strides = operand.strides, patches](Module& module, Template& factor) {
    describe_patches(module, factor, strides, patches);
  };
  const int lanes = patches.channels_last ? lanes_along(operand, 1, channels) : 1;
  operand.strides = {operand.strides[1] * (channels / groups)};
  return {operand, {groups}, describe, patches.pixels_are_outer == patches.channels_last, lanes, patches.is_padded()};
}

// Where sizes are 1, the strides may fit both orders. Channels last is then taken where it suits cooperative matrices.
bool has_channels_last(const Convolution& op, const kernel::AnchorOp& anchor, const Target& target) {
  const bool of_weight = op.pass == Convolution::Pass::WeightGradient;
  const std::array<std::pair<const Shape&, const Strides&>, 3> all{
      {{op.pass == Convolution::Pass::Forward ? op.input : op.output, anchor.inputs[0].strides},
       {of_weight ? op.input : op.weight, anchor.inputs[1].strides},
       {anchor.shape, anchor.strides}}};
  const auto is_last = [](const auto& each) {
    const Shape order{0, 2, 3, 1};
    return is_dense(permuted(each.first, order), permuted(each.second, order));
  };
  const auto is_first = [](const auto& each) { return is_dense(each.first, each.second); };
  const bool may_be_first = is_first(all[2]) && (of_weight || is_first(all[1]));
  return op.groups == 1 && std::ranges::all_of(all, is_last) &&
         (!may_be_first || target.matrices.takes(anchor.inputs[0].dtype));
}

}  // namespace

Template Factor::declare(Module& module, std::string_view side) const {
  Shape sizes = batch;
  Strides strides(operand.strides.begin(), operand.strides.begin() + batch.size());
  Strides* const layout = &strides;
  coalesce(sizes, {&layout, 1});
  std::string start = module.offset(operand.offset);
  std::string rest = "batch";
  for (std::size_t axis = sizes.size(); axis-- > 0;) {
    const std::string size = axis == 0 ? "" : module.size(sizes[axis]);
    start += text(" + ", rest, axis == 0 ? "" : " % ", size, " * ", module.size(strides[axis]));
    rest += " / " + size;
  }
  Template variables;
  variables.set("SIDE", side)
      .set("BATCH_START", start)
      .set("ALONG_K", along_k)
      .set("PADDED", is_padded)
      .set("SPREAD", false);
  describe(module, variables);
  module.add(variables.expand("factor.wgsl"));
  return variables;
}

Problem problem_of(const kernel::Matmul& op, const kernel::AnchorOp& anchor) {
  Operand columns = anchor.inputs[1];
  std::swap(columns.strides[op.batch.size()], columns.strides.back());
  return {{.batch = numel(op.batch), .m = op.m, .n = op.n, .k = op.k},
          matrix(anchor.inputs[0], op.batch, op.m, op.k),
          matrix(columns, op.batch, op.n, op.k)};
}

Problem problem_of(const kernel::GroupedMatmul& op, const kernel::AnchorOp& anchor) {
  const Shape batch = op.splits_sum ? Shape() : Shape{op.groups};
  Operand columns = anchor.inputs[1];
  std::swap(columns.strides[batch.size()], columns.strides.back());
  Problem problem{{.batch = op.splits_sum ? op.groups : 1,
                   .m = op.m,
                   .n = op.n,
                   .k = op.splits_sum ? ceil_div(op.k, op.groups) : op.k,
                   .grouping = op.splits_sum ? Grouping::Sum : Grouping::Rows,
                   .groups = op.groups},
                  matrix(anchor.inputs[0], {}, op.m, op.k),
                  matrix(columns, batch, op.n, op.k),
                  nullptr,
                  anchor.inputs};
  // A group may start anywhere, so no vector lies along the axis that they divide.
  if (problem.a.along_k == op.splits_sum) problem.a.lanes = 1;
  if (problem.b.along_k && op.splits_sum) problem.b.lanes = 1;
  return problem;
}

Problem problem_of(const kernel::QuantizedMatmul& op, const kernel::AnchorOp& anchor) {
  return {{.batch = 1, .m = op.m, .n = op.n, .k = op.k},
          matrix(anchor.inputs[0], {}, op.m, op.k),
          {.along_k = true},
          &op,
          anchor.inputs};
}

// With the channels last, the result's rows are pixels. Otherwise they are channels, and its columns run over images.
Problem problem_of(const Convolution& op, const kernel::AnchorOp& anchor, const Target& target) {
  const bool last = has_channels_last(op, anchor, target);
  const std::int64_t filters = op.weight[0] / op.groups;
  const std::int64_t taps = op.weight[2] * op.weight[3];
  const std::int64_t filter_size = op.weight[1] * taps;
  if (op.pass == Convolution::Pass::WeightGradient) {
    const auto by_pixels = [&](const Operand& operand, const Shape& image, const kernel::Window& window) {
      return patches_of(
          operand,
          {.image = image, .output = op.output, .window = window, .pixels_are_outer = false, .channels_last = last},
          op.groups);
    };
    return {{.batch = op.groups,
             .m = filters,
             .n = filter_size,
             .k = numel(op.output) / op.output[1],
             .columns_are_taps = op.weight[1] == 1},
            by_pixels(anchor.inputs[0], op.output, one_pixel),
            by_pixels(anchor.inputs[1], op.input, op.window)};
  }
  const bool backward = op.pass == Convolution::Pass::InputGradient;
  const std::int64_t plane = anchor.shape[2] * anchor.shape[3];
  const std::int64_t channels = backward ? op.weight[1] : filters;
  const std::int64_t depth = backward ? filters * taps : filter_size;
  Operand rows = anchor.inputs[1];
  rows.strides = {filters * filter_size, filter_size, 1};
  Factor weights = backward ? transposed_filters(rows, op, last) : matrix(rows, {op.groups}, filters, filter_size);
  Factor patches = patches_of(anchor.inputs[0],
                              {.image = backward ? op.output : op.input,
                               .output = anchor.shape,
                               .window = op.window,
                               .backward = backward,
                               .channels_last = last},
                              op.groups);
  if (last)
    return {{.batch = 1, .m = op.input[0] * plane, .n = channels, .k = depth}, std::move(patches), std::move(weights)};
  return {{.batch = op.groups, .m = channels, .n = op.input[0] * plane, .k = depth, .plane = plane},
          std::move(weights),
          std::move(patches)};
}

std::vector<Problem> phases_of(const Convolution& op, const kernel::AnchorOp& anchor, const Target& target) {
  constexpr std::int64_t most_phases = 16;
  const kernel::Window& window = op.window;
  const std::int64_t count = window.stride[0] * window.stride[1];
  if (op.pass != Convolution::Pass::InputGradient || count == 1 || count > most_phases ||
      window.dilation != one_pixel.dilation || !has_channels_last(op, anchor, target))
    return {};
  const std::int64_t channels = op.weight[1];
  std::vector<Problem> problems;
  for (std::int64_t number = 0; number < count; ++number) {
    Phase phase{op.input, op.input, window.stride, {number / window.stride[1], number % window.stride[1]}};
    kernel::Window own = one_pixel;
    Operand weights = anchor.inputs[1];
    std::int64_t depth = op.weight[0];
    for (std::size_t i = 0; i < 2; ++i) {
      const std::int64_t first_tap = (phase.first[i] + window.pad_before[i]) % window.stride[i];
      phase.pixels[2 + i] = (op.input[2 + i] - phase.first[i] + window.stride[i] - 1) / window.stride[i];
      own.pad_before[i] = (phase.first[i] + window.pad_before[i]) / window.stride[i];
      if (first_tap >= window.size[i]) depth = 0;
      if (depth == 0) continue;
      depth *= own.size[i] = ceil_div(window.size[i] - first_tap, window.stride[i]);
      weights.offset.constant += first_tap * channels * (i == 0 ? window.size[1] : 1);
    }
    if (numel(phase.pixels) == 0) continue;
    Factor filters = transposed_filters(weights, op, true);
    filters.describe = [whole = filters.describe, window, own, channels](Module& module, Template& factor) {
      whole(module, factor);
      factor.set("TAPS_WIDE", fixed(own.size[1]))
          .set("TAP_ROW_STRIDE", module.size(window.stride[0] * window.size[1] * channels))
          .set("SLOW_STRIDE", module.size(window.stride[1] * channels));
    };
    const Patches patches{
        .image = op.output, .output = phase.pixels, .window = own, .backward = true, .channels_last = true};
    problems.push_back({.sizes = {.batch = 1, .m = numel(phase.pixels) / channels, .n = channels, .k = depth},
                        .a = patches_of(anchor.inputs[0], patches, 1),
                        .b = std::move(filters),
                        .phase = phase});
  }
  return problems;
}

Template describe_quantized(Module& module, const kernel::QuantizedMatmul& op, std::span<const Operand> inputs,
                            int lanes) {
  using kernel::QuantizedMatmul;
  Template weights;
  const auto read = [&](std::string_view name, std::size_t input, int count) {
    const bool exists = input < inputs.size();
    weights.set(text("LOAD_", name), exists ? module.loader(inputs[input], count) : "")
        .set(name, exists ? module.offset(inputs[input].offset) : "");
  };
  read("CODES", QuantizedMatmul::Codes, lanes);
  read("SCALES", QuantizedMatmul::Scales, lanes);
  read("POINTS", QuantizedMatmul::ZeroPoints, lanes == 2 ? 1 : lanes);
  const std::int64_t high_bits = op.bits % 4;
  if (high_bits > 0 || op.packs_scales()) {
    Template formats = weights;
    for (int lane = 0; lane < 4; ++lane) formats.set(text("L", lane), lanes == 1 ? "" : text("[", lane % lanes, "]"));
    module.add(formats.set("HIGH_BITS", high_bits)
                   .set("HIGH_MASK", (1 << high_bits) - 1)
                   .set("PACKS_SCALES", op.packs_scales())
                   .set("GROUPS_IN_BLOCK",
                        op.format == QuantizedMatmul::Format::KQuant ? QuantizedMatmul::block / op.group : 0)
                   .set("INTEGERS", lanes == 1 ? "i32" : "vec4<i32>")
                   .set("FLOATS", lanes == 1 ? "f32" : "vec4<f32>")
                   .set("PICK", lanes == 1 ? ".x" : "")
                   .expand("quantized_formats.wgsl"));
  }
  if (high_bits > 0) weights.set("LOAD_CODES", "codes_at").set("CODES", "0u");
  if (op.packs_scales()) weights.set("LOAD_SCALES", "scales_at").set("SCALES", "0u");
  return weights.set("BITS", op.wide_bits())
      .set("GROUP", op.group)
      .set("OFFSETS", op.has_offsets())
      .set("MIDDLE_CODE", op.middle_code())
      .set("FOUR", 4);
}

Template describe_quantized(Module& module, const Problem& problem, int lanes) {
  const kernel::QuantizedMatmul& op = *problem.quantized;
  return describe_quantized(module, op, problem.inputs, lanes)
      .set("K", module.size(op.k))
      .set("COUNT", module.size(op.tiles() * kernel::QuantizedMatmul::tile));
}

void describe_groups(Module& module, Template& variables, const Sizes& sizes, const Operand* ends) {
  variables.set("GROUPING", std::array{"", "rows", "sum"}[static_cast<std::size_t>(sizes.grouping)]);
  if (ends == nullptr) return;
  variables.set("GROUPS", module.size(sizes.groups))
      .set("LOAD_END", module.loader(*ends, 1))
      .set("ENDS", module.offset(ends->offset));
}

Results::Results(Module& module, const Problem& problem, const kernel::Launch& launch, const Target& target,
                 std::int64_t parts, int most_lanes)
    : launch_(launch), target_(target), dtype_(widened(problem.a.operand.dtype)), parts_(parts) {
  const Sizes& sizes = problem.sizes;
  const std::int64_t results = sizes.batch * sizes.m * sizes.n;
  const std::int64_t plane = sizes.plane != 0 ? sizes.plane : sizes.n;
  int lanes = parts > 1 ? 4 : Emitter::width_for(launch, launch.domain.size() - 1, most_lanes);
  if (lanes == 8 && plane % 8 != 0) lanes = 4;
  if (lanes > most_lanes || plane % lanes != 0) lanes = 1;
  lanes_ = lanes;
  if (parts > 1) workspace_bytes_ = round_up(static_cast<std::int64_t>(item_size(dtype_)) * parts * results, 32);
  const Operand partial{.buffer = target.workspace_slot, .dtype = dtype_, .bytes = workspace_bytes_};
  variables_.set("T", type_name(dtype_))
      .set("M", module.size(sizes.m))
      .set("N", module.size(sizes.n))
      .set("K", module.size(sizes.k))
      .set("PARTS", parts > 1 ? module.size(parts) : "1u")
      .set("PLANE", module.size(plane))
      .set("IMAGES", sizes.plane != 0)
      .set("IMAGE_STRIDE", module.size(sizes.batch * sizes.m * plane))
      .set("RESULTS", module.size(results))
      .set("LANES", lanes)
      .set("SUMS", results_type(dtype_, lanes))
      .set("STORE_PART", parts > 1 ? module.storer(partial, lanes) : "");
  describe_groups(module, variables_, sizes, sizes.grouping == Grouping::None ? nullptr : &problem.inputs[2]);
  variables_.set("PHASE", problem.phase.has_value());
  if (const std::optional<Phase>& phase = problem.phase) {
    const Strides strides = kernel::channels_last_strides(phase->image);
    variables_.set("PHASE_HIGH", module.size(phase->pixels[2]))
        .set("PHASE_WIDE", module.size(phase->pixels[3]))
        .set("PHASE_START", module.size(phase->first[0] * strides[2] + phase->first[1] * strides[3]))
        .set("IMAGE_STRIDE", module.size(strides[0]))
        .set("ROW_STRIDE", module.size(phase->stride[0] * strides[2]))
        .set("COLUMN_STRIDE", module.size(phase->stride[1] * strides[3]));
  }
  if (parts == 1) add_epilogue(module, launch, lanes, std::array{dtype_});
  module.add(variables_.expand("matmul_result.wgsl"));
}

Kernels Results::finish(Kernel kernel) const {
  Kernels kernels{.list = {std::move(kernel)}, .workspace_bytes = workspace_bytes_};
  if (parts_ > 1) kernels.list.push_back(finish_split_k(launch_, dtype_, parts_, target_));
  return kernels;
}

}  // namespace frit::codegen
