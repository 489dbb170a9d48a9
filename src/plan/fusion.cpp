#include "plan/fusion.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "core/dtype.hpp"
#include "kernel/side_sums.hpp"
#include "plan/side_sums.hpp"

namespace frit::plan {
namespace {

constexpr int max_kernel_size = 1536;
// Moving a step past others makes its temporaries live longer. A kernel may do that to so many of its largest, or to so
// many bytes if that is more.
constexpr std::int64_t most_displaced_storages = 4;
constexpr std::int64_t negligible_bytes = 8 << 20;
constexpr int most_side_sums = 4;  // Each takes a register for each of a thread's columns.

// A kernel that goes over a row again after reducing it gives the whole row to one workgroup or thread.
bool suits_row_kernel(const Domain& domain) {
  return domain.row_length() <= 65536 || (domain.rows() >= 128 && domain.row_length() <= (1 << 20));
}

void coalesce_axes(Step& step) {
  SmallVector<Strides*, 8> layouts;
  for (Value& output : step.outputs) layouts.push_back(&output.strides);
  for (Value& input : step.inputs) {
    if (step.kind != Step::Kind::Heavy) layouts.push_back(&input.strides);
  }
  coalesce(step.shape, layouts);
}

// A weight can be updated in place only after the last anchor op that reads it. So the element-wise work that leads to
// the update must not move up into an earlier one, such as the matmul that makes the weight's gradient.
void keep_updates_after_readers(Steps& lowered) {
  constexpr std::int64_t least_bytes = 256 << 10;
  std::vector<Step>& steps = lowered.steps;
  std::vector<int> last_anchor(lowered.storages.size(), -1);
  std::vector<int> bound(steps.size(), -1);  // For element-wise steps.
  for (int index = 0; index < std::ssize(steps); ++index) {
    const Step& step = steps[index];
    for (const Value& input : step.inputs) {
      if (input.source != Value::Source::Storage || step.outputs.empty()) continue;
      if (step.kind == Step::Kind::Map && input.writer >= 0) bound[index] = std::max(bound[index], bound[input.writer]);
      const Storage& storage = lowered.storages[input.id];
      if (!storage.is_input || storage.held || storage.bytes < least_bytes) continue;
      if (step.kind == Step::Kind::Heavy) last_anchor[input.id] = index;
      if (step.kind == Step::Kind::Map) bound[index] = std::max(bound[index], last_anchor[input.id]);
    }
  }
  for (auto index = std::ssize(steps); index-- > 0;) {
    if (bound[index] < 0) continue;
    steps[index].earliest = std::max(steps[index].earliest, bound[index]);
    for (const Value& input : steps[index].inputs) {
      if (input.writer > bound[index] && steps[input.writer].kind == Step::Kind::Map)
        bound[input.writer] = std::max(bound[input.writer], bound[index]);
    }
  }
}

class Fuser {
 public:
  Fuser(Steps& lowered, const kernel::Capabilities& capabilities, bool within_nodes)
      : steps_(lowered.steps),
        storages_(lowered.storages),
        capabilities_(capabilities),
        within_nodes_(within_nodes),
        groups_(steps_.size()),
        group_of_(steps_.size(), -1),
        users_(steps_.size()),
        last_reader_(storages_.size(), -1),
        is_piece_(storages_.size()),
        sums_(within_nodes ? SumRoles(steps_.size()) : find_side_sums(lowered, capabilities)) {
    std::map<int, std::vector<int>> joint_writers;
    for (int index = 0; index < std::ssize(steps_); ++index) {
      Step& step = steps_[index];
      for (const Value& input : step.inputs) {
        if (input.source != Value::Source::Storage) continue;
        if (input.limit > 0) is_piece_[input.id] = true;
        if (!storages_[input.id].is_joint) continue;
        for (const int writer : joint_writers[input.id]) {
          if (writer != input.writer && std::ranges::count(step.after, writer) == 0) step.after.push_back(writer);
        }
      }
      for (const Value& output : step.outputs) {
        if (storages_[output.id].is_joint) joint_writers[output.id].push_back(index);
      }
    }
  }

  std::vector<Group> run() {
    for (int index = 0; index < std::ssize(steps_); ++index) {
      phase_of_.push_back(steps_[index].opens_phase || index == 0 ? index : phase_of_.back());
      if (steps_[index].outputs.empty()) continue;
      open_group(index);
      for (const int partner : partners(index)) try_merge(group_of_[partner], group_of_[index]);
      if (steps_[index].kind == Step::Kind::Heavy) last_heavy_ = index;
    }
    for (int index = 0; index < std::ssize(steps_); ++index) {
      if (steps_[index].kind == Step::Kind::SideSum) reduce_if_alone(index);
    }
    std::erase_if(groups_, [](const Candidate& group) { return group.steps.empty(); });
    std::ranges::sort(groups_, {}, &Candidate::position);
    std::vector<Group> result;
    for (Candidate& group : groups_) {
      std::ranges::sort(group.steps);
      result.push_back(std::move(group));
    }
    return result;
  }

 private:
  struct Candidate : Group {
    int position = 0;  // Groups run in the order of this.
    int earliest = 0;
    int size = 0;
    int most_bindings = 0;           // If nothing were shared or kept in registers.
    std::int64_t touched_bytes = 0;  // Likewise.
    std::int64_t largest_bytes = 0;
    std::int64_t summed_columns = 0;  // If it has side sums over its leading axes, the length of their results.
    int side_sums = 0;
    bool has_anchor = false;
    bool solitary = false;
  };

  template <class Visit>
  void for_each_producer(int index, Visit visit) const {
    for (const Value& input : steps_[index].inputs) {
      if (input.writer >= 0) visit(input.writer);
    }
    for (const int earlier : steps_[index].after) {
      if (group_of_[earlier] >= 0) visit(earlier);
    }
  }

  [[nodiscard]] int bindings(const Value& value) const {
    return value.source == Value::Source::Storage ? capabilities_.bindings_for(storages_[value.id].bytes) : 0;
  }

  void open_group(int index) {
    Step& step = steps_[index];
    if (!step.is_library_kernel) coalesce_axes(step);
    Candidate& group = groups_[index];
    group.steps = {index};
    group.domain.shape = step.shape;
    group.position = index;
    group.earliest = step.earliest;
    group.size = step.size;
    group.has_anchor = step.kind == Step::Kind::Heavy;
    const bool is_parallel = step.kind == Step::Kind::StoreAt || step.is_library_kernel;
    group.solitary = step.kind == Step::Kind::CombineAt || is_parallel;
    if (!is_parallel) group.domain.reduced = reduced_axes(step);
    if (sums_[index].is_side_sum) make_side_sum(index);
    for (const std::vector<Value>* values : {&step.inputs, &step.outputs}) {
      for (const Value& value : *values) {
        if (value.source != Value::Source::Storage) continue;
        group.most_bindings += bindings(value);
        group.touched_bytes += storages_[value.id].bytes;
        group.largest_bytes = std::max(group.largest_bytes, storages_[value.id].bytes);
      }
    }
    group_of_[index] = index;
    for_each_producer(index, [&](int producer) { users_[producer].push_back(index); });
  }

  void make_side_sum(int index) {
    Candidate& group = groups_[index];
    steps_[index].kind = Step::Kind::SideSum;
    group.summed_columns = summed_columns(steps_[index]);
    group.side_sums = 1;
    group.domain.reduced = 0;
  }

  // Side sums that have found nothing to run beside are their kernel's own reductions, which their readers can join.
  void reduce_if_alone(int index) {
    Candidate& group = groups_[group_of_[index]];
    if (group.domain.reduced != 0) return;
    const Step& first = steps_[index];
    group.domain.reduced = kernel::summed_axes({.strides = group.domain.spread(first.shape, first.outputs[0].strides)});
    group.summed_columns = group.side_sums = 0;
    std::vector<int> readers;
    for (const int step : group.steps) {
      if (steps_[step].kind != Step::Kind::SideSum) continue;
      steps_[step].kind = Step::Kind::Reduce;
      readers.insert(readers.end(), users_[step].begin(), users_[step].end());
    }
    for (const int reader : readers) try_merge(group_of_[index], group_of_[reader]);
  }

  [[nodiscard]] bool side_sums_fit(const Candidate& early, const Candidate& late, const Domain& domain) const {
    if (early.side_sums + late.side_sums > most_side_sums) return false;
    const std::int64_t columns = std::max(early.summed_columns, late.summed_columns);
    if (columns == 0) return true;
    if (early.summed_columns > 0 && late.summed_columns > 0 && early.summed_columns != late.summed_columns)
      return false;
    if (early.has_anchor || late.has_anchor) return false;
    if (domain.reduced == 0) return true;
    return are_last_axes(domain.reduced, domain.shape.size()) && domain.row_length() == columns &&
           columns <= capabilities_.longest_side_sum_row;
  }

  // An epilogue would have to store what such a step makes, beside the value that it is made from. The kernel that
  // reduces it only reads that value.
  [[nodiscard]] bool forks_towards_a_reduction(int index, int partner) const {
    if (!sums_[index].feeds_rows || !groups_[group_of_[partner]].has_anchor) return false;
    return std::ranges::any_of(steps_[index].inputs, [&](const Value& input) {
      if (input.writer < 0 || group_of_[input.writer] != group_of_[partner]) return false;
      return std::ranges::any_of(storages_[input.id].readers, [&](int reader) { return reader != index; });
    });
  }

  // Such a step waits for its reader. Another kernel might reduce other axes, and would then have to store it.
  [[nodiscard]] bool expands_for_a_reduction(const Step& step) const {
    const Storage& result = storages_[step.outputs[0].id];
    if (result.held || result.readers.size() != 1 || steps_[result.readers[0]].kind != Step::Kind::Reduce) return false;
    return std::ranges::all_of(step.inputs, [&](const Value& input) {
      return input.source != Value::Source::Storage || 8 * storages_[input.id].bytes <= result.bytes;
    });
  }

  // Such a step does better late, since its input is the smaller thing to keep. Under autocast, each gradient has one.
  [[nodiscard]] bool only_widens(int index) const {
    const Step& step = steps_[index];
    return step.kind == Step::Kind::Map && step.inputs.size() == 1 && !step.partial &&
           groups_[group_of_[index]].steps.size() == 1 && storages_[step.outputs[0].id].readers.empty() &&
           item_size(step.inputs[0].dtype) < item_size(step.outputs[0].dtype);
  }

  int& last_reader_of(const Value& input) {
    if (!storages_[input.id].is_joint) return last_reader_[input.id];
    return last_part_reader_.try_emplace({input.id, input.offset.constant}, -1).first->second;
  }

  // The steps worth sharing a kernel with: those that feed this one, latest first, then recent readers of its inputs.
  // A piece is no reason: it is stored anyway, and what is made from it is mostly wanted beside its shifted copies.
  std::vector<int> partners(int index) {
    const Step& step = steps_[index];
    std::vector<int> found;
    if (step.kind == Step::Kind::Heavy || expands_for_a_reduction(step)) return found;
    for_each_producer(index, [&](int producer) {
      if (!is_piece_[steps_[producer].outputs[0].id]) found.push_back(producer);
    });
    std::ranges::sort(found, std::ranges::greater(),
                      [&](int producer) { return groups_[group_of_[producer]].position; });
    for (const Value& input : step.inputs) {
      if (input.source != Value::Source::Storage || is_piece_[input.id] || std::ranges::count(input.strides, 0) > 0)
        continue;
      const int reader = std::exchange(last_reader_of(input), index);
      if (reader >= 0 && (groups_[group_of_[reader]].position > last_heavy_ || only_widens(reader)))
        found.push_back(reader);
    }
    std::erase_if(found, [&](int partner) { return forks_towards_a_reduction(index, partner); });
    return found;
  }

  void try_merge(int first, int second) {
    if (first == second) return;
    if (groups_[first].position > groups_[second].position) std::swap(first, second);
    const Candidate& early = groups_[first];
    const Candidate& late = groups_[second];
    if (early.position < phase_of_[late.position] || early.solitary || late.solitary ||
        early.size + late.size > max_kernel_size)
      return;
    if (within_nodes_ && steps_[early.steps[0]].origin != steps_[late.steps[0]].origin) return;
    const std::optional<Domain> domain = join(early.domain, late.domain);
    if (!domain || (early.has_anchor && late.has_anchor)) return;
    if ((early.has_anchor || late.has_anchor) && domain->reduced != 0) return;
    if (!side_sums_fit(early, late, *domain)) return;
    const std::optional<int> position = common_position(first, second);
    if (!position || !edges_fuse(first, second, *domain) || !bindings_fit(first, second, *domain)) return;
    if (!memory_fits(first, second, *position == early.position)) return;

    if (early.steps.size() < late.steps.size()) std::swap(first, second);
    Candidate& merged = groups_[first];
    const Candidate absorbed = std::exchange(groups_[second], {});
    for (const int step : absorbed.steps) group_of_[step] = first;
    merged.steps.insert(merged.steps.end(), absorbed.steps.begin(), absorbed.steps.end());
    merged.domain = *domain;
    merged.position = *position;
    merged.earliest = std::max(merged.earliest, absorbed.earliest);
    merged.size += absorbed.size;
    merged.most_bindings += absorbed.most_bindings;
    merged.touched_bytes += absorbed.touched_bytes;
    merged.largest_bytes = std::max(merged.largest_bytes, absorbed.largest_bytes);
    merged.summed_columns = std::max(merged.summed_columns, absorbed.summed_columns);
    merged.side_sums += absorbed.side_sums;
    merged.has_anchor = merged.has_anchor || absorbed.has_anchor;
  }

  // Where both can run: the late group moves up if its inputs allow, or else the early one moves down.
  [[nodiscard]] std::optional<int> common_position(int first, int second) const {
    const Candidate& early = groups_[first];
    const Candidate& late = groups_[second];
    bool can_hoist = early.position >= late.earliest;
    for (const int step : late.steps) {
      for_each_producer(step, [&](int producer) {
        can_hoist =
            can_hoist && (group_of_[producer] == second || groups_[group_of_[producer]].position <= early.position);
      });
    }
    if (can_hoist) return early.position;
    // These read more than they write, so delaying them would keep large inputs alive.
    if (early.has_anchor || ((early.domain.reduced != 0 || early.side_sums > 0) && early.position < last_heavy_))
      return std::nullopt;
    for (const int step : early.steps) {
      for (const int user : users_[step]) {
        if (group_of_[user] != first && groups_[group_of_[user]].position < late.position) return std::nullopt;
      }
    }
    return late.position;
  }

  // Whether everything that `second` takes from `first` is produced at the very point where it is needed.
  [[nodiscard]] bool edges_fuse(int first, int second, const Domain& domain) const {
    for (const int index : groups_[second].steps) {
      const Step& step = steps_[index];
      if (std::ranges::any_of(step.after, [&](int earlier) { return group_of_[earlier] == first; })) return false;
      for (std::size_t i = 0; i < step.inputs.size(); ++i) {
        const Value& input = step.inputs[i];
        if (input.writer < 0 || group_of_[input.writer] != first) continue;
        const Step& producer = steps_[input.writer];
        if (producer.kind == Step::Kind::SideSum || producer.partial || producer.closes_kernel ||
            !step.reads_pointwise(i) || !input.offset.is_zero())
          return false;
        const Strides written = domain.spread(producer.shape, producer.outputs[0].strides);
        if (written != domain.spread(step.shape, input.strides)) return false;
        const bool per_row = std::ranges::count(written, 0) > 0;
        if (per_row && numel(step.shape) == domain.points() && !suits_row_kernel(domain)) return false;
      }
    }
    return true;
  }

  // Without this limit, the independent iterations of a loop would share a kernel, and all their temporaries would be
  // alive at once. A step that moves up makes its results early, and one that moves down keeps its inputs.
  [[nodiscard]] bool memory_fits(int first, int second, bool moves_up) const {
    const Candidate& early = groups_[first];
    const Candidate& late = groups_[second];
    const std::int64_t budget =
        std::max(negligible_bytes, most_displaced_storages * std::max(early.largest_bytes, late.largest_bytes));
    if (early.touched_bytes + late.touched_bytes <= budget) return true;
    const auto inside = [&](int step) { return step >= 0 && (group_of_[step] == first || group_of_[step] == second); };
    const auto stands_between = [&](const Candidate& group) {
      return !group.steps.empty() && group.position > early.position && group.position < late.position;
    };
    if (std::none_of(groups_.begin() + early.position, groups_.begin() + late.position, stands_between)) return true;
    std::vector<int> counted;
    std::int64_t bytes = 0;
    for (const Candidate* group : {&early, &late}) {
      for (const int index : group->steps) {
        for (const Value& value : moves_up ? steps_[index].outputs : steps_[index].inputs) {
          if (value.source != Value::Source::Storage) continue;
          const Storage& storage = storages_[value.id];
          const bool ends_here = std::ranges::all_of(storage.readers, inside);
          const bool is_displaced = moves_up ? !ends_here : group == &early && ends_here && !inside(value.writer);
          if (!is_displaced || storage.held || storage.is_input || std::ranges::count(counted, value.id) > 0) continue;
          counted.push_back(value.id);
          bytes += storage.bytes;
        }
      }
    }
    return bytes <= budget;
  }

  [[nodiscard]] bool bindings_fit(int first, int second, const Domain& domain) const {
    constexpr int most_extra = 4;  // The fault log, and the workspace once for each wide dtype.
    if (groups_[first].most_bindings + groups_[second].most_bindings <= capabilities_.max_bindings - most_extra)
      return true;
    const auto inside = [&](int step) { return step >= 0 && (group_of_[step] == first || group_of_[step] == second); };
    std::vector<kernel::Operand> loads;
    int count = 0;
    bool needs_flag = false;
    unsigned workspace_dtypes = 0;
    for (const int group : {first, second}) {
      for (const int index : groups_[group].steps) {
        const Step& step = steps_[index];
        needs_flag = needs_flag || step.kind == Step::Kind::Fault || step.checks_index();
        if (step.kind == Step::Kind::Reduce || step.kind == Step::Kind::SideSum || step.anchor)
          workspace_dtypes |= 1U << static_cast<unsigned>(step.compute);
        for (std::size_t i = 0; i < step.inputs.size(); ++i) {
          const Value& input = step.inputs[i];
          if (input.source != Value::Source::Storage || inside(input.writer)) continue;
          if (step.reads_pointwise(i)) {
            kernel::Operand load{
                .buffer = input.id, .strides = domain.spread(step.shape, input.strides), .offset = input.offset};
            if (std::ranges::find(loads, load) != loads.end()) continue;
            loads.push_back(std::move(load));
          }
          count += bindings(input);
        }
        for (const Value& output : step.outputs) {
          const Storage& storage = storages_[output.id];
          if (step.partial || storage.held || storage.kept || !std::ranges::all_of(storage.readers, inside))
            count += bindings(output);
        }
      }
    }
    return count + int{needs_flag} + std::popcount(workspace_dtypes) <= capabilities_.max_bindings;
  }

  std::vector<Step>& steps_;
  const std::vector<Storage>& storages_;
  const kernel::Capabilities& capabilities_;
  bool within_nodes_;
  std::vector<Candidate> groups_;
  std::vector<int> group_of_;
  std::vector<SmallVector<int, 4>> users_;
  std::vector<int> last_reader_;
  std::map<std::pair<int, std::int64_t>, int> last_part_reader_;  // By joint storage and offset.
  std::vector<bool> is_piece_;  // By storage: a step reads it as a piece of a larger whole.
  SumRoles sums_;
  int last_heavy_ = -1;
  std::vector<int> phase_of_;  // By step: the first step of its phase.
};

}  // namespace

std::vector<Group> fuse(Steps& lowered, const kernel::Capabilities& capabilities, bool within_nodes) {
  keep_updates_after_readers(lowered);
  return Fuser(lowered, capabilities, within_nodes).run();
}

}  // namespace frit::plan
