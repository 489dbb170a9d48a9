// A plan's first two runs start its commands one by one, as does the one that tunes the libraries' calls. Otherwise it
// is a graph. Before each replay, the nodes whose addresses or scalars have changed are patched, so a replay is never
// stale. The graph is one chain: kernels that overlap take each other's cache and multiprocessors, and a GPT-2 step
// measures 6% slower.
#include "backends/cuda/executable.hpp"

#include <algorithm>
#include <map>

#include "core/settings.hpp"

namespace frit::cuda {
namespace {

class CudaExecutable final : public kernel::Executable {
 public:
  CudaExecutable(Context& context, const std::vector<kernel::Batch>& batches, int slots)
      : context_(context), slots_(slots) {
    for (Stage& stage : compile_stages(context, batches, slots)) {
      workspace_bytes_ = std::max(workspace_bytes_, workspaces_.emplace_back(stage.workspace_bytes));
      for (std::unique_ptr<Command>& command : stage.commands) steps_.push_back({std::move(command)});
      steps_.back().ends_batch = true;
      has_choices_ = has_choices_ || stage.has_costly_choice;
      if (auto joined = std::move(stage.joined)) joined_.push_back(std::move(*joined));
    }
    for (const kernel::Batch& batch : batches) {
      for (const kernel::Launch& launch : batch) work_ += estimated_work(launch);
    }
    fits_graph_ = std::ranges::all_of(steps_, [](const BoundCommand& step) { return step.command->fits_graph(); });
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
  [[nodiscard]] std::span<const std::int64_t> workspaces() const override { return workspaces_; }

  void run(kernel::Run& run) override {
    if (steps_.empty()) return;
    Gpu& gpu = context_.gpu;
    CUevent finished = wait_for_turn();
    const Gpu::Lock lock(gpu);
    const Bindings bindings = bind(run);
    // Building cuDNN's convolutions takes as long as hundreds of runs.
    const bool chooses = ++runs_ == 256 && has_choices_;
    const bool tunes = should_tune();
    if (tunes) load_joined(context_, std::exchange(joined_, {}), slots_);
    if (tunes || chooses) {
      graph_.reset();
      refused_patches_ = 0;
    }
    if (runs_ > 2 && !tunes && !chooses && update_graph()) {
      check(driver().cuGraphLaunch(graph_.get(), gpu.stream()), "replaying a graph");
      ++counters().graph_replays;
    } else {
      for (const BoundCommand& step : steps_) {
        if (tunes) step.command->tune();
        if (tunes || chooses) step.command->choose(bindings, chooses);
        step.command->enqueue(gpu.stream());
      }
    }
    check(driver().cuEventRecord(finished, gpu.stream()), "starting a plan");
  }

  // A graph leaves out the host's time between the kernels.
  std::vector<double> run_timed(const kernel::Run& run) override {
    const Gpu::Lock lock(context_.gpu);
    bind(run);
    const Events events = fits_graph_ ? time_as_graph() : time_one_by_one();
    std::vector<double> seconds;
    for (std::size_t i = 1; i < events.size(); ++i)
      seconds.push_back(seconds_between(events[i - 1].get(), events[i].get()));
    return seconds;
  }

 private:
  struct BoundCommand {
    std::unique_ptr<Command> command;
    bool ends_batch = false;
    CUgraphNode node = nullptr;
    bool stale = false;  // It has been bound anew since its node was.
  };

  // One at the start, and one after each batch.
  using Events = std::vector<Owned<CUevent>>;

  Events time_as_graph() {
    const Owned<CUgraph> graph = make_graph();
    Events events;
    CUgraphNode last = nullptr;
    const auto add_event = [&] {
      CUgraphNode before = last;
      check(driver().cuGraphAddEventRecordNode(&last, graph.get(), &before, before == nullptr ? 0 : 1,
                                               events.emplace_back(make_event(true)).get()),
            "profiling");
    };
    add_event();
    for (const BoundCommand& step : steps_) {
      last = step.command->add_to(graph.get(), {&last, 1});
      if (step.ends_batch) add_event();
    }
    const Owned<CUgraphExec> ready = instantiate(graph.get());
    check(driver().cuGraphLaunch(ready.get(), context_.gpu.stream()), "profiling");
    context_.gpu.synchronize();
    return events;
  }

  Events time_one_by_one() {
    Events events;
    const auto add_event = [&] {
      check(driver().cuEventRecord(events.emplace_back(make_event(true)).get(), context_.gpu.stream()), "profiling");
    };
    add_event();
    for (const BoundCommand& step : steps_) {
      step.command->enqueue(context_.gpu.stream());
      if (step.ends_batch) add_event();
    }
    context_.gpu.synchronize();
    return events;
  }

  static Owned<CUgraph> make_graph() {
    CUgraph graph = nullptr;
    check(driver().cuGraphCreate(&graph, 0), "making a graph");
    return {graph, driver().cuGraphDestroy};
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

  Bindings bind(const kernel::Run& run) {
    const Bindings bindings{run.slots.first(slots_), run.params,
                            workspace_bytes_ > 0 ? run.slots.back().handle : nullptr,
                            FaultLogs::address_of(run.faults)};
    for (BoundCommand& step : steps_) step.stale |= step.command->bind(bindings);
    context_.unawaited_work += work_;
    return bindings;
  }

  // Tuning takes as long as tens of runs. It pays for a plan that comes again at once, and for any that has come often.
  bool should_tune() {
    constexpr std::int64_t soon = 8;
    constexpr std::int64_t often = 32;
    const std::int64_t now = ++context_.runs;
    const std::int64_t gap = now - std::exchange(last_run_, now);
    return ((runs_ == 2 && gap <= soon) || runs_ == often) && !std::exchange(is_tuned_, true);
  }

  // False if the commands are better started one by one.
  bool update_graph() {
    constexpr std::size_t fewest_steps = 3;
    constexpr int most_rebuilds = 4;
    if (!fits_graph_ || steps_.size() < fewest_steps || refused_patches_ > most_rebuilds) return false;
    for (BoundCommand& step : steps_) {
      if (graph_ && step.stale && !step.command->patch(graph_.get(), step.node)) {
        graph_.reset();
        ++refused_patches_;
      }
      step.stale = false;
    }
    if (graph_) return true;
    source_graph_ = make_graph();
    std::span<const CUgraphNode> before;
    for (BoundCommand& step : steps_) {
      step.node = step.command->add_to(source_graph_.get(), before);
      before = {&step.node, 1};
    }
    graph_ = instantiate(source_graph_.get());
    return true;
  }

  Context& context_;
  int slots_;
  std::vector<BoundCommand> steps_;
  std::vector<kernel::Launch> joined_;  // Until their single kernels are loaded.
  std::vector<std::int64_t> workspaces_;
  std::int64_t workspace_bytes_ = 0;
  double work_ = 0;
  bool fits_graph_ = true;
  bool has_choices_ = false;
  std::int64_t runs_ = 0;
  std::int64_t last_run_ = 0;  // Among those of all plans.
  bool is_tuned_ = false;
  int refused_patches_ = 0;
  Owned<CUgraph> source_graph_{nullptr, nullptr};  // Its nodes name those of `graph_`.
  Owned<CUgraphExec> graph_{nullptr, nullptr};
};

}  // namespace

std::unique_ptr<kernel::Executable> compile(Context& context, const std::vector<kernel::Batch>& batches, int slots) {
  return std::make_unique<CudaExecutable>(context, batches, slots);
}

}  // namespace frit::cuda
