#include "backends/codegen/fused/any_size.hpp"

#include <algorithm>

#include "backends/codegen/kernel_cache.hpp"
#include "core/lru_cache.hpp"

namespace frit::codegen {
namespace {

using kernel::Launch;
using kernel::Operand;

// Keeps whether it is 0 or 1, and which vectors divide it.
void erase(std::int64_t& size) {
  if (size != 0 && size != 1) size = size % 8 == 0 ? 8 : size % 4 == 0 ? 4 : 3;
}

Launch without_sizes(const Launch& launch) {
  Launch erased{Shape(launch.domain.size(), 2), launch.kept, launch.operands, launch.program};
  for (Operand& operand : erased.operands) {
    std::ranges::for_each(operand.strides, erase);
    for (std::int64_t* const size : {&operand.step, &operand.offset.constant, &operand.limit}) erase(*size);
    operand.bytes = 0;
  }
  return erased;
}

struct Entry {
  Launch launch;
  Target target;
  Shape choices;
  AnySizeKernel made;
};

}  // namespace

std::int64_t SizeSource::in(const Launch& launch, std::span<const std::int64_t> derived) const {
  switch (kind) {
    case Kind::Extent: return launch.domain[axis];
    case Kind::Stride: return launch.operands[index].strides[axis];
    case Kind::Step: return launch.operands[index].step;
    case Kind::Offset: return launch.operands[index].offset.constant;
    case Kind::Limit: return launch.operands[index].limit;
    case Kind::LastVector: {
      const auto width = static_cast<std::int64_t>(axis);
      return (launch.operands[index].limit - 1) / width * width;
    }
    default: return derived[index];
  }
}

Kernel with_sizes(const Launch& launch, const Target& target, const Shape& choices,
                  std::span<const std::int64_t> derived, const std::function<AnySizeKernel(const Launch&)>& generate) {
  constexpr std::size_t most_kernels = 2048;
  static auto* const cache = new LruCache<Entry>(most_kernels);  // A thread may flush at exit.
  Entry wanted{without_sizes(launch), target, choices};
  wanted.target.workspace_start = 0;
  const std::string key = text(hash_of(wanted.launch, wanted.target), choices);
  std::shared_ptr<Entry> entry = cache->find(key);
  if (!entry || entry->launch != wanted.launch || entry->target != wanted.target || entry->choices != choices) {
    wanted.made = generate(wanted.launch);
    entry = std::make_shared<Entry>(std::move(wanted));
    cache->insert(key, entry);
  }
  Kernel kernel = entry->made.kernel;
  for (const auto& [first, end, source] : entry->made.sizes) {
    for (std::size_t i = first; i < end; ++i) kernel.arguments[i].constant = source.in(launch, derived);
  }
  for (Buffer& buffer : kernel.buffers) {
    for (const Operand& operand : launch.operands) {
      if (operand.buffer == buffer.slot && operand.dtype == buffer.dtype)
        buffer.bytes = std::max(buffer.bytes, operand.bytes);
    }
  }
  return kernel;
}

}  // namespace frit::codegen
