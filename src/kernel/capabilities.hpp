#pragma once

#include <cstdint>
#include <optional>

#include "kernel/heavy.hpp"

// The questions that a back end answers. Code above the back ends asks these, and never which device it has.
namespace frit::kernel {

struct Launch;

// How a kernel needs an operand to lie in memory. The planner copies an operand that does not.
enum class Order : std::uint8_t {
  Any,
  Matrix,        // Rows or columns are contiguous, as a BLAS needs them.
  StridedBatch,  // Likewise, and one stride leads from each matrix to the next.
  Dense,
  ChannelsLast,
  FiltersLast,
};

struct OperandFormat {
  DType dtype;
  Order order = Order::Any;
  bool is_aligned = false;
};

// What the planner knows of a matmul's operands before it has converted them.
struct MatmulOperands {
  DType left, right;
  bool is_right_contiguous_along_k = false;  // As a linear layer's weight is.
};

struct MatmulSupport {
  OperandFormat left, right;
  // The operations that follow join its kernel. Otherwise it is a library kernel, which writes `left.dtype`, or
  // float32 if it is asked to.
  bool fuses_epilogue = true;
  bool adds_bias = false;  // For a library kernel.
};

// A library kernel for 8-bit factors that are dense along the sum. It sums floats with about 14 bits.
struct ByteMatmulSupport {
  Matmul::Scales most_scales = Matmul::Scales::None;
};

struct ConvolutionSupport {
  OperandFormat image, filter;
  bool fuses_epilogue = true;
  bool needs_symmetric_padding = false;
  // The planner is to rewrite an input gradient as a forward pass: one with a channel for each phase of the stride, or
  // with stride 1, one over the flipped filters.
  bool splits_stride_phases = false;
  bool flips_filters = false;
  bool prefers_matmul = false;  // For 1 x 1 filters, since only a matmul can get an epilogue.
};

struct AttentionSupport {
  bool needs_aligned_rows = false;
  bool splits_log_sums = true;                       // See `Attention::splits_log_sums`.
  bool needs_locality_as_mask = false;               // A window and packed sequences are to be written into the mask.
  std::int64_t padded_queries = 0, padded_keys = 0;  // Shorter operands are to be padded to these lengths.
  bool lacks_tensor_cores = false;                   // Although matmuls may run on them.
};

struct FourierSupport {
  std::int64_t most_axes = 1;      // In one transform.
  bool takes_any_length = false;   // Otherwise only smooth ones, and for real signals even ones.
  bool has_two_batch_axes = true;  // Both `outer` and `inner` may be above 1.
  bool needs_real_ends = false;    // Before an inverse real transform, the unpaired terms' imaginary parts must be 0.
};

struct FactorizationSupport {
  bool has_eigh = true, has_svd = true;  // Otherwise Jacobi rotations take their place.
  bool has_eig = true;                   // For one matrix. Otherwise the CPU does the work, as it does for pairs.
  bool has_upper_cholesky = true;
  bool scales_input = true;  // Otherwise `Eig` and `Svd` need entries near 1.
  // `Svd` always writes vectors. Up to so many rows it writes all of U, and beyond so many columns its vectors need a
  // Jacobi sweep to be accurate.
  std::optional<std::int64_t> largest_batched_svd = {};
};

struct Features {
  // Limits.
  int max_bindings = INT32_MAX;            // Per kernel.
  std::int64_t binding_bytes = INT64_MAX;  // A larger buffer takes one binding for each window of this size.
  std::int64_t max_points = INT64_MAX;     // Of a kernel's domain.

  // A kernel that reduces rows up to this long can also sum its columns, as side sums. 0 if none can.
  std::int64_t longest_side_sum_row = 4096;

  // From so many rows of 16-bit floats on, quantized weights are better dequantized for a plain matmul.
  std::int64_t rows_to_dequantize = INT64_MAX;
  // The largest head for which paged attention `can_append`.
  std::int64_t largest_appended_head = 0;

  // Dtypes.
  bool has_float64 = true;
  bool has_fast_float64 = false;
  bool reads_narrow_floats = true;  // Attention, pooling and quantized matmul do. Otherwise they need float32.
  bool multiplies_float16 = false;  // Faster than float32.
  bool multiplies_bfloat16 = false;
  bool mixes_matmul_dtypes = true;  // A float32 matmul reads 16-bit weights as they are.

  // Execution.
  bool has_host_memory = false;      // The host can address its blocks.
  bool divides_blocks = true;        // A kernel can use parts of one block as buffers of their own.
  bool is_synchronous = false;       // A plan has finished when `run` returns, so reading a result costs no wait.
  bool runs_host_functions = false;  // Users' kernels and factorizations are plain functions, which may throw.
  bool has_costly_launches = true;   // Starting a small kernel takes longer than its work.
  bool keeps_channels_last = true;   // What follows a channels-last image is to keep that layout.

  FourierSupport fourier = {};
  FactorizationSupport factorizations = {};
  // Sparse kernels go through whole rows in order. Otherwise they share out entries, and need the right operand of a
  // product by columns and a schedule for a triangular solve.
  bool walks_sparse_rows = false;
};

class Capabilities : public Features {
 public:
  explicit Capabilities(const Features& features) : Features(features) {}
  Capabilities(const Capabilities&) = delete;
  Capabilities& operator=(const Capabilities&) = delete;
  virtual ~Capabilities() = default;

  // Where these two have no answer, the planner makes the operation a multiplication and a reduction. They are asked
  // only about floats of 16 bits or more, and a convolution not about float64.
  [[nodiscard]] virtual std::optional<MatmulSupport> matmul(const Matmul& op, const MatmulOperands& operands) const = 0;
  [[nodiscard]] virtual std::optional<ConvolutionSupport> convolution(const Convolution& op, DType dtype,
                                                                      std::int64_t largest_operand_bytes) const = 0;
  [[nodiscard]] virtual std::optional<ByteMatmulSupport> byte_matmul(const Matmul& /*op*/, DType /*left*/,
                                                                     DType /*right*/) const {
    return std::nullopt;
  }
  // Whether it could run a library kernel and the program that reads its output as one kernel. See `AnchorOp`.
  [[nodiscard]] virtual bool can_join(const Launch& /*joined*/) const { return false; }
  // Whether a matmul's kernel can compute its own first input. See `Launch::prologue`.
  [[nodiscard]] virtual bool takes_prologue(const Launch& /*matmul*/) const { return false; }
  [[nodiscard]] virtual AttentionSupport attention(const Attention& /*op*/, DType /*dtype*/,
                                                   bool /*deterministic*/) const {
    return {};
  }
  [[nodiscard]] virtual bool can_run(const Custom::Source& source) const = 0;

  [[nodiscard]] bool multiplies_fast(DType dtype) const {
    return (dtype == float16 && multiplies_float16) || (dtype == bfloat16 && multiplies_bfloat16);
  }
  [[nodiscard]] int bindings_for(std::int64_t bytes) const { return static_cast<int>((bytes - 1) / binding_bytes) + 1; }
};

}  // namespace frit::kernel
