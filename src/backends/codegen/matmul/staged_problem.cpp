// Finds out whether a launch suits the staged matmul kernels.
#include <algorithm>

#include "backends/codegen/matmul/staged.hpp"
#include "core/dtype.hpp"

namespace frit::codegen {
namespace {

using kernel::Code;
using kernel::Instruction;
using kernel::Launch;
using kernel::Operand;

constexpr int lanes = 8;

// The operand's strides are over [batch..., rows, columns].
std::optional<StagedFactor> factor_of(const Operand& operand, const Shape& batch, bool is_left, std::int64_t count,
                                      std::int64_t depth) {
  const std::int64_t outer = operand.strides[batch.size() + (is_left ? 0 : 1)];
  const std::int64_t inner = operand.strides[batch.size() + (is_left ? 1 : 0)];
  StagedFactor factor{operand, inner == 1, count, inner == 1 ? outer : inner};
  for (std::size_t axis = 0; axis < batch.size(); ++axis) {
    if (batch[axis] > 1) factor.batch_stride = operand.strides[axis];
  }
  const bool fits = item_size(operand.dtype) == 2 && (inner == 1 || outer == 1) && operand.offset.is_aligned() &&
                    factor.pitch >= (factor.along_k ? depth : count) && factor.pitch % lanes == 0 &&
                    factor.batch_stride >= 0 && factor.batch_stride % lanes == 0;
  return fits ? std::optional(factor) : std::nullopt;
}

bool take_factors(StagedProblem& problem, const kernel::AnchorOp& anchor, const Shape& batch_a, const Shape& batch_b) {
  const auto a = factor_of(anchor.inputs[0], batch_a, true, problem.sizes.m, problem.depth);
  const auto b = factor_of(anchor.inputs[1], batch_b, false, problem.sizes.n, problem.depth);
  if (!a || !b) return false;
  problem.a = *a;
  problem.b = *b;
  return true;
}

// A group may start anywhere, so no line lies along the axis that they divide.
bool take(StagedProblem& problem, const kernel::GroupedMatmul& op, const kernel::AnchorOp& anchor) {
  problem.sizes = problem_of(op, anchor).sizes;
  problem.depth = op.k;
  problem.ends = anchor.inputs[2];
  return take_factors(problem, anchor, {}, op.splits_sum ? Shape() : Shape{op.groups}) &&
         (op.splits_sum ? !problem.a.along_k && !problem.b.along_k : problem.a.along_k);
}

// Whether the program loads the result in its order, as a gated pair, or by the rows or columns that it reduces.
bool take_loads(StagedProblem& problem, const std::vector<Operand>& loads) {
  const Launch& launch = problem.launch;
  Sizes& sizes = problem.sizes;
  const auto lies = [&](std::size_t load, const Strides& strides, std::int64_t start) {
    return loads[load].strides == strides && loads[load].offset == kernel::Offset{start} && loads[load].limit == 0;
  };
  if (loads.size() == 2) {
    problem.halves = 2;
    sizes.n /= 2;
    const Strides strides{problem.b.count, 1};
    const bool is_gate_first = loads[0].offset.constant == 0;
    return !launch.reduces() && 2 * sizes.n == problem.b.count &&
           launch.domain == Shape{sizes.batch * sizes.m, sizes.n} && lies(is_gate_first ? 0 : 1, strides, 0) &&
           lies(is_gate_first ? 1 : 0, strides, sizes.n);
  }
  if (loads.size() != 1 || numel(launch.domain) != sizes.batch * sizes.m * sizes.n) return false;
  if (!launch.reduces()) return lies(0, dense_strides(launch.domain), 0);
  problem.reduces_columns = launch.domain == Shape{sizes.n, sizes.m} && lies(0, {1, sizes.n}, 0);
  return kernel::Schedule(launch).passes == 1 &&
         (problem.reduces_columns || (launch.domain == Shape{sizes.m, sizes.n} && lies(0, {sizes.n, 1}, 0)));
}

bool is_plain(const Instruction& instruction) {
  if (instruction.code == Code::Reduce) return instruction.dtype == float32;
  return instruction.code <= Code::Store && instruction.code != Code::Fault && !instruction.checks_index();
}

bool take(StagedProblem& problem, const kernel::Matmul& op, const kernel::AnchorOp& anchor) {
  constexpr std::size_t longest_program = 400;  // A longer one would not fit the registers.
  Launch& launch = problem.launch;
  if (anchor.outputs.empty() || anchor.outputs[0].dtype != anchor.inputs[0].dtype ||
      launch.program.size() > longest_program || !std::ranges::all_of(launch.program, is_plain))
    return false;
  const Operand& result = anchor.outputs[0];
  if (!result.offset.is_zero() || result.bytes != 2 * numel(op.result()) || !is_dense(op.result(), result.strides))
    return false;
  problem.sizes = {.batch = numel(op.batch), .m = op.m, .n = op.n, .k = op.k};
  problem.depth = op.k;
  if (anchor.inputs.size() == 3) problem.bias = anchor.inputs[2];
  std::vector<Operand> loads;
  for (std::size_t i = 0, count = launch.program.size(); i < count; ++i) {
    const Instruction load = launch.program[i];
    if (!load.touches_buffer() || load.writes() || launch.operands[load.ref].buffer != anchor.outputs[0].buffer)
      continue;
    if (load.code != Code::Load) return false;
    loads.push_back(launch.operands[load.ref]);
    launch.program[i].code = Code::AnchorResult;
    launch.operands[load.ref].buffer = loads.back().offset.is_zero() ? 0 : 1;
    if (anchor.is_read_later) launch.add(Code::Store, loads.back(), {static_cast<int>(i), -1, -1});
  }
  return take_factors(problem, anchor, op.batch, op.batch) && take_loads(problem, loads);
}

bool take(StagedProblem& /*problem*/, const auto& /*op*/, const kernel::AnchorOp& /*anchor*/) { return false; }

}  // namespace

std::optional<StagedProblem> StagedProblem::of(const Launch& launch) {
  if (!launch.anchor || largest_extent(launch) > INT32_MAX) return std::nullopt;
  StagedProblem problem{.launch = launch};
  const bool is_taken =
      std::visit([&](const auto& op) { return take(problem, op, *launch.anchor); }, launch.anchor->op);
  const bool has_vectors = is_taken && problem.sizes.n % lanes == 0 &&
                           launch.domain[problem.reduces_columns ? 0 : launch.domain.size() - 1] % lanes == 0;
  return has_vectors ? std::optional(std::move(problem)) : std::nullopt;
}

}  // namespace frit::codegen
