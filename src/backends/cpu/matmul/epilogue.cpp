#include "backends/cpu/matmul/epilogue.hpp"

#include <algorithm>
#include <cmath>

namespace frit::cpu {
namespace {

using kernel::Code;
using kernel::Instruction;
using kernel::Launch;
using kernel::Operand;
using kernel::Prim;

// The one instruction that uses the anchor op's result, and its other operand.
struct Use {
  Instruction* user = nullptr;
  const Instruction* other = nullptr;
  const Instruction* anchor = nullptr;
};

std::optional<Use> only_use(Launch& launch, Prim prim) {
  std::vector<Instruction>& program = launch.program;
  if (std::ranges::count(program, Code::AnchorResult, &Instruction::code) != 1) return {};
  const auto anchor =
      static_cast<int>(std::ranges::find(program, Code::AnchorResult, &Instruction::code) - program.begin());
  Instruction* user = nullptr;
  for (Instruction& instruction : program) {
    const auto uses = std::ranges::count(instruction.args, anchor);
    if (uses > 1 || (uses == 1 && user != nullptr)) return {};
    if (uses == 1) user = &instruction;
  }
  if (user == nullptr || user->code != Code::Apply || user->prim != prim || user->dtype != float32) return {};
  if (prim == Prim::Maximum && user->args[0] != anchor) return {};  // The order decides the sign of a zero.
  return Use{user, &program[user->args[user->args[0] == anchor ? 1 : 0]], &program[anchor]};
}

// Whether `operand` is read at the anchor op's position modulo `period`, or at that very position if `period` is 0.
bool follows(const Launch& launch, const Operand& operand, const Operand& anchor, std::int64_t period) {
  for (std::size_t axis = 0; axis < launch.domain.size(); ++axis) {
    const std::int64_t stride = anchor.strides[axis];
    if (launch.domain[axis] == 1) continue;
    const bool within = period == 0 || stride * launch.domain[axis] <= period;
    if (!within && stride % period != 0) return false;
    if (operand.strides[axis] != (within ? stride : 0)) return false;
  }
  return true;
}

void absorb(Launch& launch, const Use& use) {
  *use.user = *use.anchor;
  launch.prune();
}

std::optional<Operand> take_term(Launch& launch, std::int64_t period) {
  const std::optional<Use> use = only_use(launch, Prim::Add);
  if (!use || use->other->code != Code::Load) return {};
  Operand term = launch.operands[use->other->ref];
  if (term.dtype != float32 || term.limit > 0 || !follows(launch, term, launch.operands[use->anchor->ref], period))
    return {};
  absorb(launch, *use);
  return term;
}

}  // namespace

EpilogueOperands take_epilogue(Launch& launch, std::int64_t columns) {
  EpilogueOperands taken;
  taken.bias = take_term(launch, columns);
  taken.addend = take_term(launch, 0);
  if (const std::optional<Use> use = only_use(launch, Prim::Maximum); use && use->other->code == Code::Literal) {
    const auto bound = use->other->literal.as<double>();
    taken.rectifies = bound == 0 && !std::signbit(bound);
    if (taken.rectifies) absorb(launch, *use);
  }
  return taken;
}

}  // namespace frit::cpu
