// A kernel is compiled for its radix. Each of its stages is a small Stockham step, whose butterflies are in registers.
#include "kernel/routines/fourier.hpp"

#include <algorithm>

#include "backends/codegen/numerics/butterfly.hpp"
#include "backends/codegen/routines.hpp"
#include "backends/codegen/template.hpp"

namespace frit::codegen {
namespace {

using kernel::Operand;
using kernel::fourier::Pass;

constexpr std::int64_t largest_butterfly = 16;
constexpr std::int64_t least_columns = 4;  // Their terms fill a sector of memory.

// How many terms a workgroup holds, with room for the skew.
std::int64_t terms_held(const Target& target, DType dtype) {
  return (target.workgroup_bytes >= (40 << 10) ? 4096 : 1024) / (dtype == float64 ? 2 : 1);
}

// A complex64 travels as one 64-bit word, and a complex128 as two lanes. A routine's operands are aligned for both.
std::string complex_access(Module& module, Operand floats, bool written = false) {
  const int lanes = floats.dtype == float64 ? 2 : 1;
  if (lanes == 1) floats.dtype = uint64;
  return written ? module.storer(floats, lanes) : module.loader(floats, lanes);
}

class StageWriter {
 public:
  StageWriter(const Pass& pass, DType dtype, const Target& target)
      : pass_(pass), radices_(kernel::fourier::butterflies(pass.radix, largest_butterfly)), out_(dtype) {
    if (radices_.empty()) radices_ = {1};
    const std::int64_t each = pass.radix / std::ranges::max(radices_);
    lines_ = std::clamp<std::int64_t>(terms_held(target, dtype) / pass.radix, 1,
                                      std::max<std::int64_t>(usual_threads / each, 1));
    threads_ = std::min(round_up(lines_ * each, 32), usual_threads);
    std::int64_t done = 1;
    for (const std::int64_t radix : radices_) {
      write_stage(radix, done);
      done *= radix;
    }
  }

  [[nodiscard]] std::int64_t lines() const { return lines_; }
  [[nodiscard]] std::int64_t threads() const { return threads_; }
  [[nodiscard]] std::int64_t pitch() const { return (pass_.radix + pass_.radix / 16) | 1; }
  [[nodiscard]] std::int64_t shared_terms() const { return radices_.size() > 1 ? lines_ * pitch() : 0; }
  [[nodiscard]] const std::string& body() const { return out_.code(); }

 private:
  struct Butterfly {
    std::string is_own, line, number, place;
    ButterflyWriter::Terms terms;
  };

  // Neighbouring threads take neighbours in memory: other lines if those are columns, and otherwise other butterflies.
  Butterfly locate(std::int64_t round, std::int64_t per_line, bool by_columns, bool needs_place) {
    const std::string item = out_.let(text("thread + ", fixed(round * threads_)));
    const std::string kept = out_.let(text("min(", item, ", ", fixed(lines_ * per_line - 1), ")"));
    const std::string faster = fixed(by_columns ? lines_ : per_line);
    Butterfly own{.is_own = text(item, " == ", kept),
                  .line = out_.let(text(kept, by_columns ? " % " : " / ", faster)),
                  .number = out_.let(text(kept, by_columns ? " / " : " % ", faster))};
    if (needs_place) own.place = out_.let(text("line_at(group * ", fixed(lines_), " + ", own.line, ")"));
    return own;
  }

  void write_stage(std::int64_t radix, std::int64_t done) {
    const std::int64_t per_line = pass_.radix / radix;
    const bool is_first = done == 1;
    const bool is_last = done == per_line;
    const bool by_columns = (is_first && pass_.rest > 1) || ((is_first || is_last) && pass_.stride > 1);
    std::vector<Butterfly> all;
    for (std::int64_t round = 0; round * threads_ < lines_ * per_line; ++round) {
      Butterfly& own = all.emplace_back(locate(round, per_line, by_columns, is_first || is_last));
      for (std::int64_t k = 0; k < radix; ++k) {
        const std::string at = text(own.number, " + ", fixed(k * per_line));
        own.terms.push_back(out_.let(is_first ? text("read_term(", own.place, ", ", at, ")")
                                              : text("terms[slot(", own.line, ", ", at, ")]")));
      }
    }
    if (!is_first && !is_last) out_.statement("workgroupBarrier();");
    for (Butterfly& own : all) {
      out_.statement(text("if (", own.is_own, ") {"));
      own.terms = out_.transform(own.terms);
      if (is_last) {
        write_results(own, done);
      } else {
        hand_on(own, done);
      }
      out_.statement("}");
    }
    if (!is_last) out_.statement("workgroupBarrier();");
  }

  void hand_on(Butterfly& own, std::int64_t done) {
    const std::string rest = out_.let(text(own.number, " / ", fixed(done)));
    out_.turn(own.terms, [&](std::size_t k) {
      return text("root_of_unity(", rest, " * ", k, "u, ", fixed(pass_.radix / done), ")");
    });
    const std::string first =
        out_.let(text(rest, " * ", fixed(std::ssize(own.terms) * done), " + ", own.number, " % ", fixed(done)));
    for (std::int64_t k = 0; k < std::ssize(own.terms); ++k)
      out_.statement(text("terms[slot(", own.line, ", ", first, " + ", fixed(k * done), ")] = ", own.terms[k], ";"));
  }

  void write_results(Butterfly& own, std::int64_t done) {
    if (pass_.rest > 1) {
      out_.turn(own.terms,
                [&](std::size_t k) { return text("pass_turn(", own.place, ", ", k, "u * ", fixed(done), ")"); });
      const std::string common = out_.let(text("pass_turn(", own.place, ", ", own.number, ")"));
      for (std::string& term : own.terms) term = text("times(", term, ", ", common, ")");
    }
    for (std::int64_t k = 0; k < std::ssize(own.terms); ++k)
      out_.statement(
          text("write_term(", own.place, ", ", own.number, " + ", fixed(k * done), ", ", own.terms[k], ");"));
  }

  Pass pass_;
  std::vector<std::int64_t> radices_;
  std::int64_t lines_ = 1, threads_ = 1;
  ButterflyWriter out_;
};

Kernel transform_kernel(Module& module, const Pass& pass, const kernel::AnchorOp& anchor, const Target& target) {
  const DType dtype = anchor.inputs[0].dtype;
  const StageWriter stages(pass, dtype, target);
  const auto loader = [&](const Pass::Weights& table) {
    return table.input == 0 ? "" : complex_access(module, anchor.inputs[table.input]);
  };
  const auto offset = [&](const Pass::Weights& table) {
    return table.input == 0 ? "" : module.offset(anchor.inputs[table.input].offset);
  };
  module.add(Template()
                 .set("RADIX", pass.radix)
                 .set("SHARED", stages.shared_terms())
                 .set("PITCH", stages.pitch())
                 .set("REST", pass.rest == 1 ? "1u" : module.size(pass.rest))
                 .set("STRIDE", pass.stride == 1 ? "1u" : module.size(pass.stride))
                 .set("ALL_LINES", module.size(pass.lines()))
                 .set("SOURCE_ROW", module.size(pass.source_row()))
                 .set("TARGET_ROW", module.size(pass.target_row()))
                 .set("SIGN", module.constant(pass.inverse ? -1.0 : 1.0, dtype))
                 .set("BEFORE", loader(pass.before))
                 .set("BEFORE_AT", offset(pass.before))
                 .set("AFTER", loader(pass.after))
                 .set("AFTER_AT", offset(pass.after))
                 .expand("fourier_lines.wgsl"));
  return module.finish(stages.body(), stages.threads(), ceil_div(pass.lines(), stages.lines()));
}

Kernel untangle_kernel(Module& module, const Pass& pass) {
  const std::int64_t count = pass.outer * (pass.inverse ? pass.radix : pass.radix + 1);
  module.add(Template()
                 .set("INVERSE", pass.inverse)
                 .set("HALF", module.size(pass.radix))
                 .set("COUNT", module.size(count))
                 .expand("fourier_untangle.wgsl"));
  return module.finish(text("  untangle(group * ", fixed(usual_threads), " + thread);\n"), usual_threads,
                       ceil_div(count, usual_threads));
}

}  // namespace

Kernels generate_fourier(const kernel::Routine& op, const kernel::AnchorOp& anchor, const Target& target) {
  const DType dtype = anchor.inputs[0].dtype;
  const std::int64_t held = terms_held(target, dtype);
  const auto passes = kernel::fourier::plan(op, {.longest_row = held, .longest_column = held / least_columns});
  const auto word = static_cast<std::int64_t>(item_size(dtype));
  const std::int64_t start = round_up(target.workspace_start, 32) / word;
  Kernels kernels{.workspace_bytes = (start + 2 * passes.scratch_length * passes.scratch_buffers) * word};
  if (kernels.workspace_bytes / word > most_short_positions)
    fail<ShapeError>("fft: the transforms need more scratch memory than this device can address; split the batch");
  const auto operand = [&](Pass::Place place) {
    if (place == Pass::Place::Input) return anchor.inputs[0];
    if (place == Pass::Place::Output) return anchor.outputs[0];
    return Operand{.buffer = target.workspace_slot,
                   .dtype = dtype,
                   .offset = {.constant = start + (place == Pass::Place::FirstScratch ? 0 : 2 * passes.scratch_length)},
                   .bytes = kernels.workspace_bytes};
  };
  for (const Pass& pass : passes.list) {
    Module module(target);
    module.add(Template()
                   .set("T", type_name(dtype))
                   .set("LOAD", complex_access(module, operand(pass.source)))
                   .set("SOURCE", module.offset(operand(pass.source).offset))
                   .set("STORE", complex_access(module, operand(pass.target), true))
                   .set("TARGET", module.offset(operand(pass.target).offset))
                   .expand("fourier_common.wgsl"));
    kernels.list.push_back(pass.work == Pass::Work::Transform ? transform_kernel(module, pass, anchor, target)
                                                              : untangle_kernel(module, pass));
  }
  return kernels;
}

}  // namespace frit::codegen
