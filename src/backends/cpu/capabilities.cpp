#include "backends/cpu/backend.hpp"
#include "backends/cpu/matmul/bfloat16_matmul.hpp"
#include "core/dtype.hpp"

namespace frit::cpu {
namespace {

using kernel::Order;

class CpuCapabilities final : public kernel::Capabilities {
 public:
  CpuCapabilities()
      : Capabilities({.longest_side_sum_row = 65536,
                      .has_fast_float64 = true,
                      .reads_narrow_floats = false,
                      .has_host_memory = true,
                      .is_synchronous = true,
                      .runs_host_functions = true,
                      .has_costly_launches = false,
                      .walks_sparse_rows = true}) {}

  // A linear layer's 16-bit weights are widened in registers, or meet many bfloat16 rows as they are. All else is
  // widened beforehand.
  [[nodiscard]] std::optional<kernel::MatmulSupport> matmul(const kernel::Matmul& op,
                                                            const kernel::MatmulOperands& operands) const override {
    constexpr std::int64_t least_depth = 128, many_rows = 32;
    const DType wide = widened(operands.left);
    if (item_size(operands.right) == 2 && operands.is_right_contiguous_along_k && numel(op.batch) == 1 &&
        op.k >= least_depth) {
      if (operands.left == bfloat16 && operands.right == bfloat16 && op.m >= many_rows && has_bfloat16_instructions())
        return kernel::MatmulSupport{.left = {bfloat16, Order::Dense}, .right = {bfloat16, Order::Matrix}};
      return kernel::MatmulSupport{.left = {wide, Order::Dense}, .right = {operands.right}};
    }
    return kernel::MatmulSupport{.left = {wide, Order::Matrix}, .right = {wide, Order::Matrix}};
  }

  [[nodiscard]] std::optional<kernel::ConvolutionSupport> convolution(const kernel::Convolution&, DType,
                                                                      std::int64_t) const override {
    return kernel::ConvolutionSupport{.image = {float32, Order::ChannelsLast}, .filter = {float32, Order::Dense}};
  }

  [[nodiscard]] bool can_run(const kernel::Custom::Source& source) const override { return source.cpu != nullptr; }
};

}  // namespace

const kernel::Capabilities& capabilities() {
  static const auto* const only = new CpuCapabilities;  // A thread may flush at exit.
  return *only;
}

}  // namespace frit::cpu
