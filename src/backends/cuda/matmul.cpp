// cuBLASLt is column-major, so it is asked for the transposed product: the right factor comes first.
#include <cublasLt.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "backends/cuda/library_call.hpp"
#include "core/dtype.hpp"
#include "core/lru_cache.hpp"

namespace frit::cuda {
namespace {

using kernel::Operand;
using Scales = kernel::Matmul::Scales;

struct Cublas {
  SharedLibrary library{"cuBLASLt", text("libcublasLt.so.", CUBLAS_VER_MAJOR),
                        text("cublasLt64_", CUBLAS_VER_MAJOR, ".dll")};
  FRIT_FUNCTION(cublasLtCreate);
  FRIT_FUNCTION(cublasLtGetStatusString);
  FRIT_FUNCTION(cublasLtMatmul);
  FRIT_FUNCTION(cublasLtMatmulAlgoCheck);
  FRIT_FUNCTION(cublasLtMatmulAlgoGetHeuristic);
  FRIT_FUNCTION(cublasLtMatmulDescInit_internal);
  FRIT_FUNCTION(cublasLtMatmulDescSetAttribute);
  FRIT_FUNCTION(cublasLtMatrixLayoutInit_internal);
  FRIT_FUNCTION(cublasLtMatrixLayoutSetAttribute);
  FRIT_FUNCTION(cublasLtMatmulPreferenceInit_internal);
  FRIT_FUNCTION(cublasLtMatmulPreferenceSetAttribute);
};

const Cublas& cublas() {
  static const Cublas api;
  return api;
}

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) fail<OutOfMemory>("matmul: out of memory on cuda");
  if (status != CUBLAS_STATUS_SUCCESS)
    fail<DeviceError>("matmul: cuBLASLt refused: ", cublas().cublasLtGetStatusString(status));
}

cublasLtHandle_t handle_for(const Gpu& gpu) {
  static std::array<cublasLtHandle_t, 256> handles{};
  cublasLtHandle_t& handle = handles[gpu.device().index()];
  if (handle == nullptr) check(cublas().cublasLtCreate(&handle));
  return handle;
}

cudaDataType type_of(DType dtype) {
  switch (dtype) {
    case int8: return CUDA_R_8I;
    case int32: return CUDA_R_32I;
    case float8_e4m3fn: return CUDA_R_8F_E4M3;
    case float8_e5m2: return CUDA_R_8F_E5M2;
    case float16: return CUDA_R_16F;
    case bfloat16: return CUDA_R_16BF;
    case float32: return CUDA_R_32F;
    default: return CUDA_R_64F;
  }
}

constexpr std::int64_t most_workspace_bytes = 32 << 20;

// Sizes with the same number differ by less than half.
std::int64_t size_class(std::int64_t size) {
  const int bits = std::bit_width(static_cast<std::uint64_t>(size));
  return bits < 2 ? size : 2 * bits + (size >> (bits - 2));
}

// What the heuristics have said of a problem.
struct Advice {
  cublasLtMatmulAlgo_t best;
  std::int64_t workspace_bytes;
};

class MatmulCall final : public LibraryCall {
 public:
  MatmulCall(Gpu& gpu, const kernel::Matmul& op, const kernel::AnchorOp& anchor, bool deterministic)
      : handle_(handle_for(gpu)), op_(op), dtype_(anchor.inputs[0].dtype), has_bias_(anchor.inputs.size() % 2 == 1) {
    cublasComputeType_t compute = op.tf32 && dtype_ == float32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    if (dtype_ == float64) compute = CUBLAS_COMPUTE_64F;
    if (dtype_ == int8) compute = CUBLAS_COMPUTE_32I;
    check(cublas().cublasLtMatmulDescInit_internal(&description_, sizeof(description_), compute,
                                                   type_of(widened(dtype_))));
    check(cublas().cublasLtMatmulPreferenceInit_internal(&preference_, sizeof(preference_)));
    describe(CUBLASLT_MATMUL_DESC_TRANSA,
             lay_out(first_, anchor.inputs[1], op.k, op.n, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES));
    describe(CUBLASLT_MATMUL_DESC_TRANSB,
             lay_out(second_, anchor.inputs[0], op.m, op.k, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES));
    lay_out(result_, anchor.outputs[0], op.m, op.n, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES);
    lay_out(result_, anchor.outputs[0], op.m, op.n, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);
    if (has_bias_) describe(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    if (op.scales != Scales::None) describe_scales();
    // The parts of a split sum must not be rounded to 16 bits.
    if (item_size(dtype_) <= 2)
      prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    kind_ += text(gpu.device().index(), " ", op.tf32, has_bias_, static_cast<int>(op.scales));
    for (const std::int64_t size : {numel(op.batch), op.m, op.n, op.k}) kind_ += text(" ", size_class(size));
    // The heuristics take longer than most matmuls. So a new size uses a similar one's algorithm, until it is tuned.
    static auto* const advice = new LruCache<Advice>(4096);
    if (const auto similar = advice->find(kind_); similar && !deterministic && borrow(*similar)) return;
    find_algorithms(most_workspace_bytes);
    if (algorithms_.empty()) check(CUBLAS_STATUS_NOT_SUPPORTED);
    advice->insert(kind_, std::make_shared<Advice>(algorithms_[0].algo, workspace_bytes_));
  }

  [[nodiscard]] std::int64_t workspace_bytes() const override { return workspace_bytes_; }

 private:
  template <class Value>
  void describe(cublasLtMatmulDescAttributes_t attribute, Value value) {
    check(cublas().cublasLtMatmulDescSetAttribute(&description_, attribute, static_cast<const void*>(&value),
                                                  sizeof(Value)));
  }

  template <class Value>
  void prefer(cublasLtMatmulPreferenceAttributes_t attribute, Value value) {
    check(cublas().cublasLtMatmulPreferenceSetAttribute(&preference_, attribute, &value, sizeof(value)));
  }

  // The heuristics want to see addresses, but do not follow them.
  void describe_scales() {
    alignas(256) static const float unread = 1;
    describe(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, &unread);
    describe(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, &unread);
#if CUBLAS_VER_MAJOR >= 13
    if (op_.scales != Scales::Vectors) return;
    describe(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
    describe(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
#endif
  }

  // A row-major matrix is its own transpose to cuBLASLt, and needs no operation.
  cublasOperation_t lay_out(cublasLtMatrixLayoutOpaque_t& layout, const Operand& matrix, std::int64_t rows,
                            std::int64_t columns, cublasLtMatmulPreferenceAttributes_t alignment) {
    const std::int64_t down = matrix.strides[op_.batch.size()];
    const std::int64_t across = matrix.strides.back();
    const bool row_major = (across == 1 || columns == 1) && (rows == 1 || down >= columns);
    const auto [inner, outer] = row_major ? std::pair(columns, rows) : std::pair(rows, columns);
    const std::int64_t pitch = outer == 1 ? inner : (row_major ? down : across);
    check(cublas().cublasLtMatrixLayoutInit_internal(&layout, sizeof(layout), type_of(matrix.dtype), inner, outer,
                                                     pitch));
    std::int64_t batch_stride = 0;
    for (std::size_t axis = 0; axis < op_.batch.size(); ++axis) {
      if (op_.batch[axis] > 1) batch_stride = matrix.strides[axis];
    }
    const auto count = static_cast<std::int32_t>(numel(op_.batch));
    const auto set = cublas().cublasLtMatrixLayoutSetAttribute;
    check(set(&layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof(count)));
    check(set(&layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &batch_stride, sizeof(batch_stride)));
    const std::int64_t start = matrix.offset.is_zero()      ? 16
                               : matrix.offset.is_aligned() ? kernel::Offset::alignment
                                                            : 1;
    const std::int64_t steps = batch_stride | pitch | start;
    prefer(alignment, static_cast<std::uint32_t>((steps & -steps) * item_size(matrix.dtype)));
    kind_ += text(matrix.dtype, row_major, steps & -steps, " ", std::gcd(inner, 16));
    return row_major ? CUBLAS_OP_N : CUBLAS_OP_T;
  }

  bool borrow(const Advice& similar) {
    cublasLtMatmulHeuristicResult_t checked{};
    if (cublas().cublasLtMatmulAlgoCheck(handle_, &description_, &first_, &second_, &result_, &result_, &similar.best,
                                         &checked) != CUBLAS_STATUS_SUCCESS)
      return false;
    checked.algo = similar.best;
    algorithms_ = {checked};
    workspace_bytes_ = std::max(static_cast<std::int64_t>(checked.workspaceSize),
                                std::min(2 * similar.workspace_bytes, most_workspace_bytes));
    return is_borrowed_ = true;
  }

  // Appends them.
  void find_algorithms(std::int64_t workspace_limit) {
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, static_cast<std::uint64_t>(workspace_limit));
    std::array<cublasLtMatmulHeuristicResult_t, 8> found{};
    int count = 0;
    const cublasStatus_t status =
        cublas().cublasLtMatmulAlgoGetHeuristic(handle_, &description_, &first_, &second_, &result_, &result_,
                                                &preference_, found.size(), found.data(), &count);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status);
    for (const cublasLtMatmulHeuristicResult_t& algorithm : std::span(found).first(count)) {
      algorithms_.push_back(algorithm);
      workspace_bytes_ = std::max(workspace_bytes_, static_cast<std::int64_t>(algorithm.workspaceSize));
    }
  }

  // Plans have their workspace by now, so it cannot grow.
  void find_more_algorithms() override {
    if (std::exchange(is_borrowed_, false)) find_algorithms(workspace_bytes_);
  }

  [[nodiscard]] std::size_t algorithms() const override { return algorithms_.size(); }

  void enqueue(std::size_t algorithm, Addresses addresses, CUstream stream) override {
    static constexpr std::array singles{1.0F, 0.0F};
    static constexpr std::array doubles{1.0, 0.0};
    static constexpr std::array integers{1, 0};
    const auto factor = [&](std::size_t i) -> const void* {
      if (dtype_ == int8) return &integers[i];
      return dtype_ == float64 ? static_cast<const void*>(&doubles[i]) : &singles[i];
    };
    if (has_bias_) describe(CUBLASLT_MATMUL_DESC_BIAS_POINTER, addresses[2]);
    if (op_.scales != Scales::None) {
      describe(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, addresses.end()[-4]);
      describe(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, addresses.end()[-3]);
    }
    void* result = addresses[addresses.size() - 2];
    check(cublas().cublasLtMatmul(handle_, &description_, factor(0), addresses[1], &first_, addresses[0], &second_,
                                  factor(1), result, &result_, result, &result_, &algorithms_[algorithm].algo,
                                  addresses.back(), workspace_bytes_, stream));
  }

  cublasLtHandle_t handle_;
  kernel::Matmul op_;
  DType dtype_;
  bool has_bias_;
  cublasLtMatmulDescOpaque_t description_{};
  cublasLtMatmulPreferenceOpaque_t preference_{};
  cublasLtMatrixLayoutOpaque_t first_{}, second_{}, result_{};
  std::vector<cublasLtMatmulHeuristicResult_t> algorithms_;
  std::int64_t workspace_bytes_ = 0;
  std::string kind_;  // Similar problems have the same.
  bool is_borrowed_ = false;
};

}  // namespace

void require_cublas() { cublas(); }

std::shared_ptr<LibraryCall> make_call(Gpu& gpu, const kernel::Matmul& op, const kernel::AnchorOp& anchor,
                                       bool deterministic) {
  return std::make_shared<MatmulCall>(gpu, op, anchor, deterministic);
}

}  // namespace frit::cuda
