#include "kernel/routines/sparse.hpp"

#include <algorithm>
#include <bit>

#include "backends/codegen/routines.hpp"
#include "backends/codegen/template.hpp"

namespace frit::codegen {
namespace {

using kernel::AnchorOp;
using kernel::Operand;
using kernel::Prim;
using kernel::Routine;
using kernel::SparseKind;
using kernel::SparseLayout;

constexpr std::int64_t warp = 32;

// The least power of two that reaches `n`, but at most `most`.
std::int64_t team_for(std::int64_t n, std::int64_t most) {
  return std::min(most, static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(n))));
}

int rounds_for(std::int64_t team) { return std::countr_zero(static_cast<std::uint64_t>(team)); }

// A template with its module. An operand NAME has its accessor as `$NAME` and its offset as `$NAME_AT`.
struct Source {
  Source(DType dtype, const Target& target) : module(target) {
    code.set("TYPE", type_name(dtype)).set("ZERO", literal(0.0, dtype));
  }

  void reads(std::string_view name, const Operand& operand, int lanes = 1) {
    code.set(name, module.loader(operand, lanes)).set(text(name, "_AT"), module.offset(operand.offset));
  }
  void writes(std::string_view name, std::string_view offset, const Operand& operand, int lanes = 1) {
    code.set(name, module.storer(operand, lanes)).set(offset, module.offset(operand.offset));
  }
  void size(std::string_view name, std::int64_t value) { code.set(name, module.size(value)); }

  Kernel finish(std::string_view file, std::string_view function, std::int64_t threads, std::int64_t workgroups) {
    module.add(code.set("THREADS", threads).expand(file));
    return module.finish(text("  ", function, "(group, thread);\n"), threads, workgroups);
  }

  Module module;
  Template code;
};

std::string numbered(std::string_view name, int count) {
  std::string list;
  for (int i = 0; i < count; ++i) append_item(list, text(name, i));
  return list;
}

Kernel product(const Routine& op, const AnchorOp& anchor, bool joins, const Target& target) {
  // Workgroups are small, since each waits for its longest row. A tile of columns is one line of the cache.
  constexpr std::int64_t threads = 128;
  constexpr std::int64_t tile_bytes = 128;
  constexpr std::int64_t unroll = 4;
  const SparseLayout layout = SparseLayout::from(op.options);
  const bool winners = static_cast<SparseKind>(op.kind) == SparseKind::Winners;
  const bool has_pieces = layout.pieces > 0 && !joins;
  const DType dtype = anchor.inputs[2].dtype;
  const std::int64_t columns = numel(op.shapes[3]) / layout.rows;
  const int width = columns % 4 == 0 ? 4 : 1;
  const std::int64_t lanes =
      team_for(columns / width, tile_bytes / width / static_cast<std::int64_t>(item_size(dtype)));
  const std::int64_t shares =
      joins ? threads / lanes : team_for(layout.entries / layout.rows / (unroll * lanes), warp / lanes);
  const std::int64_t tasks = joins ? layout.long_rows : layout.pieces + layout.rows;
  const std::int64_t groups = ceil_div(tasks * lanes * shares, threads);

  Source source(dtype, target);
  source.code.set("JOINS", joins).set("WINNERS", winners).set("HAS_PIECES", has_pieces).set("UNROLL", unroll);
  source.code.set("WIDTH", width).set("LANES", lanes).set("SHARES", shares).set("ROUNDS", rounds_for(shares));
  source.code.set("TEAMS", threads / lanes / shares).set("ALL_TOTALS", numbered("total", width));
  source.code.set("ALL_RESULTS", numbered(winners ? "winner" : "total", width));
  source.code.set("LESS", function_of(Prim::Less, dtype)).set("NOT_EQUAL", function_of(Prim::NotEqual, dtype));
  source.code.set("COLUMNS", columns == 1 ? "Index(1u)" : source.module.size(columns));
  source.size("TASKS", tasks);
  source.size("GROUPS", groups);
  source.reads("STRUCTURE", anchor.inputs[0]);
  source.reads("X", joins ? anchor.outputs[1] : anchor.inputs[2], width);
  source.writes("STORE", "RESULT_AT", anchor.outputs[0], width);
  if (joins) {
    source.size("LONG_ROWS", layout.long_rows_at());
    if (winners) source.reads("ENTRIES", anchor.outputs[2]);
  } else {
    source.size("INDICES", layout.indices_at());
    source.reads("VALUES", anchor.inputs[1]);
  }
  if (has_pieces) {
    source.size("PIECES", layout.pieces);
    source.size("BOUNDS", layout.pieces_at());
    source.code.set("PIECE_LENGTH", source.module.word(layout.piece_length));
    source.writes("STORE_PIECE", "PIECE_AT", anchor.outputs[1], width);
    if (winners) source.writes("STORE_ENTRY", "ENTRY_AT", anchor.outputs[2], width);
  }
  return source.finish("sparse_product.wgsl", "product", threads, groups * ceil_div(columns, lanes * width));
}

// What `Sampled` and `Masked` share. The result has `rows` rows.
Kernel entries(Source& source, const Routine& op, const AnchorOp& anchor, std::size_t structure, std::int64_t rows,
               std::int64_t lanes) {
  const std::int64_t count = numel(op.shapes.back());
  source.code.set("LANES", lanes).set("ROUNDS", rounds_for(lanes));
  source.size("ENTRIES", count);
  source.size("INDICES", rows + 1);
  source.reads("STRUCTURE", anchor.inputs[structure]);
  source.reads("ROWS", anchor.inputs[structure + 1]);
  source.writes("STORE", "RESULT_AT", anchor.outputs[0]);
  return source.finish("sparse_entries.wgsl", "entries", usual_threads, ceil_div(count * lanes, usual_threads));
}

Kernel sampled(const Routine& op, const AnchorOp& anchor, const Target& target) {
  const std::int64_t rows = SparseLayout::from(op.options).rows;
  const std::int64_t depth = numel(op.shapes[2]) / rows;
  const int width = depth % 4 == 0 ? 4 : 1;
  Source source(anchor.outputs[0].dtype, target);
  source.code.set("MASKED", false).set("WIDTH", width);
  source.size("DEPTH", depth);
  source.reads("LEFT", anchor.inputs[2], width);
  source.reads("RIGHT", anchor.inputs[3], width);
  return entries(source, op, anchor, 0, rows, team_for(depth / width / 2, warp));
}

Kernel masked(const Routine& op, const AnchorOp& anchor, const Target& target) {
  constexpr std::int64_t terms_per_thread = 64;
  const auto sizes = kernel::MaskedSizes::from(op.options);
  Source source(anchor.outputs[0].dtype, target);
  source.code.set("MASKED", true);
  source.size("LEFT_INDICES", sizes.rows + 1);
  source.size("RIGHT_INDICES", sizes.right_rows + 1);
  source.reads("LEFT", anchor.inputs[0]);
  source.reads("LEFT_VALUES", anchor.inputs[1]);
  source.reads("RIGHT", anchor.inputs[2]);
  source.reads("RIGHT_VALUES", anchor.inputs[3]);
  return entries(source, op, anchor, 4, sizes.rows, team_for(sizes.most_terms / terms_per_thread, usual_threads));
}

std::vector<Kernel> triangular(const Routine& op, const AnchorOp& anchor, const Target& target) {
  const auto problem = kernel::TriangularProblem::from(op.options);
  const DType dtype = anchor.outputs[0].dtype;
  const int parts = problem.complex_values ? 2 : 1;
  const std::int64_t columns = numel(op.shapes[2]) / problem.rows / parts;
  const std::int64_t threads = target.is_software ? kernel::TriangularSchedule::most_sharing : target.workgroup_threads;
  std::vector<Kernel> kernels;
  for (const std::int64_t* stage = problem.stages.begin(); stage != problem.stages.end(); stage += 3) {
    Source source(dtype, target);
    source.code.set("PARTS", parts).set("DIVIDES", !problem.unit_diagonal).set("ABS", function_of(Prim::Abs, dtype));
    source.code.set("DIVIDE", function_of(Prim::Divide, dtype)).set("MAXIMUM", function_of(Prim::Maximum, dtype));
    source.code.set("PUBLISH", target.has_one_barrier ? "workgroupBarrier" : "storageBarrier");
    source.size("COLUMNS", columns);
    source.size("INDICES", problem.rows + 1);
    source.size("STEPS_AT", 4 * problem.rows);
    source.size("FIRST", stage[0]);
    source.size("STEPS", stage[2]);
    source.reads("STRUCTURE", anchor.inputs[0]);
    source.reads("VALUES", anchor.inputs[1]);
    source.reads("B", anchor.inputs[2]);
    source.code.set("ROWS", source.module.loader(anchor.inputs[3], 4));
    source.code.set("STEP_WORDS", source.module.loader(anchor.inputs[3], 1));
    source.code.set("SCHEDULE_AT", source.module.offset(anchor.inputs[3].offset));
    source.code.set("X", source.module.loader(anchor.outputs[0], 1));
    source.writes("STORE", "X_AT", anchor.outputs[0]);
    kernels.push_back(source.finish("sparse_triangular.wgsl", "substitute", threads, stage[1] * columns));
  }
  return kernels;
}

std::vector<Kernel> kernels_for(const Routine& op, const AnchorOp& anchor, const Target& target) {
  switch (static_cast<SparseKind>(op.kind)) {
    case SparseKind::Sampled: return {sampled(op, anchor, target)};
    case SparseKind::Masked: return {masked(op, anchor, target)};
    case SparseKind::Triangular: return triangular(op, anchor, target);
    default: {
      if (anchor.outputs.size() == 1) return {product(op, anchor, false, target)};
      return {product(op, anchor, false, target), product(op, anchor, true, target)};
    }
  }
}

}  // namespace

Kernels generate_sparse(const Routine& op, const AnchorOp& anchor, const Target& target) {
  return {kernels_for(op, anchor, target), target.workspace_start};
}

}  // namespace frit::codegen
