#include "plan/plan.hpp"

#include <algorithm>
#include <memory>
#include <numeric>

#include "core/in_parallel.hpp"
#include "core/lru_cache.hpp"
#include "core/settings.hpp"
#include "core/text.hpp"
#include "graph/outcome.hpp"
#include "plan/arena.hpp"
#include "plan/assemble.hpp"
#include "plan/background.hpp"
#include "plan/batches.hpp"
#include "plan/collectives.hpp"
#include "plan/direct_writes.hpp"
#include "plan/epilogues.hpp"
#include "plan/expansion.hpp"
#include "plan/lower.hpp"
#include "plan/narrow_weights.hpp"
#include "plan/pieces.hpp"
#include "plan/prologues.hpp"
#include "plan/recompute.hpp"
#include "plan/siblings.hpp"
#include "plan/slots.hpp"
#include "plan/timeline.hpp"

namespace frit::plan {
namespace {

using graph::State;
using graph::Trace;

// A plan weighs its nodes plus this much, so the cache holds about a thousand small plans or a few of the largest.
constexpr std::size_t plan_weight = 512;
constexpr std::size_t cache_weight = 1024 * plan_weight;

// An operation that sees faults.
struct FaultWatcher {
  std::vector<int> inputs;  // Entries.
  std::size_t param;        // Its first scalar.
};

// An offset or a number that a plan was made for.
struct Assumption {
  int param;
  double value;
};

struct Plan {
  std::vector<std::int64_t> key;
  std::vector<Slot> slots;
  std::vector<Scalar> constants;
  std::unique_ptr<kernel::Executable> executable;
  Packing packing;
  std::vector<std::string> kernels;  // Their names.
  std::shared_ptr<const graph::Dependencies> dependencies;
  std::size_t harmless_batches = 0;  // Those before the first that overwrites an input.
  std::vector<FaultWatcher> watchers;
  std::vector<Assumption> assumptions;
  // If it was made from an expanded trace. Its slots still name the entries of the trace that is run.
  std::optional<ScalarMap> scalars;
  graph::EntryMap entries;
  std::unique_ptr<NarrowWeights> narrow_weights;
};

using Key = SmallVector<std::int64_t, 512>;
using Params = graph::FlushVector<Scalar>;

// Everything about a trace that a plan depends on. It is compared in full, so a hash collision does no harm.
Key key_of(const Trace& trace, const Request& request) {
  const int modes =
      (request.deterministic ? 1 : 0) | (request.may_assume_offsets ? 2 : 0) | (request.may_take_shortcuts ? 8 : 0);
  Key key{kernel::id_of(request.device), modes, kernel::backend(request.device).settings_key(),
          reinterpret_cast<std::intptr_t>(kernel::cross_compiler())};
  key.reserve(16 * trace.entries().size());
  for (const Trace::Entry& entry : trace.entries()) {
    const graph::Node& node = *entry.node;
    key.push_back(static_cast<std::int64_t>(entry.state) | (entry.held ? 8 : 0) |
                  static_cast<std::int64_t>(node.dtype) << 8 | static_cast<std::int64_t>(node.shape.size()) << 16);
    key.append(node.shape.begin(), node.shape.end());
    if (entry.state == State::Ready) continue;
    const bool misaligned = entry.state == State::View && !node.scalars.empty() && !is_aligned(node.scalars[0]);
    key.push_back(misaligned ? 1 : reinterpret_cast<std::intptr_t>(node.op));
    key.push_back(
        static_cast<std::int64_t>(node.scalars.size() | node.attributes.size() << 20 | node.inputs.size() << 44));
    key.append(node.attributes.begin(), node.attributes.end());
    key.append(trace.inputs(entry).begin(), trace.inputs(entry).end());
  }
  return key;
}

// A training step's key has tens of thousands of words, so four sums run side by side.
std::uint64_t hash_of(const Key& key) {
  const auto mixed = [](std::uint64_t hash, std::uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
  };
  std::array<std::uint64_t, 4> sums{};
  for (std::size_t i = 0; i < key.size(); ++i) sums[i % 4] = mixed(sums[i % 4], key[i]);
  return std::accumulate(sums.begin(), sums.end(), std::uint64_t{key.size()}, mixed);
}

std::string name_of(const Trace& trace, const Steps& lowered, const Group& group) {
  constexpr std::size_t most_names = 6;
  std::vector<std::string_view> names;
  for (const int step : group.steps) {
    const Op* op = trace.entries()[lowered.steps[step].origin].node->op;
    const std::string_view name = op == nullptr || op == &graph::part_op() ? "copy" : op->name;
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
  }
  std::string joined;
  for (std::size_t i = 0; i < std::min(names.size(), most_names); ++i) append_item(joined, names[i]);
  return names.size() > most_names ? joined + ", ..." : joined;
}

std::string label_of(const kernel::Batch& batch) {
  const kernel::Launch& launch = batch[0];
  if (batch.size() > 1) return text(launch.name, " of ", batch.size(), " tensors");
  if (const auto* quantized = launch.anchor ? std::get_if<kernel::QuantizedMatmul>(&launch.anchor->op) : nullptr)
    return text(launch.name, " ", Shape{quantized->m, quantized->k, quantized->n});
  const auto* matmul = launch.anchor ? std::get_if<kernel::Matmul>(&launch.anchor->op) : nullptr;
  if (matmul == nullptr) return text(launch.name, " ", launch.domain);
  Shape sizes = matmul->batch;
  for (const std::int64_t size : {matmul->m, matmul->k, matmul->n}) sizes.push_back(size);
  return text(launch.name, " ", sizes);
}

// A plan before a back end has compiled it.
struct Draft {
  std::vector<kernel::Batch> batches;
  std::vector<Slot> slots;
  std::vector<Scalar> constants;
  std::shared_ptr<graph::Dependencies> dependencies;
  std::vector<int> assumed_params;
  std::unique_ptr<NarrowWeights> narrow_weights;
};

Draft draft(const Trace& trace, const kernel::Capabilities& capabilities, const Request& request) {
  const bool deterministic = request.deterministic;
  auto dependencies = std::make_shared<graph::Dependencies>(trace);
  Steps lowered = lower(trace, *dependencies, capabilities, request);
  dependencies->set_checks(std::move(lowered.checks));
  write_directly(lowered);
  if (!deterministic) reorder_copies(lowered);
  if (!deterministic) join_siblings(lowered, capabilities);
  if (!deterministic) read_pieces_in_place(lowered, capabilities);
  if (!deterministic) recompute(lowered);
  // A CPU widens its weights again, or keeps packed copies of its own.
  auto narrow_weights = deterministic || capabilities.has_host_memory ? nullptr : NarrowWeights::carry(lowered);
  const std::vector<Group> groups = fuse(lowered, capabilities, deterministic);
  std::vector<kernel::Launch> launches(groups.size());
  in_parallel(groups.size(), threads_for_plan(groups.size()), [&](std::size_t i) {
    launches[i] = assemble(lowered, groups[i]);
    launches[i].deterministic = deterministic;
    launches[i].name = name_of(trace, lowered, groups[i]);
  });
  if (!deterministic) join_epilogues(launches, lowered, capabilities);
  join_prologues(launches, lowered.storages, capabilities);
  if (capabilities.has_costly_launches) gather_casts(launches, lowered.storages);
  Draft result{.batches = form_batches(with_waits(std::move(launches)), lowered.storages),
               .constants = std::move(lowered.constants),
               .dependencies = std::move(dependencies),
               .assumed_params = std::move(lowered.assumed)};
  result.slots = assign_slots(lowered.storages, result.batches, capabilities.divides_blocks);
  if (narrow_weights) narrow_weights->find_slots(result.slots);
  result.narrow_weights = std::move(narrow_weights);
  return result;
}

void dump(Device device, const Draft& plan) {
  std::string out = text("plan on ", device, ": ", plan.batches.size(), " kernels");
  for (std::size_t i = 0; i < plan.slots.size(); ++i) {
    const Slot& slot = plan.slots[i];
    out += text("\n#", i, ": ", slot.bytes, " bytes", slot.input >= 0 ? ", input" : "",
                slot.output >= 0 ? ", output" : "");
  }
  for (const kernel::Batch& batch : plan.batches) {
    for (const kernel::Launch& launch : batch) out += text(&launch == batch.data() ? "\n" : "\nand ", describe(launch));
  }
  log_message(out);
}

bool overwrites_input(const kernel::Batch& batch, const std::vector<Slot>& slots) {
  bool found = false;
  for (const kernel::Launch& launch : batch) {
    kernel::Launch::for_each_buffer(launch, [&](const kernel::Operand& operand, bool written) {
      found = found || (written && slots[operand.buffer].input >= 0);
    });
  }
  return found;
}

std::vector<FaultWatcher> watchers_in(const Trace& trace) {
  std::vector<FaultWatcher> watchers;
  std::size_t first_param = 0;
  for (const Trace::Entry& entry : trace.entries()) {
    if (entry.state == State::Ready) continue;
    if (entry.state == State::Pending && entry.node->op->sees_faults)
      watchers.push_back({{trace.inputs(entry).begin(), trace.inputs(entry).end()}, first_param});
    first_param += entry.node->scalars.size();
  }
  return watchers;
}

std::shared_ptr<Plan> build(const Trace& trace, const Request& request) {
  const Device device = request.device;
  if (const kernel::CrossCompiler* const compiler = kernel::cross_compiler()) {
    Draft other = draft(trace, compiler->capabilities(), request);
    std::erase_if(other.batches, is_collective);
    compiler->compile(other.batches, static_cast<int>(other.slots.size()));
  }
  kernel::Backend& backend = kernel::backend(device);
  Draft drafted = draft(trace, backend.capabilities(), request);
  if (settings().dump) dump(device, drafted);
  auto plan =
      std::make_shared<Plan>(Plan{.slots = std::move(drafted.slots), .constants = std::move(drafted.constants)});
  for (const kernel::Batch& batch : drafted.batches) plan->kernels.push_back(label_of(batch));
  plan->dependencies = std::move(drafted.dependencies);
  plan->narrow_weights = std::move(drafted.narrow_weights);
  plan->watchers = watchers_in(trace);
  for (const int param : drafted.assumed_params)
    plan->assumptions.push_back({param, request.params[param].as<double>()});
  plan->harmless_batches =
      std::ranges::find_if(drafted.batches, [&](const auto& batch) { return overwrites_input(batch, plan->slots); }) -
      drafted.batches.begin();
  // A tensor that the device cannot hold is reported as that, not as a kernel that is too large.
  for (const Slot& slot : plan->slots) backend.memory().check_size(slot.bytes);
  const std::vector<Lifetime> lifetimes = lifetimes_of(plan->slots.size(), drafted.batches);
  plan->executable = compile_with_collectives(device, std::move(drafted.batches), static_cast<int>(plan->slots.size()));
  plan->packing = pack(plan->slots, lifetimes, plan->executable->workspaces(), backend.memory().largest_block());
  if (!plan->packing.places.empty())
    plan->executable->keep_apart([&] { return overlaps_in(plan->packing, plan->slots, lifetimes); });
  ++counters().plans_built;
  return plan;
}

std::shared_ptr<Plan> build_expanded(const Trace& trace, Request request) {
  Expansion expansion(trace);
  const std::vector<int>& origins = expansion.origins;
  const Params params = expansion.scalars.apply(request.params);
  request.params = params;
  std::shared_ptr<Plan> plan = build(expansion.trace(), request);
  for (Slot& slot : plan->slots) {
    if (slot.input >= 0) slot.input = origins[slot.input];
    if (slot.output >= 0) slot.output = origins[slot.output];
  }
  for (const graph::Check& check : plan->dependencies->checks) {
    const graph::Node& node = *expansion.trace().entries()[check.entry].node;
    const int origin = origins[check.entry];
    const bool is_callers = origin >= 0 && trace.entries()[origin].node->op == node.op;
    plan->entries.checkers.push_back({is_callers ? origin : -1, graph::name_in_errors(node)});
  }
  plan->entries.places = std::move(expansion.places);
  plan->scalars = std::move(expansion.scalars);
  return plan;
}

std::shared_ptr<Plan> find_or_build(const Trace& trace, const Request& request) {
  static auto* const cache = new LruCache<Plan>(cache_weight);  // Never destroyed: drivers may be gone by then.
  const Key words = key_of(trace, request);
  const std::uint64_t hash = hash_of(words);
  const std::string_view key(reinterpret_cast<const char*>(&hash), sizeof hash);
  std::shared_ptr<Plan> plan = cache->find(key);
  if (plan && std::equal(words.begin(), words.end(), plan->key.begin(), plan->key.end())) return plan;
  Timeline* const timeline = Timeline::current();
  const double start = timeline != nullptr ? timeline->now() : 0;
  plan = Expansion::is_needed(trace) ? build_expanded(trace, request) : build(trace, request);
  if (timeline != nullptr)
    timeline->spans.push_back({"build a plan", request.device, false, start, timeline->now() - start});
  plan->key.assign(words.begin(), words.end());
  cache->insert(key, plan, plan_weight + std::max<std::size_t>(trace.entries().size(), plan->dependencies->size()));
  return plan;
}

// The first plan for a trace may rely on its views' offsets. Runs with other offsets share a second, which does not.
// Both may take shortcuts that rely on numbers, such as the scale of attention. Runs with yet others share a third.
std::shared_ptr<Plan> choose_plan(const Trace& trace, Device device, Params& params) {
  for (Request request{device, params, settings().deterministic, true};;
       request.may_take_shortcuts = std::exchange(request.may_assume_offsets, false)) {
    std::shared_ptr<Plan> plan = find_or_build(trace, request);
    const auto hold = [&](const Params& given) {
      return std::ranges::all_of(plan->assumptions, [&](const Assumption& assumed) {
        return given[assumed.param].as<double>() == assumed.value;
      });
    };
    if (!plan->scalars) {
      if (hold(params)) return plan;
    } else if (Params expanded = plan->scalars->apply(params); hold(expanded)) {
      params = std::move(expanded);
      return plan;
    }
  }
}

// The kernels are laid end to end, up to the moment when they had finished.
void add_kernels(Timeline& timeline, const Plan& plan, Device device, const std::vector<double>& seconds) {
  double start = timeline.now() - std::reduce(seconds.begin(), seconds.end());
  for (std::size_t i = 0; i < seconds.size(); start += seconds[i++])
    timeline.spans.push_back({plan.kernels[i], device, true, start, seconds[i]});
}

// Tells the operations that see faults of those in earlier plans. This waits for the plans that their inputs come from.
void pass_earlier_faults(const Trace& trace, const Plan& plan, Params& params) {
  if (plan.watchers.empty()) return;
  const graph::Dependencies& dependencies = *plan.dependencies;
  std::vector<bool> matters(dependencies.size());
  for (const FaultWatcher& watcher : plan.watchers) {
    for (const int input : watcher.inputs) matters[input] = true;
  }
  for (int i = dependencies.size(); i-- > 0;) {
    if (!matters[i]) continue;
    for (const int source : dependencies.sources_of(i)) matters[source] = true;
  }
  std::vector<bool> has_failed(dependencies.size());
  for (int i = 0; i < std::ssize(trace.entries()); ++i) {
    const Trace::Entry& entry = trace.entries()[i];
    const int place = plan.entries.place_of(i);
    if (entry.state == State::Ready && place >= 0) has_failed[place] = matters[place] && failure_of(*entry.node);
  }
  dependencies.spread(has_failed);
  for (const FaultWatcher& watcher : plan.watchers)
    params[watcher.param] = std::ranges::any_of(watcher.inputs, [&](int input) { return has_failed[input]; });
}

// One run of a plan, with its memory.
struct Execution {
  void reserve(const Trace& trace) {
    kernel::Backend& backend = kernel::backend(device);
    buffers.reserve(plan->slots.size() + 1);
    blocks.reserve(plan->slots.size() + 1);
    const auto add_new = [&](std::int64_t bytes) {
      buffers.push_back(backend.memory().allocate(bytes));
      blocks.push_back(buffers.back()->block());
    };
    for (const Slot& slot : plan->slots) {
      if (slot.input >= 0) {
        const kernel::BufferRef& input = trace.entries()[slot.input].node->buffer;
        buffers.push_back(slot.output >= 0 ? input : kernel::BufferRef());
        blocks.push_back(input->block());
      } else if (slot.is_narrow_copy || (slot.is_large && slot.output < 0)) {
        buffers.push_back({});
        blocks.push_back({});
      } else {
        add_new(slot.bytes);
      }
    }
    take_narrow_copies(trace, backend.memory());
    const Packing& packing = plan->packing;
    for (const std::int64_t bytes : packing.arenas)
      buffers.push_back(bytes > 0 ? backend.memory().allocate_scratch(bytes) : kernel::BufferRef());
    for (const auto& [slot, host, offset] : packing.places)
      blocks[slot] = backend.part_of(buffers[host]->block(), offset);
    if (const std::int64_t bytes = plan->executable->workspace_bytes(); bytes > 0 && packing.holds_workspace) {
      blocks.push_back(buffers[plan->slots.size()]->block());
    } else if (bytes > 0) {
      add_new(bytes);
    }
    if (const auto checks = static_cast<int>(plan->dependencies->checks.size())) faults = backend.fault_log(checks);
  }

  // Those that this plan has no use for are freed. It may overwrite their originals, or training may have ended.
  void take_narrow_copies(const Trace& trace, kernel::MemoryPool& memory) {
    if (plan->narrow_weights) lacks_narrow_weights = !plan->narrow_weights->take(trace, plan->slots, buffers, memory);
    for (std::size_t i = 0; i < plan->slots.size(); ++i) {
      const Slot& slot = plan->slots[i];
      if (slot.input >= 0) trace.entries()[slot.input].node->buffer->take_copy();
      if (slot.is_narrow_copy) blocks[i] = buffers[i]->block();
    }
  }

  void run_kernels() {
    if (std::exchange(lacks_narrow_weights, false))
      plan->narrow_weights->fill(kernel::backend(device), std::span(blocks).first(plan->slots.size()));
    run.slots = blocks;
    run.params = params;
    run.faults = faults.get();
    if (Timeline* timeline = Timeline::current()) {
      add_kernels(*timeline, *plan, device, plan->executable->run_timed(run));
    } else {
      plan->executable->run(run);
    }
  }

  void publish(Trace& trace) {
    if (plan->narrow_weights) plan->narrow_weights->attach(buffers);
    for (std::size_t i = 0; i < plan->slots.size(); ++i) {
      if (plan->slots[i].output >= 0) trace.entries()[plan->slots[i].output].node->buffer = std::move(buffers[i]);
    }
    buffers.clear();
    if (faults || has_doubtful_input)
      graph::Outcome::attach(trace, device, plan->dependencies, plan->entries, std::move(faults));
    ++counters().plans_run;
    counters().kernels_launched += std::ssize(plan->kernels);
    trace.publish();
  }

  Device device;
  std::shared_ptr<Plan> plan;
  Params params;
  graph::FlushVector<kernel::BufferRef> buffers;  // Null for the inputs that are only read, which the trace holds.
  graph::FlushVector<kernel::Block> blocks;
  std::unique_ptr<kernel::FaultLog> faults;
  bool has_doubtful_input = false;
  bool lacks_narrow_weights = false;
  kernel::Run run;
};

void finish_later(Execution& execution, Trace& trace, std::span<const graph::NodeRef> roots) {
  struct Rest {
    std::vector<graph::NodeRef> roots;  // They keep the trace's nodes alive.
    Trace trace;
    Execution execution;
  };
  const auto rest =
      std::make_shared<Rest>(std::vector(roots.begin(), roots.end()), std::move(trace), std::move(execution));
  finish_in_background([rest] {
    rest->execution.run_kernels();
    rest->execution.publish(rest->trace);
  });
}

}  // namespace

std::exception_ptr execute(Trace& trace, std::span<const graph::NodeRef> roots, Device device) {
  Execution execution;  // Braces would zero all its inline storage.
  execution.device = device;
  Params& params = execution.params;
  for (const Trace::Entry& entry : trace.entries()) {
    if (entry.state != State::Ready) {
      params.append(entry.node->scalars.begin(), entry.node->scalars.end());
    } else if (may_have_failed(*entry.node)) {
      execution.has_doubtful_input = true;
    }
  }
  const std::shared_ptr<Plan>& plan = execution.plan = choose_plan(trace, device, params);
  if (execution.has_doubtful_input) pass_earlier_faults(trace, *plan, params);
  params.append(plan->constants.begin(), plan->constants.end());
  execution.reserve(trace);
  try {
    execution.run_kernels();
  } catch (...) {
    if (!execution.run.is_interrupted || execution.run.next_batch <= plan->harmless_batches) throw;
    finish_later(execution, trace, roots);
    return std::current_exception();
  }
  execution.publish(trace);
  return nullptr;
}

}  // namespace frit::plan
