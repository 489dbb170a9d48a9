#include "backends/codegen/fused.hpp"

#include <algorithm>
#include <bit>
#include <functional>

#include "backends/codegen/emitter.hpp"
#include "backends/codegen/template.hpp"
#include "core/dtype.hpp"

namespace frit::codegen {
namespace {

using kernel::Code;
using kernel::Instruction;
using kernel::Launch;
using kernel::Level;
using kernel::Operand;
using Site = Emitter::Site;

constexpr std::int64_t usual_threads = 256;

std::int64_t power_of_two_above(std::int64_t n) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(n)));
}

int widest_for(const Target& target) { return target.dialect == Dialect::Cuda ? 8 : 4; }

Kernel elementwise(const Launch& launch, const Target& target) {
  Module module(target);
  const std::size_t last = launch.domain.size() - 1;
  const std::size_t across = launch.transposed_axis().value_or(last);
  const int width = Emitter::width_for(launch, last, across == last ? widest_for(target) : 4);
  Emitter emit(module, launch, {width, last});
  Site site;
  std::int64_t workgroups = ceil_div(numel(launch.domain), usual_threads * width);
  if (across != last && std::min(launch.domain[across], launch.domain[last]) >= 16) {
    // Square tiles, in which 32 neighbouring threads cover whole memory sectors along both axes.
    const std::int64_t side = width == 4 ? 32 : 16;
    const std::int64_t warps_wide = side / width / 4;
    const std::int64_t wide = ceil_div(launch.domain[last], side);
    const std::int64_t high = ceil_div(launch.domain[across], side);
    workgroups = numel(launch.domain) / launch.domain[last] / launch.domain[across] * wide * high;
    const std::string tiles_wide = module.size(wide);
    const std::string tiles_high = module.size(high);
    const std::string band = emit.let(text("group / ", tiles_wide));
    Shape others = axis_range(0, last);
    others.erase(others.begin() + across);
    emit.locate(site, emit.let(text(band, " / ", tiles_high)), others);
    site.coordinates[last] = emit.let(text("group % ", tiles_wide, " * ", side, "u + (thread % 4u + thread / 32u % ",
                                           warps_wide, "u * 4u) * ", width, "u"));
    site.coordinates[across] = emit.let(
        text(band, " % ", tiles_high, " * ", side, "u + thread / 4u % 8u + thread / ", 32 * warps_wide, "u * 8u"));
    for (const std::size_t axis : {across, last})
      emit.line("if (", site.coordinates[axis], " >= ", emit.extent(axis), ") { return; }");
  } else {
    const std::string at = emit.let(text("(group * ", usual_threads, "u + thread) * ", width, "u"));
    emit.line("if (", at, " >= ", module.size(numel(launch.domain)), ") { return; }");
    emit.locate(site, at, axis_range(0, last + 1));
  }
  emit.run_at(site);
  return module.finish(emit.take_body(), usual_threads, workgroups);
}

// How the rows of a reduction are shared among threads.
struct RowLayout {
  std::int64_t threads = usual_threads;
  std::int64_t lanes = 1;    // Threads on one row.
  bool interleaved = false;  // Neighbouring threads have neighbouring rows.
  int width = 1;  // Neighbours that a thread takes at a time: rows if they are interleaved, or else elements.
  std::int64_t resident = 0;  // If not 0, each lane keeps this many pieces of the row in registers between passes.
  std::int64_t parts = 1;     // Workgroups on one row.

  [[nodiscard]] int rows_per_thread() const { return interleaved ? width : 1; }
  [[nodiscard]] int piece() const { return interleaved ? 1 : width; }
  [[nodiscard]] std::int64_t teams() const { return threads / lanes; }
  [[nodiscard]] std::int64_t rows_per_group() const { return teams() * rows_per_thread(); }
};

RowLayout choose_layout(const Launch& launch, const Target& target) {
  constexpr std::int64_t pieces_per_lane = 4;
  constexpr std::int64_t most_resident = 8;
  constexpr std::int64_t most_unrolled_instructions = 2048;
  constexpr std::int64_t enough_workgroups = 1024;
  constexpr std::int64_t many_columns = 128;
  constexpr std::int64_t short_loop = 32;
  constexpr std::int64_t long_loop = 1024;  // Longer sums lose accuracy.
  const int passes = kernel::Schedule(launch).passes;
  RowLayout layout{.interleaved = launch.reduces_columns()};
  if (!layout.interleaved) {
    layout.width = Emitter::width_for(launch, launch.domain.size() - 1, widest_for(target));
  } else if (passes == 1 && launch.rows() >= many_columns && !launch.has(Code::AddAt)) {
    layout.width = Emitter::width_for(launch, launch.kept - 1, widest_for(target));
  }
  const std::int64_t pieces = launch.row_length() / layout.piece();
  if (passes > 1 && !layout.interleaved && pieces > most_resident * usual_threads)
    layout.threads = target.workgroup_threads;
  const std::int64_t most_lanes =
      layout.threads /
      (layout.interleaved ? std::min<std::int64_t>(32, power_of_two_above(launch.rows() / layout.width)) : 1);
  layout.lanes = std::min(most_lanes, power_of_two_above(ceil_div(pieces, pieces_per_lane)));
  const std::int64_t steps = ceil_div(pieces, layout.lanes);
  if (steps <= (passes > 1 ? most_resident : pieces_per_lane) &&
      steps * layout.width * std::ssize(launch.program) <= most_unrolled_instructions) {
    layout.resident = steps;
  } else if (passes == 1 && steps > short_loop) {
    const std::int64_t wanted =
        std::min(enough_workgroups / ceil_div(launch.rows(), layout.rows_per_group()), steps / most_resident);
    layout.parts = std::max(wanted, ceil_div(steps, long_loop));
  }
  return layout;
}

class RowKernel {
 public:
  RowKernel(const Launch& launch, const RowLayout& layout, const Target& target)
      : launch_(launch),
        layout_(layout),
        is_cuda_(target.dialect == Dialect::Cuda),
        module_(target),
        emit_(module_, launch, {layout.width, (layout.interleaved ? launch.kept : launch.domain.size()) - 1}) {}

  Kernel generate() {
    place_thread();
    const std::int64_t stride = layout_.lanes * layout_.piece();
    const std::string length = module_.size(launch_.row_length());
    std::vector<Site> sites(layout_.resident, emit_.row());
    for (std::size_t i = 0; i < sites.size(); ++i) {
      const std::string at =
          emit_.let(text("lane * ", layout_.piece(), "u + ", static_cast<std::int64_t>(i) * stride, "u"));
      emit_.line("let inside", i, " = ", at, " < ", length, ";");
      emit_.locate(sites[i], emit_.let(text("select(0u, ", at, ", inside", i, ")")), reduced_axes());
    }
    const std::string share =
        layout_.parts == 1 ? length : module_.size(round_up(ceil_div(launch_.row_length(), layout_.parts), stride));
    for (int pass = 0; pass < emit_.schedule().passes; ++pass) {
      begin_pass(pass);
      for (std::size_t i = 0; i < sites.size(); ++i) feed(pass, sites[i], text("inside", i));
      if (sites.empty()) {
        if (is_cuda_) emit_.line("#pragma unroll 4");
        emit_.line("for (var at = part * ", share, " + lane * ", layout_.piece(), "u; at < min(", length,
                   ", (part + 1u) * ", share, "); at += ", stride, "u) {");
        Site site{.coordinates = emit_.row().coordinates};
        emit_.locate(site, emit_.let("at"), reduced_axes());
        feed(pass, site, "true");
        emit_.line("}");
      }
      for (const int sink : sinks(pass)) combine(sink);
    }
    write_rows();
    return module_.finish(emit_.take_body(), layout_.threads,
                          ceil_div(launch_.rows(), layout_.rows_per_group()) * layout_.parts);
  }

 private:
  [[nodiscard]] Shape reduced_axes() const { return axis_range(launch_.kept, launch_.domain.size()); }
  [[nodiscard]] std::string function(int reduce) const {
    return text(info(launch_.program[reduce].prim).name, "_", type_suffix(launch_.program[reduce].dtype));
  }

  [[nodiscard]] std::vector<int> sinks(int pass) const {
    std::vector<int> found;
    for (int i = 0; i < std::ssize(launch_.program); ++i) {
      if (emit_.schedule().is_sink(launch_, i, pass)) found.push_back(i);
    }
    return found;
  }

  // Threads past the last row repeat it without writing, since all must reach the barriers.
  void place_thread() {
    const std::string parts = layout_.parts == 1 ? "1u" : module_.size(layout_.parts);
    const std::string rows = module_.size(launch_.rows());
    const std::int64_t fast = layout_.interleaved ? layout_.teams() : layout_.lanes;
    emit_.line("let part = group % ", parts, ";");
    emit_.line("let lane = thread ", layout_.interleaved ? "/ " : "% ", fast, "u;");
    emit_.line("let row = (group / ", parts, " * ", layout_.teams(), "u + thread ", layout_.interleaved ? "% " : "/ ",
               fast, "u) * ", layout_.rows_per_thread(), "u;");
    emit_.line("let has_row = row < ", rows, ";");
    emit_.locate(emit_.row(), emit_.let(text("min(row, ", rows, " - ", layout_.rows_per_thread(), "u)")),
                 axis_range(0, launch_.kept));
  }

  void begin_pass(int pass) {
    emit_.compute_shared(pass);
    for (const int sink : sinks(pass)) {
      const Instruction& reduce = launch_.program[sink];
      for (int row = 0; row < layout_.rows_per_thread() && reduce.code == Code::Reduce; ++row)
        emit_.line("var ", Emitter::total(sink, row), " = ", literal(identity(reduce.prim, reduce.dtype), reduce.dtype),
                   ";");
    }
  }

  void feed(int pass, Site& site, const std::string& inside) {
    std::vector<int> writes;
    for (const int sink : sinks(pass)) {
      if (launch_.program[sink].writes()) {
        emit_.prepare_write(sink, site);
        writes.push_back(sink);
        continue;
      }
      const auto item = [&](int lane) { return emit_.value(launch_.program[sink].args[0], site, lane); };
      for (int row = 0; row < layout_.rows_per_thread(); ++row) {
        std::string piece = item(row);
        for (int lane = 1; lane < layout_.piece(); ++lane)
          piece = text(function(sink), "(", piece, ", ", item(lane), ")");
        const std::string total = Emitter::total(sink, row);
        emit_.line(total, " = select(", total, ", ", function(sink), "(", total, ", ", piece, "), ", inside, ");");
      }
    }
    if (writes.empty()) return;
    emit_.line("if (has_row & ", inside, ") {");
    for (const int write : writes) emit_.write(write, site);
    emit_.line("}");
  }

  void combine(int sink) {
    if (launch_.program[sink].code != Code::Reduce || layout_.lanes == 1) return;
    const std::int64_t team =
        layout_.lanes <= 8 ? layout_.lanes
                           : std::int64_t{1} << (std::countr_zero(static_cast<std::uint64_t>(layout_.lanes)) / 2 - 1);
    module_.add(Template()
                    .set("NAME", sink)
                    .set("TYPE", type_name(launch_.program[sink].dtype))
                    .set("FUNCTION", function(sink))
                    .set("THREADS", layout_.threads)
                    .set("STEP", layout_.interleaved ? layout_.teams() : 1)
                    .set("TEAM", team)
                    .set("SHARES", layout_.lanes / team - 1)
                    .set("LANES", layout_.lanes)
                    .set("WARPS", layout_.lanes > 32 ? layout_.lanes / 32 : 0)
                    .expand(is_cuda_ && !layout_.interleaved ? "combine.cu" : "combine.wgsl"));
    for (int row = 0; row < layout_.rows_per_thread(); ++row) {
      if (row > 0) emit_.line("workgroupBarrier();");
      emit_.line(Emitter::total(sink, row), " = combine", sink, "(", Emitter::total(sink, row), ", thread, lane);");
    }
  }

  void write_rows() {
    emit_.compute_shared(emit_.schedule().passes);
    emit_.line("if (has_row & (lane == 0u)) {");
    for (int i = 0; i < std::ssize(launch_.program); ++i) {
      if (launch_.program[i].writes() && emit_.schedule().level[i] == Level::Row)
        emit_.write(i, emit_.row(), " + part");
    }
    emit_.line("}");
  }

  const Launch& launch_;
  RowLayout layout_;
  bool is_cuda_;
  Module module_;
  Emitter emit_;
};

// The launch that reduces `parts` partial results for each row and does the rest of `launch`'s work on rows.
// `partial` says where the partial results of an instruction are, if it has any.
Launch second_stage(const Launch& launch, std::int64_t parts,
                    const std::function<std::optional<Operand>(int)>& partial) {
  const kernel::Schedule schedule(launch);
  Launch result{.domain = Shape(launch.domain.begin(), launch.domain.begin() + launch.kept),
                .kept = launch.kept,
                .operands = launch.operands};
  result.domain.push_back(parts);
  for (Operand& operand : result.operands) {
    operand.strides.resize(launch.kept);
    operand.strides.push_back(0);
  }
  std::vector<int> moved_to;
  for (int i = 0; i < std::ssize(launch.program); ++i) {
    Instruction instruction = launch.program[i];
    for (int& arg : instruction.args) arg = arg < 0 ? arg : moved_to[arg];
    if (std::optional<Operand> source = partial(i)) {
      instruction = {.code = Code::Reduce,
                     .dtype = instruction.dtype,
                     .prim = instruction.prim,
                     .args = {result.add(Code::Load, std::move(*source)), -1, -1}};
    } else if (launch.reduces() && schedule.level[i] == Level::Element) {
      instruction = {};
    }
    moved_to.push_back(result.add(instruction));
  }
  result.prune();
  return result;
}

Kernel unsplit(const Launch& launch, const Target& target) {
  RowLayout layout = choose_layout(launch, target);
  layout.parts = 1;
  return RowKernel(launch, layout, target).generate();
}

// Few long rows: several workgroups reduce each, and a second kernel combines what they found.
Kernels split_rows(const Launch& launch, const RowLayout& layout, const Target& target) {
  const kernel::Schedule schedule(launch);
  Kernels result{.workspace_bytes = target.workspace_start};
  Launch first = launch;
  Shape partial_shape(launch.domain.begin(), launch.domain.begin() + launch.kept);
  partial_shape.push_back(layout.parts);
  std::map<int, Operand> partials;
  for (int i = 0; i < std::ssize(launch.program); ++i) {
    if (launch.program[i].writes() && schedule.level[i] == Level::Row) first.program[i] = {};
    if (launch.program[i].code != Code::Reduce) continue;
    const DType dtype = widened(launch.program[i].dtype);
    const auto size = static_cast<std::int64_t>(item_size(dtype));
    const std::int64_t start =
        std::exchange(result.workspace_bytes, round_up(result.workspace_bytes + numel(partial_shape) * size, 32));
    Operand operand = partials[i] = {.buffer = target.workspace_slot,
                                     .dtype = dtype,
                                     .strides = dense_strides(partial_shape),
                                     .offset = {.constant = start / size},
                                     .bytes = result.workspace_bytes};
    operand.strides.resize(launch.kept);
    operand.strides.resize(launch.domain.size(), 0);
    first.add(Code::Store, operand, {i, -1, -1});
  }
  first.prune();
  result.list.push_back(RowKernel(first, layout, target).generate());
  if (partials.empty()) return result;
  const auto partial = [&](int i) { return partials.contains(i) ? std::optional(partials[i]) : std::nullopt; };
  result.list.push_back(unsplit(second_stage(launch, layout.parts, partial), target));
  return result;
}

// Additions to one element happen in order: a row is one thread's, and long ones take several dispatches in turn.
Kernels ordered_scatter(const Launch& launch, const Target& target) {
  constexpr std::int64_t most_steps = 8192;
  Kernels result;
  for (std::int64_t begin = 0; begin < launch.domain.back(); begin += most_steps) {
    Launch piece = launch;
    piece.domain.back() = std::min(most_steps, launch.domain.back() - begin);
    for (Operand& operand : piece.operands) operand.offset.constant += begin * operand.strides.back();
    result.list.push_back(RowKernel(piece, {}, target).generate());
  }
  return result;
}

}  // namespace

Kernels generate_fused(const Launch& launch, const Target& target) {
  if (!launch.reduces()) return {.list = {elementwise(launch, target)}};
  if (launch.deterministic && launch.has(Code::AddAt)) return ordered_scatter(launch, target);
  const RowLayout layout = choose_layout(launch, target);
  if (layout.parts > 1) return split_rows(launch, layout, target);
  return {.list = {RowKernel(launch, layout, target).generate()}};
}

void add_epilogue(Module& module, const Launch& launch, int width, std::span<const DType> results) {
  Emitter emit(module, launch, {width, launch.domain.size() - 1});
  Site site;
  std::string parameters = "at: Index";
  for (std::size_t i = 0; i < results.size(); ++i) {
    parameters += text(", result", i, ": ", width == 1 ? "" : "vec4<", type_name(results[i]), width == 1 ? "" : ">");
    std::vector<std::string>& lanes = site.heads.emplace_back();
    for (int lane = 0; lane < width; ++lane)
      lanes.push_back(width == 1 ? text("result", i) : text("result", i, "[", lane, "]"));
  }
  emit.locate(site, "at", axis_range(0, launch.domain.size()));
  emit.run_at(site);
  module.add(text("fn finish(", parameters, ") {\n", emit.take_body(), "}\n"));
}

Kernel finish_split_head(const Launch& launch, std::int64_t parts, const Target& target) {
  Operand copies{.buffer = target.workspace_slot,
                 .strides = dense_strides(launch.domain),
                 .bytes = 4 * parts * numel(launch.domain)};
  copies.strides.push_back(numel(launch.domain));
  const auto partial = [&](int i) {
    return launch.program[i].code == Code::Head ? std::optional(copies) : std::nullopt;
  };
  return unsplit(second_stage(launch, parts, partial), target);
}

}  // namespace frit::codegen
