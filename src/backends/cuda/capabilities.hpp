#pragma once

#include <mutex>
#include <set>

#include "backends/codegen/target.hpp"
#include "kernel/capabilities.hpp"

namespace frit::cuda {

// Which work goes to NVIDIA's libraries, and in what form. It depends on the architecture, such as 90, and on
// the version of cuDNN, which by default has no known defect.
class Capabilities final : public kernel::Capabilities {
 public:
  explicit Capabilities(int architecture, std::size_t cudnn_version = SIZE_MAX);

  [[nodiscard]] std::optional<kernel::MatmulSupport> matmul(const kernel::Matmul& op,
                                                            const kernel::MatmulOperands& operands) const override;
  [[nodiscard]] std::optional<kernel::ConvolutionSupport> convolution(
      const kernel::Convolution& op, DType dtype, std::int64_t largest_operand_bytes) const override;
  [[nodiscard]] kernel::AttentionSupport attention(const kernel::Attention& op, DType dtype,
                                                   bool deterministic) const override;
  [[nodiscard]] std::optional<kernel::ByteMatmulSupport> byte_matmul(const kernel::Matmul& op, DType left,
                                                                     DType right) const override;
  [[nodiscard]] bool can_join(const kernel::Launch& joined) const override;
  [[nodiscard]] bool takes_prologue(const kernel::Launch& matmul) const override;
  [[nodiscard]] bool can_run(const kernel::Custom::Source& source) const override;

 private:
  [[nodiscard]] DType library_dtype(DType dtype) const;
  [[nodiscard]] bool keeps_lengths(const kernel::Attention& op) const;

  int architecture_;
  std::size_t cudnn_version_;
  mutable std::mutex mutex_;
  mutable std::set<std::pair<std::int64_t, std::int64_t>> kept_lengths_;  // Of queries and keys.
};

// For the kernels that are generated.
codegen::Target target_for(int architecture, int processors);

// Whether cuDNN's attention takes these sizes.
bool has_cudnn_sizes(const kernel::Attention& op, DType dtype);

// cuSOLVER's batched SVD goes up to this size, and gives all columns of U.
inline constexpr std::int64_t largest_batched_svd = 32;

}  // namespace frit::cuda
