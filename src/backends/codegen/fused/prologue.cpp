#include "backends/codegen/fused/prologue.hpp"

#include "backends/codegen/fused/emitter.hpp"
#include "backends/codegen/fused/rows.hpp"

namespace frit::codegen {

Prologue write_prologue(Module& module, const kernel::Launch& launch, std::int64_t threads, std::int64_t steps,
                        const Target& target) {
  Emitter emit(module, launch, {prologue_lanes, launch.domain.size() - 1});
  const kernel::Schedule& schedule = emit.schedule();
  const auto count = static_cast<int>(launch.program.size());
  const std::string length = module.size(numel(launch.domain));
  std::ranges::fill(emit.row().coordinates, "0u");
  std::vector<Emitter::Site> sites(steps, emit.row());
  for (std::int64_t step = 0; step < steps; ++step) {
    emit.line("let at", step, " = Index(thread + ", step * threads, "u) * ", prologue_lanes, "u;");
    emit.line("let inside", step, " = at", step, " < ", length, ";");
    emit.locate(sites[step], emit.let(text("min(at", step, ", ", length, " - ", prologue_lanes, "u)")),
                axis_range(launch.reduces() ? launch.kept : 0, launch.domain.size()));
    for (int i = 0; i < count; ++i) {
      for (int lane = 0; lane < prologue_lanes && launch.program[i].code == kernel::Code::Load; ++lane)
        emit.value(i, sites[step], lane);
    }
  }
  std::string loads = emit.take_body();
  for (int pass = 0; pass < schedule.passes; ++pass) {
    emit.compute_shared(pass);
    for (int sink = 0; sink < count; ++sink) {
      const kernel::Instruction& reduce = launch.program[sink];
      if (reduce.code != kernel::Code::Reduce || !schedule.is_sink(launch, sink, pass)) continue;
      const std::string total = Emitter::total(sink, 0);
      const std::string function = function_of(reduce.prim, reduce.dtype);
      emit.line("var ", total, " = ", literal(identity(reduce.prim, reduce.dtype), reduce.dtype), ";");
      for (std::int64_t step = 0; step < steps; ++step) {
        std::string piece = total;
        for (int lane = 0; lane < prologue_lanes; ++lane)
          piece = text(function, "(", piece, ", ", emit.value(reduce.args[0], sites[step], lane), ")");
        emit.line(total, " = select(", total, ", ", piece, ", inside", step, ");");
      }
      declare_subgroup_combine(module, launch, sink, {.threads = threads, .lanes = threads}, target);
      emit.line(total, " = combine", sink, "(", total, ", thread, thread);");
    }
  }
  emit.compute_shared(schedule.passes);
  for (std::int64_t step = 0; step < steps; ++step) {
    std::string items;
    for (int lane = 0; lane < prologue_lanes; ++lane)
      append_item(items, emit.value(launch.program.back().args[0], sites[step], lane));
    emit.line("keep(at", step, ", inside", step, ", ", items, ");");
  }
  return {std::move(loads), emit.take_body()};
}

}  // namespace frit::codegen
