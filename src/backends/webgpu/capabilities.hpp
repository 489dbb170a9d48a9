#pragma once

#include "backends/codegen/module.hpp"
#include "backends/codegen/support.hpp"

namespace frit::webgpu {

// All of its kernels are generated.
class Capabilities final : public kernel::Capabilities {
 public:
  Capabilities(int bindings, std::int64_t bytes_per_binding)
      : kernel::Capabilities(
            {.max_bindings = bindings,
             .binding_bytes = bytes_per_binding,
             .max_points = codegen::most_short_positions,
             .has_float64 = false,
             .divides_blocks = false,  // A buffer cannot be bound both read-only and writable.
             .keeps_channels_last = false,
             .factorizations = {.has_eigh = false, .has_svd = false, .has_eig = false, .has_upper_cholesky = false}}) {}

  [[nodiscard]] std::optional<kernel::MatmulSupport> matmul(const kernel::Matmul& op,
                                                            const kernel::MatmulOperands& operands) const override {
    if (codegen::is_better_as_reduction(op, max_points)) return std::nullopt;
    return codegen::matmul_support(operands);
  }

  [[nodiscard]] std::optional<kernel::ConvolutionSupport> convolution(const kernel::Convolution&, DType dtype,
                                                                      std::int64_t) const override {
    return codegen::convolution_support(dtype);
  }

  [[nodiscard]] bool can_run(const kernel::Custom::Source& source) const override { return !source.wgsl.body.empty(); }
};

}  // namespace frit::webgpu
