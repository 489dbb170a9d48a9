#include "plan/epilogues.hpp"

#include <algorithm>

#include "plan/launch_order.hpp"

namespace frit::plan {
namespace {

using kernel::Launch;
using kernel::Operand;

constexpr std::ptrdiff_t farthest = 8;  // Launches between the two. Moving one further would hold memory for long.

// Such a kernel, as an optimizer's, writes over its inputs. Joined, it would need memory for a second copy.
bool updates_state(const Launch& launch, const std::vector<Storage>& storages) {
  bool ends_input = false;
  bool makes_result = false;
  Launch::for_each_buffer(launch, [&](const Operand& operand, bool written) {
    const Storage& storage = storages[operand.buffer];
    if (storage.bytes <= kernel::largest_stand_in) return;
    ends_input = ends_input || (storage.is_input && !storage.held);
    makes_result = makes_result || (written && storage.held);
  });
  return ends_input && makes_result;
}

// The storage of its result, if it is a library's matmul that has no program yet.
int open_result(const Launch& launch) {
  const bool is_open =
      launch.anchor && launch.program.empty() && std::holds_alternative<kernel::Matmul>(launch.anchor->op);
  return is_open ? launch.anchor->outputs[0].buffer : -1;
}

class Joiner {
 public:
  Joiner(std::vector<Launch>& launches, Steps& lowered, const kernel::Capabilities& capabilities)
      : launches_(launches), lowered_(lowered), capabilities_(capabilities), last_use_(lowered.storages.size()) {}

  void run() {
    std::vector<Launch> given = std::exchange(launches_, {});
    for (const Launch& launch : given)
      Launch::for_each_buffer(launch, [&](const Operand& operand, bool) { last_use_[operand.buffer] = &launch; });
    launches_.reserve(given.size());
    for (Launch& launch : given) {
      if (!join(launch)) launches_.push_back(std::move(launch));
    }
  }

 private:
  // With the latest matmul that it reads.
  bool join(const Launch& reader) {
    if (reader.anchor || reader.is_updated_in_part) return false;
    const auto last = launches_.rbegin() + std::min(std::ssize(launches_), farthest + 1);
    const auto matmul = std::find_if(launches_.rbegin(), last, [&](const Launch& earlier) {
      const int result = open_result(earlier);
      return result >= 0 && uses(reader, result, false);
    });
    if (matmul == last || !can_be_timed(reader) || updates_state(reader, lowered_.storages)) return false;
    const int result = open_result(*matmul);
    const std::span between(matmul.base(), launches_.end());
    const bool moves_up = can_pass(reader, between);
    if (uses(reader, result, true) || (!moves_up && !can_pass(*matmul, between))) return false;

    Launch joined = reader;
    const SmallVector<int, 2> assumed = fix_offsets(joined, result);
    joined.name = matmul->name + ", " + reader.name;
    joined.anchor = matmul->anchor;
    joined.anchor->is_read_later =  // NOLINT(bugprone-unchecked-optional-access)
        last_use_[result] != &reader || lowered_.storages[result].held ||
        std::ranges::any_of(between, [&](const Launch& other) { return uses(other, result, false); });
    if (!capabilities_.can_join(joined)) return false;
    lowered_.assumed.insert(lowered_.assumed.end(), assumed.begin(), assumed.end());
    *matmul = std::move(joined);
    if (!moves_up) std::rotate(std::prev(matmul.base()), matmul.base(), launches_.end());
    return true;
  }

  // A gated pair reads the halves of the result, which shows only once their offsets are known.
  SmallVector<int, 2> fix_offsets(Launch& launch, int result) const {
    SmallVector<int, 2> assumed;
    for (Operand& operand : launch.operands) {
      const int param = operand.offset.param;
      if (operand.buffer != result || param < 0 || param >= std::ssize(lowered_.known_params)) continue;
      assumed.push_back(param);
      operand.offset = {.constant = operand.offset.resolve(lowered_.known_params)};
    }
    return assumed;
  }

  std::vector<Launch>& launches_;
  Steps& lowered_;
  const kernel::Capabilities& capabilities_;
  std::vector<const Launch*> last_use_;  // By storage.
};

}  // namespace

void join_epilogues(std::vector<Launch>& launches, Steps& lowered, const kernel::Capabilities& capabilities) {
  if (std::ranges::any_of(launches, [](const Launch& launch) { return open_result(launch) >= 0; }))
    Joiner(launches, lowered, capabilities).run();
}

}  // namespace frit::plan
