#pragma once

#include "backends/codegen/matmul/single_row.hpp"
#include "backends/codegen/support.hpp"
#include "backends/vulkan/adapter.hpp"

namespace frit::vulkan {

// All of its kernels are generated. A kernel's addresses and arguments have to fit a uniform buffer, which limits the
// bindings.
class Capabilities final : public kernel::Capabilities {
 public:
  Capabilities(const vulkan::Features& features, const codegen::Target& target)
      : kernel::Capabilities(
            {.max_bindings = 256,
             .max_points = features.extensions.int64 ? INT64_MAX : codegen::most_short_positions,
             .rows_to_dequantize = 256,
             .largest_appended_head = target.largest_team_head(),
             .has_float64 = features.extensions.float64,
             .multiplies_float16 = features.matrices.has_float16,
             .multiplies_bfloat16 = features.matrices.has_bfloat16,
             .keeps_channels_last = features.matrices.m > 0,
             .factorizations = {.has_eigh = false, .has_svd = false, .has_eig = false, .has_upper_cholesky = false}}),
        target_(target) {}

  [[nodiscard]] std::optional<kernel::MatmulSupport> matmul(const kernel::Matmul& op,
                                                            const kernel::MatmulOperands& operands) const override {
    if (auto own = codegen::single_row_support(op, operands, target_)) return own;
    if (codegen::is_better_as_reduction(op, max_points)) return std::nullopt;
    return codegen::matmul_support(operands);
  }

  // Cooperative matrices want the channels innermost, so that a factor is read in vectors.
  [[nodiscard]] std::optional<kernel::ConvolutionSupport> convolution(const kernel::Convolution& op, DType dtype,
                                                                      std::int64_t) const override {
    if (!multiplies_fast(dtype)) return codegen::convolution_support(dtype);
    if (const auto depthwise = codegen::depthwise_support(op, dtype)) return depthwise;
    // The threads of a grouped one run along an image's rows, and a copy costs far less than scattered reads.
    const kernel::OperandFormat planes{dtype, kernel::Order::Dense};
    if (op.groups > 1)
      return kernel::ConvolutionSupport{.image = planes, .filter = planes, .splits_stride_phases = true};
    const kernel::OperandFormat format{dtype, kernel::Order::ChannelsLast, true};
    return kernel::ConvolutionSupport{.image = format, .filter = format};
  }

  [[nodiscard]] kernel::AttentionSupport attention(const kernel::Attention& op, DType dtype, bool) const override {
    return {.needs_aligned_rows = multiplies_fast(dtype) && op.size % 8 == 0 && op.value_size % 8 == 0};
  }

  [[nodiscard]] bool takes_prologue(const kernel::Launch& matmul) const override {
    return codegen::is_single_row(matmul, target_);
  }

  [[nodiscard]] bool can_run(const kernel::Custom::Source& source) const override { return !source.wgsl.body.empty(); }

 private:
  codegen::Target target_;
};

}  // namespace frit::vulkan
