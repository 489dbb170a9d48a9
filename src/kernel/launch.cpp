#include "kernel/launch.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>

#include "core/text.hpp"

namespace frit::kernel {
namespace {

// The operand whose layout the loops follow: among those that span the most of the domain, the anchor op's result, then
// a write, then a read.
const Operand& leading_operand(const Launch& launch) {
  const Operand* best = nullptr;
  std::pair<std::int64_t, int> best_rank{-1, 0};
  for (const Instruction& instruction : launch.program) {
    if (!instruction.has_operand() || instruction.code == Code::Inside) continue;
    const Operand& operand = launch.operands[instruction.ref];
    std::pair<std::int64_t, int> rank{1, 0};
    for (std::size_t axis = 0; axis < launch.domain.size(); ++axis) {
      if (operand.strides[axis] != 0) rank.first *= launch.domain[axis];
    }
    if (instruction.code != Code::Index)
      rank.second = instruction.code == Code::AnchorResult ? 3 : 1 + int{instruction.writes()};
    if (rank > best_rank) {
      best = &operand;
      best_rank = rank;
    }
  }
  return best != nullptr ? *best : launch.operands.at(0);
}

Level level_of(const Launch& launch, const Operand& operand) {
  Level level = Level::Uniform;
  for (std::size_t axis = 0; axis < launch.domain.size(); ++axis) {
    if (operand.strides[axis] != 0) level = launch.reduces() && axis < launch.kept ? Level::Row : Level::Element;
  }
  return level;
}

std::string describe(const Operand& operand) {
  std::string out = text(operand.buffer < 0 ? "" : text("#", operand.buffer, " "), operand.strides);
  if (operand.offset.constant != 0) out += text(" + ", operand.offset.constant);
  if (operand.offset.param >= 0) out += text(" + param ", operand.offset.param);
  if (operand.limit > 0) out += text(" below ", operand.limit);
  return out;
}

}  // namespace

bool Instruction::operator==(const Instruction& other) const {
  const auto bits = [](Scalar number) {
    return number.dtype() == float32 ? std::bit_cast<std::int64_t>(number.as<double>()) : number.as<std::int64_t>();
  };
  return code == other.code && dtype == other.dtype && prim == other.prim && args == other.args && ref == other.ref &&
         literal.dtype() == other.literal.dtype() && bits(literal) == bits(other.literal);
}

bool Launch::checks_index() const { return std::ranges::any_of(program, &Instruction::checks_index); }

bool Launch::has(Code code) const { return std::ranges::find(program, code, &Instruction::code) != program.end(); }

bool Launch::reduces_columns() const {
  const Strides& strides = leading_operand(*this).strides;
  const std::int64_t along_kept = std::abs(strides[kept - 1]);
  return along_kept != 0 && (strides.back() == 0 || along_kept < std::abs(strides.back()));
}

std::optional<std::size_t> Launch::transposed_axis() const {
  for (const Operand& operand : operands) {
    if (operand.buffer < 0 || std::abs(operand.strides[kept - 1]) <= 1) continue;
    for (std::size_t axis = 0; axis + 1 < kept; ++axis) {
      if (operand.strides[axis] == 1) return axis;
    }
  }
  return std::nullopt;
}

int Launch::add(const Instruction& instruction) {
  program.push_back(instruction);
  return static_cast<int>(program.size()) - 1;
}

int Launch::add(Code code, Operand operand, std::array<int, 3> args, Prim prim) {
  const DType dtype = operand.dtype;
  operands.push_back(std::move(operand));
  return add({.code = code, .dtype = dtype, .prim = prim, .args = args, .ref = static_cast<int>(operands.size()) - 1});
}

void Launch::prune() {
  SmallVector<bool, 256> needed(program.size(), false);
  for (std::size_t i = program.size(); i-- > 0;) {
    needed[i] = needed[i] || program[i].writes();
    for (const int arg : program[i].args) {
      if (needed[i] && arg >= 0) needed[arg] = true;
    }
  }
  // Mostly there is nothing to remove, and the operands are in order.
  bool is_pruned = true;
  int next_operand = 0;
  for (std::size_t i = 0; i < program.size() && is_pruned; ++i) {
    const Instruction& each = program[i];
    is_pruned =
        needed[i] && (!each.has_operand() || (each.ref == next_operand++ && each.dtype == operands[each.ref].dtype));
  }
  if (is_pruned && next_operand == std::ssize(operands)) return;
  const std::vector<Instruction> old_program = std::exchange(program, {});
  std::vector<Operand> old_operands = std::exchange(operands, {});
  std::vector<int> moved_to(old_program.size());
  program.reserve(old_program.size());
  operands.reserve(old_operands.size());
  for (std::size_t i = 0; i < old_program.size(); ++i) {
    if (!needed[i]) continue;
    Instruction instruction = old_program[i];
    for (int& arg : instruction.args) arg = arg < 0 ? arg : moved_to[arg];
    moved_to[i] = instruction.has_operand() ? add(instruction.code, std::move(old_operands[instruction.ref]),
                                                  instruction.args, instruction.prim)
                                            : add(instruction);
  }
}

void Launch::arrange(AxisMask reduced) {
  const Strides lead = leading_operand(*this).strides;
  const auto key = [&](std::int64_t axis) {
    return std::pair(has_axis(reduced, axis), lead[axis] == 0 ? INT64_MIN : -std::abs(lead[axis]));
  };
  Shape order(domain.size(), 0);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::int64_t axis) { return std::pair(key(axis), axis); });

  // A layout that is 0 exactly on the reduced axes keeps them apart from the kept ones.
  domain = permuted(domain, order);
  const std::size_t kept_axes = domain.size() - std::popcount(reduced);
  Strides separator = dense_strides(Shape(domain.begin(), domain.begin() + kept_axes));
  separator.resize(domain.size(), 0);
  std::vector<Strides*> layouts{&separator};
  for (Operand& operand : operands) {
    operand.strides = permuted(operand.strides, order);
    layouts.push_back(&operand.strides);
  }
  coalesce(domain, layouts);
  kept = separator.size() - std::ranges::count(separator, 0);
  if (kept == 0) {
    kept = 1;
    domain.insert(domain.begin(), 1);
    for (Operand& operand : operands) operand.strides.insert(operand.strides.begin(), 0);
  }
}

Schedule::Schedule(const Launch& launch) : level(launch.program.size(), Level::Uniform), pass(launch.program.size()) {
  for (std::size_t i = 0; i < launch.program.size(); ++i) {
    const Instruction& instruction = launch.program[i];
    for (const int arg : instruction.args) {
      if (arg < 0) continue;
      level[i] = std::max(level[i], level[arg]);
      pass[i] = std::max(pass[i], pass[arg]);
    }
    if (instruction.has_operand()) level[i] = std::max(level[i], level_of(launch, launch.operands[instruction.ref]));
    // A back end may have joined the axes along which it changes.
    if (instruction.code == Code::Inside) level[i] = std::max(level[i], launch.reduces() ? Level::Row : Level::Element);
    if (instruction.code == Code::AnchorResult || instruction.code > Code::Store) level[i] = Level::Element;
    if (instruction.code == Code::Store) level[i] = std::max(level[i], launch.reduces() ? Level::Row : Level::Element);
    if (instruction.code == Code::Reduce) {
      level[i] = Level::Row;
      passes = std::max(passes, ++pass[i]);
    } else if (level[i] == Level::Element) {
      passes = std::max(passes, pass[i] + 1);
    }
  }
}

bool Schedule::is_sink(const Launch& launch, std::size_t instruction, int current) const {
  if (launch.program[instruction].code == Code::Reduce) return pass[instruction] == current + 1;
  return launch.program[instruction].writes() && level[instruction] == Level::Element && current + 1 == passes;
}

std::string describe(const Launch& launch) {
  static constexpr std::array<std::string_view, 16> code_names{
      "literal", "param", "fault",   "index",   "inside", "load",     "anchor",      "load_at",
      "",        "cast",  "bitcast", "reduce ", "store",  "store_at", "combine_at ", "side_sum"};
  static constexpr std::array anchor_names{"matmul",   "grouped matmul",  "quantized matmul", "convolution",
                                           "max_pool", "attention",       "paged attention",  "scan",
                                           "argsort",  "a user's kernel", "a routine"};
  static_assert(anchor_names.size() == std::variant_size_v<Heavy>);
  std::string out = launch.prologue.empty() ? "" : text("within the next, ", describe(launch.prologue[0]), "\n");
  out += text("kernel over ", launch.domain, " for ", launch.name);
  if (launch.reduces()) out += text(", rows of ", launch.row_length());
  if (launch.anchor) {
    out += text(", after ", anchor_names[launch.anchor->op.index()], " of");
    for (const Operand& input : launch.anchor->inputs) out += " " + describe(input);
    for (const Operand& output : launch.anchor->outputs) out += "\n  writes " + describe(output);
  }
  for (std::size_t i = 0; i < launch.program.size(); ++i) {
    const Instruction& instruction = launch.program[i];
    out += instruction.writes() ? "\n  " : text("\n  %", i, ": ", instruction.dtype, " = ");
    out += code_names[static_cast<std::size_t>(instruction.code)];
    if (instruction.code == Code::Apply || instruction.code == Code::Reduce || instruction.code == Code::CombineAt)
      out += info(instruction.prim).name;
    if (instruction.code == Code::Literal) out += text(" ", instruction.literal.as<double>());
    if (instruction.code == Code::Param) out += text(" ", instruction.ref);
    if (instruction.has_operand()) out += " " + describe(launch.operands[instruction.ref]);
    for (const int arg : instruction.args) out += arg < 0 ? "" : text(" %", arg);
  }
  return out;
}

SplitLaunch split_epilogue(const Launch& launch, int scratch_slot) {
  SplitLaunch split{.library = {.domain = launch.domain, .kept = launch.kept, .anchor = launch.anchor},
                    .epilogue = launch};
  AnchorOp& anchor = *split.library.anchor;  // NOLINT(bugprone-unchecked-optional-access)
  split.epilogue.anchor.reset();
  for (Instruction& instruction : split.epilogue.program) {
    if (instruction.code != Code::AnchorResult) continue;
    Operand& result = split.epilogue.operands[instruction.ref];
    instruction.code = Code::Load;
    result.buffer = scratch_slot;
    split.result_bytes = result.bytes = numel(anchor.shape) * static_cast<std::int64_t>(item_size(result.dtype));
    anchor.outputs = {
        {.buffer = scratch_slot, .dtype = result.dtype, .strides = anchor.strides, .bytes = result.bytes}};
  }
  return split;
}

bool can_be_timed(const Launch& launch) {
  SmallVector<int, 8> read, written;
  Launch::for_each_buffer(
      launch, [&](const Operand& operand, bool writes) { (writes ? written : read).push_back(operand.buffer); });
  return !launch.deterministic && !launch.has(Code::CombineAt) &&
         std::ranges::find_first_of(read, written) == read.end();
}

}  // namespace frit::kernel
