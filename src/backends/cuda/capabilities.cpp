#include "backends/cuda/capabilities.hpp"

#include <algorithm>
#include <bit>

#include "backends/codegen/cuda/dialect.hpp"
#include "backends/codegen/matmul/single_row.hpp"
#include "backends/codegen/matmul/staged.hpp"
#include "backends/codegen/support.hpp"
#include "backends/cuda/attention_defects.hpp"
#include "backends/cuda/driver.hpp"
#include "core/settings.hpp"

namespace frit::cuda {
namespace {

using kernel::Convolution;
using kernel::Order;

constexpr int ampere = 80, ada = 89, hopper = 90;

// The shared memory that a block may have, less some for its own declarations.
std::int64_t row_cache_bytes(int architecture) {
  std::int64_t kibibytes = architecture < ampere ? 64 : 99;
  if (architecture == 80 || architecture == 87) kibibytes = 163;
  if (architecture == 90 || architecture == 100 || architecture == 103 || architecture == 110) kibibytes = 227;
  return (kibibytes - 8) << 10;
}

constexpr std::int64_t cudnn_tile = 128;

// Powers of two up to a tile, then whole tiles, and at most eight lengths for each doubling.
std::int64_t padded_length(std::int64_t length) {
  const auto bits = static_cast<std::uint64_t>(length);
  if (length <= cudnn_tile) return static_cast<std::int64_t>(std::bit_ceil(bits));
  return round_up(length, std::max(static_cast<std::int64_t>(std::bit_floor(bits)) / 8, cudnn_tile));
}

}  // namespace

// A kernel's addresses and arguments have to fit its parameters, which limits the bindings.
Capabilities::Capabilities(int architecture, std::size_t cudnn_version)
    : kernel::Capabilities(
          {.max_bindings = 256,
           .rows_to_dequantize = 96,
           .largest_appended_head = kernel::PagedAttention::largest_size,
           .multiplies_float16 = true,
           .multiplies_bfloat16 = architecture >= ampere,
           .mixes_matmul_dtypes = false,
           .fourier = {.most_axes = 3, .takes_any_length = true, .has_two_batch_axes = false, .needs_real_ends = true},
           .factorizations = {.has_upper_cholesky = false,
                              .scales_input = false,
                              .largest_batched_svd = largest_batched_svd}}),
      architecture_(architecture),
      cudnn_version_(cudnn_version) {}

DType Capabilities::library_dtype(DType dtype) const {
  return dtype == bfloat16 && architecture_ < ampere ? float32 : dtype;
}

// Activations are left to `can_join`, not to cuBLASLt. Its GELU skips the rounding of its input, and its gradient
// measured twice as slow as a matmul and a kernel of ours. Its ReLU makes no promise about NaN.
std::optional<kernel::MatmulSupport> Capabilities::matmul(const kernel::Matmul& op,
                                                          const kernel::MatmulOperands& operands) const {
  constexpr std::int64_t largest_batch = 65535;
  if (auto own = codegen::single_row_support(op, operands, target_for(architecture_, 0))) return own;
  if (codegen::is_better_as_reduction(op, max_points) || numel(op.batch) > largest_batch) return std::nullopt;
  const kernel::OperandFormat format{library_dtype(operands.left), Order::StridedBatch};
  return kernel::MatmulSupport{.left = format,
                               .right = format,
                               .fuses_epilogue = false,
                               .adds_bias = format.dtype != float64 && op.batch.empty()};
}

std::optional<kernel::ByteMatmulSupport> Capabilities::byte_matmul(const kernel::Matmul& op, DType left,
                                                                   DType right) const {
  using Scales = kernel::Matmul::Scales;
  constexpr std::int64_t step = 16;
  const bool has_instruction =
      left == int8 ? architecture_ >= ampere : architecture_ >= ada && (left != float8_e5m2 || right != left);
  if (!has_instruction || !op.batch.empty() || op.m < step || op.k == 0 || op.k % step != 0 || op.n == 0 ||
      op.n % step != 0)
    return std::nullopt;
  return kernel::ByteMatmulSupport{architecture_ == hopper && toolkit_major >= 13 ? Scales::Vectors : Scales::Numbers};
}

// A small result would gain less than its kernel's place in a batch is worth.
bool Capabilities::can_join(const kernel::Launch& joined) const {
  constexpr std::int64_t fewest_results = 1 << 18;
  const CudaMatmul way = settings().cuda_matmul;
  return architecture_ >= ampere && way != CudaMatmul::Cublas &&
         (way != CudaMatmul::Fastest || numel(joined.domain) >= fewest_results) && codegen::StagedProblem::of(joined);
}

bool Capabilities::takes_prologue(const kernel::Launch& matmul) const {
  return codegen::is_single_row(matmul, target_for(architecture_, 0));
}

std::optional<kernel::ConvolutionSupport> Capabilities::convolution(const Convolution& op, DType dtype,
                                                                    std::int64_t largest_operand_bytes) const {
  constexpr std::int64_t few_results = 1 << 20;
  dtype = library_dtype(dtype);
  if (const auto depthwise = codegen::depthwise_support(op, dtype); depthwise && largest_operand_bytes <= INT32_MAX)
    return depthwise;
  const bool has_tensor_cores = dtype != float32 || op.tf32;
  // cuDNN's float32 kernels have no split-K, so with few results they leave most of the GPU idle. Ours has 32-bit
  // positions.
  if (!has_tensor_cores && op.pass == Convolution::Pass::Forward && op.groups == 1 && numel(op.output) <= few_results &&
      largest_operand_bytes <= INT32_MAX)
    return codegen::convolution_support(dtype);
  // Tensor cores want the channels innermost, and the other kernels outermost. Among those, the forward kernels are
  // nearly twice as fast as the ones for the input gradient.
  const kernel::OperandFormat format{dtype, has_tensor_cores ? Order::ChannelsLast : Order::Dense, true};
  return kernel::ConvolutionSupport{.image = format,
                                    .filter = format,
                                    .fuses_epilogue = false,
                                    .needs_symmetric_padding = true,
                                    .splits_stride_phases = !has_tensor_cores && op.groups == 1,
                                    .flips_filters = !has_tensor_cores,
                                    .prefers_matmul = item_size(dtype) == 2 && architecture_ >= ampere};
}

// cuDNN takes 0.1 s to build its kernels for each new shape, and its attention refuses dynamic shapes. Causal and
// masked attention is over text, whose length may change from batch to batch, so it is padded to a few lengths. Other
// attention is mostly over images of one size, and is spared the copies.
kernel::AttentionSupport Capabilities::attention(const kernel::Attention& op, DType dtype, bool deterministic) const {
  constexpr std::int64_t most_masked_keys = 4096;
  if (deterministic || !has_cudnn_sizes(op, dtype) || op.softcap > 0)
    return {.needs_aligned_rows = true, .lacks_tensor_cores = true};
  // Our kernel skips the keys that no query of a tile sees, but only cuDNN's uses the tensor cores.
  if (op.is_local())
    return {.needs_aligned_rows = true, .needs_locality_as_mask = std::max(op.queries, op.keys) <= most_masked_keys};
  kernel::Attention padded = op;
  padded.gradient = true;  // The answer must not change when a pass is recomputed with gradients.
  if ((op.causal || op.masked) && (cudnn_has_defect(padded, cudnn_version_, architecture_) || !keeps_lengths(op))) {
    padded.queries = padded_length(op.queries);
    padded.keys = padded_length(op.keys);
  }
  // Whole tiles of keys avoid most defects, and our own kernel is several times slower than padding.
  kernel::Attention whole = padded;
  whole.keys = round_up(padded.keys, cudnn_tile);
  const auto has_defect = [&](const kernel::Attention& sizes) {
    return cudnn_has_defect(sizes, cudnn_version_, architecture_);
  };
  if (has_defect(padded) && !has_defect(whole)) padded = whole;
  return {.needs_aligned_rows = true,
          .splits_log_sums = false,
          .padded_queries = padded.queries,
          .padded_keys = padded.keys};
}

// A program with fixed lengths has few, so the first ones that come are not padded. cuDNN reads a mask in vectors.
bool Capabilities::keeps_lengths(const kernel::Attention& op) const {
  constexpr std::size_t most_kept = 3;
  const std::pair lengths{op.queries, op.keys};
  const bool is_whole = padded_length(op.queries) == op.queries && padded_length(op.keys) == op.keys;
  if (is_whole || op.keys % 8 != 0) return is_whole;
  const std::scoped_lock lock(mutex_);
  if (kept_lengths_.size() < most_kept) kept_lengths_.insert(lengths);
  return kept_lengths_.contains(lengths);
}

bool Capabilities::can_run(const kernel::Custom::Source& source) const { return !source.cuda.body.empty(); }

// With 512 threads on a long row, two blocks fit a multiprocessor, and one computes while the other waits for memory.
codegen::Target target_for(int architecture, int processors) {
  return {.dialect = &codegen::cuda::dialect,
          .workgroup_bytes = 48 << 10,
          .workgroup_threads = 512,
          .row_cache_bytes = row_cache_bytes(architecture),
          .subgroup_size = 32,
          .vector_lanes = 8,
          .thread_registers = 255,
          .has_mma = architecture >= ampere,
          .has_byte_products = architecture >= 61,
          .has_wgmma = architecture == hopper && settings().cuda_matmul != CudaMatmul::FusedMma,
          .overlaps_kernels = architecture >= hopper,
          .processors = processors,
          .has_long_positions = true,
          .has_64_bit_atomics = true,
          .has_one_barrier = true,
          .has_strict_arithmetic = true};
}

bool has_cudnn_sizes(const kernel::Attention& op, DType dtype) {
  return item_size(dtype) == 2 && std::min(op.queries, op.keys) >= 16 && op.size % 8 == 0 && op.value_size % 8 == 0;
}

}  // namespace frit::cuda
