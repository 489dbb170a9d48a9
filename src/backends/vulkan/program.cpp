#include "backends/vulkan/program.hpp"

#include <numeric>
#include <unordered_map>

#include "core/settings.hpp"

namespace frit::vulkan {
namespace {

using codegen::glsl::Block;

constexpr int fault_log = -1;  // As a slot.

}  // namespace

Program::Program(Context& context, const std::vector<Stage>& stages, const codegen::glsl::Extensions& extensions,
                 double most_work)
    : context_(context), most_work_(most_work) {
  std::vector<const codegen::Dispatch*> dispatches;
  for (const Stage& stage : stages) {
    Order& own = stages_.emplace_back();
    for (const codegen::Dispatch& dispatch : stage.dispatches.list) {
      own.push_back(steps_.size());
      dispatches.push_back(&dispatch);
      add_arguments(dispatch,
                    steps_.emplace_back(Step{.work = stage.work / static_cast<double>(stage.dispatches.list.size())}));
    }
    work_ += stage.work;
    workspace_bytes_ = std::max(workspace_bytes_, stage.dispatches.workspace_bytes);
  }
  std::vector<std::shared_ptr<Pipeline>> pipelines = context.pipelines.load(dispatches, extensions);
  for (std::size_t i = 0; i < size(); ++i) steps_[i].pipeline = std::move(pipelines[i]);
  schedule({});
  if (!settings().dump || steps_.empty()) return;
  log_message(text("dispatches: ", size(), ", barriers: ", steps_[submissions_.back().back()].level));
  if (submissions_.size() > 1) log_message(text("submissions: ", submissions_.size()));
}

// Each dispatch gets the lowest level that is above those of all earlier ones that it depends on.
void Program::schedule(const kernel::Overlaps& overlaps) {
  struct Highest {
    int used = -1, written = -1;
  };
  std::unordered_map<int, Highest> levels;  // By slot.
  for (Step& step : steps_) {
    step.level = 0;
    for (const auto& [slot, writes] : step.uses) {
      if (!levels.contains(slot) && slot >= 0 && slot < std::ssize(overlaps)) {
        int freed = -1;
        for (const int earlier : overlaps[slot]) {
          if (const auto found = levels.find(earlier); found != levels.end())
            freed = std::max(freed, found->second.used);
        }
        levels[slot].used = freed;
      }
      step.level = std::max(step.level, 1 + (writes ? levels[slot].used : levels[slot].written));
    }
    for (const auto& [slot, writes] : step.uses) {
      levels[slot].used = std::max(levels[slot].used, step.level);
      if (writes) levels[slot].written = step.level;
    }
  }
  Order by_level(size());
  std::iota(by_level.begin(), by_level.end(), 0);
  std::ranges::stable_sort(by_level, {}, [&](std::size_t i) { return steps_[i].level; });
  submissions_ = divided(by_level);
}

std::vector<Program::Order> Program::divided(const Order& order) const {
  std::vector<Order> parts(1);
  double work = 0;
  for (const std::size_t i : order) {
    if (work > 0 && work + steps_[i].work > most_work_) {
      parts.emplace_back();
      work = 0;
    }
    work += steps_[i].work;
    parts.back().push_back(i);
  }
  return parts;
}

// The blocks are a power of two, so that few kernels are compiled. Spare ones have no workgroups.
void Program::add_arguments(const codegen::Dispatch& dispatch, Step& step) {
  const Block block(dispatch[0]);
  const std::int64_t alignment =
      std::max<std::int64_t>(static_cast<std::int64_t>(context_.gpu.limits().minUniformBufferOffsetAlignment), 16);
  std::size_t at = round_up(std::ssize(words_), alignment / 4);
  step.offset = static_cast<std::uint32_t>(4 * at);
  words_.resize(at + std::bit_ceil(dispatch.size()) * block.words);
  for (std::size_t i = 0; at < words_.size(); ++i, at += block.words) {
    words_[at + Block::first_workgroup] = static_cast<std::uint32_t>(step.workgroups);
    if (i >= dispatch.size()) continue;
    const codegen::Kernel& member = dispatch[i];
    words_[at + Block::end_workgroup] = static_cast<std::uint32_t>(step.workgroups += member.workgroups);
    if (member.uses_fault_log) {
      fault_logs_.push_back(at);
      step.uses.emplace_back(fault_log, member.writes_fault_log);
    }
    for (std::size_t j = 0; j < member.buffers.size(); ++j) {
      addresses_.emplace_back(at + Block::buffer(j), member.buffers[j].slot);
      step.uses.emplace_back(member.buffers[j].slot, member.buffers[j].written);
    }
    for (std::size_t j = 0; j < member.arguments.size(); ++j) {
      const codegen::Argument& argument = member.arguments[j];
      if (argument.param >= 0) {
        scalars_.emplace_back(at + block.arguments + j, argument);
      } else {
        words_[at + block.arguments + j] = argument.word({});
      }
    }
  }
}

bool Program::bind(const kernel::Run& run) {
  std::uint32_t changes = 0;
  const auto set = [&](std::size_t at, std::uint32_t word) { changes |= std::exchange(words_[at], word) ^ word; };
  const auto set_address = [&](std::size_t at, VkDeviceAddress address) {
    set(at, static_cast<std::uint32_t>(address));
    set(at + 1, static_cast<std::uint32_t>(address >> 32));
  };
  for (const auto& [at, slot] : addresses_)
    set_address(at, Allocation::of(run.slots[slot]).address + run.slots[slot].offset);
  for (const auto& [at, argument] : scalars_) set(at, argument.word(run.params));
  if (run.faults != nullptr) {
    const FaultLogs::Memory& log = FaultLogs::memory_of(*run.faults);
    for (const std::size_t at : fault_logs_) {
      set_address(at + Block::fault_flags, log.flags.address);
      set_address(at + Block::fault_records, log.records.address);
    }
  }
  return changes != 0;
}

void Program::record(VkCommandBuffer commands, const ArgumentRange& arguments, const Order& order) const {
  const Api& vk = api();
  const std::int64_t widest = context_.gpu.limits().maxComputeWorkGroupCount[0];
  add_barrier(commands, Barrier::All);
  for (std::size_t i = 0; i < order.size(); ++i) {
    const Step& step = steps_[order[i]];
    if (i > 0 && step.level != steps_[order[i - 1]].level) add_barrier(commands, Barrier::Kernels);
    const std::uint32_t offset = arguments.offset + step.offset;
    const std::int64_t high = std::max<std::int64_t>(ceil_div(step.workgroups, widest), 1);
    vk.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, step.pipeline.get());
    vk.vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, context_.arguments.layout(), 0, 1,
                               &arguments.set, 1, &offset);
    vk.vkCmdDispatch(commands, static_cast<std::uint32_t>(ceil_div(step.workgroups, high)),
                     static_cast<std::uint32_t>(high), 1);
  }
  if (!fault_logs_.empty() || context_.gpu.features.has_unified_memory) add_barrier(commands, Barrier::Host);
}

}  // namespace frit::vulkan
