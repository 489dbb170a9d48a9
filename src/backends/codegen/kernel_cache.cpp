#include "backends/codegen/kernel_cache.hpp"

#include <algorithm>

#include "core/lru_cache.hpp"

namespace frit::codegen {
namespace {

using kernel::Launch;
using kernel::Operand;

// Numbers things in the order in which they first occur.
class Numbering {
 public:
  void renumber(int& number) {
    if (number < 0) return;
    const int* const found = std::ranges::find(originals_, number);
    const auto position = static_cast<int>(found - originals_.begin());
    if (found == originals_.end()) originals_.push_back(number);
    number = position;
  }

  void restore(int& number) const {
    if (number >= 0) number = originals_[number];
  }

 private:
  SmallVector<int, 32> originals_;
};

struct Entry {
  Launch launch;
  Target target;
  Kernels kernels;
};

std::size_t bytes_of(const Entry& entry) {
  std::size_t bytes = sizeof(Entry) + entry.launch.operands.size() * sizeof(Operand) +
                      entry.launch.program.size() * sizeof(kernel::Instruction);
  for (const Kernel& kernel : entry.kernels.list)
    bytes += sizeof(Kernel) + kernel.buffers.size() * sizeof(Buffer) + kernel.arguments.size() * sizeof(Argument);
  return bytes;
}

// Their operations name parameters too.
bool has_own_scalars(const Launch& launch) {
  return launch.anchor && (std::holds_alternative<kernel::Custom>(launch.anchor->op) ||
                           std::holds_alternative<kernel::Routine>(launch.anchor->op));
}

}  // namespace

std::uint64_t hash_of(const Launch& launch, const Target& target) {
  std::uint64_t hash = 0;
  const auto mix = [&](auto value) {
    hash = (std::rotl(hash, 5) ^ static_cast<std::uint64_t>(value)) * 0x9e3779b97f4a7c15;
  };
  mix(target.workgroup_threads);
  mix(target.workspace_start);
  mix(target.long_positions);
  mix(launch.kept);
  for (const std::int64_t size : launch.domain) mix(size);
  for (const kernel::Instruction& instruction : launch.program) {
    mix(instruction.code);
    mix(instruction.prim);
    mix(instruction.ref);
    mix(instruction.dtype);
    mix(instruction.args[0] + 1024 * instruction.args[1]);
    mix(std::bit_cast<std::uint64_t>(instruction.literal.as<double>()));
  }
  Launch::for_each_buffer(launch, [&](const Operand& operand, bool) {
    mix(operand.buffer);
    mix(operand.dtype);
    mix(operand.bytes);
    mix(operand.offset.constant);
    mix(2 * operand.offset.param + int{operand.offset.param_aligned});
    mix(operand.limit);
    for (const std::int64_t stride : operand.strides) mix(stride);
  });
  return hash;
}

Kernels generate_once(const Launch& launch, const Target& target, const Generator& generate) {
  constexpr std::size_t most_bytes = 16 << 20;
  static auto* const cache = new LruCache<Entry>(most_bytes);  // A thread may flush at exit.
  if (has_own_scalars(launch)) return generate(launch, target);

  Entry wanted{launch, target};
  Numbering slots;
  Numbering params;
  slots.renumber(wanted.target.workspace_slot);
  Launch::for_each_buffer(wanted.launch, [&](Operand& operand, bool) { slots.renumber(operand.buffer); });
  const auto renumber_params = [&](Launch& part) {
    for (kernel::Instruction& instruction : part.program) {
      if (instruction.code == kernel::Code::Param || instruction.code == kernel::Code::Fault)
        params.renumber(instruction.ref);
    }
    for (Operand& operand : part.operands) params.renumber(operand.offset.param);
  };
  renumber_params(wanted.launch);
  std::ranges::for_each(wanted.launch.prologue, renumber_params);
  if (std::optional<kernel::AnchorOp>& anchor = wanted.launch.anchor) {
    for (Operand& operand : anchor->inputs) params.renumber(operand.offset.param);
    for (Operand& operand : anchor->outputs) params.renumber(operand.offset.param);
  }

  const std::string key = std::to_string(hash_of(wanted.launch, wanted.target));
  std::shared_ptr<Entry> entry = cache->find(key);
  if (!entry || entry->launch != wanted.launch || entry->target != wanted.target) {
    wanted.kernels = generate(wanted.launch, wanted.target);
    entry = std::make_shared<Entry>(std::move(wanted));
    cache->insert(key, entry, bytes_of(*entry));
  }
  Kernels kernels = entry->kernels;
  for (Kernel& kernel : kernels.list) {
    for (Buffer& buffer : kernel.buffers) slots.restore(buffer.slot);
    for (Argument& argument : kernel.arguments) params.restore(argument.param);
  }
  return kernels;
}

}  // namespace frit::codegen
