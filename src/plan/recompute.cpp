#include "plan/recompute.hpp"

#include <algorithm>
#include <ranges>

#include "core/dtype.hpp"

namespace frit::plan {
namespace {

constexpr std::int64_t least_bytes = 256 << 10;
constexpr int least_heavy_steps = 3;  // Between the uses. With fewer, fusion may yet bring them together.
constexpr int most_instructions = 40;
constexpr std::int64_t negligible_share = 16;  // An input that is so much smaller costs nothing to keep or read.
constexpr int never = INT32_MAX;

// Whether it compares two tensors, as the gradient of a maximum compares each element with the result.
bool compares_tensors(const Step& step) {
  using Term = kernel::Formula::Term;
  SmallVector<bool, 32> varies;
  for (const Term& term : step.formula->terms()) {
    int varying = term.kind == Term::Kind::Input && step.inputs[term.args[0]].source == Value::Source::Storage ? 1 : 0;
    for (int i = 0; term.kind == Term::Kind::Apply && i < info(term.prim).arity; ++i)
      varying += varies[term.args[i]] ? 1 : 0;
    if (varying == 2 && info(term.prim).yields_bool && is_floating(step.compute)) return true;
    varies.push_back(varying > 0);
  }
  return false;
}

// GPU compilers contract multiplies and adds as each kernel invites, so a recomputed value may differ in its last bit.
std::vector<bool> needs_exact_bits(const Steps& lowered) {
  std::vector<bool> needs(lowered.storages.size());
  for (const Step& step : lowered.steps | std::views::reverse) {
    if (step.formula == nullptr) continue;
    const bool passes_on = step.kind == Step::Kind::Map && needs[step.outputs[0].id];
    if (!passes_on && !compares_tensors(step)) continue;
    for (const Value& input : step.inputs) {
      if (input.source == Value::Source::Storage) needs[input.id] = true;
    }
  }
  return needs;
}

class Chooser {
 public:
  explicit Chooser(const Steps& lowered)
      : steps_(lowered.steps),
        storages_(lowered.storages),
        is_exact_(needs_exact_bits(lowered)),
        uses_(storages_.size()),
        from_(storages_.size(), never) {
    int heavy = 0;
    for (int index = 0; index < std::ssize(steps_); ++index) {
      const Step& step = steps_[index];
      heavy_before_.push_back(heavy);
      heavy += step.kind == Step::Kind::Heavy ? 1 : 0;
      for (std::size_t i = 0; i < step.inputs.size(); ++i) {
        if (step.inputs[i].source == Value::Source::Storage)
          uses_[step.inputs[i].id].push_back({index, step.reads_pointwise(i)});
      }
    }
  }

  // For each storage, the step from which on its readers get a recomputed copy. Later values go first, since each adds
  // readers to earlier ones.
  std::vector<int> run() {
    for (auto id = static_cast<int>(storages_.size()); id-- > 0;) {
      if (storages_[id].bytes >= least_bytes && from_[id] == never && !is_exact_[id] && can_repeat(id)) consider(id);
    }
    return std::move(from_);
  }

 private:
  struct Use {
    int step;
    bool is_pointwise;
  };

  // What recomputing one value involves.
  struct Recipe {
    int at;
    std::int64_t own_bytes;
    std::vector<int> repeated = {}, read = {};  // Storages.
    std::int64_t read_bytes = 0;
    int instructions = 0;
  };

  [[nodiscard]] bool can_repeat(int id) const {
    const Storage& storage = storages_[id];
    if (storage.writer < 0 || storage.held || storage.kept) return false;
    const Step& step = steps_[storage.writer];
    return step.kind == Step::Kind::Map && !step.outputs.empty() && !step.partial && !step.checks_index() &&
           !step.closes_kernel && step.after.empty();
  }

  void consider(int id) {
    const SmallVector<Use, 4>& uses = uses_[id];
    const Use* late = nullptr;
    int before = storages_[id].writer;
    for (int longest = least_heavy_steps - 1; const Use& use : uses) {
      const int wait = heavy_before_[use.step] - heavy_before_[std::exchange(before, use.step)];
      if (wait <= longest) continue;
      longest = wait;
      late = &use;
    }
    if (late == nullptr || !std::all_of(late, uses.end(), [](const Use& use) { return use.is_pointwise; })) return;
    Recipe recipe{.at = late->step, .own_bytes = storages_[id].bytes};
    if (!add_step_of(id, recipe)) return;
    for (const int each : recipe.repeated) from_[each] = std::min(from_[each], recipe.at);
    for (const int each : recipe.read)
      uses_[each].insert(std::ranges::upper_bound(uses_[each], recipe.at, {}, &Use::step), {recipe.at, true});
  }

  bool add_step_of(int id, Recipe& recipe) const {
    const Step& step = steps_[storages_[id].writer];
    recipe.repeated.push_back(id);
    recipe.instructions += step.size;
    return recipe.instructions <= most_instructions && std::ranges::all_of(step.inputs, [&](const Value& input) {
             return input.source != Value::Source::Storage || add_input(input, recipe);
           });
  }

  bool add_input(const Value& input, Recipe& recipe) const {
    const int id = input.id;
    if (std::ranges::count(recipe.read, id) + std::ranges::count(recipe.repeated, id) > 0) return true;
    const Storage& storage = storages_[id];
    if (input.writer != storage.writer) return false;
    const bool is_negligible = storage.bytes * negligible_share <= recipe.own_bytes;
    const bool is_kept_anyway = storage.held || heavy_before_[uses_[id].back().step] >= heavy_before_[recipe.at];
    if (!is_negligible && !is_kept_anyway && can_repeat(id)) return add_step_of(id, recipe);
    recipe.read.push_back(id);
    if (is_negligible) return true;
    recipe.read_bytes +=
        storage.is_joint ? numel(input.shape) * static_cast<std::int64_t>(item_size(input.dtype)) : storage.bytes;
    // A 16-bit input is still the smaller thing to keep.
    return recipe.read_bytes <= recipe.own_bytes && (is_kept_anyway || 2 * storage.bytes <= recipe.own_bytes);
  }

  const std::vector<Step>& steps_;
  const std::vector<Storage>& storages_;
  std::vector<bool> is_exact_;
  std::vector<SmallVector<Use, 4>> uses_;  // In the order of the steps.
  std::vector<int> heavy_before_;
  std::vector<int> from_;
};

class Rewriter {
 public:
  Rewriter(Steps& lowered, std::vector<int> from)
      : out_(lowered), old_(std::exchange(lowered.steps, {})), from_(std::move(from)), copies_(from_.size(), -1) {}

  void run() {
    out_.steps.reserve(old_.size() + old_.size() / 4);
    for (std::size_t id = 0; id < from_.size(); ++id) writers_.push_back(out_.storages[id].writer);
    for (current_ = 0; current_ < std::ssize(old_); ++current_) {
      Step step = std::move(old_[current_]);
      for (Value& input : step.inputs) redirect(input);
      for (int& earlier : step.after) earlier = moved_to_[earlier];
      moved_to_.push_back(static_cast<int>(out_.steps.size()));
      if (!step.outputs.empty() && from_[step.outputs[0].id] != never) old_[current_] = repeat_of(step);
      out_.steps.push_back(std::move(step));
    }
    for (std::size_t id = 0; id < from_.size(); ++id) {
      if (writers_[id] >= 0) out_.storages[id].writer = moved_to_[writers_[id]];
    }
    link_readers(out_);
  }

 private:
  static Step repeat_of(const Step& step) {
    return {.shape = step.shape,
            .formula = step.formula,
            .compute = step.compute,
            .inputs = step.inputs,
            .outputs = step.outputs,
            .origin = step.origin,
            .size = step.size};
  }

  void redirect(Value& input) {
    if (input.writer >= 0) input.writer = moved_to_[input.writer];
    use_copy(input);
  }

  void use_copy(Value& input) {
    if (input.source != Value::Source::Storage || input.id >= std::ssize(from_) || current_ < from_[input.id]) return;
    if (copies_[input.id] < 0) repeat(input.id);
    input.id = copies_[input.id];
    input.writer = out_.storages[input.id].writer;
  }

  void repeat(int id) {
    Step step = std::move(old_[writers_[id]]);
    for (Value& input : step.inputs) use_copy(input);
    const auto index = static_cast<int>(out_.steps.size());
    step.earliest = (moved_to_[writers_[id]] + index) / 2;
    step.outputs[0].id = copies_[id] = static_cast<int>(out_.storages.size());
    out_.storages.push_back({.bytes = out_.storages[id].bytes, .writer = index});
    out_.steps.push_back(std::move(step));
  }

  Steps& out_;
  std::vector<Step> old_;  // Those that have been moved leave their repeat here, if they have one.
  std::vector<int> from_;
  std::vector<int> copies_;    // By storage, as is this:
  std::vector<int> writers_;   // Among the old steps.
  std::vector<int> moved_to_;  // By old step.
  int current_ = 0;
};

}  // namespace

void recompute(Steps& lowered) {
  if (std::ranges::count(lowered.steps, Step::Kind::Heavy, &Step::kind) < least_heavy_steps) return;
  std::vector<int> from = Chooser(lowered).run();
  if (std::ranges::any_of(from, [](int step) { return step != never; })) Rewriter(lowered, std::move(from)).run();
}

}  // namespace frit::plan
