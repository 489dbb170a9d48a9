// The matmul kernel for cooperative matrices.
#include <algorithm>

#include "backends/codegen/matmul/problem.hpp"
#include "backends/codegen/matrices/declare.hpp"

namespace frit::codegen {
namespace {

// One factor's part of a step in workgroup memory, in vectors. A spare one in each line spreads them over the banks.
struct Panel {
  Panel(std::int64_t edge, std::int64_t depth, bool along_k)
      : lines(along_k ? edge : depth), wide((along_k ? depth : edge) / narrow_lanes) {}

  [[nodiscard]] std::int64_t vectors() const { return lines * (wide + 1); }

  std::int64_t lines, wide;
};

// A tile in the sizes of a device and a problem.
struct Layout {
  Layout(const MatrixTile& chosen, const Problem& problem, const Target& target)
      : tile(chosen),
        height(std::int64_t{tile.subgroups_high} * tile.high * target.matrices.m),
        width(std::int64_t{tile.subgroups_wide} * tile.wide * target.matrices.n),
        depth(std::int64_t{tile.depth} * target.matrices.k),
        threads(std::int64_t{tile.subgroups_high} * tile.subgroups_wide * target.subgroup_size),
        a(height, depth, problem.a.along_k),
        b(width, depth, problem.b.along_k),
        strip_pitch(width / tile.subgroups_wide / 4 + 2),
        vectors(std::max(tile.stages * (a.vectors() + b.vectors()),
                         threads / target.subgroup_size * target.matrices.m * strip_pitch)) {}

  MatrixTile tile;
  std::int64_t height, width, depth, threads;
  Panel a, b;
  std::int64_t strip_pitch;  // Of the sums on their way to the epilogue.
  std::int64_t vectors;
};

struct Strategy {
  Layout layout;
  std::int64_t parts;
  std::int64_t share;  // Steps along K in each part of a split-K matmul.
};

// The tile and the split-K factor with the least estimated time, counted in multiply-adds at full speed.
std::optional<Strategy> choose_strategy(const Problem& problem, const Target& target) {
  constexpr double dispatch_seconds = 3e-6;
  constexpr double partial_cost = 400;
  constexpr std::int64_t idle_steps = 96;  // A tile's start and end take as long.
  const Sizes& sizes = problem.sizes;
  const std::int64_t most_parts = problem.phase || sizes.grouping != Grouping::None ? 1 : 512;
  const TileSpeeds& speeds = target.tile_speeds;
  // A tile of 128 x 128 for every 512 busy threads, which is about one for each multiprocessor.
  const std::int64_t processors = std::max<std::int64_t>(speeds.busy_threads / 512, 1);
  const std::int64_t steps = std::max<std::int64_t>(sizes.k, 1);
  std::optional<Strategy> best;
  double least = 0;
  for (std::size_t i = 0; i < TileSpeeds::matrix_tiles.size(); ++i) {
    MatrixTile tile = TileSpeeds::matrix_tiles[i];
    const Layout layout(tile, problem, target);
    if (speeds.matrix_efficiency[i] == 0 || 16 * layout.vectors > target.workgroup_bytes ||
        layout.threads > target.workgroup_threads)
      continue;
    const std::int64_t tiles = sizes.batch * sizes.tiles_high(layout.height) * ceil_div(sizes.n, layout.width);
    for (std::int64_t tried = 1; tried <= std::clamp<std::int64_t>(sizes.k / (4 * layout.depth), 1, most_parts);
         tried += (tried + 3) / 4) {
      const std::int64_t share = round_up(ceil_div(steps, tried), layout.depth);
      const std::int64_t parts = ceil_div(steps, share);
      // A workgroup that has a multiprocessor to itself leaves it idle whenever it waits.
      const double turns = std::max(static_cast<double>(ceil_div(tiles * parts, processors)), 1.4);
      double cost = turns * static_cast<double>(processors * layout.height * layout.width * (share + idle_steps)) /
                    speeds.matrix_efficiency[i];
      if (parts > 1)
        cost += dispatch_seconds * speeds.matrix_peak +
                partial_cost * static_cast<double>(parts * sizes.batch * sizes.m * sizes.n);
      if (best && cost >= least) continue;
      least = cost;
      best = {layout, parts, share};
    }
  }
  return best;
}

class MatmulKernel {
 public:
  MatmulKernel(const Problem& problem, const Strategy& strategy, const Target& target)
      : problem_(problem), strategy_(strategy), layout_(strategy.layout), target_(target), module_(target) {}

  Kernels generate(const kernel::Launch& launch) {
    const Sizes& sizes = problem_.sizes;
    const Template matrices = declare_matrices(module_, target_, problem_.a.operand.dtype, layout_.vectors);
    add_factor(problem_.a.declare(module_, "a").with(matrices), problem_.a, layout_.a, 0, sizes.m);
    if (problem_.quantized == nullptr) {
      add_factor(problem_.b.declare(module_, "b").with(matrices), problem_.b, layout_.b, layout_.a.vectors(), sizes.n);
    } else {
      Template source = describe_quantized(module_, problem_, 1).with(matrices).set("SIDE", "b").set("ALONG_K", true);
      module_.add(source.expand("quantized_vectors.wgsl"));
      add_panel(source, layout_.b, layout_.a.vectors());
    }
    Results results(module_, problem_, launch, target_, strategy_.parts, narrow_lanes);
    const std::int64_t high = sizes.tiles_high(layout_.height);
    const std::int64_t wide = ceil_div(sizes.n, layout_.width);
    Template& source = results.variables().with(matrices);
    source.set("TILE_HEIGHT", layout_.height)
        .set("TILE_WIDTH", layout_.width)
        .set("TILES_HIGH", module_.size(high))
        .set("TILES_WIDE", module_.size(wide))
        .set("SHARE", module_.size(strategy_.share))
        .set("SUBGROUPS_WIDE", layout_.tile.subgroups_wide)
        .set("ROWS", layout_.tile.high)
        .set("COLUMNS", layout_.tile.wide)
        .set("DEPTH", layout_.depth)
        .set("STAGES", layout_.tile.stages)
        .set("STAGE", layout_.a.vectors() + layout_.b.vectors())
        .set("UNROLLS", results.lanes() > 1 && !target_.is_software &&
                            target_.matrices.m * layout_.width / layout_.tile.subgroups_wide >=
                                results.lanes() * target_.subgroup_size)
        .set("STRIP_PITCH", layout_.strip_pitch)
        .set("ALONG_K_A", problem_.a.along_k)
        .set("ALONG_K_B", problem_.b.along_k);
    module_.add(source.set("PLACE_TILE", source.expand("place_tile.wgsl")).expand("matrix_matmul.wgsl"));
    return results.finish(
        module_.finish("  multiply(group, thread);\n", layout_.threads, sizes.batch * strategy_.parts * high * wide));
  }

 private:
  void add_factor(Template source, const Factor& factor, const Panel& panel, std::int64_t start, std::int64_t count) {
    const bool vectors = factor.lanes == narrow_lanes;
    source.set("VECTOR", vectors)
        .set("WHOLE", problem_.sizes.has_whole_steps(layout_.depth))
        .set("LOAD", bits_loader(module_, factor.operand, vectors))
        .set("COUNT", module_.size(count));
    module_.add(source.expand("factor_vectors.wgsl"));
    add_panel(source, panel, start);
  }

  void add_panel(Template& source, const Panel& panel, std::int64_t start) {
    module_.add(source.set("THREADS", layout_.threads)
                    .set("LINES", panel.lines)
                    .set("LINE", panel.wide)
                    .set("START", start)
                    .set("TURNS", ceil_div(panel.lines * panel.wide, layout_.threads))
                    .expand("panel.wgsl"));
  }

  const Problem& problem_;
  const Strategy& strategy_;
  const Layout& layout_;
  const Target& target_;
  Module module_;
};

}  // namespace

std::optional<Kernels> multiply_by_matrices(const Problem& problem, const kernel::Launch& launch,
                                            const Target& target) {
  const DType dtype = problem.a.operand.dtype;
  const bool is_mixed = problem.quantized == nullptr && problem.b.operand.dtype != dtype;
  const Sizes& sizes = problem.sizes;
  // A depthwise convolution, or a batch of tiny matrices, would multiply mostly padding.
  const bool is_thin = sizes.batch > 1 && std::min(sizes.m, sizes.n) < 8;
  if (!target.matrices.takes(dtype) || is_mixed || is_thin) return std::nullopt;
  const std::optional<Strategy> strategy = choose_strategy(problem, target);
  return strategy ? std::optional(MatmulKernel(problem, *strategy, target).generate(launch)) : std::nullopt;
}

}  // namespace frit::codegen
