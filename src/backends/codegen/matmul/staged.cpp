#include "backends/codegen/matmul/staged.hpp"

#include <algorithm>

#include "backends/codegen/fused/emitter.hpp"
#include "backends/codegen/fused/fused.hpp"
#include "core/dtype.hpp"

namespace frit::codegen {
namespace {

using kernel::Code;
using kernel::Instruction;
using kernel::Launch;
using kernel::Level;
using kernel::Operand;

constexpr int lanes = 8;
constexpr std::int64_t block_rows = 128;

struct Tiling {
  std::int64_t width = 128, cluster = 1;
  std::int64_t points = 0;                     // The columns of one half.
  std::int64_t high = 0, wide = 0, count = 0;  // In tiles, each of which is one cluster's.

  Tiling(const StagedProblem& problem, std::int64_t columns, std::int64_t blocks)
      : width(columns),
        cluster(blocks),
        points(width / problem.halves),
        high(problem.sizes.tiles_high(block_rows * cluster)),
        wide(ceil_div(problem.sizes.n, points)),
        count(problem.sizes.batch * high * wide) {}
};

// The tiling whose waves take the least time.
Tiling choose_tiling(const StagedProblem& problem, const Target& target) {
  struct Kind {
    std::int64_t width, cluster;
    double speed;
  };
  // Narrow tiles leave registers for more warps on the epilogue. Wide ones read the left factor less often.
  const double wide = problem.launch.program.size() > 8 ? 0.8 : 1;
  const std::array<Kind, 4> kinds{{{128, 2, 0.97}, {128, 1, 0.85}, {256, 2, wide}, {256, 1, 0.97 * wide}}};
  Tiling best(problem, 128, 1);
  if (!target.has_wgmma) return best;
  double least = 0;
  for (const Kind& kind : kinds) {
    const Tiling tiling(problem, kind.width, kind.cluster);
    const std::int64_t waves = ceil_div(tiling.count, std::max<std::int64_t>(target.processors / kind.cluster, 1));
    const double cost = static_cast<double>(waves * kind.width) / kind.speed;
    if (least != 0 && cost >= least) continue;
    least = cost;
    best = tiling;
  }
  return best;
}

class StagedKernel {
 public:
  StagedKernel(const StagedProblem& problem, const Target& target)
      : problem_(problem),
        launch_(problem.launch),
        target_(target),
        tiling_(choose_tiling(problem, target)),
        module_(target),
        emit_(module_, launch_, {lanes, problem.reduces_columns ? 0 : launch_.domain.size() - 1}) {}

  Kernels generate() {
    describe_problem();
    describe_factor("A", problem_.a);
    describe_factor("B", problem_.b);
    describe_program();
    module_.add(source_.set("PLACE_TILE", source_.expand("place_tile.wgsl")).expand("staged_tile.cu"));
    kernels_.list.push_back(target_.has_wgmma ? for_hopper() : for_ampere());
    if (launch_.reduces()) combine_totals();
    return std::move(kernels_);
  }

 private:
  [[nodiscard]] std::int64_t finishers() const {
    if (!target_.has_wgmma) return 256;
    return tiling_.width == 128 ? 352 : 224;
  }
  [[nodiscard]] std::int64_t parts() const {
    return problem_.reduces_columns ? tiling_.high * tiling_.cluster : tiling_.wide;
  }

  void describe_problem() {
    const Sizes& sizes = problem_.sizes;
    source_.set("DTYPE", problem_.a.operand.dtype)
        .set("M", module_.size(sizes.m))
        .set("N", module_.size(sizes.n))
        .set("K", module_.size(sizes.k))
        .set("SHARE", module_.size(sizes.k))
        .set("PARTS", "1u")
        .set("COLUMNS", module_.size(problem_.b.count))
        .set("WIDTH", tiling_.width)
        .set("POINTS", tiling_.points)
        .set("HALVES", problem_.halves)
        .set("CLUSTER", tiling_.cluster)
        .set("FINISHERS", finishers())
        .set("TILE_HEIGHT", block_rows * tiling_.cluster)
        .set("TILE_WIDTH", tiling_.points)
        .set("TILES_HIGH", module_.size(tiling_.high))
        .set("TILES_WIDE", module_.size(tiling_.wide))
        .set("RESULT_BATCH", sizes.batch > 1 ? "tile.batch" : "0")
        .set("LOAD_BIAS", problem_.bias ? module_.loader(*problem_.bias, 1) : "")
        .set("BIAS", problem_.bias ? module_.offset(problem_.bias->offset) : "");
    describe_groups(module_, source_, sizes, problem_.ends ? &*problem_.ends : nullptr);
  }

  void describe_factor(std::string_view side, const StagedFactor& factor) {
    const Sizes& sizes = problem_.sizes;
    const auto set = [&](std::string_view name, const auto& value) { source_.set(text(name, "_", side), value); };
    set("ALONG_K", int{factor.along_k});
    set("BATCH", factor.batch_stride > 0 ? "tile.batch" : "0");
    if (target_.has_wgmma) {
      const auto [inner, outer] =
          factor.along_k ? std::pair(problem_.depth, factor.count) : std::pair(factor.count, problem_.depth);
      const std::int64_t batch = factor.batch_stride > 0 ? std::max(sizes.batch, sizes.groups) : 1;
      return set("MAP", module_.tensor_map(factor.operand, {inner, outer, batch},
                                           {factor.pitch, batch > 1 ? factor.batch_stride : factor.pitch * outer}));
    }
    set("ADDRESS", module_.address(factor.operand));
    set("START", module_.offset(factor.operand.offset));
    set("PITCH", module_.size(factor.pitch));
    set("BATCH_STRIDE", module_.size(factor.batch_stride));
  }

  // So few threads hide the memory's latency only with the loads of several rows under way.
  [[nodiscard]] std::int64_t rows_at_once(std::span<const int> loads) const {
    if (launch_.reduces() && !problem_.reduces_columns) return 1;
    std::int64_t bytes = 0;
    for (const int load : loads) bytes += static_cast<std::int64_t>(item_size(launch_.program[load].dtype));
    // Each of these covers a tile's rows with few to spare.
    const std::int64_t most = !target_.has_wgmma || tiling_.width > 128 ? 4 : launch_.reduces() ? 3 : 6;
    return bytes == 0 || bytes > 8 ? 2 : bytes > 2 ? most / 2 + most % 2 : most;
  }

  [[nodiscard]] std::vector<int> instructions(const auto& is_wanted) const {
    std::vector<int> found;
    for (int i = 0; i < std::ssize(launch_.program); ++i) {
      if (is_wanted(launch_.program[i], emit_.schedule().level[i] == Level::Element)) found.push_back(i);
    }
    return found;
  }

  Emitter::Site site_of(std::int64_t number) {
    Emitter::Site site;
    for (int half = 0; half < problem_.halves; ++half) {
      std::vector<std::string>& results = site.anchor_results.emplace_back();
      for (int lane = 0; lane < lanes; ++lane) results.push_back(text("result", number, "_", half, "[", lane, "]"));
    }
    const Sizes& sizes = problem_.sizes;
    if (problem_.reduces_columns) {
      site.coordinates = {"column", text("row", number)};
    } else if (sizes.batch == 1 && launch_.domain == Shape{sizes.m, sizes.n}) {
      site.coordinates = {text("row", number), "column"};
    } else {
      emit_.locate(site, text("at", number), axis_range(0, launch_.domain.size()));
    }
    if (number == 0) emit_.row().coordinates = site.coordinates;
    return site;
  }

  void describe_program() {
    const auto loads =
        instructions([](const Instruction& each, bool varies) { return each.code == Code::Load && varies; });
    const auto writes = instructions([](const Instruction& each, bool varies) { return each.writes() && varies; });
    const auto reductions = instructions([](const Instruction& each, bool) { return each.code == Code::Reduce; });
    const auto begin_totals = [&] {
      for (const int reduce : reductions) {
        for (int lane = 0; lane < emit_.lanes_of(reduce); ++lane)
          emit_.line("var ", Emitter::total(reduce, lane), " = ",
                     literal(identity(launch_.program[reduce].prim, float32), float32), ";");
      }
    };
    if (problem_.reduces_columns) begin_totals();
    source_.set("BEFORE_ROWS", emit_.take_body());
    if (!problem_.reduces_columns) begin_totals();
    std::vector<Emitter::Site> sites;
    while (std::ssize(sites) < rows_at_once(loads)) {
      Emitter::Site& site = sites.emplace_back(site_of(std::ssize(sites)));
      for (const int load : loads) {
        for (int lane = 0; lane < lanes; ++lane) emit_.value(load, site, lane);
      }
    }
    for (std::size_t i = 0; i < sites.size(); ++i) run_at(sites[i], text("inside", i), writes, reductions);
    std::string totals;
    for (const int reduce : reductions) totals += store_totals(reduce);
    source_.set("AT_ONCE", sites.size())
        .set("EACH_ROW", emit_.take_body() + (problem_.reduces_columns ? "" : totals))
        .set("AFTER_ROWS", problem_.reduces_columns ? totals : "");
  }

  void run_at(Emitter::Site& site, const std::string& inside, std::span<const int> writes,
              std::span<const int> reductions) {
    emit_.set_active(inside);
    for (const int reduce : reductions) {
      const Instruction& instruction = launch_.program[reduce];
      for (int lane = 0; lane < lanes; ++lane) {
        const std::string item = emit_.value(instruction.args[0], site, lane);
        const std::string total = Emitter::total(reduce, lane % emit_.lanes_of(reduce));
        emit_.line("if (", inside, ") ", total, " = ", function_of(instruction.prim, float32), "(", total, ", ", item,
                   ");");
      }
    }
    for (const int write : writes) emit_.prepare_write(write, site);
    emit_.line("if (", inside, ") {");
    for (const int write : writes) emit_.write(write, site);
    emit_.line("}");
  }

  std::string store_totals(int reduce) {
    constexpr auto size = static_cast<std::int64_t>(sizeof(float));
    const std::int64_t start = kernels_.workspace_bytes;
    kernels_.workspace_bytes = round_up(start + parts() * launch_.rows() * size, 32);
    const Operand& totals = partials_[reduce] = {.buffer = target_.workspace_slot,
                                                 .strides = {1, launch_.rows()},
                                                 .offset = {.constant = start / size},
                                                 .bytes = kernels_.workspace_bytes};
    return Template()
        .set("OF_COLUMNS", problem_.reduces_columns)
        .set("EIGHT", lanes)
        .set("TOTAL", text("total", reduce, "_"))
        .set("FUNCTION", function_of(launch_.program[reduce].prim, float32))
        .set("STORE", module_.storer(totals, 1))
        .set("START", module_.offset(totals.offset))
        .with(source_)
        .expand("tile_totals.cu");
  }

  void combine_totals() {
    const auto partial = [&](int i) { return partials_.contains(i) ? std::optional(partials_[i]) : std::nullopt; };
    Target after = target_;
    after.workspace_start = kernels_.workspace_bytes;
    Kernels rest = generate_fused(second_stage(launch_, parts(), partial), after);
    kernels_.workspace_bytes = std::max(kernels_.workspace_bytes, rest.workspace_bytes);
    std::ranges::move(rest.list, std::back_inserter(kernels_.list));
  }

  Kernel finish(std::string_view file, std::int64_t threads, std::int64_t blocks, std::int64_t shared_bytes) {
    module_.add(source_.set("SHARED_BYTES", shared_bytes).expand(file));
    Kernel kernel = module_.finish("  multiply(group, thread);\n", threads, blocks);
    kernel.row_cache_bytes = shared_bytes;
    return kernel;
  }

  Kernel for_ampere() {
    module_.add(source_.expand("tensor_cores.cu"));
    Kernel kernel = finish("mma_matmul.cu", 256, tiling_.count, 48 << 10);
    kernel.attributes = "__launch_bounds__(256, 2)";
    return kernel;
  }

  Kernel for_hopper() {
    constexpr std::int64_t shared_bytes = 227 << 10;
    const std::int64_t sums = tiling_.width / 2;
    const std::int64_t beside_stages = block_rows * (2 * tiling_.width + 16) + 32 * finishers() + (2 << 10);
    std::string numbers;
    std::string operands;
    for (int i = 0; i < 64; ++i) {
      append_item(numbers, text("%", i));
      append_item(operands, text("\"+f\"(sums[", i, "])"));
    }
    source_.set("STAGES", (shared_bytes - beside_stages) / (2 * TensorMap::box * (block_rows + tiling_.width)))
        .set("TILES", module_.size(tiling_.count))
        .set("SUMS", sums)
        .set("SUM_NUMBERS", numbers)
        .set("SUM_OPERANDS", operands)
        .set("ACROSS_K", text(int{!problem_.a.along_k}, ", ", int{!problem_.b.along_k}))
        .set("SHORT", problem_.a.operand.dtype == float16 ? "f16" : "bf16")
        .set("MULTIPLIER_REGISTERS", tiling_.width == 128 ? 0 : sums + 40);
    const std::int64_t clusters = std::clamp<std::int64_t>(target_.processors / tiling_.cluster, 1, tiling_.count);
    Kernel kernel = finish("wgmma_matmul.cu", 256 + finishers() + 32, clusters * tiling_.cluster, shared_bytes);
    kernel.attributes =
        text("__launch_bounds__(", kernel.threads, ", 1) __cluster_dims__(", tiling_.cluster, ", 1, 1)");
    return kernel;
  }

  const StagedProblem& problem_;
  const Launch& launch_;
  const Target& target_;
  Tiling tiling_;
  Module module_;
  Emitter emit_;
  Template source_;
  Kernels kernels_;
  std::map<int, Operand> partials_;  // By reduction.
};

}  // namespace

Kernels multiply_staged(const StagedProblem& problem, const Target& target) {
  return StagedKernel(problem, target).generate();
}

}  // namespace frit::codegen
