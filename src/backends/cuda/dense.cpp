// Dense routines on cuSOLVER and cuBLAS. Many small matrices take the batched forms, and a few large ones go one by
// one. Several of the calls wait for the device, so none is captured, and all work is on the device's own stream.
#include "kernel/routines/dense.hpp"
#include "backends/cuda/capabilities.hpp"
#include "backends/cuda/routines.hpp"
#include "backends/cuda/solver.hpp"

namespace frit::cuda {
namespace {

using kernel::DenseKind;
using kernel::DenseProblem;

template <class T>
class DenseCall final : public LibraryCall {
  using Real = typename Solver<T>::Real;

 public:
  DenseCall(Gpu& gpu, const kernel::Routine& op, const kernel::AnchorOp& anchor)
      : gpu_(gpu),
        kind_(static_cast<DenseKind>(op.kind)),
        problem_(DenseProblem::of(op)),
        inputs_(anchor.inputs.size()) {
    for (std::size_t i = 0; i < op.shapes.size(); ++i) {
      const DType dtype = (i < inputs_ ? anchor.inputs[i] : anchor.outputs[i - inputs_]).dtype;
      bytes_.push_back(numel(op.shapes[i]) / problem_.batch * static_cast<std::int64_t>(item_size(dtype)));
    }
    infos_ = reserve(4LL * batch_);
    pointers_ = reserve(16LL * batch_);
    if (kind_ == DenseKind::Eig) copy_ = reserve(bytes_[0]);
    if (kind_ == DenseKind::Svd) {
      copy_ = reserve(bytes_[0] * (is_batched() ? batch_ : 1));
      right_ = reserve(bytes_[4]);
      superdiagonal_ = reserve(bytes_[1]);
    }
    work_bytes_ = find_work_bytes();
    batch_ = static_cast<int>((problem_.batch - 1) % share() + 1);
    work_bytes_ = std::max(work_bytes_, find_work_bytes());
    work_ = reserve(work_bytes_);
  }

  [[nodiscard]] std::int64_t workspace_bytes() const override { return workspace_bytes_; }
  [[nodiscard]] bool can_be_captured() const override { return false; }

 private:
  [[nodiscard]] std::size_t algorithms() const override { return 1; }

  std::int64_t reserve(std::int64_t bytes) {
    return std::exchange(workspace_bytes_, round_up(workspace_bytes_ + bytes, 256));
  }

  // The most matrices for one call. The batched eigensolver refuses more than about 32,000, and its workspace grows
  // with their number.
  [[nodiscard]] std::int64_t share() const {
    const std::int64_t countable = INT32_MAX / (problem_.rows * problem_.columns);
    return std::min({problem_.batch, countable, std::int64_t{kind_ == DenseKind::Eigh ? 2048 : 32768}});
  }

  [[nodiscard]] bool is_batched() const {
    const bool is_many = problem_.batch > (m_ >= 512 ? 8 : 1);
    switch (kind_) {
      case DenseKind::Lu: return is_many && m_ == n_;
#ifdef FRIT_HAS_NEWER_EIGENSOLVERS
      case DenseKind::Eigh:
#endif
      case DenseKind::Triangular:
      case DenseKind::Cholesky: return is_many;
      case DenseKind::Svd: return m_ <= largest_batched_svd;
      default: return false;
    }
  }

  [[nodiscard]] cusolverEigMode_t job() const {
    return problem_.vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
  }
  [[nodiscard]] cublasFillMode_t triangle() const {
    return problem_.lower ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
  }
  [[nodiscard]] int is_economical() const { return depth_ == n_ ? 1 : 0; }

  // The queries read no matrix.
  std::int64_t find_work_bytes() {
    constexpr std::string_view doing = "sizing a workspace";
    int count = 0;
    int fallback = 0;
    if (kind_ == DenseKind::Lu && !is_batched())
      check(api_.getrf_bufferSize(solver_, m_, n_, nullptr, m_, &count), doing);
    if (kind_ == DenseKind::Cholesky && !is_batched())
      check(api_.potrf_bufferSize(solver_, triangle(), m_, nullptr, m_, &count), doing);
    if (kind_ == DenseKind::Reflectors) check(api_.geqrf_bufferSize(solver_, m_, n_, nullptr, m_, &count), doing);
    if (kind_ == DenseKind::Orthogonal)
      check(api_.orgqr_bufferSize(solver_, m_, n_, depth_, nullptr, m_, nullptr, &count), doing);
    if (kind_ == DenseKind::Eig) return eig_bytes();
    if (kind_ == DenseKind::Eigh && is_batched()) return batched_eigh_bytes();
    if (kind_ == DenseKind::Eigh)
      check(api_.syevd_bufferSize(solver_, job(), triangle(), m_, nullptr, m_, nullptr, &count), doing);
    if (kind_ == DenseKind::Svd && is_batched()) {
      check(api_.gesvdjBatched_bufferSize(solver_, job(), m_, n_, nullptr, m_, nullptr, nullptr, m_, nullptr, n_,
                                          &count, handles_.jacobi, batch_),
            doing);
    } else if (kind_ == DenseKind::Svd) {
      check(api_.gesvdj_bufferSize(solver_, job(), is_economical(), m_, n_, nullptr, m_, nullptr, nullptr, m_, nullptr,
                                   n_, &count, handles_.jacobi),
            doing);
    }
    if (kind_ == DenseKind::Svd) check(api_.gesvd_bufferSize(solver_, m_, n_, &fallback), doing);
    return std::int64_t{std::max({count, fallback, 1})} * std::int64_t{sizeof(T)};
  }

  template <class Element = T>
  [[nodiscard]] Element* operand(std::size_t i, std::int64_t matrix) const {
    return reinterpret_cast<Element*>(static_cast<std::byte*>(addresses_[i]) + (first_ + matrix) * bytes_[i]);
  }
  template <class Element = T>
  [[nodiscard]] Element* result(std::size_t i, std::int64_t matrix = 0) const {
    return operand<Element>(inputs_ + i, matrix);
  }
  template <class Element = T>
  [[nodiscard]] Element* scratch(std::int64_t offset) const {
    return reinterpret_cast<Element*>(static_cast<std::byte*>(addresses_.back()) + offset);
  }
  [[nodiscard]] int work_count() const { return static_cast<int>(work_bytes_ / std::int64_t{sizeof(T)}); }

  void copy_all(std::size_t input, void* target) const {
    copy_on_device(target, operand(input, 0), bytes_[input] * batch_, gpu_.stream());
  }

  // The address of each matrix of an operand, in the first or the second list on the device.
  T** pointers_to(std::size_t i, int list = 0) const {
    std::vector<T*> addresses(batch_);
    for (int matrix = 0; matrix < batch_; ++matrix) addresses[matrix] = operand(i, matrix);
    T** target = scratch<T*>(pointers_) + std::int64_t{list} * batch_;
    gpu_.upload(static_cast<void*>(target), static_cast<const void*>(addresses.data()), 8LL * batch_);
    return target;
  }

  void enqueue(std::size_t, Addresses addresses, CUstream) override {
    addresses_ = addresses;
    for (first_ = 0; first_ < problem_.batch; first_ += batch_) {
      batch_ = static_cast<int>(std::min(share(), problem_.batch - first_));
      enqueue_share();
    }
  }

  void enqueue_share() {
    switch (kind_) {
      case DenseKind::Lu: lu(); break;
      case DenseKind::Triangular: triangular(); break;
      case DenseKind::Cholesky: cholesky(); break;
      case DenseKind::Reflectors: reflectors(); break;
      case DenseKind::Orthogonal: orthogonal(); break;
      case DenseKind::Eigh: eigh(); break;
      case DenseKind::Eig: eig(); break;
      case DenseKind::Svd: svd(); break;
      default: fail<DeviceError>("cuSOLVER has no dense routine ", static_cast<int>(kind_));
    }
  }

  void lu() const {
    constexpr std::string_view doing = "factoring by LU";
    copy_all(0, result(0));
    int* info = scratch<int>(infos_);
    if (is_batched()) {
      check(api_.getrfBatched(blas_, m_, pointers_to(inputs_), m_, result<int>(1), info, batch_), doing);
      return;
    }
    for (int i = 0; i < batch_; ++i)
      check(api_.getrf(solver_, m_, n_, result(0, i), m_, scratch(work_), result<int>(1, i), info), doing);
  }

  // To cuBLAS the row-major operands are their transposes, so the triangle is the other one, and is on the right.
  void triangular() const {
    constexpr std::string_view doing = "solving with a triangle";
    copy_all(1, result(0));
    const cublasFillMode_t part = problem_.lower ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
    const cublasDiagType_t diagonal = problem_.unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
    const bool is_vector = n_ == 1;
    const cublasSideMode_t side = is_vector ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT;
    const cublasOperation_t turn = problem_.transposed != is_vector ? CUBLAS_OP_T : CUBLAS_OP_N;
    const auto [rows, columns] = is_vector ? std::pair(m_, 1) : std::pair(n_, m_);
    const T one{1};
    if (is_batched()) {
      check(api_.trsmBatched(blas_, side, part, turn, diagonal, rows, columns, &one, pointers_to(0), m_,
                             pointers_to(inputs_, 1), rows, batch_),
            doing);
      return;
    }
    for (int i = 0; i < batch_; ++i) {
      check(is_vector ? api_.trsv_v2(blas_, part, turn, diagonal, m_, operand(0, i), m_, result(0, i), 1)
                      : api_.trsm_v2(blas_, side, part, turn, diagonal, rows, columns, &one, operand(0, i), m_,
                                     result(0, i), rows),
            doing);
    }
  }

  void cholesky() const {
    constexpr std::string_view doing = "factoring by Cholesky";
    copy_all(0, result(0));
    if (is_batched()) {
      check(api_.potrfBatched(solver_, triangle(), m_, pointers_to(inputs_), m_, result<int>(1), batch_), doing);
      return;
    }
    for (int i = 0; i < batch_; ++i)
      check(api_.potrf(solver_, triangle(), m_, result(0, i), m_, scratch(work_), work_count(), result<int>(1, i)),
            doing);
  }

  void reflectors() const {
    copy_all(0, result(0));
    for (int i = 0; i < batch_; ++i) {
      check(api_.geqrf(solver_, m_, n_, result(0, i), m_, result(1, i), scratch(work_), work_count(),
                       scratch<int>(infos_)),
            "factoring by QR");
    }
  }

  void orthogonal() const {
    for (int i = 0; i < batch_; ++i) {
      copy_on_device(result(0, i), operand(0, i), bytes_[0], gpu_.stream());
      if (const std::int64_t rest = bytes_[2] - bytes_[0]; rest > 0) {
        check(
            driver().cuMemsetD32Async(device_pointer(result<std::byte>(0, i) + bytes_[0]), 0, rest / 4, gpu_.stream()),
            "clearing");
      }
      check(api_.orgqr(solver_, m_, n_, depth_, result(0, i), m_, operand(1, i), scratch(work_), work_count(),
                       scratch<int>(infos_)),
            "forming Q");
    }
  }

  std::int64_t batched_eigh_bytes() {
    std::size_t on_device = 0;
#ifdef FRIT_HAS_NEWER_EIGENSOLVERS
    std::size_t on_host = 0;
    check(BatchedEigh().cusolverDnXsyevBatched_bufferSize(solver_, handles_.defaults, job(), triangle(), m_, api_.type,
                                                          nullptr, m_, api_.real_type, nullptr, api_.type, &on_device,
                                                          &on_host, batch_),
          "sizing a workspace");
    host_work_.resize(std::max(host_work_.size(), on_host));
#endif
    return static_cast<std::int64_t>(on_device);
  }

  void eigh() {
    constexpr std::string_view doing = "finding eigenvalues";
    copy_all(0, result(2));
#ifdef FRIT_HAS_NEWER_EIGENSOLVERS
    if (is_batched()) {
      static const BatchedEigh batched;
      check(batched.cusolverDnXsyevBatched(solver_, handles_.defaults, job(), triangle(), m_, api_.type, result(2), m_,
                                           api_.real_type, result(0), api_.type, scratch(work_), work_bytes_,
                                           host_work_.data(), host_work_.size(), result<int>(1), batch_),
            doing);
      return;
    }
#endif
    for (int i = 0; i < batch_; ++i) {
      check(api_.syevd(solver_, job(), triangle(), m_, result(2, i), m_, result<Real>(0, i), scratch(work_),
                       work_count(), result<int>(1, i)),
            doing);
    }
  }

  std::int64_t eig_bytes() {
#ifdef FRIT_HAS_NEWER_EIGENSOLVERS
    std::size_t on_device = 0;
    std::size_t on_host = 0;
    check(GeneralEig().cusolverDnXgeev_bufferSize(solver_, handles_.defaults, CUSOLVER_EIG_MODE_NOVECTOR, job(), m_,
                                                  api_.type, nullptr, m_, api_.complex_type, nullptr, api_.type,
                                                  nullptr, m_, api_.type, nullptr, m_, api_.type, &on_device, &on_host),
          "sizing a workspace");
    host_work_.resize(on_host);
    return static_cast<std::int64_t>(on_device);
#else
    fail<DeviceError>("eig: on CUDA it needs a build with CUDA 12.6.2 or later; move the matrix to the CPU");
#endif
  }

  void eig() {
#ifdef FRIT_HAS_NEWER_EIGENSOLVERS
    static const GeneralEig general;
    for (int i = 0; i < batch_; ++i) {
      copy_on_device(scratch(copy_), operand(0, i), bytes_[0], gpu_.stream());
      check(general.cusolverDnXgeev(solver_, handles_.defaults, CUSOLVER_EIG_MODE_NOVECTOR, job(), m_, api_.type,
                                    scratch(copy_), m_, api_.complex_type, result(0, i), api_.type, nullptr, m_,
                                    api_.type, problem_.vectors ? result(2, i) : nullptr, m_, api_.type, scratch(work_),
                                    work_bytes_, host_work_.data(), host_work_.size(), result<int>(1, i)),
            "finding eigenvalues");
    }
#endif
  }

  // Jacobi's method is the fastest, but its values are exact only once its vectors have polished them. The QR iteration
  // takes values alone, what Jacobi's method fails on, and matrices with few columns, where its serial part is short.
  void svd() const {
    if (is_batched()) {
      copy_all(0, scratch(copy_));
      check(api_.gesvdjBatched(solver_, job(), m_, n_, scratch(copy_), m_, result<Real>(0), result(2), m_, result(3),
                               n_, scratch(work_), work_count(), result<int>(1), handles_.jacobi, batch_),
            "finding singular values");
      std::vector<int> infos(batch_);
      gpu_.download(infos.data(), result<int>(1), 4LL * batch_);
      for (int i = 0; i < batch_; ++i) {
        if (infos[i] != 0) svd_by_qr_iteration(i);
      }
      return;
    }
    for (int i = 0; i < batch_; ++i) {
      if (!problem_.vectors || n_ <= largest_batched_svd || !converges_by_jacobi(i)) svd_by_qr_iteration(i);
    }
  }

  [[nodiscard]] bool converges_by_jacobi(int i) const {
    copy_on_device(scratch(copy_), operand(0, i), bytes_[0], gpu_.stream());
    check(api_.gesvdj(solver_, job(), is_economical(), m_, n_, scratch(copy_), m_, result<Real>(0, i), result(2, i), m_,
                      result(3, i), n_, scratch(work_), work_count(), result<int>(1, i), handles_.jacobi),
          "finding singular values");
    int info = 0;
    gpu_.download(&info, result<int>(1, i), sizeof(info));
    return info == 0;
  }

  // It gives the adjoint of V.
  void svd_by_qr_iteration(int i) const {
    const auto job_for = [&](int is_short) -> signed char {
      return !problem_.vectors ? 'N' : (is_short != 0 ? 'S' : 'A');
    };
    copy_on_device(scratch(copy_), operand(0, i), bytes_[0], gpu_.stream());
    check(api_.gesvd(solver_, job_for(is_economical()), job_for(is_economical()), m_, n_, scratch(copy_), m_,
                     result<Real>(0, i), result(2, i), m_, scratch(right_), n_, scratch(work_), work_count(),
                     scratch<Real>(superdiagonal_), result<int>(1, i)),
          "finding singular values");
    if (!problem_.vectors) return;
    const T one{1};
    const T zero{0};
    check(api_.geam(blas_, CUBLAS_OP_C, CUBLAS_OP_N, n_, n_, &one, scratch(right_), n_, &zero, scratch(right_), n_,
                    result(3, i), n_),
          "transposing");
  }

  Gpu& gpu_;
  DenseKind kind_;
  DenseProblem problem_;
  std::size_t inputs_;
  const SolverHandles& handles_ = SolverHandles::of(gpu_);
  const Solver<T>& api_ = Solver<T>::get();
  cusolverDnHandle_t solver_ = handles_.solver;
  cublasHandle_t blas_ = handles_.blas;
  std::int64_t first_ = 0;  // Of the current share of the matrices.
  int batch_ = static_cast<int>(share());
  int m_ = static_cast<int>(problem_.rows);
  int n_ = static_cast<int>(problem_.columns);
  int depth_ = static_cast<int>(problem_.depth);
  std::vector<std::int64_t> bytes_;  // Of one matrix's part of each operand.
  std::int64_t infos_ = 0, pointers_ = 0, copy_ = 0, right_ = 0, superdiagonal_ = 0, work_ = 0;  // In the workspace.
  std::int64_t work_bytes_ = 0;
  std::int64_t workspace_bytes_ = 0;
  std::vector<std::byte> host_work_;
  Addresses addresses_;  // Of the current call.
};

}  // namespace

std::shared_ptr<LibraryCall> make_dense_call(Gpu& gpu, const kernel::Routine& op, const kernel::AnchorOp& anchor) {
  const DenseProblem problem = DenseProblem::of(op);
  if (anchor.inputs[0].dtype == float64) {
    if (problem.is_complex) return std::make_shared<DenseCall<cuDoubleComplex>>(gpu, op, anchor);
    return std::make_shared<DenseCall<double>>(gpu, op, anchor);
  }
  if (problem.is_complex) return std::make_shared<DenseCall<cuComplex>>(gpu, op, anchor);
  return std::make_shared<DenseCall<float>>(gpu, op, anchor);
}

}  // namespace frit::cuda
