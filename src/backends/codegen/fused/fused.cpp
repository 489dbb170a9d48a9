#include "backends/codegen/fused/fused.hpp"

#include <algorithm>
#include <functional>

#include "backends/codegen/fused/elementwise.hpp"
#include "backends/codegen/fused/emitter.hpp"
#include "backends/codegen/fused/rows.hpp"
#include "core/dtype.hpp"
#include "kernel/side_sums.hpp"

namespace frit::codegen {

using kernel::Code;
using kernel::Instruction;
using kernel::Launch;
using kernel::Level;
using kernel::Operand;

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

namespace {

Kernel unsplit(const Launch& launch, const Target& target) {
  RowLayout layout = choose_layout(launch, target);
  layout.parts = 1;
  return row_kernel(launch, layout, target);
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
  result.list.push_back(row_kernel(first, layout, target));
  if (partials.empty()) return result;
  const auto partial = [&](int i) { return partials.contains(i) ? std::optional(partials[i]) : std::nullopt; };
  result.list.push_back(unsplit(second_stage(launch, layout.parts, partial), target));
  return result;
}

// Floats have to be combined in order for a result to repeat. WGSL has no 64-bit atomics, and only a sum splits into
// words.
bool needs_order(const Launch& launch, const Target& target) {
  const Instruction& write = launch.program.back();
  if (write.code != Code::CombineAt) return false;
  if (is_floating(write.dtype)) return launch.deterministic;
  return !target.has_64_bit_atomics && item_size(write.dtype) == 8 && write.prim != kernel::Prim::Add;
}

// Updates of one element happen in order: a row is one thread's, and long ones take several dispatches in turn.
Kernels ordered_scatter(const Launch& launch, const Target& target) {
  constexpr std::int64_t most_steps = 8192;
  Kernels result;
  for (std::int64_t begin = 0; begin < launch.domain.back(); begin += most_steps) {
    Launch piece = launch;
    piece.domain.back() = std::min(most_steps, launch.domain.back() - begin);
    for (Operand& operand : piece.operands) operand.offset.constant += begin * operand.strides.back();
    result.list.push_back(row_kernel(piece, {.exclusive = !is_floating(launch.program.back().dtype)}, target));
  }
  return result;
}

Kernels with_side_sums(const Launch& launch, const Target& target) {
  Kernels result{.workspace_bytes = target.workspace_start};
  if (const std::optional<RowLayout> layout = layout_for_side_sums(launch, target)) {
    Launch first = launch;
    std::map<int, Operand> partials;
    for (int i = 0; i < std::ssize(launch.program); ++i) {
      if (launch.program[i].code != Code::SideSum) continue;
      first.operands[launch.program[i].ref] = partials[i] =
          partial_side_sums(launch, i, layout->workgroups, target, result.workspace_bytes);
    }
    result.list = {row_kernel(first, *layout, target), finish_side_sums(launch, partials, layout->workgroups, target)};
    return result;
  }
  const kernel::PlainLaunches plain = split_side_sums(launch, target.workspace_slot, target.workspace_start);
  Target later = target;
  later.workspace_start = result.workspace_bytes = plain.scratch_end;
  for (const Launch& each : plain.list) {
    Kernels kernels = generate_fused(each, later);
    result.workspace_bytes = std::max(result.workspace_bytes, kernels.workspace_bytes);
    std::ranges::move(kernels.list, std::back_inserter(result.list));
  }
  return result;
}

}  // namespace

Operand partial_side_sums(const Launch& launch, int side_sum, std::int64_t parts, const Target& target,
                          std::int64_t& workspace_end) {
  const Shape shape = reduced_shape(launch.domain, summed_axes(launch.operands[launch.program[side_sum].ref]));
  return kernel::scratch_floats(target.workspace_slot, workspace_end, parts * numel(shape),
                                broadcast_strides(shape, dense_strides(shape), launch.domain));
}

// So little work is bound by latency. Many threads share it, and each makes all its loads at once.
Kernel finish_side_sums(const Launch& launch, const std::map<int, Operand>& partials, std::int64_t parts,
                        const Target& target) {
  constexpr std::int64_t loads = 8;
  const AxisMask summed = summed_axes(partials.begin()->second);
  const auto kept_and = [&](const Shape& all, std::int64_t last) {
    Shape kept;
    for (std::size_t axis = 0; axis < all.size(); ++axis) {
      if (!has_axis(summed, axis)) kept.push_back(all[axis]);
    }
    kept.push_back(last);
    return kept;
  };
  Launch sums{.domain = kept_and(launch.domain, parts)};
  sums.kept = sums.domain.size() - 1;
  for (auto [side_sum, source] : partials) {
    Operand result = launch.operands[launch.program[side_sum].ref];
    source.strides = kept_and(source.strides, sums.rows());
    result.strides = kept_and(result.strides, 0);
    const int total = sums.add({.code = Code::Reduce, .args = {sums.add(Code::Load, std::move(source)), -1, -1}});
    sums.add(Code::Store, std::move(result), {total, -1, -1});
  }
  RowLayout layout{.lanes = parts <= 4 * loads ? 4 : 32, .interleaved = true, .steps_at_once = loads};
  if (parts <= layout.lanes * loads) layout.resident = loads;
  return row_kernel(sums, layout, target);
}

Kernels generate_fused(const Launch& launch, const Target& target) {
  if (launch.has(Code::SideSum)) return with_side_sums(launch, target);
  if (!launch.reduces()) return {.list = {elementwise_kernel(launch, target)}};
  if (needs_order(launch, target)) return ordered_scatter(launch, target);
  const RowLayout layout = choose_layout(launch, target);
  if (layout.parts > 1) return split_rows(launch, layout, target);
  return {.list = {row_kernel(launch, layout, target)}};
}

std::string results_type(DType dtype, int width) {
  if (width == 1) return std::string(type_name(dtype));
  return width == 4 ? text("vec4<", type_name(dtype), ">") : text("array<", type_name(dtype), ", ", width, ">");
}

void add_epilogue(Module& module, const Launch& launch, int width, std::span<const DType> results) {
  Emitter emit(module, launch, {width, launch.domain.size() - 1});
  Emitter::Site site;
  std::string parameters = "at: Index";
  for (std::size_t i = 0; i < results.size(); ++i) {
    parameters += text(", result", i, ": ", results_type(results[i], width));
    std::vector<std::string>& lanes = site.anchor_results.emplace_back();
    for (int lane = 0; lane < width; ++lane)
      lanes.push_back(width == 1 ? text("result", i) : text("result", i, "[", lane, "]"));
  }
  emit.locate(site, "at", axis_range(0, launch.domain.size()));
  emit.run_at(site);
  module.add(text("fn finish(", parameters, ") {\n", emit.take_body(), "}\n"));
}

Kernel finish_split_k(const Launch& launch, DType dtype, std::int64_t parts, const Target& target) {
  Operand copies{.buffer = target.workspace_slot,
                 .dtype = dtype,
                 .strides = dense_strides(launch.domain),
                 .bytes = static_cast<std::int64_t>(item_size(dtype)) * parts * numel(launch.domain)};
  copies.strides.push_back(numel(launch.domain));
  const auto partial = [&](int i) {
    return launch.program[i].code == Code::AnchorResult ? std::optional(copies) : std::nullopt;
  };
  return unsplit(second_stage(launch, parts, partial), target);
}

}  // namespace frit::codegen
