#include "backends/cuda/solver.hpp"

namespace frit::cuda {
namespace {

struct SolverSetup {
  const SharedLibrary& library = solver_library();
  FRIT_FUNCTION(cusolverDnCreate);
  FRIT_FUNCTION(cusolverDnSetStream);
  FRIT_FUNCTION(cusolverDnCreateParams);
  FRIT_FUNCTION(cusolverDnCreateGesvdjInfo);
};

struct BlasSetup {
  const SharedLibrary& library = blas_library();
  FRIT_FUNCTION(cublasCreate);
  FRIT_FUNCTION(cublasSetStream);
  FRIT_FUNCTION(cublasGetStatusString);
};

struct DeviceCopy {
  const SharedLibrary& library = driver().library;
  FRIT_FUNCTION(cuMemcpyDtoDAsync);
};

SolverHandles make_handles(const Gpu& gpu) {
  constexpr std::string_view doing = "starting";
  const BlasSetup blas;
  const SolverSetup solver;
  SolverHandles made;
  check(blas.cublasCreate(&made.blas), doing);
  check(blas.cublasSetStream(made.blas, gpu.stream()), doing);
  check(solver.cusolverDnCreate(&made.solver), doing);
  check(solver.cusolverDnSetStream(made.solver, gpu.stream()), doing);
  check(solver.cusolverDnCreateParams(&made.defaults), doing);
  check(solver.cusolverDnCreateGesvdjInfo(&made.jacobi), doing);
  return made;
}

}  // namespace

const SharedLibrary& solver_library() {
  static const SharedLibrary library("cuSOLVER", text("libcusolver.so.", CUSOLVER_VER_MAJOR),
                                     text("cusolver64_", CUSOLVER_VER_MAJOR, ".dll"));
  return library;
}

const SharedLibrary& blas_library() {
  static const SharedLibrary library("cuBLAS", text("libcublas.so.", CUBLAS_VER_MAJOR),
                                     text("cublas64_", CUBLAS_VER_MAJOR, ".dll"));
  return library;
}

void check(cusolverStatus_t status, std::string_view doing) {
  if (status == CUSOLVER_STATUS_ALLOC_FAILED) fail<OutOfMemory>("linalg: out of memory on cuda while ", doing);
  if (status != CUSOLVER_STATUS_SUCCESS)
    fail<DeviceError>("linalg: cuSOLVER refused while ", doing, ", with the status ", static_cast<int>(status));
}

void check(cublasStatus_t status, std::string_view doing) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) fail<OutOfMemory>("linalg: out of memory on cuda while ", doing);
  if (status != CUBLAS_STATUS_SUCCESS)
    fail<DeviceError>("linalg: cuBLAS refused while ", doing, ": ", BlasSetup().cublasGetStatusString(status));
}

const SolverHandles& SolverHandles::of(const Gpu& gpu) {
  static std::array<SolverHandles, 256> all{};
  SolverHandles& handles = all[gpu.device().index()];
  if (handles.solver == nullptr) handles = make_handles(gpu);
  return handles;
}

void copy_on_device(void* target, const void* source, std::int64_t bytes, CUstream stream) {
  static const DeviceCopy api;
  check(api.cuMemcpyDtoDAsync(device_pointer(target), device_pointer(source), bytes, stream), "copying");
}

}  // namespace frit::cuda
