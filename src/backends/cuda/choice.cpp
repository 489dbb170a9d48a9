#include "backends/cuda/choice.hpp"

#include "core/settings.hpp"

namespace frit::cuda {
namespace {

class ChoiceCommand final : public Command {
 public:
  ChoiceCommand(Gpu& gpu, Commands first, std::function<Alternative()> make_other, bool is_costly)
      : gpu_(gpu), commands_(std::move(first)), make_other_(std::move(make_other)), is_costly_(is_costly) {}

  bool bind(const Bindings& bindings) override { return bind_all(commands_, bindings, scratch_); }

  void tune() override {
    for (const auto& command : commands_) command->tune();
  }

  void choose(const Bindings& bindings, bool has_run_often) override {
    constexpr double shortest = 20e-6;  // Below this, a second launch costs more than a better kernel could save.
    constexpr double worthwhile = 0.97;
    if (!make_other_ || (is_costly_ && !has_run_often)) return;
    const std::function<Alternative()> make_other = std::exchange(make_other_, {});
    if (is_costly_ && seconds_for(commands_) < shortest) return;
    try {
      Alternative other = make_other();
      const std::int64_t stand_in_start = round_up(other.scratch_bytes, 256);
      const std::int64_t bytes = stand_in_start + (other.updated_slots.empty() ? 0 : kernel::largest_stand_in);
      auto* const memory = static_cast<std::byte*>(bytes > 0 ? gpu_.scratch(bytes) : nullptr);
      if (memory == nullptr && bytes > 0) return;
      std::vector slots(bindings.slots.begin(), bindings.slots.end());
      for (const int slot : other.updated_slots) slots[slot].handle = memory + stand_in_start;
      Bindings trial = bindings;
      trial.slots = slots;
      void* const scratch = other.scratch_bytes > 0 ? memory : nullptr;
      bind_all(commands_, trial, nullptr);
      bind_all(other.commands, trial, scratch);
      for (const auto& command : other.commands) command->tune();
      const double own = seconds_for(commands_);
      const double its = seconds_for(other.commands);
      if (settings().dump) log_message(text(other.name, " takes ", its, " s, in place of ", own));
      if (its <= worthwhile * own) {
        commands_ = std::move(other.commands);
        scratch_ = scratch;
      }
    } catch (const DeviceLost&) {
      throw;
    } catch (const DeviceError& error) {
      if (settings().dump) log_message(error.what());  // A library may have no kernel for this.
    }
    bind(bindings);
  }

  void enqueue(CUstream stream) override {
    for (const auto& command : commands_) command->enqueue(stream);
  }

  CUgraphNode add_to(CUgraph graph, std::span<const CUgraphNode> after) override {
    nodes_.clear();
    nodes_.reserve(commands_.size());
    for (const auto& command : commands_) after = {&nodes_.emplace_back(command->add_to(graph, after)), 1};
    return nodes_.back();
  }

  // A profile's graph has replaced the nodes if the last one differs.
  bool patch(CUgraphExec graph, CUgraphNode node) override {
    bool is_patched = node == nodes_.back();
    for (std::size_t i = 0; is_patched && i < commands_.size(); ++i) is_patched = commands_[i]->patch(graph, nodes_[i]);
    return is_patched;
  }

 private:
  static bool bind_all(const Commands& commands, Bindings bindings, void* scratch) {
    if (scratch != nullptr) bindings.workspace = scratch;
    bool changed = false;
    for (const auto& command : commands) changed |= command->bind(bindings);
    return changed;
  }

  double seconds_for(const Commands& commands) {
    return gpu_.seconds_for([&](CUstream stream) {
      for (const auto& command : commands) command->enqueue(stream);
    });
  }

  Gpu& gpu_;
  Commands commands_;
  std::function<Alternative()> make_other_;
  bool is_costly_;
  void* scratch_ = nullptr;
  std::vector<CUgraphNode> nodes_;
};

}  // namespace

std::unique_ptr<Command> choice_command(Gpu& gpu, Commands first, std::function<Alternative()> make_other,
                                        bool is_costly) {
  return std::make_unique<ChoiceCommand>(gpu, std::move(first), std::move(make_other), is_costly);
}

}  // namespace frit::cuda
