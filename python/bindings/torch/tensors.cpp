#include "tensors.hpp"

#include <bit>
#include <cstring>
#include <frit/error.hpp>
#include <frit/ops.hpp>
#include <mutex>

#include "../casters.hpp"

namespace frit::aten {

struct Memory : std::enable_shared_from_this<Memory> {
  Memory(std::int64_t bytes, Device device) : storage(bytes, device) {}

  detail::Storage& settled() {
    if (slices) {
      const Tensor total = slices->total(slices_as.strides);
      slices = nullptr;
      storage.write(slices_as, total);
    }
    if (!deferred) return storage;
    const Tensor value = deferred();
    deferred = nullptr;
    storage.write({value.shape(), contiguous_strides(value.shape()), 0, value.dtype()}, value);
    return storage;
  }

  detail::Storage storage;
  std::function<Tensor()> deferred;
  std::shared_ptr<const detail::Pullback> pullback;
  std::shared_ptr<SliceSum> slices;  // It replaces all that the storage has.
  Strided slices_as;
  std::uint64_t writes = 0;
  Tensor converted;
  Strided converted_from;
};

namespace {

// An address is this bit, which no real one has, then a storage's number, then a position in the storage.
constexpr std::uintptr_t marker = std::uintptr_t{1} << 62;
constexpr int position_bits = 38;

// One of PyTorch's storages.
struct Owner {
  DLManagedTensorVersioned managed;
  std::shared_ptr<Memory> memory;
  std::size_t number;
};

// Any thread may drop a storage, with or without the GIL.
class Owners {
 public:
  void add(Owner& owner) {
    const std::scoped_lock lock(mutex_);
    if (unused_.empty()) {
      if (all_.size() == marker >> position_bits) throw OutOfMemory("there are too many tensors on the frit device");
      unused_.push_back(all_.size());
      all_.push_back(nullptr);
    }
    all_[owner.number = unused_.back()] = &owner;
    unused_.pop_back();
  }
  void remove(const Owner& owner) {
    const std::scoped_lock lock(mutex_);
    all_[owner.number] = nullptr;
    unused_.push_back(owner.number);
  }
  const Owner& at(std::uintptr_t address) {
    const std::size_t number = (address ^ marker) >> position_bits;
    const std::scoped_lock lock(mutex_);
    if (number >= all_.size() || all_[number] == nullptr) throw DeviceError("the tensor's memory is not frit's");
    return *all_[number];
  }

 private:
  std::mutex mutex_;
  std::vector<Owner*> all_;
  std::vector<std::size_t> unused_;
};

Owners& owners() {
  static auto* const all = new Owners;  // Tensors outlive static objects.
  return *all;
}

// It needs the shared pending list.
std::vector<std::weak_ptr<Memory>>& with_conversions() {
  static auto* const all = new std::vector<std::weak_ptr<Memory>>;
  return *all;
}

std::optional<Device> chosen_device;
thread_local std::optional<Device> thread_device;

std::int64_t size_of(DType dtype) { return static_cast<std::int64_t>(item_size(dtype)); }

nb::object tensor_on(std::shared_ptr<Memory> memory, Strided layout) {
  if (memory->storage.bytes() >> position_bits != 0) throw OutOfMemory("a tensor cannot have 256 GiB or more");
  auto owner = std::make_unique<Owner>(Owner{.managed = {.dl_tensor = {.device = {kDLExtDev, 0}}}});
  owner->memory = std::move(memory);
  owners().add(*owner);
  DLManagedTensorVersioned& managed = owner->managed;
  managed.version = {DLPACK_MAJOR_VERSION, 0};
  managed.dl_tensor.data = std::bit_cast<void*>(marker | owner->number << position_bits);
  managed.dl_tensor.ndim = static_cast<std::int32_t>(layout.shape.size());
  managed.dl_tensor.dtype = {detail::dlpack_code(layout.dtype), static_cast<std::uint8_t>(8 * size_of(layout.dtype)),
                             1};
  managed.dl_tensor.shape = layout.shape.data();  // PyTorch copies both at once.
  managed.dl_tensor.strides = layout.strides.data();
  managed.deleter = [](DLManagedTensorVersioned* self) {
    const std::unique_ptr<Owner> ended(static_cast<Owner*>(self->manager_ctx));
    owners().remove(*ended);
  };
  managed.manager_ctx = owner.release();
  void* made = nullptr;
  if (pytorch().exchange->managed_tensor_to_py_object_no_sync(&managed, &made) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(made));
}

std::int64_t bytes_of(const Strided& layout) {
  std::int64_t last = 0;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] == 0) return 0;
    last += layout.strides[axis] * (layout.shape[axis] - 1);
  }
  return (last + 1) * size_of(layout.dtype);
}

}  // namespace

PyTorch& pytorch() {
  static PyTorch all;
  return all;
}

Device current_device() {
  if (thread_device) return *thread_device;
  if (!chosen_device) chosen_device = best_device();
  return *chosen_device;
}

void use_device(Device device) { chosen_device = device; }
bool has_chosen_device() { return chosen_device.has_value(); }
std::optional<Device>& device_of_thread() { return thread_device; }

Shape contiguous_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * std::max<std::int64_t>(shape[axis], 1);
  return strides;
}

Handle::Handle(nb::handle tensor) : object_(tensor) {
  DLTensor seen{.device = {kDLCPU, 0}};
  if (pytorch().exchange->dltensor_from_py_object_no_sync(tensor.ptr(), &seen) != 0) {
    PyErr_Clear();  // It is sparse or quantized, or has no memory.
    throw Unmapped();
  }
  shape.append(seen.shape, seen.shape + seen.ndim);
  strides.append(seen.strides, seen.strides + seen.ndim);
  dtype = detail::dtype_from_dlpack(seen.dtype.code, seen.dtype.bits, seen.dtype.lanes);
  device_type_ = seen.device.device_type;
  if (numel() == 0) return;
  data_ = static_cast<std::byte*>(seen.data) + seen.byte_offset;
  if (!is_on_frit()) return;
  const auto address = std::bit_cast<std::uintptr_t>(data_);
  memory_ = owners().at(address).memory.get();
  offset = static_cast<std::int64_t>(address & ((std::uintptr_t{1} << position_bits) - 1)) / size_of(dtype);
}

std::int64_t Handle::numel() const {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  return count;
}

bool Handle::is_contiguous() const {
  std::int64_t step = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; step *= shape[axis]) {
    if (shape[axis] > 1 && strides[axis] != step) return numel() == 0;
  }
  return true;
}

Device Handle::device() const { return memory_ != nullptr ? memory_->storage.device() : current_device(); }

void Handle::require_frit() const {
  if (is_on_frit()) return;
  throw std::runtime_error(
      "Expected all tensors to be on the same device, but found at least two devices, frit:0 and " +
      std::string(nb::str(object_.attr("device")).c_str()) + "!");
}

// Most operations get a conjugated view as a copy, but products get it as it is.
bool Handle::is_conjugated() const { return is_complex(dtype) && nb::cast<bool>(object_.attr("is_conj")()); }

Scalar Handle::number() const {
  const auto stored = [&]<class T>(T value) {
    std::memcpy(&value, data_, sizeof value);
    return Scalar(value);
  };
  if (dtype == float32) return stored(0.0F);
  if (dtype == float64) return stored(0.0);
  if (dtype == int64) return stored(std::int64_t{});
  return scalar_from(object_.attr("item")());
}

Tensor Handle::read() const {
  if (is_on_cpu() && shape.empty()) return full({}, number(), options());
  require_frit();
  if (memory_ == nullptr) return zeros(shape, options());
  const Tensor value = memory_->settled().read(*this);
  return is_conjugated() ? conj(value) : value;
}

Tensor Handle::read_as(DType wanted) const {
  constexpr std::size_t most_conversions = 1 << 14;
  if (memory_ == nullptr) return read().to(wanted);
  Tensor& known = memory_->converted;
  if (known.defined() && known.dtype() == wanted && memory_->converted_from == *this) return known;
  if (with_conversions().size() == most_conversions) forget_conversions();
  with_conversions().push_back(memory_->weak_from_this());
  known = read().to(wanted);
  memory_->converted_from = static_cast<const Strided&>(*this);
  return known;
}

void forget_conversions() {
  for (const std::weak_ptr<Memory>& each : std::exchange(with_conversions(), {})) {
    if (const std::shared_ptr<Memory> memory = each.lock()) memory->converted = {};
  }
}

bool Handle::is_negated() const { return pytorch().is_neg(object_).is(Py_True); }

void Handle::write(const Tensor& value) const {
  require_frit();
  const Tensor converted = (is_complex(dtype) || dtype == bool_ ? value : real(value)).to(dtype);
  const Tensor fitted = broadcast_to(converted, shape);
  if (memory_ == nullptr) return;
  memory_->pullback = nullptr;
  memory_->converted = {};
  ++memory_->writes;
  memory_->settled().write(*this, is_conjugated() ? conj(fitted) : fitted);
}

void Handle::write(std::shared_ptr<SliceSum> sum) const {
  const bool is_whole = memory_ != nullptr && offset == 0 && numel() * size_of(dtype) == memory_->storage.bytes() &&
                        bytes_of(*this) == memory_->storage.bytes() && std::ranges::count(strides, 0) == 0;
  if (!is_whole || memory_->deferred || is_complex(dtype)) return write(sum->total(strides));
  memory_->pullback = nullptr;
  memory_->converted = {};
  ++memory_->writes;
  memory_->slices = std::move(sum);
  memory_->slices_as = static_cast<const Strided&>(*this);
}

std::shared_ptr<SliceSum> Handle::slices() const {
  return memory_ != nullptr && memory_->slices && memory_->slices_as == *this && !is_complex(dtype) ? memory_->slices
                                                                                                    : nullptr;
}

std::shared_ptr<const detail::Pullback> Handle::pullback() const {
  return memory_ != nullptr ? memory_->pullback : nullptr;
}

std::uint64_t Handle::writes() const { return memory_ != nullptr ? memory_->writes : 0; }

std::span<const std::byte> Handle::addresses() const { return {data_, static_cast<std::size_t>(bytes_of(*this))}; }

std::span<std::byte> Handle::host_bytes() const {
  if (!is_on_cpu() || !is_contiguous()) throw std::invalid_argument("needs a contiguous CPU tensor");
  return {data_, static_cast<std::size_t>(numel() * size_of(dtype))};
}

Scalar scalar_from(nb::handle number) {
  Scalar value;
  if (!nb::try_cast(number, value)) throw Unmapped();
  return value;
}

Result Result::blank(const Shape& shape, const TensorOptions& options) {
  Result result(shape, options.dtype.value_or(float32), options.device.value_or(Device()), nullptr);
  result.is_blank = true;
  return result;
}

nb::object new_tensor(const Result& result, const Shape& strides) {
  const Tensor& value = result.value;
  if (result.is_none()) return nb::none();
  if (result.is_blank) return empty_tensor({result.shape, strides, 0, result.dtype}, result.device);
  Strided layout = value.defined() ? Strided{value.shape(), strides, 0, value.dtype()}
                                   : Strided{result.shape, result.slices ? strides : contiguous_strides(result.shape),
                                             0, result.dtype};
  auto memory = std::make_shared<Memory>(bytes_of(layout), value.defined() ? value.device() : result.device);
  if (value.defined() && memory->storage.bytes() > 0) memory->storage.write(layout, value);
  memory->deferred = result.deferred;
  memory->pullback = result.pullback;
  if (result.slices) std::tie(memory->slices, memory->slices_as) = std::pair(result.slices, layout);
  return tensor_on(std::move(memory), std::move(layout));
}

nb::object empty_tensor(const Strided& layout, Device device) {
  const auto is_negative = [](std::int64_t size) { return size < 0; };
  if (layout.shape.size() != layout.strides.size() || std::ranges::any_of(layout.strides, is_negative))
    throw ShapeError("empty: the strides " + to_string(layout.strides) + " do not fit " + to_string(layout.shape));
  broadcast_shapes({layout.shape});                                        // It checks the sizes.
  if (!supports(device, layout.dtype)) zeros({}, {layout.dtype, device});  // It raises with the remedy.
  return tensor_on(std::make_shared<Memory>(bytes_of(layout), device), layout);
}

nb::object grown_bytes(std::uintptr_t address, std::int64_t bytes) {
  std::shared_ptr<Memory> memory = owners().at(address).memory;
  memory->settled().grow(bytes);
  return tensor_on(std::move(memory), {{bytes}, {1}, 0, uint8});
}

detail::SharedRecording recording() {
  return detail::SharedRecording([](void (*lock)()) {
    const WithoutGil released;
    lock();
  });
}

}  // namespace frit::aten
