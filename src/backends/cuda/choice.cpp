#include "backends/cuda/choice.hpp"

#include "core/settings.hpp"

namespace frit::cuda {
namespace {

class ChoiceCommand final : public Command {
 public:
  ChoiceCommand(Gpu& gpu, Commands first, std::function<Alternative()> make_other)
      : gpu_(gpu), commands_(std::move(first)), make_other_(std::move(make_other)) {}

  bool bind(const Bindings& bindings) override { return bind_all(commands_, bindings, scratch_); }

  void choose(const Bindings& bindings) override {
    constexpr double shortest = 20e-6;  // Below this, a second launch costs more than a better kernel could save.
    constexpr double worthwhile = 0.95;
    const double own = seconds_for(commands_);
    if (own < shortest) return;
    try {
      Alternative other = make_other_();
      void* const scratch = gpu_.scratch(other.scratch_bytes);
      if (scratch == nullptr) return;
      bind_all(other.commands, bindings, scratch);
      for (const auto& command : other.commands) command->tune();
      const double its = seconds_for(other.commands);
      if (settings().dump)
        log_message(text("a fused kernel takes ", own, " s, and a library call plus a kernel ", its));
      if (its > worthwhile * own) return;
      commands_ = std::move(other.commands);
      scratch_ = scratch;
    } catch (const DeviceLost&) {
      throw;
    } catch (const DeviceError&) {
      return;  // The library has no kernel for this.
    }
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
  void* scratch_ = nullptr;
  std::vector<CUgraphNode> nodes_;
};

}  // namespace

std::unique_ptr<Command> choice_command(Gpu& gpu, Commands first, std::function<Alternative()> make_other) {
  return std::make_unique<ChoiceCommand>(gpu, std::move(first), std::move(make_other));
}

}  // namespace frit::cuda
