#include "frit/dlpack.hpp"
#include "core/dtype.hpp"

#include <dlpack/dlpack.h>

#include <algorithm>

#include "frit/detail/front_end.hpp"
#include "frit/runtime.hpp"
#include "graph/outcome.hpp"
#include "ops/array/creation.hpp"
#include "ops/recording/axes.hpp"
#include "ops/recording/faults.hpp"
#include "ops/runtime/host.hpp"
#include "ops/runtime/host_values.hpp"

namespace frit {
namespace {

using namespace ops;

DLDataType dlpack_type(DType dtype) {
  return {detail::dlpack_code(dtype), static_cast<std::uint8_t>(8 * item_size(dtype)), 1};
}

Device device_from(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return {};
  if (device.device_type != kDLCUDA)
    fail<DeviceError>("from_dlpack: takes CPU and CUDA memory, not that of device type ",
                      static_cast<int>(device.device_type));
  return Device(DeviceKind::Cuda, device.device_id);
}

// A dense tensor with memory of its own.
Tensor copy_of(const Tensor& x) { return reshape(concat({flatten(x.detach())}), x.shape()); }

// Null for the CPU.
kernel::StreamOrder* order_on(Device device) { return dynamic_cast<kernel::StreamOrder*>(&kernel::backend(device)); }

// For when memory changes hands. A lost device reads and writes nothing any more.
void order_quietly(kernel::StreamOrder* order, void (kernel::StreamOrder::*how)()) noexcept {
  try {
    if (order != nullptr) (order->*how)();
  } catch (const Error&) {
    return;
  }
}

struct Export {
  DLManagedTensorVersioned managed{.dl_tensor = {.device = {kDLCPU, 0}}};
  graph::Layout layout;
  kernel::BufferRef buffer;
  kernel::StreamOrder* order;
};

// The layout within the shortest run of elements that holds the tensor, and that run's length.
std::pair<graph::Layout, std::int64_t> span_of(const DLTensor& tensor) {
  if (tensor.ndim < 0 || tensor.ndim > max_rank)
    fail<ShapeError>("from_dlpack: ", tensor.ndim, " dimensions; the most is ", max_rank);
  const Shape shape(tensor.shape, tensor.shape + tensor.ndim);
  check_shape("from_dlpack", shape);
  graph::Layout layout = graph::Layout::dense(shape);
  if (tensor.strides == nullptr || numel(shape) == 0) return {layout, numel(shape)};
  std::int64_t length = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const std::int64_t reach = (layout.strides[axis] = tensor.strides[axis]) * (shape[axis] - 1);
    length += std::abs(reach);
    layout.offset -= std::min<std::int64_t>(reach, 0);
  }
  return {layout, length};
}

// Of a tensor that is ready.
DLPackTensor exported_from(const Tensor& source, bool is_copy) {
  const Device device = source.device();
  const graph::Node* const base = &node_of(source)->base();
  // Not every library respects the flag that it is read-only.
  base->buffer->take_copy();
  if (kernel::DerivedCopies* const copies = kernel::backend(device).memory().derived())
    copies->exclude(base->buffer->block());
  distrust_host_copy(*base);
  auto exported = std::make_unique<Export>(
      Export{.layout = layout_of(*node_of(source)), .buffer = base->buffer, .order = order_on(device)});
  graph::Layout& layout = exported->layout;
  auto* const start = static_cast<std::byte*>(exported->buffer->block().handle);
  exported->managed = {
      .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
      .manager_ctx = exported.get(),
      .deleter =
          [](DLManagedTensorVersioned* self) {
            const std::unique_ptr<Export> ended(static_cast<Export*>(self->manager_ctx));
            order_quietly(ended->order,
                          &kernel::StreamOrder::put_after_all);  // The receiver's reads may still be queued.
          },
      .flags = is_copy ? DLPACK_FLAG_BITMASK_IS_COPIED : DLPACK_FLAG_BITMASK_READ_ONLY,
      .dl_tensor = {.data = start + layout.offset * static_cast<std::int64_t>(item_size(source.dtype())),
                    .device = {device.is_cpu() ? kDLCPU : kDLCUDA, device.index()},
                    .ndim = static_cast<std::int32_t>(source.ndim()),
                    .dtype = dlpack_type(source.dtype()),
                    .shape = layout.shape.data(),
                    .strides = layout.strides.data()}};
  return DLPackTensor(&exported.release()->managed);
}

// Unless it `orders` the streams, the caller does.
Tensor imported(DLPackTensor source, const ImportOptions& options, bool orders) {
  if (!source || source->version.major != DLPACK_MAJOR_VERSION)
    fail<ValueError>("from_dlpack: needs a tensor of DLPack 1.x");
  const DLTensor& tensor = source->dl_tensor;
  const DType dtype = detail::dtype_from_dlpack(tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes);
  const Device device = device_from(tensor.device);
  check_placement("from_dlpack", device, dtype);
  auto [layout, length] = span_of(tensor);
  if (length == 0) return zeros(layout.shape, {dtype, device});
  const auto size = static_cast<std::int64_t>(item_size(dtype));
  const std::byte* start = static_cast<const std::byte*>(tensor.data) + tensor.byte_offset - layout.offset * size;
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  const bool is_aligned = address % item_size(device.is_cpu() ? component(dtype) : dtype) == 0;
  if (!is_aligned && (!options.copy || !device.is_cpu()))
    fail<ValueError>("from_dlpack: the memory is not aligned for ", dtype, ", so it cannot be borrowed");

  // GPU kernels take a buffer's start to be aligned like an allocation's.
  const std::int64_t skipped = device.is_cpu() ? 0 : static_cast<std::int64_t>(address % 256) / size;
  layout.offset += skipped;
  layout.partial = layout.offset != 0;
  const bool is_whole = !layout.partial && is_dense(layout.shape, layout.strides);
  const Shape stored = is_whole ? layout.shape : Shape{skipped + length};
  if (options.copy && device.is_cpu() && (!is_aligned || length <= numel(layout.shape)))
    return wrap(make_view(node_of(upload(start, stored, dtype, device)), layout));

  kernel::StreamOrder* const order = orders ? order_on(device) : nullptr;
  if (order != nullptr) order->put_after(nullptr);
  const auto release = [order, kept = std::shared_ptr<DLManagedTensorVersioned>(std::move(source))] {
    order_quietly(order, &kernel::StreamOrder::put_before_all);
  };
  Tensor borrowed =
      wrap(make_view(graph::make_ready(stored, dtype, device,
                                       kernel::BufferRef::make(start - skipped * size, numel(stored) * size, release)),
                     layout));
  if (!options.copy) return borrowed;
  const Tensor copy = copy_of(borrowed);
  eval(copy);
  return copy;  // Letting go of `borrowed` orders the producer's later writes after the copy.
}

Tensor as_dense(const Tensor& x) {
  const graph::Layout layout = layout_of(*node_of(x));
  return !layout.partial && is_dense(layout.shape, layout.strides) ? x : contiguous(x);
}

}  // namespace

std::uint8_t detail::dlpack_code(DType dtype) {
  if (dtype == bool_) return kDLBool;
  if (dtype == bfloat16) return kDLBfloat;
  if (dtype == float8_e4m3fn) return kDLFloat8_e4m3fn;
  if (dtype == float8_e5m2) return kDLFloat8_e5m2;
  if (is_inexact(dtype)) return is_complex(dtype) ? kDLComplex : kDLFloat;
  return is_unsigned(dtype) ? kDLUInt : kDLInt;
}

DType detail::dtype_from_dlpack(int code, int bits, int lanes) {
  if (code == kDLFloat && bits == 32 && lanes == 1) return float32;
  const auto matches = [&](DType dtype) {
    return dlpack_code(dtype) == code && dlpack_type(dtype).bits == bits && lanes == 1;
  };
  if (const std::optional<DType> dtype = find_dtype(matches)) return *dtype;
  fail<DTypeError>("from_dlpack: frit has no dtype with the code ", code, ", ", bits, " bits and ", lanes, " lanes");
}

void DLPackDeleter::operator()(DLManagedTensorVersioned* tensor) const {
  if (tensor->deleter != nullptr) tensor->deleter(tensor);
}

DLPackTensor to_dlpack(const Tensor& x, const ExportOptions& options) {
  const Device device = node_of(x, "to_dlpack")->device;
  if (device.kind() == DeviceKind::Vulkan || device.kind() == DeviceKind::WebGpu)
    fail<DeviceError>("to_dlpack: other libraries cannot read ", device, "; move the tensor to the cpu");
  const bool copies = options.copy.value_or(true);
  const Tensor source = copies ? copy_of(x) : x;
  const graph::NodeRef base = computed_base(source);
  raise_if_failed(*base);
  kernel::StreamOrder* const order = order_on(device);
  if (order != nullptr && options.stream) {
    order->put_before(*options.stream);
  } else {
    kernel::backend(device).synchronize();
  }

  return exported_from(source, copies);
}

Tensor from_dlpack(DLPackTensor source, const ImportOptions& options) {
  return imported(std::move(source), options, true);
}

Tensors detail::borrow_all(std::vector<DLPackTensor> sources, void* stream) {
  Tensors values;
  for (DLPackTensor& source : sources)
    values.push_back(source ? imported(std::move(source), {.copy = false}, false) : Tensor());
  const auto first = std::ranges::find_if(values, &Tensor::defined);
  if (kernel::StreamOrder* const order = first != values.end() ? order_on(first->device()) : nullptr)
    order->put_after(stream);
  return values;
}

std::vector<DLPackTensor> detail::hand_over(Tensors values, const std::vector<Shape>& orders, void* stream) {
  Tensors dense;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i].defined()) dense.push_back(as_dense(permute_dims(std::exchange(values[i], {}), orders[i])));
    if (dense.size() <= i) dense.emplace_back();
  }
  Tensors witnesses = witnesses_of(dense);
  eval(witnesses);
  bool has_copies = false;
  for (Tensor& value : dense) {
    if (!value.defined()) continue;
    computed_base(value);
    const graph::Node& base = node_of(value)->base();
    if (base.use_count() == 1 && node_of(value)->use_count() == 1 && base.buffer->use_count() == 1 &&
        !base.buffer->is_borrowed())
      continue;
    value = copy_of(value);
    has_copies = true;
  }
  if (has_copies) eval();
  for (const Tensor& witness : witnesses) {
    if (kernel::StreamOrder* const order = order_on(witness.device())) order->put_before(stream);
  }
  report_skipped_updates(std::move(witnesses));
  std::vector<DLPackTensor> exported;
  for (std::size_t i = 0; i < dense.size(); ++i) {
    Shape back = orders[i];
    for (std::int64_t axis = 0; axis < std::ssize(back); ++axis) back[orders[i][axis]] = axis;
    exported.push_back(dense[i].defined() ? exported_from(permute_dims(dense[i], back), true) : nullptr);
  }
  return exported;
}

}  // namespace frit
