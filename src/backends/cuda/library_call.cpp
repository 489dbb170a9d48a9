#include "backends/cuda/library_call.hpp"

#include <limits>

namespace frit::cuda {
namespace {

std::string key_of(const kernel::Matmul& op) {
  return text(op.batch, Shape{op.m, op.n, op.k}, op.tf32, static_cast<int>(op.scales));
}

std::string key_of(const kernel::Convolution& op) {
  const kernel::Window& window = op.window;
  Shape numbers{static_cast<std::int64_t>(op.pass), op.groups, op.tf32 ? 1 : 0};
  for (const auto& pair : {window.stride, window.dilation, window.pad_before}) numbers.append(pair.begin(), pair.end());
  return text(op.input, op.weight, op.output, numbers);
}

std::string key_of(const kernel::Attention& op) {
  return text(Shape{op.batch, op.heads, op.key_heads, op.queries, op.keys, op.size, op.value_size}, op.gradient,
              op.causal, op.masked, " ", op.scale, " ", op.dropout);
}

std::string key_of(const kernel::Routine& op) {
  std::string key = text("routine ", static_cast<int>(op.family), " ", op.kind, op.options);
  for (const Shape& shape : op.shapes) key += text(shape);
  return key;
}

// The others have no library call.
std::string key_of(const auto&) { return {}; }

}  // namespace

void LibraryCall::tune(Gpu& gpu, Addresses addresses) {
  constexpr double worthwhile = 0.98;
  if (std::exchange(tuned_, true)) return;
  find_more_algorithms();
  if (algorithms() == 1) return;
  double least = std::numeric_limits<double>::infinity();
  for (std::size_t algorithm = 0; algorithm < algorithms(); ++algorithm) {
    try {
      const double seconds = gpu.seconds_for([&](CUstream stream) { enqueue(algorithm, addresses, stream); });
      if (seconds >= worthwhile * least) continue;
      least = seconds;
      chosen_ = algorithm;
    } catch (const DeviceLost&) {
      throw;
    } catch (const DeviceError&) {
      continue;  // A library may refuse what its own heuristics have offered.
    }
  }
}

std::string problem_key(const kernel::Launch& launch) {
  if (!launch.anchor) return {};
  std::string key = std::visit([](const auto& op) { return key_of(op); }, launch.anchor->op);
  kernel::Launch::for_each_buffer(launch, [&](const kernel::Operand& operand, bool) {
    key += text(" ", operand.dtype, operand.strides, operand.offset.is_aligned());
  });
  return text(key, " ", launch.deterministic);
}

}  // namespace frit::cuda
