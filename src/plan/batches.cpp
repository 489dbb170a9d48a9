#include "plan/batches.hpp"

#include <algorithm>

namespace frit::plan {
namespace {

using kernel::Instruction;
using kernel::Launch;
using kernel::Operand;

// The fault log is a dependency that no operand shows.
bool can_share(const Launch& launch) {
  return !launch.anchor && !launch.checks_index() && !launch.has(kernel::Code::Fault) && !launch.is_updated_in_part;
}

bool same_program(const Launch& a, const Launch& b) {
  return a.reduces() == b.reduces() &&
         std::ranges::equal(a.program, b.program, [](const Instruction& x, const Instruction& y) {
           return x.code == y.code && x.dtype == y.dtype && x.prim == y.prim && x.args == y.args;
         });
}

bool narrows_an_input(const Launch& launch, const std::vector<Storage>& storages) {
  if (launch.anchor || launch.program.size() != 2 || launch.program[0].code != kernel::Code::Load) return false;
  const Operand& source = launch.operands[launch.program[0].ref];
  const Operand& target = launch.operands[launch.program[1].ref];
  return storages[source.buffer].is_input && item_size(target.dtype) < item_size(source.dtype);
}

}  // namespace

void gather_casts(std::vector<Launch>& launches, const std::vector<Storage>& storages) {
  constexpr std::int64_t most_bytes = 32 << 20;
  std::vector<bool> is_used(storages.size());
  auto after_gathered = launches.begin();
  std::int64_t bytes = most_bytes;
  for (auto launch = launches.begin(); launch != launches.end(); ++launch) {
    const Operand* const target =
        narrows_an_input(*launch, storages) ? &launch->operands[launch->program[1].ref] : nullptr;
    const bool is_first = target != nullptr && !is_used[target->buffer];
    const bool can_move = is_first || (target != nullptr && storages[target->buffer].is_joint);
    Launch::for_each_buffer(*launch, [&](const Operand& operand, bool) { is_used[operand.buffer] = true; });
    if (!can_move) continue;
    bytes += is_first ? target->bytes : 0;
    if (bytes > most_bytes) {
      bytes = target->bytes;
      after_gathered = launch;
    }
    std::rotate(after_gathered++, launch, launch + 1);
  }
}

std::vector<kernel::Batch> form_batches(std::vector<Launch> launches, const std::vector<Storage>& storages) {
  constexpr std::ptrdiff_t most_open = 64;
  struct Use {
    int accessed = 0, written = 0;  // In which run that was last done.
  };
  std::vector<kernel::Batch> batches;
  batches.reserve(launches.size());
  std::ptrdiff_t open = 0;  // The last batches, whose launches are all independent.
  std::vector<Use> uses;    // By storage.
  int run = 1;              // Counts the runs of such batches.
  for (Launch& launch : launches) {
    bool independent = can_share(launch) && open < most_open;
    Launch::for_each_buffer(launch, [&](const Operand& operand, bool written) {
      if (operand.buffer >= std::ssize(uses)) uses.resize(2 * operand.buffer + 1);
      const Use& use = uses[operand.buffer];
      const bool fills_another_part = written && use.written == run && storages[operand.buffer].is_joint;
      independent = independent && ((written ? use.accessed : use.written) != run || fills_another_part);
    });
    if (!independent) {
      open = 0;
      ++run;
    }
    auto batch = std::find_if(batches.end() - open, batches.end(),
                              [&](const kernel::Batch& other) { return same_program(other[0], launch); });
    if (batch == batches.end()) {
      batch = batches.emplace(batch);
      open += can_share(launch) ? 1 : 0;
    }
    if (can_share(launch))
      Launch::for_each_buffer(launch, [&](const Operand& operand, bool written) {
        Use& use = uses[operand.buffer];
        use = {run, written ? run : use.written};
      });
    batch->push_back(std::move(launch));
  }
  return batches;
}

}  // namespace frit::plan
