#include "kernel/routines/fourier.hpp"

#include <cufftXt.h>

#include "backends/cuda/routines.hpp"

namespace frit::cuda {
namespace {

using kernel::fourier::Kind;

struct Cufft {
  SharedLibrary library{"cuFFT", text("libcufft.so.", CUFFT_VER_MAJOR), text("cufft64_", CUFFT_VER_MAJOR, ".dll")};
  FRIT_FUNCTION(cufftCreate);
  FRIT_FUNCTION(cufftDestroy);
  FRIT_FUNCTION(cufftMakePlanMany64);
  FRIT_FUNCTION(cufftSetAutoAllocation);
  FRIT_FUNCTION(cufftSetStream);
  FRIT_FUNCTION(cufftSetWorkArea);
  FRIT_FUNCTION(cufftXtExec);
};

const Cufft& cufft() {
  static const Cufft api;
  return api;
}

void check(cufftResult status) {
  if (status == CUFFT_ALLOC_FAILED) fail<OutOfMemory>("fft: out of memory on cuda");
  if (status != CUFFT_SUCCESS) fail<DeviceError>("fft: cuFFT refused, with the status ", static_cast<int>(status));
}

cufftType type_of(Kind kind, DType dtype) {
  if (kind == Kind::FromReal) return dtype == float32 ? CUFFT_R2C : CUFFT_D2Z;
  if (kind == Kind::ToReal) return dtype == float32 ? CUFFT_C2R : CUFFT_Z2D;
  return dtype == float32 ? CUFFT_C2C : CUFFT_Z2Z;
}

class Plan {
 public:
  explicit Plan(const Gpu& gpu) : gpu_(gpu) { check(cufft().cufftCreate(&handle_)); }
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  ~Plan() {
    const Gpu::Scope scope(gpu_);
    destroy_(handle_);
  }

  [[nodiscard]] cufftHandle get() const { return handle_; }

 private:
  const Gpu& gpu_;
  decltype(&cufftDestroy) destroy_ = cufft().cufftDestroy;
  cufftHandle handle_ = 0;
};

// cuFFT has one axis of batches, so either `outer` or `inner` is 1.
class FourierCall final : public LibraryCall {
 public:
  FourierCall(const Gpu& gpu, const kernel::Routine& op, DType dtype)
      : plan_(gpu), direction_(op.options[0] != 0 ? CUFFT_INVERSE : CUFFT_FORWARD) {
    const auto kind = static_cast<Kind>(op.kind);
    const Shape& shape = op.shapes[kind == Kind::ToReal ? 1 : 0];
    const std::int64_t* const inner = shape.end() - (kind == Kind::Complex ? 2 : 1);
    std::vector<long long> lengths(shape.begin() + 1, inner);
    long long* const layout = *inner > 1 ? lengths.data() : nullptr;  // Without one, it takes the data as dense.
    std::size_t work_bytes = 0;
    check(cufft().cufftSetAutoAllocation(plan_.get(), 0));
    check(cufft().cufftMakePlanMany64(plan_.get(), static_cast<int>(lengths.size()), lengths.data(), layout, *inner, 1,
                                      layout, *inner, 1, type_of(kind, dtype), shape[0] * *inner, &work_bytes));
    work_bytes_ = round_up(static_cast<std::int64_t>(work_bytes), 256);
    if (kind == Kind::ToReal) copied_bytes_ = numel(op.shapes[0]) * static_cast<std::int64_t>(item_size(dtype));
  }

  [[nodiscard]] std::int64_t workspace_bytes() const override { return work_bytes_ + copied_bytes_; }

 private:
  [[nodiscard]] std::size_t algorithms() const override { return 1; }

  void enqueue(std::size_t, Addresses addresses, CUstream stream) override {
    void* input = addresses[0];
    if (copied_bytes_ > 0) {  // A transform to real numbers overwrites its input.
      input = static_cast<std::byte*>(addresses[2]) + work_bytes_;
      cuda::check(
          driver().cuMemcpyDtoDAsync(device_pointer(input), device_pointer(addresses[0]), copied_bytes_, stream),
          "copying");
    }
    check(cufft().cufftSetStream(plan_.get(), stream));
    if (work_bytes_ > 0) check(cufft().cufftSetWorkArea(plan_.get(), addresses[2]));
    check(cufft().cufftXtExec(plan_.get(), input, addresses[1], direction_));
  }

  Plan plan_;
  int direction_;
  std::int64_t work_bytes_ = 0, copied_bytes_ = 0;
};

}  // namespace

std::shared_ptr<LibraryCall> make_fourier_call(Gpu& gpu, const kernel::Routine& op, const kernel::AnchorOp& anchor) {
  return std::make_shared<FourierCall>(gpu, op, anchor.inputs[0].dtype);
}

}  // namespace frit::cuda
