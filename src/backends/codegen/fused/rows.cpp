#include "backends/codegen/fused/rows.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "backends/codegen/fused/emitter.hpp"
#include "backends/codegen/template.hpp"
#include "kernel/side_sums.hpp"

namespace frit::codegen {
namespace {

using kernel::Code;
using kernel::Instruction;
using kernel::Launch;
using kernel::Level;
using kernel::Operand;
using Site = Emitter::Site;

constexpr std::int64_t most_unrolled_instructions = 2048;

// The largest workgroup has 64 registers for each thread, which hold a long row if it is the only one that is read.
bool hold_row(const Launch& launch, const Target& target, RowLayout& layout) {
  constexpr std::int64_t most_values = 52;
  const auto rows_read = std::ranges::count_if(launch.program, [&](const Instruction& instruction) {
    return instruction.code == Code::Load && launch.operands[instruction.ref].strides.back() != 0;
  });
  if (target.long_row_threads <= layout.lanes || rows_read != 1 || layout.lanes < layout.threads) return false;
  const std::int64_t steps = ceil_div(launch.row_length() / layout.piece(), target.long_row_threads);
  const std::int64_t values = steps * layout.width;
  const bool is_wide = std::ranges::count(launch.program, float64, &Instruction::dtype) > 0;
  if (values * (is_wide ? 2 : 1) > most_values || values * std::ssize(launch.program) > most_unrolled_instructions)
    return false;
  layout.threads = layout.lanes = target.long_row_threads;
  layout.resident = steps;
  return true;
}

// Rows too long for registers would be read from memory in every pass, since all that are under way exceed the cache.
void cache_row(const Launch& launch, const Target& target, RowLayout& layout) {
  const auto load = std::ranges::find_if(launch.program, [&](const Instruction& instruction) {
    if (instruction.code != Code::Load) return false;
    const Operand& operand = launch.operands[instruction.ref];
    return operand.strides[launch.kept - 1] != 0 && is_vectorizable(operand, launch.domain.size() - 1, layout.width);
  });
  if (load == launch.program.end() || layout.width == 1 || layout.lanes < layout.threads) return;
  const std::int64_t bytes = launch.row_length() * static_cast<std::int64_t>(item_size(load->dtype));
  if (bytes > target.row_cache_bytes) return;
  layout.cached = static_cast<int>(load - launch.program.begin());
  layout.cached_bytes = bytes;
  // A workgroup that has a multiprocessor to itself needs more threads to keep the memory busy.
  if (2 * bytes > target.row_cache_bytes) layout.threads = layout.lanes = 2 * target.workgroup_threads;
}

Template describe_combine(const Launch& launch, int sink, const RowLayout& layout) {
  const Instruction& reduce = launch.program[sink];
  return Template()
      .set("NAME", sink)
      .set("TYPE", type_name(reduce.dtype))
      .set("FUNCTION", function_of(reduce.prim, reduce.dtype))
      .set("THREADS", layout.threads);
}

// What a row kernel takes as arguments, besides its operands' sizes.
enum Derived : std::uint8_t { Rows, RowLength, Share, Parts, Turns, Workgroups };

// Its launch has no sizes, and its layout says only whether there are several parts and turns.
class RowKernel {
 public:
  RowKernel(const Launch& launch, const RowLayout& layout, const Target& target)
      : launch_(launch),
        layout_(layout),
        target_(target),
        module_(target),
        emit_(module_, launch,
              {layout.width, (layout.interleaved ? launch.kept : launch.domain.size()) - 1, layout.exclusive}) {}

  AnySizeKernel generate() {
    if (layout_.workgroups > 0) begin_turns();
    place_thread(layout_.workgroups > 0 ? "turn" : "group");
    if (layout_.cached >= 0) {
      const DType dtype = launch_.program[layout_.cached].dtype;
      module_.add(Template()
                      .set("DTYPE", dtype)
                      .set("TYPE", type_name(dtype))
                      .set("LANES", layout_.width)
                      .expand("row_cache.cu"));
    }
    const std::int64_t stride = layout_.lanes * layout_.piece();
    const std::string length = emit_.derived(RowLength);
    std::vector<Site> sites(layout_.resident, emit_.row());
    for (std::size_t i = 0; i < sites.size(); ++i) {
      const std::string at =
          emit_.let(text("lane * ", layout_.piece(), "u + ", static_cast<std::int64_t>(i) * stride, "u"));
      emit_.line("let inside", i, " = ", at, " < ", length, ";");
      // Not a `select` on `inside`: NVIDIA's Vulkan compiler (580) gets such addresses wrong among many live
      // conditions.
      emit_.locate(sites[i], emit_.let(text("min(", at, ", ", length, " - ", layout_.piece(), "u)")), reduced_axes());
    }
    if (layout_.workgroups > 0) load_ahead(sites);
    const std::string share = layout_.parts == 1 ? length : emit_.derived(Share);
    for (int pass = 0; pass < emit_.schedule().passes; ++pass) {
      begin_pass(pass);
      for (std::size_t i = 0; i < sites.size(); ++i) feed(pass, sites[i], text("inside", i), i);
      if (sites.empty()) loop_over_row(pass, length, share);
      for (const int sink : sinks(pass)) combine(sink);
    }
    write_rows();
    if (layout_.workgroups > 0) end_turns();
    return emit_.finish(layout_.threads);
  }

 private:
  [[nodiscard]] Shape reduced_axes() const { return axis_range(launch_.kept, launch_.domain.size()); }
  static std::string column_sum(int side_sum, std::size_t step, int lane) {
    return text("column", side_sum, "_", step, "_", lane);
  }
  [[nodiscard]] std::string function(int reduce) const {
    return function_of(launch_.program[reduce].prim, launch_.program[reduce].dtype);
  }

  [[nodiscard]] std::vector<int> sinks(int pass) const {
    std::vector<int> found;
    for (int i = 0; i < std::ssize(launch_.program); ++i) {
      if (emit_.schedule().is_sink(launch_, i, pass)) found.push_back(i);
    }
    return found;
  }

  // In each turn, a workgroup takes one row for each of its teams.
  void begin_turns() {
    for (int i = 0; i < std::ssize(launch_.program); ++i) {
      for (std::int64_t step = 0; step < layout_.resident && launch_.program[i].code == Code::SideSum; ++step) {
        for (int lane = 0; lane < layout_.width; ++lane) emit_.line("var ", column_sum(i, step, lane), " = 0.0f;");
      }
    }
    emit_.line("for (var turn = group; turn < ", emit_.derived(Turns), "; turn += ", emit_.derived(Workgroups), ") {");
  }

  // Few rows are under way at a time, so none may wait for memory twice. The barrier also keeps this turn's reductions
  // from overwriting what the last one's still read.
  void load_ahead(std::vector<Site>& sites) {
    for (int i = 0; i < std::ssize(launch_.program); ++i) {
      const Instruction& load = launch_.program[i];
      if (load.code != Code::Load || launch_.operands[load.ref].strides[launch_.kept - 1] == 0) continue;
      for (Site& site : sites) {
        for (int lane = 0; lane < layout_.width; ++lane) emit_.value(i, site, lane);
      }
    }
    if (layout_.lanes > target_.subgroup_size) emit_.line("workgroupBarrier();");
  }

  void end_turns() {
    emit_.line("}");
    const std::int64_t columns = layout_.lanes * layout_.width;
    const std::string length = emit_.derived(RowLength);
    std::string store;  // All partial sums lie in the workspace, so they share it.
    for (int i = 0; i < std::ssize(launch_.program); ++i) {
      if (launch_.program[i].code != Code::SideSum) continue;
      const Operand& partial = launch_.operands[launch_.program[i].ref];
      store = module_.storer(partial, 1);
      const std::string start =
          emit_.let(text(emit_.size({SizeSource::Kind::Offset, launch_.program[i].ref}), " + group * ", length));
      for (std::int64_t step = 0; step < layout_.resident; ++step) {
        std::string sums;
        for (int lane = 0; lane < layout_.width; ++lane) append_item(sums, column_sum(i, step, lane));
        emit_.line("add_up_teams(thread, ", start, " + ", step * columns, "u, ", start, " + ", length, ", ", sums,
                   ");");
      }
    }
    std::string parameters;
    for (int lane = 0; lane < layout_.width; ++lane) parameters += text(", sum", lane, ": f32");
    module_.add(Template()
                    .set("TEAMS", layout_.teams())
                    .set("COLUMNS", columns)
                    .set("WIDTH", layout_.width)
                    .set("THREADS", layout_.threads)
                    .set("PARAMETERS", parameters)
                    .set("STORE", store)
                    .expand("add_up_teams.wgsl"));
  }

  // Threads past the last row repeat it without writing, since all must reach the barriers.
  void place_thread(std::string_view turn) {
    const std::string parts = layout_.parts == 1 ? "1u" : emit_.derived(Parts);
    const std::string rows = emit_.derived(Rows);
    const std::int64_t fast = layout_.interleaved ? layout_.teams() : layout_.lanes;
    emit_.line("let part = group % ", parts, ";");
    emit_.line("let lane = thread ", layout_.interleaved ? "/ " : "% ", fast, "u;");
    emit_.line("let row = (", turn, " / ", parts, " * ", layout_.teams(), "u + thread ",
               layout_.interleaved ? "% " : "/ ", fast, "u) * ", layout_.rows_per_thread(), "u;");
    emit_.line("let has_row = row < ", rows, ";");
    emit_.locate(emit_.row(), emit_.let(text("min(row, ", rows, " - ", layout_.rows_per_thread(), "u)")),
                 axis_range(0, launch_.kept));
  }

  // The loads of a row's elements that `pass` makes from memory.
  [[nodiscard]] std::vector<int> loads(int pass) const {
    std::vector<bool> needed(launch_.program.size());
    for (const int sink : sinks(pass)) needed[sink] = true;
    std::vector<int> found;
    for (auto i = static_cast<int>(needed.size()); i-- > 0;) {
      const Instruction& instruction = launch_.program[i];
      const bool is_known = instruction.code == Code::Reduce ? !emit_.schedule().is_sink(launch_, i, pass)
                                                             : emit_.schedule().level[i] != Level::Element;
      if (!needed[i] || is_known) continue;
      if (instruction.code == Code::Load && (pass == 0 || i != layout_.cached)) found.push_back(i);
      for (const int arg : instruction.args) {
        if (arg >= 0) needed[arg] = true;
      }
    }
    return found;
  }

  // One load at a time leaves the memory idle, and no compiler moves a load over a loop's test. So a first loop takes
  // several steps with all their loads ahead, and a second one the rest.
  void loop_over_row(int pass, const std::string& length, const std::string& share) {
    const std::int64_t stride = layout_.lanes * layout_.piece();
    const std::vector<int> early = loads(pass);
    const std::string end = emit_.let(text("min(", length, ", (part + 1u) * ", share, ")"));
    const std::string at = text("at", pass);
    emit_.line("var ", at, " = part * ", share, " + lane * ", layout_.piece(), "u;");
    const auto take_steps = [&](std::int64_t count) {
      emit_.line("for (; ", at, " + ", (count - 1) * stride, "u < ", end, "; ", at, " += ", count * stride, "u) {");
      std::vector<Site> sites(count, {.coordinates = emit_.row().coordinates});
      std::vector<std::string> places;
      for (Site& site : sites) {
        emit_.locate(site, places.emplace_back(emit_.let(text(at, " + ", std::ssize(places) * stride, "u"))),
                     reduced_axes());
        for (const int load : early) {
          for (int lane = 0; lane < layout_.width; ++lane) emit_.value(load, site, lane);
        }
      }
      for (std::size_t i = 0; i < sites.size(); ++i) {
        if (layout_.cached >= 0) use_row_cache(pass, sites[i], places[i]);
        feed(pass, sites[i], "true");
      }
      emit_.line("}");
    };
    if (layout_.steps_at_once > 1 && !early.empty()) take_steps(layout_.steps_at_once);
    take_steps(1);
  }

  void use_row_cache(int pass, Site& site, const std::string& at) {
    if (pass > 0) {
      Emitter::vector_of(layout_.cached, site) = emit_.let(text("recall(", at, ")"));
      return;
    }
    emit_.value(layout_.cached, site, 0);
    emit_.line("keep(", at, ", ", Emitter::vector_of(layout_.cached, site), ");");
  }

  void begin_pass(int pass) {
    emit_.set_active("has_row");
    emit_.compute_shared(pass);
    for (const int sink : sinks(pass)) {
      const Instruction& reduce = launch_.program[sink];
      for (int row = 0; row < layout_.rows_per_thread() && reduce.code == Code::Reduce; ++row)
        emit_.line("var ", Emitter::total(sink, row), " = ", literal(identity(reduce.prim, reduce.dtype), reduce.dtype),
                   ";");
    }
  }

  void feed(int pass, Site& site, const std::string& inside, std::size_t step = 0) {
    emit_.set_active(text("has_row & ", inside));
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
    for (const auto& [side_sum, terms] : site.summands) {
      for (int lane = 0; lane < layout_.width; ++lane)
        emit_.line(column_sum(side_sum, step, lane), " += ", terms[lane], ";");
    }
    emit_.line("}");
  }

  void combine(int sink) {
    if (launch_.program[sink].code != Code::Reduce || layout_.lanes == 1) return;
    if (layout_.rows_per_thread() > 1 && layout_.lanes <= 8) return gather_in_first_lane(sink);
    if (target_.subgroup_size > 0 && !layout_.interleaved) {
      declare_subgroup_combine(module_, launch_, sink, layout_, target_);
    } else {
      module_.add(in_workgroup_memory(describe_combine(launch_, sink, layout_)));
    }
    for (int row = 0; row < layout_.rows_per_thread(); ++row) {
      if (row > 0) emit_.line("workgroupBarrier();");
      emit_.line(Emitter::total(sink, row), " = combine", sink, "(", Emitter::total(sink, row), ", thread, lane);");
    }
  }

  [[nodiscard]] std::string in_workgroup_memory(Template source) const {
    const std::int64_t team =
        layout_.lanes <= 8 ? layout_.lanes
                           : std::int64_t{1} << (std::countr_zero(static_cast<std::uint64_t>(layout_.lanes)) / 2 - 1);
    return source.set("STEP", layout_.interleaved ? layout_.teams() : 1)
        .set("TEAM", team)
        .set("SHARES", layout_.lanes / team - 1)
        .expand("combine.wgsl");
  }

  // For all of a thread's rows at once. Such a kernel has one pass, so no other lane needs the totals.
  void gather_in_first_lane(int sink) {
    const std::string_view type = type_name(launch_.program[sink].dtype);
    const std::string shares = text("row_shares_", type);
    if (shared_types_.insert(type).second) {
      module_.add(text("var<workgroup> ", shares, ": array<", type, ", ", layout_.threads * layout_.width, ">;\n"));
    } else {
      emit_.line("workgroupBarrier();");
    }
    const auto cell = [&](int row, std::int64_t lane) {
      return text(shares, "[thread + ", row * layout_.threads + lane * layout_.teams(), "u]");
    };
    for (int row = 0; row < layout_.width; ++row) emit_.line(cell(row, 0), " = ", Emitter::total(sink, row), ";");
    emit_.line("workgroupBarrier();");
    emit_.line("if (lane == 0u) {");
    for (int row = 0; row < layout_.width; ++row) {
      const std::string total = Emitter::total(sink, row);
      for (std::int64_t lane = 1; lane < layout_.lanes; ++lane)
        emit_.line(total, " = ", function(sink), "(", total, ", ", cell(row, lane), ");");
    }
    emit_.line("}");
  }

  void write_rows() {
    emit_.set_active("has_row & (lane == 0u)");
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
  const Target& target_;
  Module module_;
  Emitter emit_;
  std::set<std::string_view> shared_types_;
};

}  // namespace

void declare_subgroup_combine(Module& module, const Launch& launch, int sink, const RowLayout& layout,
                              const Target& target) {
  const std::int64_t least = target.subgroup_size;
  const std::int64_t most = target.has_varying_subgroups ? Target::largest_subgroup : least;
  module.use_subgroups(target.subgroup_size);
  module.add(describe_combine(launch, sink, layout)
                 .set("SIZE", target.has_varying_subgroups ? "subgroup_size" : text(least, "u"))
                 .set("LEAST", least)
                 .set("LANES", layout.lanes)
                 .set("ROUNDS", std::countr_zero(static_cast<std::uint64_t>(std::min(layout.lanes, most))))
                 .set("SPANS", layout.lanes > least)
                 .expand("combine_subgroups.wgsl"));
}

RowLayout choose_layout(const Launch& launch, const Target& target) {
  constexpr std::int64_t pieces_per_lane = 4;
  constexpr std::int64_t most_resident = 8;
  constexpr std::int64_t enough_workgroups = 1024;
  constexpr std::int64_t many_columns = 128;
  constexpr std::int64_t few_rows = 512;
  constexpr std::int64_t many_points = 1 << 20;
  constexpr std::int64_t short_loop = 32;
  constexpr std::int64_t long_loop = 1024;  // Longer sums lose accuracy.
  const int passes = kernel::Schedule(launch).passes;
  RowLayout layout{.interleaved = launch.reduces_columns()};
  if (!layout.interleaved) {
    layout.width = Emitter::width_for(launch, launch.domain.size() - 1, target.vector_lanes);
  } else if (passes == 1 && (launch.rows() >= many_columns || numel(launch.domain) >= many_points) &&
             !launch.has(Code::CombineAt)) {
    layout.width = Emitter::width_for(launch, launch.kept - 1, target.vector_lanes);
  }
  const std::int64_t pieces = launch.row_length() / layout.piece();
  if (passes > 1 && !layout.interleaved && pieces > most_resident * usual_threads)
    layout.threads = target.workgroup_threads;
  const std::int64_t most_lanes =
      layout.threads /
      (layout.interleaved ? std::min<std::int64_t>(32, power_of_two_above(launch.rows() / layout.width)) : 1);
  // A few hundred long rows, as in a step of serving, leave most of the device idle. So each gets all the threads that
  // it can use.
  const bool is_spread = passes > 1 && !layout.interleaved && launch.rows() <= few_rows && pieces >= usual_threads;
  layout.lanes = std::min(most_lanes, power_of_two_above(ceil_div(pieces, is_spread ? 1 : pieces_per_lane)));
  const std::int64_t steps = ceil_div(pieces, layout.lanes);
  if (steps <= (passes > 1 ? most_resident : pieces_per_lane) &&
      steps * layout.width * std::ssize(launch.program) <= most_unrolled_instructions) {
    layout.resident = steps;
  } else if (passes > 1 && !layout.interleaved) {
    if (!hold_row(launch, target, layout)) cache_row(launch, target, layout);
  } else if (passes == 1 && steps > short_loop) {
    const std::int64_t wanted =
        std::min(enough_workgroups / ceil_div(launch.rows(), layout.rows_per_group()), steps / most_resident);
    layout.parts = std::max(wanted, ceil_div(steps, long_loop));
  }
  constexpr std::int64_t steps_at_once = 4;
  if (steps_at_once * layout.width * std::ssize(launch.program) <= 2 * most_unrolled_instructions)
    layout.steps_at_once = steps_at_once;
  return layout;
}

std::optional<RowLayout> layout_for_side_sums(const Launch& launch, const Target& target) {
  constexpr std::int64_t most_values = 96, other_registers = 32;  // Of a thread.
  constexpr std::int64_t most_columns = 32;
  constexpr std::int64_t multiprocessors = 128, registers_of_each = 65536;  // About those of a large GPU.
  constexpr std::int64_t most_turns = 1024;                                 // Longer sums lose accuracy.
  if (!launch.reduces() || launch.reduces_columns()) return std::nullopt;
  std::int64_t values_per_column = 0;
  for (const Instruction& instruction : launch.program) {
    if (instruction.code != Code::Load && instruction.code != Code::SideSum) continue;
    const Operand& operand = launch.operands[instruction.ref];
    if (instruction.code == Code::SideSum && summed_axes(operand) != axis_bit(launch.kept) - 1) return std::nullopt;
    values_per_column += operand.strides.back() != 0 ? 1 : 0;
  }
  RowLayout layout{.width = Emitter::width_for(launch, launch.domain.size() - 1)};
  const std::int64_t pieces = launch.row_length() / layout.width;
  const auto columns = [&] { return ceil_div(pieces, layout.lanes) * layout.width; };
  layout.lanes = std::min<std::int64_t>(32, power_of_two_above(pieces));
  while (layout.lanes < target.workgroup_threads &&
         (columns() * values_per_column > most_values || 2 * columns() > most_columns))
    layout.lanes *= 2;
  if (columns() > most_columns || columns() * std::ssize(launch.program) > 4 * most_unrolled_instructions)
    return std::nullopt;
  layout.threads = std::max(layout.threads, layout.lanes);
  layout.resident = columns() / layout.width;
  // As many workgroups as run at once. If fewer fit than estimated, a power of two still makes equal waves.
  const std::int64_t fitting = registers_of_each / (layout.threads * (columns() * values_per_column + other_registers));
  const std::int64_t turns = ceil_div(launch.rows(), layout.teams());
  const std::int64_t at_once = multiprocessors * power_of_two_above(fitting / 2 + 1);
  layout.workgroups = ceil_div(turns, std::min(ceil_div(turns, at_once), most_turns));
  return layout;
}

Kernel row_kernel(const Launch& launch, const RowLayout& layout, const Target& target) {
  RowLayout plain = layout;
  plain.parts = std::min<std::int64_t>(layout.parts, 2);
  plain.workgroups = std::min<std::int64_t>(layout.workgroups, 1);
  plain.cached_bytes = 0;
  const Shape choices{plain.threads,       plain.lanes, plain.interleaved, plain.width,     plain.resident,
                      plain.steps_at_once, plain.parts, plain.cached,      plain.exclusive, plain.workgroups};
  const std::int64_t length = launch.row_length();
  const std::int64_t turns = ceil_div(launch.rows(), layout.rows_per_group());
  const std::int64_t share = round_up(ceil_div(length, layout.parts), layout.lanes * layout.piece());
  const std::array derived{launch.rows(), length, share, layout.parts, turns, layout.workgroups};
  Kernel kernel = with_sizes(launch, target, choices, derived,
                             [&](const Launch& erased) { return RowKernel(erased, plain, target).generate(); });
  kernel.workgroups = layout.workgroups > 0 ? layout.workgroups : turns * layout.parts;
  kernel.row_cache_bytes = layout.cached_bytes;
  return kernel;
}

}  // namespace frit::codegen
