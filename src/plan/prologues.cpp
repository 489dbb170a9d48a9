#include "plan/prologues.hpp"

#include "plan/launch_order.hpp"

namespace frit::plan {
namespace {

using kernel::Code;
using kernel::Launch;
using kernel::Operand;

constexpr std::ptrdiff_t farthest = 8;  // Launches between the two.

// Its store, if that fills all of `row` in order, and the launch has no other effect.
Operand* only_store(Launch& launch, const Operand& row) {
  if (launch.anchor || launch.is_updated_in_part || launch.checks_index() || launch.has(Code::Fault) ||
      launch.program.back().code != Code::Store || (launch.reduces() && launch.rows() > 1) ||
      std::ranges::count_if(launch.program, &kernel::Instruction::writes) != 1)
    return nullptr;
  Operand& target = launch.operands[launch.program.back().ref];
  const bool fills_row = target.buffer == row.buffer && target.dtype == row.dtype && target.offset.is_zero() &&
                         row.offset.is_zero() && is_dense(launch.domain, target.strides) &&
                         numel(launch.domain) * static_cast<std::int64_t>(item_size(row.dtype)) == row.bytes;
  return fills_row ? &target : nullptr;
}

bool try_to_join(Launch& maker, std::span<const Launch> between, Launch& matmul,
                 const kernel::Capabilities& capabilities) {
  Launch first = maker;
  Operand* const store = only_store(first, matmul.anchor->inputs[0]);  // NOLINT(bugprone-unchecked-optional-access)
  if (store == nullptr || !can_pass(maker, between)) return false;
  Launch joined = matmul;
  store->buffer = joined.anchor->inputs[0].buffer = -1;  // NOLINT(bugprone-unchecked-optional-access)
  bool is_overwritten = false;
  Launch::for_each_buffer(first, [&](const Operand& operand, bool written) {
    is_overwritten = is_overwritten || (!written && uses(matmul, operand.buffer, true));
  });
  joined.name = first.name + ", " + joined.name;
  joined.prologue.push_back(std::move(first));
  if (is_overwritten || !capabilities.takes_prologue(joined)) return false;
  matmul = std::move(joined);
  return true;
}

}  // namespace

void join_prologues(std::vector<Launch>& launches, const std::vector<Storage>& storages,
                    const kernel::Capabilities& capabilities) {
  const auto is_taker = [&](const Launch& launch) { return launch.anchor && capabilities.takes_prologue(launch); };
  if (std::ranges::none_of(launches, is_taker)) return;
  std::vector<int> accesses(storages.size());
  for (const Launch& launch : launches)
    Launch::for_each_buffer(launch, [&](const Operand& operand, bool) { ++accesses[operand.buffer]; });
  for (Launch& launch : std::exchange(launches, {})) {
    const int row = is_taker(launch) ? launch.anchor->inputs[0].buffer : -1;  // NOLINT(*-unchecked-optional-access)
    if (row >= 0 && accesses[row] == 2 && !storages[row].held && !storages[row].is_input) {
      const auto last = launches.rbegin() + std::min(std::ssize(launches), farthest + 1);
      const auto maker =
          std::find_if(launches.rbegin(), last, [&](const Launch& earlier) { return uses(earlier, row, true); });
      if (maker != last && try_to_join(*maker, {maker.base(), launches.end()}, launch, capabilities))
        launches.erase(std::prev(maker.base()));
    }
    launches.push_back(std::move(launch));
  }
}

}  // namespace frit::plan
