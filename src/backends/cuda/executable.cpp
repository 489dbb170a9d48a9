// A plan's first run starts its commands one by one. The second tunes the libraries' calls, and from then on it is a
// graph in which independent commands overlap. Before each replay, the nodes whose addresses or scalars have changed
// are patched, so a replay is never stale.
#include "backends/cuda/executable.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "core/settings.hpp"

namespace frit::cuda {
namespace {

// Finds the earlier stages that one has to wait for.
class Hazards {
 public:
  void access(int resource, int stage, bool written, std::set<int>& after) {
    Uses& uses = uses_[resource];
    if (uses.writer >= 0) after.insert(uses.writer);
    if (written) {
      after.insert(uses.readers.begin(), uses.readers.end());
      uses = {.writer = stage};
    } else {
      uses.readers.push_back(stage);
    }
    after.erase(stage);
  }

 private:
  struct Uses {
    int writer = -1;
    std::vector<int> readers;
  };

  std::map<int, Uses> uses_;
};

class CudaExecutable final : public kernel::Executable {
 public:
  CudaExecutable(Context& context, const std::vector<kernel::Batch>& batches, int slots)
      : context_(context), slots_(slots) {
    constexpr std::int64_t most_regions = 4;
    constexpr std::int64_t spare_workspace = 128 << 20;
    constexpr int fault_flag = -1;
    std::vector<Stage> stages = compile_stages(context, batches, slots);
    std::int64_t region_bytes = 0;
    for (const Stage& stage : stages) region_bytes = std::max(region_bytes, round_up(stage.workspace_bytes, 256));
    // Stages take the workspace's regions in turn, so that neighbours can overlap.
    const std::int64_t regions = std::clamp<std::int64_t>(spare_workspace / (region_bytes + 1), 1, most_regions);
    std::int64_t turn = 0;
    Hazards hazards;
    for (int i = 0; i < std::ssize(stages); ++i) {
      std::set<int> after;
      for (const kernel::Launch& launch : batches[i]) {
        kernel::Launch::for_each_buffer(launch, [&](const kernel::Operand& operand, bool written) {
          hazards.access(operand.buffer, i, written, after);
        });
        if (launch.checks_index() || launch.has(kernel::Code::Fault))
          hazards.access(fault_flag, i, launch.checks_index(), after);
        checks_index_ = checks_index_ || launch.checks_index();
      }
      std::int64_t region = 0;
      if (stages[i].workspace_bytes > 0) {
        region = turn++ % regions;
        hazards.access(slots + static_cast<int>(region), i, true, after);
        workspace_bytes_ = std::max(workspace_bytes_, region * region_bytes + stages[i].workspace_bytes);
      }
      if (std::getenv("KNOB_SERIAL") && i > 0) after = {i - 1};
      add_steps(std::move(stages[i]), after, region * region_bytes);
    }
  }

  CudaExecutable(const CudaExecutable&) = delete;
  CudaExecutable& operator=(const CudaExecutable&) = delete;

  // Its code must outlive its last run.
  ~CudaExecutable() override {
    const Gpu::Lock lock(context_.gpu);
    driver().cuStreamSynchronize(context_.gpu.stream());
    graph_.reset();
    steps_.clear();
  }

  [[nodiscard]] std::int64_t workspace_bytes() const override { return workspace_bytes_; }

  void run(std::span<const kernel::Block> slots, std::span<const Scalar> params) override {
    if (steps_.empty()) return;
    Gpu& gpu = context_.gpu;
    CUevent finished = wait_for_turn();
    const Gpu::Lock lock(gpu);
    bind(slots, params);
    ++runs_;
    if (runs_ == 2) {
      for (Step& step : steps_) tune_and_enqueue(step);
    } else if (runs_ > 2 && update_graph()) {
      check(driver().cuGraphLaunch(graph_.get(), gpu.stream()), "replaying a graph");
      ++counters().graph_replays;
    } else {
      for (const Step& step : steps_) step.command->enqueue(gpu.stream());
    }
    check(driver().cuEventRecord(finished, gpu.stream()), "starting a plan");
  }

  // A graph leaves out the host's time between the kernels.
  std::vector<double> run_timed(std::span<const kernel::Block> slots, std::span<const Scalar> params) override {
    const Gpu::Lock lock(context_.gpu);
    bind(slots, params);
    graph_.reset();
    const Owned<CUgraph> graph = make_graph();
    std::vector<Owned<CUevent>> events;
    CUgraphNode last = nullptr;
    const auto add_event = [&] {
      CUgraphNode before = last;
      check(driver().cuGraphAddEventRecordNode(&last, graph.get(), &before, before == nullptr ? 0 : 1,
                                               events.emplace_back(make_event(true)).get()),
            "profiling");
    };
    add_event();
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      last = steps_[i].command->add_to(graph.get(), {&last, 1});
      if (std::ranges::binary_search(last_steps_, i)) add_event();
    }
    const Owned<CUgraphExec> ready = instantiate(graph.get());
    check(driver().cuGraphLaunch(ready.get(), context_.gpu.stream()), "profiling");
    context_.gpu.synchronize();
    std::vector<double> seconds;
    for (std::size_t i = 1; i < events.size(); ++i)
      seconds.push_back(seconds_between(events[i - 1].get(), events[i].get()));
    return seconds;
  }

 private:
  struct Step {
    std::unique_ptr<Command> command;
    std::vector<std::size_t> after;
    std::int64_t workspace_start;
    CUgraphNode node = nullptr;
    bool stale = false;  // It has been bound anew since its node was.
  };

  static Owned<CUgraph> make_graph() {
    CUgraph graph = nullptr;
    check(driver().cuGraphCreate(&graph, 0), "making a graph");
    return {graph, driver().cuGraphDestroy};
  }

  void add_steps(Stage stage, const std::set<int>& stages_before, std::int64_t workspace_start) {
    std::vector<std::size_t> after;
    after.reserve(stages_before.size());
    for (const int earlier : stages_before) after.push_back(last_steps_[earlier]);
    for (std::unique_ptr<Command>& command : stage.commands) {
      steps_.push_back({std::move(command), after, workspace_start});
      after = {steps_.size() - 1};
    }
    last_steps_.push_back(steps_.size() - 1);
  }

  // Waits for the older of this thread's last two plans, which keeps the host from running far ahead, and returns its
  // event.
  [[nodiscard]] CUevent wait_for_turn() const {
    thread_local std::map<const Context*, std::vector<Owned<CUevent>>> in_flight;
    const Gpu::Scope scope(context_.gpu);
    std::vector<Owned<CUevent>>& events = in_flight[&context_];
    while (events.size() < 2) events.push_back(make_event(false));
    std::swap(events[0], events[1]);
    check(driver().cuEventSynchronize(events[0].get()), "waiting");
    return events[0].get();
  }

  void bind(std::span<const kernel::Block> slots, std::span<const Scalar> params) {
    auto* const workspace = workspace_bytes_ > 0 ? static_cast<std::byte*>(slots.back().handle) : nullptr;
    for (Step& step : steps_)
      step.stale |= step.command->bind({slots.first(slots_), params, workspace + step.workspace_start});
    context_.may_have_fault = context_.may_have_fault || checks_index_;
  }

  void tune_and_enqueue(const Step& step) const {
    step.command->tune();
    step.command->enqueue(context_.gpu.stream());
  }

  // False if the commands are better started one by one.
  bool update_graph() {
    constexpr std::size_t fewest_steps = 3;
    constexpr int most_rebuilds = 4;
    if (steps_.size() < fewest_steps || refused_patches_ > most_rebuilds) return false;
    for (Step& step : steps_) {
      if (graph_ && step.stale && !step.command->patch(graph_.get(), step.node)) {
        graph_.reset();
        ++refused_patches_;
      }
      step.stale = false;
    }
    if (graph_) return true;
    source_graph_ = make_graph();
    for (Step& step : steps_) {
      std::vector<CUgraphNode> after;
      after.reserve(step.after.size());
      for (const std::size_t earlier : step.after) after.push_back(steps_[earlier].node);
      step.node = step.command->add_to(source_graph_.get(), after);
    }
    graph_ = instantiate(source_graph_.get());
    return true;
  }

  Context& context_;
  int slots_;
  std::vector<Step> steps_;
  std::vector<std::size_t> last_steps_;  // Of each stage.
  std::int64_t workspace_bytes_ = 0;
  bool checks_index_ = false;
  std::int64_t runs_ = 0;
  int refused_patches_ = 0;
  Owned<CUgraph> source_graph_{nullptr, nullptr};  // Its nodes name those of `graph_`.
  Owned<CUgraphExec> graph_{nullptr, nullptr};
};

}  // namespace

std::unique_ptr<kernel::Executable> compile(Context& context, const std::vector<kernel::Batch>& batches, int slots) {
  return std::make_unique<CudaExecutable>(context, batches, slots);
}

}  // namespace frit::cuda
