#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include "backends/cpu/fused/faults.hpp"
#include "kernel/launch.hpp"
#include "kernel/memory.hpp"

namespace frit::cpu {

// What is done to a float32 result before it is stored, in this order. The addend may be where the result goes.
struct Epilogue {
  const float* bias = nullptr;    // One for each column.
  const float* addend = nullptr;  // Laid out like the result.
  bool rectifies = false;
};

struct HeavyArgs {
  std::array<const std::byte*, kernel::Custom::most_inputs> inputs{};
  std::array<std::byte*, kernel::Custom::most_outputs> results{};  // Null for one that is not wanted.
  std::byte* workspace = nullptr;
  std::span<const Scalar> params;
  Faults* faults = nullptr;
  int check = -1;
  Epilogue epilogue;
  const kernel::Block* weights = nullptr;  // The block of input 1, if the plan does not write it.

  // Call it in a `catch`.
  void keep_exception() const { faults->add({.check = check, .thrown = std::current_exception()}); }
};

class HeavyKernel {
 public:
  HeavyKernel() = default;
  HeavyKernel(const HeavyKernel&) = delete;
  HeavyKernel& operator=(const HeavyKernel&) = delete;
  virtual ~HeavyKernel() = default;

  [[nodiscard]] virtual std::int64_t workspace_bytes() const { return 0; }
  // The length of the result's rows if it applies an epilogue, and otherwise 0.
  [[nodiscard]] virtual std::int64_t epilogue_columns() const { return 0; }
  virtual void run(const HeavyArgs& args) const = 0;
};

std::unique_ptr<HeavyKernel> make_heavy(const kernel::Matmul& op, const kernel::AnchorOp& anchor, int threads);
std::unique_ptr<HeavyKernel> make_heavy(const kernel::GroupedMatmul& op, const kernel::AnchorOp& anchor, int threads);
std::unique_ptr<HeavyKernel> make_heavy(const kernel::Convolution& op, const kernel::AnchorOp& anchor, int threads);
std::unique_ptr<HeavyKernel> make_heavy(const kernel::MaxPool& op, const kernel::AnchorOp& anchor, int threads);
std::unique_ptr<HeavyKernel> make_heavy(const kernel::Attention& op, const kernel::AnchorOp& anchor, int threads);

std::unique_ptr<HeavyKernel> make_heavy(const kernel::QuantizedMatmul& op, const kernel::AnchorOp& anchor, int threads);
std::unique_ptr<HeavyKernel> make_heavy(const kernel::PagedAttention& op, const kernel::AnchorOp& anchor, int threads);

std::unique_ptr<HeavyKernel> make_heavy(const kernel::Scan& op, const kernel::AnchorOp& anchor, int threads);
std::unique_ptr<HeavyKernel> make_heavy(const kernel::ArgSort& op, const kernel::AnchorOp& anchor, int threads);
std::unique_ptr<HeavyKernel> make_heavy(const kernel::Custom& op, const kernel::AnchorOp& anchor, int threads);
std::unique_ptr<HeavyKernel> make_heavy(const kernel::Routine& op, const kernel::AnchorOp& anchor, int threads);

}  // namespace frit::cpu
