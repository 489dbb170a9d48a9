// Matmul and the three passes of a convolution are all one tiled kernel. A convolution is an implicit GEMM: its factor
// is the im2col matrix of the image, whose elements are found by index arithmetic and never stored.
#include <algorithm>
#include <array>
#include <cstdlib>

#include "backends/codegen/fused/emitter.hpp"
#include "backends/codegen/fused/fused.hpp"
#include "backends/codegen/heavy.hpp"
#include "backends/codegen/matmul/gemv.hpp"
#include "backends/codegen/template.hpp"

namespace frit::codegen {
namespace {

using kernel::Convolution;
using kernel::Operand;

struct Sizes {
  std::int64_t batch, m, n, k;
  std::int64_t plane = 0;  // If not 0, columns run over images with this many pixels.
  bool columns_are_taps = false;
};

struct Tile {
  std::int64_t side;  // 0 for the thin kernel.
  std::int64_t row_quads, column_quads;
  double efficiency;
};

std::array<Tile, 4> tiles_at(const TileSpeeds& speeds) {
  constexpr auto sides = TileSpeeds::sides;
  return {{{sides[0], 2, 2, speeds.efficiency[0]},
           {sides[1], 2, 1, speeds.efficiency[1]},
           {sides[2], 1, 1, speeds.efficiency[2]},
           {0, 0, 0, 0.03}}};
}
constexpr std::int64_t depth = 16;
constexpr std::int64_t thin_threads = 256;
constexpr std::int64_t most_unrolled = 49;

struct Strategy {
  Tile tile;
  std::int64_t parts;
  std::int64_t share;       // Steps along K in each part of a split-K matmul.
  bool whole_rows = false;  // A thread of the thin kernel takes all columns.
};

// The tile size and the split-K factor with the least estimated time, counted in multiply-adds at full speed.
Strategy choose_strategy(const Sizes& sizes, const TileSpeeds& speeds) {
  constexpr std::int64_t longest_share = 16384;
  constexpr double dispatch_seconds = 5e-6;
  constexpr double partial_cost = 60;
  const std::int64_t busy_threads = speeds.busy_threads;
  const double dispatch_cost = dispatch_seconds * speeds.peak;
  Strategy best{};
  double least = 0;
  for (const Tile& tile : tiles_at(speeds)) {
    const std::int64_t side = std::max<std::int64_t>(tile.side, 1);
    const std::int64_t count = sizes.batch * ceil_div(sizes.m, side) * ceil_div(sizes.n, side);
    const std::int64_t threads = count * std::max<std::int64_t>(2 * tile.side, 1);
    const std::int64_t wanted = tile.side == 0 ? 4 * busy_threads : busy_threads;
    const std::int64_t fewest = ceil_div(sizes.k, threads < wanted ? longest_share : 16 * longest_share);
    for (const std::int64_t tried : {fewest, std::max(fewest, std::min(wanted / threads, sizes.k / (2 * depth)))}) {
      const std::int64_t share = round_up(ceil_div(sizes.k, tried), tile.side == 0 ? 1 : depth);
      const std::int64_t parts = ceil_div(sizes.k, share);
      const double busy = std::min(1.0, 1.3 * static_cast<double>(threads * parts) / static_cast<double>(wanted));
      double cost = static_cast<double>(count * side * side * parts * share) / tile.efficiency / busy;
      if (parts > 1)
        cost += dispatch_cost + partial_cost * static_cast<double>(parts * sizes.batch * sizes.m * sizes.n);
      if (least != 0 && cost >= least) continue;
      least = cost;
      best = {tile, parts, share};
    }
  }
  if (best.tile.side == 0 && sizes.columns_are_taps && sizes.n <= most_unrolled) {
    best.whole_rows = true;
    best.parts = std::max(best.parts, std::min(best.parts * sizes.n / 2, sizes.k / (2 * depth)));
  }
  return best;
}

class MatmulKernel {
 public:
  MatmulKernel(const Sizes& sizes, const Target& target)
      : sizes_(sizes), target_(target), strategy_(choose_strategy(sizes, target.tile_speeds)), module_(target) {
    module_.add(embedded_source(target.dialect->matmul_types));
  }

  // Both have strides over [batch..., outer, inner].
  void add_matrices(const Operand& a, const Operand& b, const Shape& batch) {
    // Larger blocks for fewer threads are faster for this pair of layouts, unless the last tiles leave the GPU half
    // idle.
    constexpr std::int64_t side = TileSpeeds::sides[0];
    const std::int64_t many_tiles = 4 * target_.tile_speeds.busy_threads / (2 * side);
    const std::string_view axis_a = vector_axis("a", a, batch);
    const std::string_view axis_b = vector_axis("b", b, batch);
    is_whole_ = is_tiled() && !axis_a.empty() && !axis_b.empty() && sizes_.k % depth == 0;
    has_large_blocks_ = is_whole_ && target_.tile_speeds.large_blocks && axis_a == "inner" && axis_b == "outer" &&
                        strategy_.tile.side == side &&
                        sizes_.batch * ceil_div(sizes_.m, side) * ceil_div(sizes_.n, side) >= many_tiles;
    if (has_large_blocks_) strategy_.tile.row_quads *= 2;
    add_matrix("a", a, batch);
    add_matrix("b", b, batch);
  }

  void add_matrix(std::string_view side, const Operand& operand, const Shape& batch) {
    const std::int64_t outer = operand.strides[batch.size()];
    const std::int64_t inner = operand.strides.back();
    const std::string_view vector = vector_axis(side, operand, batch);
    Template factor;
    factor.set("KIND", "matrix").set("OUTER_STRIDE", stride(outer)).set("INNER_STRIDE", stride(inner));
    add_factor(side, factor.set("SPREAD", false).set("PADDED", false), operand, batch, is_tiled() ? vector : "",
               std::abs(inner) < std::abs(outer));
  }

  // Four neighbouring rows of quantized weights at a time, as columns of the result.
  void add_quantized(const kernel::QuantizedMatmul& op, std::span<const Operand> inputs) {
    using kernel::QuantizedMatmul;
    Template factor;
    const auto read = [&](std::string_view name, std::size_t input) {
      factor.set(text("LOAD_", name), input < inputs.size() ? module_.loader(inputs[input], 4) : "")
          .set(name, input < inputs.size() ? module_.offset(inputs[input].offset) : "");
    };
    read("CODES", QuantizedMatmul::Codes);
    read("SCALES", QuantizedMatmul::Scales);
    read("POINTS", QuantizedMatmul::ZeroPoints);
    factor.set("BITS", op.bits)
        .set("GROUP", op.group)
        .set("MIDDLE_CODE", QuantizedMatmul::middle_code)
        .set("K", module_.size(op.k))
        .set("QUADS", strategy_.tile.side / 4)
        .set("COUNT", module_.size(op.tiles() * QuantizedMatmul::tile))
        .set("FOUR", 4);
    module_.add(factor.expand(target_.dialect->quantized_tiles));
  }

  [[nodiscard]] bool is_tiled() const { return strategy_.tile.side != 0; }

  // Dense filters, with their channels as rows.
  void add_transposed_filters(Operand operand, const Convolution& conv) {
    Template factor;
    factor.set("KIND", "transposed_filters")
        .set("TAPS", fixed(conv.weight[2] * conv.weight[3]))
        .set("FILTER_STRIDE", module_.size(operand.strides[0]));
    operand.strides = {operand.strides[0] * (conv.weight[0] / conv.groups)};
    add_factor("a", factor.set("SPREAD", false).set("PADDED", false), operand, {conv.groups}, "", true);
  }

  // The patches of an image under `window`, one for each pixel of `output` (im2col). A backward window finds the
  // pixels of an output that read a pixel of the input.
  struct Patches {
    Shape image;
    Shape output;
    kernel::Window window;
    bool pixels_are_outer = true;
    bool backward = false;
  };

  void add_patches(std::string_view side, Operand operand, const Patches& patches) {
    const kernel::Window& window = patches.window;
    Template factor;
    for (std::size_t i = 0; i < 2; ++i) {
      const std::string_view axis = i == 0 ? "_Y" : "_X";
      const std::int64_t direction = patches.backward ? -1 : 1;
      factor.set(text("STRIDE", axis), fixed(patches.backward ? 1 : window.stride[i]))
          .set(text("SPREAD", axis), fixed(window.stride[i]))
          .set(text("START", axis), fixed(-direction * window.pad_before[i]))
          .set(text("DILATION", axis), fixed(direction * window.dilation[i]));
    }
    constexpr kernel::Window::Pair none{};
    factor.set("KIND", "patches")
        .set("OUTER", patches.pixels_are_outer ? "pixel" : "tap")
        .set("INNER", patches.pixels_are_outer ? "tap" : "pixel")
        .set("SPREAD", patches.backward && window.stride[0] * window.stride[1] > 1)
        .set("PADDED", patches.backward || window.pad_before != none || window.pad_after != none)
        .set("TAPS", fixed(window.size[0] * window.size[1]))
        .set("TAPS_WIDE", fixed(window.size[1]))
        .set("OUTPUT_HIGH", module_.size(patches.output[2]))
        .set("OUTPUT_WIDE", module_.size(patches.output[3]))
        .set("HEIGHT", module_.size(patches.image[2]))
        .set("WIDTH", module_.size(patches.image[3]))
        .set("IMAGE_STRIDE", module_.size(operand.strides[0]))
        .set("CHANNEL_STRIDE", module_.size(operand.strides[1]))
        .set("ROW_STRIDE", module_.size(operand.strides[2]))
        .set("COLUMN_STRIDE", stride(operand.strides[3]));
    operand.strides = {operand.strides[1] * (patches.image[1] / sizes_.batch)};
    add_factor(side, factor, operand, {sizes_.batch}, "", !patches.pixels_are_outer);
  }

  Kernels finish(const kernel::Launch& launch) {
    const auto [tile, parts, share, whole_rows] = strategy_;
    const std::int64_t results = sizes_.batch * sizes_.m * sizes_.n;
    const std::int64_t plane = sizes_.plane != 0 ? sizes_.plane : sizes_.n;
    const bool vectors =
        is_tiled() && plane % 4 == 0 && (parts > 1 || Emitter::width_for(launch, launch.domain.size() - 1) == 4);
    Kernels out{.workspace_bytes = parts > 1 ? round_up(4 * parts * results, 32) : 0};
    Template kernel;
    kernel.set("M", module_.size(sizes_.m))
        .set("N", module_.size(sizes_.n))
        .set("K", module_.size(sizes_.k))
        .set("PARTS", parts > 1 ? module_.size(parts) : "1u")
        .set("PLANE", module_.size(plane))
        .set("IMAGES", sizes_.plane != 0)
        .set("IMAGE_STRIDE", module_.size(sizes_.batch * sizes_.m * plane))
        .set("RESULTS", module_.size(results))
        .set("VECTOR_RESULTS", vectors)
        .set("STORE_PART", parts > 1 ? module_.storer({.buffer = target_.workspace_slot, .bytes = out.workspace_bytes},
                                                      vectors ? 4 : 1)
                                     : "");
    if (parts == 1) add_epilogue(module_, launch, vectors ? 4 : 1, std::array{float32});
    module_.add(kernel.expand("matmul_result.wgsl"));
    const std::string body = "  multiply(group, thread);\n";
    if (is_tiled()) {
      const std::int64_t quads = tile.side / 4;
      const std::int64_t high = ceil_div(sizes_.m, tile.side);
      const std::int64_t wide = ceil_div(sizes_.n, tile.side);
      // Padding spreads the stores over the memory banks.
      const bool padded = 2 * depth * (quads + 1) * 16 <= target_.workgroup_bytes;
      kernel.set("EDGE", tile.side)
          .set("WHOLE", is_whole_)
          .set("LARGE_BLOCKS", has_large_blocks_)
          .set("PITCH", padded ? quads + 1 : quads)
          .set("ROW_QUADS", tile.row_quads)
          .set("COLUMN_QUADS", tile.column_quads)
          .set("THREADS_HIGH", quads / tile.row_quads)
          .set("THREADS_WIDE", quads / tile.column_quads)
          .set("TILES_HIGH", module_.size(high))
          .set("TILES_WIDE", module_.size(wide))
          .set("SHARE", module_.size(share))
          .set("FOUR", 4)
          .set("SIXTEEN", depth);
      module_.add(kernel.expand("tiled_matmul.wgsl"));
      out.list.push_back(
          module_.finish(body, (has_large_blocks_ ? 1 : 2) * tile.side, sizes_.batch * parts * high * wide));
    } else {
      const std::int64_t items = results / (whole_rows ? sizes_.n : 1) * parts;
      const bool over_taps = sizes_.plane != 0 && parts == 1 && sizes_.k <= most_unrolled;
      module_.add(kernel.set("ITEMS", module_.size(items))
                      .set("COLUMNS", whole_rows ? sizes_.n : 0)
                      .set("UNROLLED", over_taps ? sizes_.k : 0)
                      .expand("thin_matmul.wgsl"));
      out.list.push_back(module_.finish(body, thin_threads, ceil_div(items, thin_threads)));
    }
    if (parts > 1) out.list.push_back(finish_split_k(launch, parts, target_));
    return out;
  }

 private:
  // The axis along which a factor can be read four elements at a time, if there is one.
  [[nodiscard]] std::string_view vector_axis(std::string_view side, const Operand& operand, const Shape& batch) const {
    if (count_of(side) % 4 == 0 && is_vectorizable(operand, batch.size(), 4)) return "outer";
    return sizes_.k % 4 == 0 && is_vectorizable(operand, batch.size() + 1, 4) ? "inner" : "";
  }
  [[nodiscard]] std::int64_t count_of(std::string_view side) const { return side == "a" ? sizes_.m : sizes_.n; }
  std::string stride(std::int64_t value) { return value == 1 ? "1u" : module_.size(value); }

  void add_factor(std::string_view side, Template& factor, const Operand& operand, Shape batch, std::string_view vector,
                  bool along_k) {
    Strides strides(operand.strides.begin(), operand.strides.begin() + batch.size());
    Strides* const layout = &strides;
    coalesce(batch, {&layout, 1});
    std::string start = module_.offset(operand.offset);
    std::string rest = "batch";
    for (std::size_t axis = batch.size(); axis-- > 0;) {
      const std::string size = axis == 0 ? "" : module_.size(batch[axis]);
      start += text(" + ", rest, axis == 0 ? "" : " % ", size, " * ", module_.size(strides[axis]));
      rest += " / " + size;
    }
    factor.set("SIDE", side)
        .set("WHOLE", is_whole_)
        .set("BATCH_START", start)
        .set("VECTOR", vector)
        .set("LOAD", module_.loader(operand, vector.empty() ? 1 : 4));
    module_.add(factor.expand("factor.wgsl"));
    if (!is_tiled()) return;
    factor.set("ALONG_K", along_k)
        .set("QUADS", strategy_.tile.side / 4)
        .set("COUNT", module_.size(count_of(side)))
        .set("FOUR", 4);
    module_.add(factor.expand("patch.wgsl"));
  }

  Sizes sizes_;
  const Target& target_;
  Strategy strategy_;
  bool is_whole_ = false;  // No load needs a test against the end of the sum.
  bool has_large_blocks_ = false;
  Module module_;
};

}  // namespace

Kernels generate(const kernel::Matmul& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target) {
  if (is_gemv(op, anchor)) return generate_gemv(op, anchor, launch, target);
  MatmulKernel matmul({.batch = numel(op.batch), .m = op.m, .n = op.n, .k = op.k}, target);
  Operand columns = anchor.inputs[1];
  std::swap(columns.strides[op.batch.size()], columns.strides.back());
  matmul.add_matrices(anchor.inputs[0], columns, op.batch);
  return matmul.finish(launch);
}

Kernels generate(const kernel::QuantizedMatmul& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target) {
  constexpr std::int64_t few_rows = 16;
  MatmulKernel matmul({.batch = 1, .m = op.m, .n = op.n, .k = op.k}, target);
  if (op.m <= few_rows || !matmul.is_tiled() || target.dialect->quantized_tiles.empty())
    return generate_quantized_rows(op, anchor, launch, target);
  matmul.add_matrix("a", anchor.inputs[0], {});
  matmul.add_quantized(op, anchor.inputs);
  return matmul.finish(launch);
}

Kernels generate(const Convolution& op, const kernel::AnchorOp& anchor, const kernel::Launch& launch,
                 const Target& target) {
  const std::int64_t filters = op.weight[0] / op.groups;
  const std::int64_t taps = op.weight[2] * op.weight[3];
  const std::int64_t filter_size = op.weight[1] * taps;
  const std::int64_t plane = anchor.shape[2] * anchor.shape[3];
  if (op.pass == Convolution::Pass::Forward) {
    MatmulKernel matmul({.batch = op.groups, .m = filters, .n = op.input[0] * plane, .k = filter_size, .plane = plane},
                        target);
    Operand weights = anchor.inputs[1];
    weights.strides = {filters * filter_size, filter_size, 1};
    matmul.add_matrix("a", weights, {op.groups});
    matmul.add_patches("b", anchor.inputs[0], {.image = op.input, .output = op.output, .window = op.window});
    return matmul.finish(launch);
  }
  if (op.pass == Convolution::Pass::InputGradient) {
    MatmulKernel matmul(
        {.batch = op.groups, .m = op.weight[1], .n = op.input[0] * plane, .k = filters * taps, .plane = plane}, target);
    matmul.add_transposed_filters(anchor.inputs[1], op);
    matmul.add_patches("b", anchor.inputs[0],
                       {.image = op.output, .output = op.input, .window = op.window, .backward = true});
    return matmul.finish(launch);
  }
  MatmulKernel matmul({.batch = op.groups,
                       .m = filters,
                       .n = filter_size,
                       .k = numel(op.output) / op.output[1],
                       .columns_are_taps = op.weight[1] == 1},
                      target);
  constexpr kernel::Window pixel{.size = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}};
  matmul.add_patches("a", anchor.inputs[0],
                     {.image = op.output, .output = op.output, .window = pixel, .pixels_are_outer = false});
  matmul.add_patches("b", anchor.inputs[1],
                     {.image = op.input, .output = op.output, .window = op.window, .pixels_are_outer = false});
  return matmul.finish(launch);
}

}  // namespace frit::codegen
