#include "backends/codegen/fused/emitter.hpp"

#include <algorithm>
#include <numeric>

#include "core/dtype.hpp"

namespace frit::codegen {
namespace {

using kernel::Code;
using kernel::Instruction;
using kernel::Level;
using kernel::Operand;
using enum SizeSource::Kind;

// Keys of the argument cache that are not an operand's or an axis's number.
constexpr int domain_key = -1;
constexpr int zero_key = -2;
constexpr std::size_t offset_key = 1000;
constexpr std::size_t step_key = 1001;
constexpr std::size_t limit_key = 1002;

// A shader compiler may do algebra as if floats were real numbers: x - x becomes 0, (x + k) - k becomes x, and a
// product with a mask becomes a choice. That loses NaN and rounding. Hiding an operand costs an instruction, so this
// tells where such a rule could match. Literals occur only in frit's own formulas, such as polynomials.
bool invites_algebra(const kernel::Launch& launch, const Instruction& user, int position) {
  using enum kernel::Prim;
  const bool is_sum = user.prim == Add || user.prim == Subtract;
  if (!is_sum && user.prim != Multiply && user.prim != Divide) return false;
  const Instruction& made = launch.program[user.args[position]];
  const Instruction& other = launch.program[user.args[1 - position]];
  if (!is_floating(made.dtype) || made.code == Code::Literal || other.code == Code::Literal) return false;
  if (&made == &other) return position == 1 && user.prim != Multiply;
  const auto is = [](const Instruction& each, kernel::Prim prim) {
    return each.code == Code::Apply && each.prim == prim;
  };
  if (made.code == Code::Cast || is(made, Where) || is(made, Negative)) return true;
  if (!is_sum) return is(made, Multiply) && (user.prim == Divide || other.code == Code::Param);
  const auto is_shared = [&](int factor) { return factor == other.args[0] || factor == other.args[1]; };
  if (is(made, Multiply) && is(other, Multiply)) return is_shared(made.args[0]) || is_shared(made.args[1]);
  return is(made, Add) || is(made, Subtract);
}

}  // namespace

Shape axis_range(std::size_t first, std::size_t end) {
  Shape axes(end - first, 0);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Emitter::Emitter(Module& module, const kernel::Launch& launch, Lanes lanes)
    : module_(module), launch_(launch), schedule_(launch), lanes_(lanes) {
  row_.coordinates.resize(launch.domain.size());
  if (launch.checks_index()) module.write_fault_log();
}

int Emitter::width_for(const kernel::Launch& launch, std::size_t axis, int most) {
  const auto fits = [&](int width) {
    // A flat kernel may run over the end into its buffers' padding, if it writes only whole buffers.
    const auto may_overrun = [&](const Instruction& instruction) {
      if (!instruction.touches_buffer()) return !instruction.checks_index();
      const Operand& operand = launch.operands[instruction.ref];
      if (!instruction.writes()) return operand.strides[0] == 0 || is_vectorizable(operand, 0, width);
      return is_vectorizable(operand, 0, width) &&
             operand.bytes == launch.domain[0] * static_cast<std::int64_t>(item_size(operand.dtype));
    };
    return launch.domain[axis] % width == 0 ||
           (launch.domain.size() == 1 && !launch.anchor && std::ranges::all_of(launch.program, may_overrun));
  };
  const auto fills_vector = [&](const Operand& operand) {
    return item_size(operand.dtype) == 2 && is_vectorizable(operand, axis, 8);
  };
  if (most >= 8 && fits(8) && std::ranges::any_of(launch.operands, fills_vector)) return 8;
  return fits(4) ? 4 : 1;
}

std::string Emitter::let(std::string_view expression) {
  std::string name = text("v", names_++);
  line("let ", name, " = ", expression, ";");
  return name;
}

std::string Emitter::size(const SizeSource& source) {
  const std::size_t first = module_.arguments();
  std::string name = module_.size(source.kind == Derived ? 0 : source.in(launch_, {}));
  sizes_.push_back({first, module_.arguments(), source});
  return name;
}

std::string Emitter::extent(std::size_t axis) {
  std::string& name = arguments_[{domain_key, axis}];
  if (name.empty()) name = size({Extent, 0, axis});
  return name;
}

void Emitter::locate(Site& site, std::string flat, const Shape& axes) {
  site.coordinates.resize(launch_.domain.size());
  for (std::size_t i = axes.size(); i-- > 1;) {
    const std::string outer = let(text(flat, " / ", extent(axes[i])));
    site.coordinates[axes[i]] = let(text(flat, " - ", outer, " * ", extent(axes[i])));
    flat = outer;
  }
  if (!axes.empty()) site.coordinates[axes[0]] = flat;
}

std::string Emitter::stride(int operand, std::size_t axis) {
  std::string& name = arguments_[{operand, axis}];
  if (!name.empty()) return name;
  const Operand& of = launch_.operands[operand];
  if (axis == offset_key) {
    const std::size_t first = module_.arguments();
    name = module_.offset(of.offset);
    sizes_.push_back({first, module_.arguments(), {Offset, operand}});
    return name;
  }
  const SizeSource source{axis == step_key ? Step : Stride, operand, axis};
  const std::int64_t value = source.in(launch_, {});
  return name = value == 0 || value == 1 ? text(value, "u") : size(source);
}

std::string Emitter::limit(const SizeSource& source) {
  std::string& name = arguments_[{source.index, limit_key}];
  if (name.empty()) name = size(source);
  return name;
}

// Lanes that all get the same answer share it.
std::string Emitter::inside(int instruction, Site& site, int lane) {
  const int ref = launch_.program[instruction].ref;
  const Operand& operand = launch_.operands[ref];
  const bool is_shared =
      operand.strides[lanes_.axis] == 0 || (moves_vectors(instruction) && operand.limit % lanes_.width == 0);
  if (lane > 0 && is_shared) return value(instruction, site, 0);
  return text("i32((", position(ref, site, lane), ") < (", limit({Limit, ref}), "))");
}

// Positions are unsigned, and wrap around correctly for negative strides.
std::string Emitter::position(int operand, Site& site, int lane) {
  const Strides& strides = launch_.operands[operand].strides;
  std::string& first = site.positions[operand];
  if (first.empty()) {
    std::string sum = stride(operand, offset_key);
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      if (strides[axis] != 0) sum += text(" + ", site.coordinates[axis], " * ", stride(operand, axis));
    }
    first = let(sum);
  }
  if (lane == 0 || strides[lanes_.axis] == 0) return first;
  return text(first, " + ", lane, "u * ", stride(operand, lanes_.axis));
}

int Emitter::lanes_of(int instruction) const {
  const Level level = schedule_.level[instruction];
  return level == Level::Element || (level == Level::Row && lanes_.axis < launch_.kept) ? lanes_.width : 1;
}

bool Emitter::moves_vectors(int instruction) const {
  return lanes_of(instruction) > 1 &&
         is_vectorizable(launch_.operands[launch_.program[instruction].ref], lanes_.axis, lanes_.width);
}

void Emitter::compute_shared(int pass) {
  for (int i = 0; i < std::ssize(launch_.program); ++i) {
    if (schedule_.level[i] == Level::Element || schedule_.pass[i] > pass || launch_.program[i].writes()) continue;
    for (int lane = 0; lane < lanes_of(i); ++lane) value(i, row_, lane);
  }
}

std::string Emitter::value(int instruction, Site& site, int lane) {
  Site& home = schedule_.level[instruction] == Level::Element ? site : row_;
  lane %= lanes_of(instruction);
  std::string& name = home.values[{instruction, lane}];
  if (name.empty()) name = let(expression(instruction, home, lane));
  return name;
}

std::string Emitter::load(int instruction, Site& site, int lane) {
  const int ref = launch_.program[instruction].ref;
  const Operand& operand = launch_.operands[ref];
  if (lane > 0 && operand.strides[lanes_.axis] == 0) return value(instruction, site, 0);
  const auto access = [&](int width, int first_lane) {
    std::string at = position(ref, site, first_lane);
    if (operand.limit > 0) at = text("min(", at, ", ", limit({LastVector, ref, static_cast<std::size_t>(width)}), ")");
    return text(module_.loader(operand, width), "(", at, ")");
  };
  if (!moves_vectors(instruction)) return access(1, lane);
  std::string& vector = vector_of(instruction, site);
  if (vector.empty()) vector = let(access(lanes_.width, 0));
  return text(vector, "[", lane, "]");
}

std::string Emitter::indexed_position(int instruction, int index, Site& site, int lane) {
  const int ref = launch_.program[instruction].ref;
  const std::string start = position(ref, site, lane);
  const std::string step = stride(ref, step_key);
  return text(start, " + position_from_i64(", value(index, site, lane), ") * ", step);
}

// Such a compiler is not shown where the operand comes from.
std::string Emitter::operand_of(const Instruction& user, int position, Site& site, int lane) {
  std::string name = value(user.args[position], site, lane);
  if (!module_.simplifies_floats() || !invites_algebra(launch_, user, position)) return name;
  std::string& zero = arguments_[{zero_key, position}];
  if (zero.empty()) zero = module_.word(0);
  return text("hidden_", type_suffix(launch_.program[user.args[position]].dtype), "(", name, ", ", zero, ")");
}

std::string Emitter::expression(int index, Site& site, int lane) {
  const Instruction& instruction = launch_.program[index];
  const DType dtype = instruction.dtype;
  switch (instruction.code) {
    case Code::Literal: return literal(instruction.literal, dtype);
    case Code::Param: return module_.param(instruction.ref, dtype);
    case Code::Fault: return module_.any_fault(instruction.ref);
    case Code::Index:
      if (!moves_vectors(index)) return text("i64_from_position(", position(instruction.ref, site, lane), ")");
      // Spelled so that the compiler knows the low bits, and lets neighbours share a block of random numbers.
      return text("i64_from_position((", position(instruction.ref, site, 0), " & ~Index(", lanes_.width - 1, "u)) | ",
                  lane, "u)");
    case Code::Inside: return inside(index, site, lane);
    case Code::Load: return load(index, site, lane);
    case Code::AnchorResult: return site.anchor_results[launch_.operands[instruction.ref].buffer][lane];
    case Code::Reduce: return total(index, lane);
    case Code::LoadAt: {
      const std::string at = indexed_position(index, instruction.args[0], site, lane);
      return text(module_.loader(launch_.operands[instruction.ref], 1), "(", at, ")");
    }
    case Code::Cast: {
      const std::string source = value(instruction.args[0], site, lane);
      if (dtype != widened(dtype)) return text("unpack_", dtype, "(pack_", dtype, "(", source, "))");
      return text(type_suffix(dtype), "_from_", type_suffix(launch_.program[instruction.args[0]].dtype), "(", source,
                  ")");
    }
    case Code::Bitcast:
      return text("unpack_", dtype, "(pack_", static_cast<DType>(instruction.ref), "(",
                  value(instruction.args[0], site, lane), "))");
    default: {
      const kernel::PrimInfo& prim = info(instruction.prim);
      std::string arguments;
      for (int i = 0; i < prim.arity; ++i) append_item(arguments, operand_of(instruction, i, site, lane));
      if (instruction.checks_index()) append_item(arguments, is_active_);
      return text(function_of(instruction.prim, launch_.program[instruction.args[prim.arity - 1]].dtype), "(",
                  arguments, ")");
    }
  }
}

void Emitter::prepare_write(int instruction, Site& site) {
  if (launch_.program[instruction].code != Code::SideSum) position(launch_.program[instruction].ref, site, 0);
  for (int lane = 0; lane < lanes_of(instruction); ++lane) {
    for (const int arg : launch_.program[instruction].args) {
      if (arg >= 0) value(arg, site, lane);
    }
  }
}

void Emitter::write(int index, Site& site, std::string_view shift) {
  const Instruction& instruction = launch_.program[index];
  if (instruction.code == Code::SideSum) {
    for (int lane = 0; lane < lanes_.width; ++lane)
      site.summands[index].push_back(value(instruction.args[0], site, lane));
    return;
  }
  const Operand& target = launch_.operands[instruction.ref];
  const bool indexed = instruction.code != Code::Store;
  const bool combines = instruction.code == Code::CombineAt;
  const bool vector = !indexed && moves_vectors(index);
  const std::string store =
      module_.storer(target, vector ? lanes_.width : 1,
                     combines && !lanes_.exclusive ? std::optional(instruction.prim) : std::nullopt);
  std::string items;
  for (int lane = 0; lane < lanes_of(index); ++lane) {
    std::string item = value(instruction.args[0], site, lane);
    append_item(items, item);
    if (vector) continue;
    const std::string at =
        indexed ? indexed_position(index, instruction.args[1], site, lane) : position(instruction.ref, site, lane);
    if (combines && lanes_.exclusive)
      item =
          text(function_of(instruction.prim, target.dtype), "(", module_.loader(target, 1), "(", at, "), ", item, ")");
    line(store, "(", at, shift, ", ", item, ");");
  }
  if (vector) line(store, "(", position(instruction.ref, site, 0), ", ", items, ");");
}

void Emitter::write_across(int index, std::span<Site> sites) {
  const Instruction& instruction = launch_.program[index];
  const std::string store = module_.storer(launch_.operands[instruction.ref], static_cast<int>(sites.size()));
  for (int lane = 0; lane < lanes_of(index); ++lane) {
    std::string items;
    for (Site& site : sites) append_item(items, value(instruction.args[0], site, lane));
    line(store, "(", position(instruction.ref, sites[0], lane), ", ", items, ");");
  }
}

void Emitter::run_at(Site& site) {
  for (int i = 0; i < std::ssize(launch_.program); ++i) {
    if (launch_.program[i].writes()) prepare_write(i, site);
  }
  for (int i = 0; i < std::ssize(launch_.program); ++i) {
    if (launch_.program[i].writes()) write(i, site);
  }
}

}  // namespace frit::codegen
