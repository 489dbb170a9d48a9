#include "backends/codegen/tuning/conversions.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace frit::codegen {
namespace {

using kernel::Code;

constexpr std::int64_t count = 1 << 16;

// Rounds slot 0 twice: within a kernel into the first half of slot 1, and by way of slot 2 into the second half.
std::vector<kernel::Batch> round_trips(DType dtype) {
  const auto numbers = [](int slot, DType of, std::int64_t start = 0) {
    return kernel::Operand{
        .buffer = slot, .dtype = of, .strides = {1}, .offset = {.constant = start}, .bytes = 8 * count};
  };
  std::vector<kernel::Batch> plan;
  const auto convert = [&](const kernel::Operand& from, const kernel::Operand& to, bool rounds) {
    kernel::Launch launch{.domain = {count}, .kept = 1};
    int value = launch.add(Code::Load, from);
    if (rounds) value = launch.add({.code = Code::Cast, .dtype = dtype, .args = {value, -1, -1}});
    launch.add(Code::Store, to, {value, -1, -1});
    plan.push_back({launch});
  };
  convert(numbers(0, float32), numbers(1, float32), true);
  convert(numbers(0, float32), numbers(2, dtype), false);
  convert(numbers(2, dtype), numbers(1, float32, count), false);
  return plan;
}

}  // namespace

bool converts_rightly(kernel::Backend& backend, DType dtype, const CompileConversions& compile) {
  // Every sign and exponent, with the bits around the last that either dtype keeps.
  std::vector<std::uint32_t> bits(count);
  for (std::uint32_t i = 0; i < count; ++i) bits[i] = (i >> 7 << 23) | (i >> 2 & 31) << 12 | (i & 2) << 21 | (i & 1);
  const auto room = [&] { return backend.memory().allocate(8 * count); };
  const std::array buffers{room(), room(), room()};
  const std::array slots{buffers[0]->block(), buffers[1]->block(), buffers[2]->block()};
  backend.upload(slots[0], bits.data(), 4 * count);
  const auto rounded = [&](bool natively) {
    const std::unique_ptr<kernel::Executable> executable = compile(round_trips(dtype), slots.size(), natively);
    kernel::Run run{.slots = slots};
    executable->run(run);
    std::vector<float> results(2 * count);
    backend.download(results.data(), slots[1], 0, 8 * count);
    return results;
  };
  return std::ranges::equal(rounded(true), rounded(false), [](float a, float b) {
    return std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b) || (std::isnan(a) && std::isnan(b));
  });
}

bool uses_dtype(const std::vector<kernel::Batch>& plan, DType dtype) {
  return std::ranges::any_of(plan, [&](const kernel::Batch& batch) {
    bool found = std::ranges::count(batch[0].program, dtype, &kernel::Instruction::dtype) > 0;
    kernel::Launch::for_each_buffer(
        batch[0], [&](const kernel::Operand& operand, bool) { found = found || operand.dtype == dtype; });
    return found;
  });
}

}  // namespace frit::codegen
