// The matmul kernels for any device: tiles in which each thread has its own sums, and a thin kernel without tiles.
#include <algorithm>
#include <array>

#include "backends/codegen/matmul/problem.hpp"
#include "core/dtype.hpp"

namespace frit::codegen {
namespace {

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
Strategy choose_strategy(const Sizes& sizes, const TileSpeeds& speeds, DType dtype) {
  constexpr std::int64_t longest_share = 16384;
  constexpr double dispatch_seconds = 5e-6;
  constexpr double partial_cost = 60;
  const std::int64_t busy_threads = speeds.busy_threads;
  const double dispatch_cost = dispatch_seconds * speeds.peak;
  Strategy best{};
  double least = 0;
  for (const Tile& tile : tiles_at(speeds)) {
    if (dtype == float64 && tile.side == TileSpeeds::sides[0]) continue;  // Its sums would not fit the registers.
    const bool is_grouped = sizes.grouping != Grouping::None;
    if (is_grouped && tile.side == 0) continue;
    const std::int64_t side = std::max<std::int64_t>(tile.side, 1);
    const std::int64_t count = sizes.batch * sizes.tiles_high(side) * ceil_div(sizes.n, side);
    const std::int64_t threads = count * std::max<std::int64_t>(2 * tile.side, 1);
    const std::int64_t wanted = tile.side == 0 ? 4 * busy_threads : busy_threads;
    const std::int64_t fewest = ceil_div(sizes.k, threads < wanted ? longest_share : 16 * longest_share);
    for (const std::int64_t tried : {fewest, std::max(fewest, std::min(wanted / threads, sizes.k / (2 * depth)))}) {
      const std::int64_t share = round_up(ceil_div(sizes.k, is_grouped ? 1 : tried), tile.side == 0 ? 1 : depth);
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
  MatmulKernel(const Problem& problem, const Target& target)
      : problem_(problem),
        sizes_(problem.sizes),
        target_(target),
        dtype_(widened(problem.a.operand.dtype)),
        strategy_(choose_strategy(sizes_, target.tile_speeds, dtype_)),
        module_(target) {
    const auto is_plain = [](const Factor& factor) { return factor.lanes > 1 && !factor.is_padded; };
    is_whole_ = is_tiled() && is_plain(problem.a) && is_plain(problem.b) && sizes_.has_whole_steps(depth);
    // Larger blocks for fewer threads are faster for this pair of layouts, unless the last tiles leave the GPU half
    // idle.
    constexpr std::int64_t side = TileSpeeds::sides[0];
    const std::int64_t many_tiles = 4 * target.tile_speeds.busy_threads / (2 * side);
    has_large_blocks_ = is_whole_ && target.tile_speeds.large_blocks && problem.a.along_k && !problem.b.along_k &&
                        strategy_.tile.side == side &&
                        sizes_.batch * ceil_div(sizes_.m, side) * ceil_div(sizes_.n, side) >= many_tiles;
    if (has_large_blocks_) strategy_.tile.row_quads *= 2;
  }

  Kernels generate(const kernel::Launch& launch) {
    module_.add(embedded_source(target_.dialect->matmul_types));
    add_factor("a", problem_.a, sizes_.m);
    if (problem_.quantized == nullptr) {
      add_factor("b", problem_.b, sizes_.n);
    } else {
      module_.add(describe_quantized(module_, problem_, 4)
                      .set("QUADS", strategy_.tile.side / 4)
                      .expand(target_.dialect->quantized_tiles));
    }
    Results results(module_, problem_, launch, target_, strategy_.parts, is_tiled() || is_over_taps() ? 4 : 1);
    return results.finish(is_tiled() ? tiled(results.variables()) : thin(results.variables(), results.lanes()));
  }

 private:
  static constexpr const char* body = "  multiply(group, thread);\n";

  [[nodiscard]] bool is_tiled() const { return strategy_.tile.side != 0; }
  [[nodiscard]] bool is_over_taps() const {
    return sizes_.plane != 0 && strategy_.parts == 1 && sizes_.k <= most_unrolled;
  }

  void add_factor(std::string_view side, const Factor& factor, std::int64_t count) {
    const bool vectors = is_tiled() && factor.lanes > 1;
    Template source = factor.declare(module_, side);
    source.set("T", type_name(dtype_))
        .set("WHOLE", is_whole_)
        .set("VECTOR", !vectors         ? ""
                       : factor.along_k ? "inner"
                                        : "outer")
        .set("LOAD", module_.loader(factor.operand, vectors ? 4 : 1));
    module_.add(source.expand("fetch.wgsl"));
    if (!is_tiled()) return;
    module_.add(source.set("QUADS", strategy_.tile.side / 4)
                    .set("COUNT", module_.size(count))
                    .set("FOUR", 4)
                    .expand("patch.wgsl"));
  }

  Kernel tiled(Template& source) {
    const Tile& tile = strategy_.tile;
    const std::int64_t quads = tile.side / 4;
    const std::int64_t high = sizes_.tiles_high(tile.side);
    const std::int64_t wide = ceil_div(sizes_.n, tile.side);
    // Padding spreads the stores over the memory banks.
    const bool padded =
        2 * depth * (quads + 2) * 4 * static_cast<std::int64_t>(item_size(dtype_)) <= target_.workgroup_bytes;
    source.set("TILE_HEIGHT", tile.side)
        .set("TILE_WIDTH", tile.side)
        .set("WHOLE", is_whole_)
        .set("LARGE_BLOCKS", has_large_blocks_)
        .set("PITCH", padded ? quads + 2 : quads)
        .set("ROW_QUADS", tile.row_quads)
        .set("COLUMN_QUADS", tile.column_quads)
        .set("THREADS_HIGH", quads / tile.row_quads)
        .set("THREADS_WIDE", quads / tile.column_quads)
        .set("TILES_HIGH", module_.size(high))
        .set("TILES_WIDE", module_.size(wide))
        .set("SHARE", module_.size(strategy_.share))
        .set("FOUR", 4)
        .set("SIXTEEN", depth);
    module_.add(source.set("PLACE_TILE", source.expand("place_tile.wgsl")).expand("tiled_matmul.wgsl"));
    return module_.finish(body, (has_large_blocks_ ? 1 : 2) * tile.side, sizes_.batch * strategy_.parts * high * wide);
  }

  Kernel thin(Template& source, int lanes) {
    const std::int64_t items =
        sizes_.batch * sizes_.m * (strategy_.whole_rows ? 1 : sizes_.n / lanes) * strategy_.parts;
    module_.add(source.set("ITEMS", module_.size(items))
                    .set("COLUMNS", strategy_.whole_rows ? sizes_.n : 0)
                    .set("UNROLLED", is_over_taps() ? sizes_.k : 0)
                    .expand("thin_matmul.wgsl"));
    return module_.finish(body, thin_threads, ceil_div(items, thin_threads));
  }

  const Problem& problem_;
  const Sizes& sizes_;
  const Target& target_;
  DType dtype_;
  Strategy strategy_;
  bool is_whole_ = false;  // No load needs a test against the end of the sum.
  bool has_large_blocks_ = false;
  Module module_;
};

}  // namespace

bool suits_tiles(const Sizes& sizes, const Target& target) {
  return choose_strategy(sizes, target.tile_speeds, float32).tile.side != 0;
}

Kernels multiply_by_threads(const Problem& problem, const kernel::Launch& launch, const Target& target) {
  return MatmulKernel(problem, target).generate(launch);
}

}  // namespace frit::codegen
