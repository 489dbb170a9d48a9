#include "plan/assemble.hpp"

#include <algorithm>

#include "core/dtype.hpp"

namespace frit::plan {
namespace {

using kernel::Code;
using kernel::Formula;
using kernel::Instruction;
using kernel::Operand;
using kernel::Prim;

class Assembler {
 public:
  Assembler(const Steps& lowered, const Group& group) : lowered_(lowered), group_(group) {}

  kernel::Launch run() {
    launch_.domain = group_.domain.shape;
    launch_.program.reserve(4 * group_.steps.size());
    launch_.operands.reserve(group_.steps.size() + 2);
    for (const int index : group_.steps) add_step(lowered_.steps[index]);
    if (lowered_.steps[group_.steps[0]].is_library_kernel) {
      launch_.kept = launch_.domain.size();
      return std::move(launch_);
    }
    launch_.is_updated_in_part = group_.steps.size() == 1 && lowered_.steps[group_.steps[0]].is_updated_in_part;
    launch_.prune();
    launch_.arrange(group_.domain.reduced);
    return std::move(launch_);
  }

 private:
  [[nodiscard]] DType dtype_of(int value) const { return launch_.program[value].dtype; }

  [[nodiscard]] Operand operand(const Value& value, Strides strides) const {
    const bool stored = value.source == Value::Source::Storage;
    return {.buffer = stored ? value.id : -1,
            .dtype = value.dtype,
            .strides = std::move(strides),
            .offset = value.offset,
            .bytes = stored ? lowered_.storages[value.id].bytes : 0,
            .limit = value.limit};
  }

  [[nodiscard]] Operand operand(const Step& step, const Value& value, std::int64_t index_step = 0) const {
    Operand result = operand(value, group_.domain.spread(step.shape, value.strides));
    result.step = index_step;
    return result;
  }

  // Adds an instruction without an operand, unless the program has it already.
  int add(const Instruction& instruction) {
    const auto after_arguments = launch_.program.begin() + (std::ranges::max(instruction.args) + 1);
    const auto same = std::find_if(after_arguments, launch_.program.end(), [&](const Instruction& other) {
      return other.ref == instruction.ref && other.code == instruction.code && other.prim == instruction.prim &&
             other.dtype == instruction.dtype && other.args == instruction.args &&
             other.literal.as<double>() == instruction.literal.as<double>();
    });
    return same != launch_.program.end() ? static_cast<int>(same - launch_.program.begin()) : launch_.add(instruction);
  }

  int literal(double value, DType dtype) { return add({.code = Code::Literal, .dtype = dtype, .literal = value}); }

  int convert(int value, DType dtype) {
    const DType from = dtype_of(value);
    if (from == dtype || widened(from) == dtype) return value;
    if (dtype == bool_) {
      return add({.code = Code::Apply,
                  .dtype = bool_,
                  .prim = Prim::NotEqual,
                  .args = {value, literal(0, widened(from)), -1}});
    }
    if (dtype != widened(dtype)) value = convert(value, widened(dtype));
    return add({.code = Code::Cast, .dtype = dtype, .args = {value, -1, -1}});
  }

  int read(const Step& step, const Value& input) {
    if (input.source == Value::Source::Param) return add({.code = Code::Param, .dtype = step.compute, .ref = input.id});
    if (input.source == Value::Source::Inline) return convert(evaluate(lowered_.inlined[input.id]), input.dtype);
    const bool stored = input.source == Value::Source::Storage;
    for (std::size_t i = stored ? in_registers_.size() : 0; i-- > 0;) {
      if (in_registers_[i].first == input.id) return in_registers_[i].second;
    }
    const Code computed = input.source == Value::Source::Inside ? Code::Inside : Code::Index;
    Operand wanted = operand(step, input);
    for (const int earlier : reads_) {
      if (launch_.operands[launch_.program[earlier].ref] == wanted) return earlier;
    }
    reads_.push_back(launch_.add(stored ? Code::Load : computed, std::move(wanted)));
    return reads_.back();
  }

  int apply(const Formula::Term& term, std::span<const int> terms, DType compute) {
    const kernel::PrimInfo& prim = info(term.prim);
    Instruction instruction{.code = Code::Apply, .prim = term.prim};
    bool all_bool = true;
    for (int i = 0; i < prim.arity; ++i) all_bool = all_bool && dtype_of(terms[term.args[i]]) == bool_;
    const DType dtype = operand_dtype(term.prim, all_bool, compute);
    for (int i = 0; i < prim.arity; ++i) {
      instruction.args[i] = convert(terms[term.args[i]], term.prim == Prim::Where && i == 0 ? bool_ : dtype);
    }
    instruction.dtype = prim.yields_bool ? bool_ : dtype;
    return add(instruction);
  }

  int evaluate(const Step& step) {
    SmallVector<int, 32> terms;
    for (const Formula::Term& term : step.formula->terms()) {
      switch (term.kind) {
        case Formula::Term::Kind::Input: terms.push_back(read(step, step.inputs[term.args[0]])); break;
        case Formula::Term::Kind::Literal: terms.push_back(literal(term.literal, step.compute)); break;
        case Formula::Term::Kind::Apply: terms.push_back(apply(term, terms, step.compute)); break;
      }
    }
    return terms.back();
  }

  void add_anchor(const Step& step) {
    kernel::AnchorOp anchor = *step.anchor;
    for (const Value& input : step.inputs) anchor.inputs.push_back(operand(input, input.strides));
    for (const Value& output : step.outputs) {
      if (step.is_library_kernel) anchor.outputs.push_back(operand(output, output.strides));
    }
    launch_.anchor = std::move(anchor);
    for (std::size_t i = 0; i < step.outputs.size() && !step.is_library_kernel; ++i) {
      Operand result = operand(step, step.outputs[i]);
      result.buffer = static_cast<int>(i);
      define(step, step.outputs[i], launch_.add(Code::AnchorResult, std::move(result)));
    }
  }

  void add_step(const Step& step) {
    const Value& output = step.outputs[0];
    switch (step.kind) {
      case Step::Kind::Map: define(step, output, evaluate(step)); break;
      case Step::Kind::Bitcast:
        define(step, output,
               add({.code = Code::Bitcast,
                    .dtype = output.dtype,
                    .args = {evaluate(step), -1, -1},
                    .ref = static_cast<int>(step.compute)}));
        break;
      case Step::Kind::Heavy: add_anchor(step); break;
      case Step::Kind::Fault:
        define(step, output, add({.code = Code::Fault, .dtype = bool_, .ref = step.inputs[0].id}));
        break;
      case Step::Kind::Reduce: {
        const DType dtype = output.dtype == bool_ ? bool_ : step.compute;
        const int item = convert(evaluate(step), dtype);
        define(step, output,
               add({.code = Code::Reduce, .dtype = dtype, .prim = step.reduction, .args = {item, -1, -1}}));
        break;
      }
      case Step::Kind::SideSum:
        launch_.add(Code::SideSum, operand(step, output), {convert(evaluate(step), float32), -1, -1});
        break;
      case Step::Kind::Gather: {
        const int index = evaluate(step);
        define(step, output,
               launch_.add(Code::LoadAt, operand(step, step.inputs.back(), step.index_step), {index, -1, -1}));
        break;
      }
      case Step::Kind::StoreAt:
      case Step::Kind::CombineAt: {
        // The update comes first, since GPU compilers move no load above the index's check.
        const int update = convert(read(step, step.inputs.back()), output.dtype);
        const int index = evaluate(step);
        launch_.add(step.kind == Step::Kind::StoreAt ? Code::StoreAt : Code::CombineAt,
                    operand(step, output, step.index_step), {update, index, -1}, step.reduction);
        break;
      }
    }
  }

  void define(const Step& step, const Value& output, int value) {
    value = convert(value, output.dtype);
    if (!step.partial) in_registers_.push_back({output.id, value});
    const Storage& storage = lowered_.storages[output.id];
    const auto outside = [&](int reader) { return !std::ranges::binary_search(group_.steps, reader); };
    if (!step.partial && !storage.held && !storage.kept && std::ranges::none_of(storage.readers, outside)) return;
    const Instruction& last = launch_.program[value];
    const bool store_rounds =
        last.code == Code::Cast && last.dtype == output.dtype && last.dtype != widened(last.dtype);
    launch_.add(Code::Store, operand(step, output), {store_rounds ? last.args[0] : value, -1, -1});
  }

  const Steps& lowered_;
  const Group& group_;
  kernel::Launch launch_;
  SmallVector<int, 16> reads_;
  SmallVector<std::pair<int, int>, 32> in_registers_;  // Storages, and the instructions that give them.
};

}  // namespace

kernel::Launch assemble(const Steps& lowered, const Group& group) { return Assembler(lowered, group).run(); }

}  // namespace frit::plan
