#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

#include <frit/detail/front_end.hpp>

#include "slices.hpp"

// PyTorch's tensors on the frit device. PyTorch keeps their shapes and strides. The address of a storage is no real
// memory, but names a `detail::Storage`. Tensors are read and made through DLPack's C interface.
namespace frit::aten {

namespace nb = nanobind;
using detail::Strided;

// What the Python package hands over, once.
struct PyTorch {
  const DLPackExchangeAPI* exchange = nullptr;
  nb::handle tensor_type;
  std::vector<nb::handle> dtypes;   // By `DType`.
  std::vector<nb::handle> formats;  // By `Format`.
  nb::handle default_dtype;         // A function, as is this:
  nb::handle seed_from;             // It draws from a `torch.Generator`.
  nb::handle increment_version;
  nb::handle is_neg;
  std::array<nb::handle, 2> devices;  // With and without an index.
  nb::handle strided;
  nb::handle out_of_memory;
};

PyTorch& pytorch();

// The device behind tensors that are made from nothing.
Device current_device();
void use_device(Device device);
// Whether `use_device` or a first tensor has settled it.
bool has_chosen_device();
// It takes the other's place while this thread records a graph of `torch.compile`, or uploads a CPU tensor to exchange.
std::optional<Device>& device_of_thread();

// Thrown for a call that the table does not serve. Python then tries PyTorch's decomposition, and then its CPU.
struct Unmapped {};

struct Result {
  Result(Tensor tensor = {}) : value(std::move(tensor)) {}
  // What a forward pass returns for its backward pass, such as a norm's means. It carries frit's own derivative, and
  // its value is recorded only if something else reads it.
  Result(Shape sizes, DType type, Device where, std::function<Tensor()> compute,
         std::shared_ptr<const detail::Pullback> derivative = {})
      : shape(std::move(sizes)),
        dtype(type),
        device(where),
        deferred(std::move(compute)),
        pullback(std::move(derivative)) {}

  Result(std::shared_ptr<SliceSum> sum)
      : shape(sum->shape),
        dtype(sum->parts[0].value.dtype()),
        device(sum->parts[0].value.device()),
        slices(std::move(sum)) {}

  // Memory that has not been written.
  static Result blank(const Shape& shape, const TensorOptions& options);

  [[nodiscard]] bool is_none() const { return !value.defined() && !deferred && !slices && !is_blank; }
  [[nodiscard]] const Shape& sizes() const { return value.defined() ? value.shape() : shape; }

  Tensor value;  // Otherwise the rest describes it.
  bool is_blank = false;
  Shape shape;
  DType dtype = float32;
  Device device;
  std::function<Tensor()> deferred;
  std::shared_ptr<const detail::Pullback> pullback;
  std::shared_ptr<SliceSum> slices;
};

struct Memory;

// A tensor argument, whose value has not been read.
class Handle : public Strided {
 public:
  Handle() = default;
  explicit Handle(nb::handle tensor);

  [[nodiscard]] bool defined() const { return object_.is_valid(); }
  [[nodiscard]] nb::handle object() const { return object_; }
  [[nodiscard]] bool is_on_frit() const { return device_type_ == kDLExtDev; }
  [[nodiscard]] bool is_on_cpu() const { return device_type_ == kDLCPU || device_type_ == kDLCUDAHost; }
  [[nodiscard]] bool is_contiguous() const;
  [[nodiscard]] std::int64_t numel() const;
  [[nodiscard]] Device device() const;
  [[nodiscard]] TensorOptions options() const { return {dtype, device()}; }

  // A zero-rank CPU tensor may stand among the device's.
  [[nodiscard]] Tensor read() const;
  // Converted. The result is kept until `forget_conversions`, so that a backward pass finds its forward pass's.
  [[nodiscard]] Tensor read_as(DType wanted) const;
  [[nodiscard]] bool is_negated() const;
  [[nodiscard]] Scalar number() const;
  // The value is converted and broadcast.
  void write(const Tensor& value) const;
  // The sum has its shape and dtype.
  void write(std::shared_ptr<SliceSum> sum) const;
  // Null unless it is such a sum that has not been read.
  [[nodiscard]] std::shared_ptr<SliceSum> slices() const;
  // Null unless it is such a `Result` and has not been written.
  [[nodiscard]] std::shared_ptr<const detail::Pullback> pullback() const;

  // How often its storage has been written.
  [[nodiscard]] std::uint64_t writes() const;
  // From its first element to its last. They are not to be read.
  [[nodiscard]] std::span<const std::byte> addresses() const;
  // Of a contiguous CPU tensor.
  [[nodiscard]] std::span<std::byte> host_bytes() const;

 private:
  void require_frit() const;
  [[nodiscard]] bool is_conjugated() const;

  nb::handle object_;
  Memory* memory_ = nullptr;  // Null without elements.
  std::byte* data_ = nullptr;
  DLDeviceType device_type_ = kDLExtDev;
};

Shape contiguous_strides(const Shape& shape);
Scalar scalar_from(nb::handle number);

nb::object new_tensor(const Result& result, const Shape& strides);
nb::object empty_tensor(const Strided& layout, Device device);
// A tensor of so many bytes on the memory of the storage at `address`, which grows to hold them.
nb::object grown_bytes(std::uintptr_t address, std::int64_t bytes);

// Before a flush, which would store them.
void forget_conversions();

// Takes the shared pending list. Other Python threads run while it waits.
detail::SharedRecording recording();

}  // namespace frit::aten
