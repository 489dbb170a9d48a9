#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include "backends/cpu/faults.hpp"
#include "kernel/launch.hpp"

namespace frit::cpu {

struct HeavyArgs {
  std::array<const std::byte*, kernel::Custom::most_inputs> inputs{};
  std::array<std::byte*, kernel::Custom::most_outputs> results{};  // Null for one that is not wanted.
  std::byte* workspace = nullptr;
  std::span<const Scalar> params;
  Faults* faults = nullptr;
};

class HeavyKernel {
 public:
  HeavyKernel() = default;
  HeavyKernel(const HeavyKernel&) = delete;
  HeavyKernel& operator=(const HeavyKernel&) = delete;
  virtual ~HeavyKernel() = default;

  [[nodiscard]] virtual std::int64_t workspace_bytes() const { return 0; }
  virtual void run(const HeavyArgs& args) const = 0;
};

std::unique_ptr<HeavyKernel> make_heavy(const kernel::Matmul& op, const kernel::Head& head, int threads);
std::unique_ptr<HeavyKernel> make_heavy(const kernel::Convolution& op, const kernel::Head& head, int threads);
std::unique_ptr<HeavyKernel> make_heavy(const kernel::MaxPool& op, const kernel::Head& head, int threads);
std::unique_ptr<HeavyKernel> make_heavy(const kernel::Attention& op, const kernel::Head& head, int threads);

std::unique_ptr<HeavyKernel> make_heavy(const kernel::QuantizedMatmul& op, const kernel::Head& head, int threads);
std::unique_ptr<HeavyKernel> make_heavy(const kernel::PagedAttention& op, const kernel::Head& head, int threads);

std::unique_ptr<HeavyKernel> make_heavy(const kernel::Scan& op, const kernel::Head& head, int threads);
std::unique_ptr<HeavyKernel> make_heavy(const kernel::ArgSort& op, const kernel::Head& head, int threads);
std::unique_ptr<HeavyKernel> make_heavy(const kernel::Custom& op, const kernel::Head& head, int threads);

}  // namespace frit::cpu
