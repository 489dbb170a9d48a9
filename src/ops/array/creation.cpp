#include "frit/ops/creation.hpp"

#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"
#include "frit/ops/complex.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/ops/manipulation.hpp"
#include "frit/runtime.hpp"
#include "ops/array/creation.hpp"
#include "ops/recording/formula_op.hpp"
#include "ops/recording/tracer.hpp"
#include "ops/runtime/host_values.hpp"

namespace frit {

using kernel::Formula;
using namespace ops;

Tensor ops::as_leaf(Tensor tensor, const TensorOptions& options) {
  tensor.set_requires_grad(options.requires_grad);
  return tensor;
}

Tensor ops::upload(const void* data, const Shape& shape, DType dtype, Device device) {
  kernel::Backend& backend = kernel::backend(device);
  const std::int64_t bytes = numel(shape) * static_cast<std::int64_t>(item_size(dtype));
  kernel::BufferRef buffer = backend.memory().allocate(bytes);
  if (bytes > 0) backend.upload(buffer->block(), data, bytes);
  graph::NodeRef node = graph::make_ready(shape, dtype, device, std::move(buffer));
  keep_host_copy(*node, data);
  return wrap(std::move(node));
}

namespace {

constexpr Operation full_op{{.name = "full", .traced_as = TracedAs::Full},
                            [](Builder& builder, const Call& call) -> Values {
                              return {broadcast(builder.map(Formula::copy(), call.dtype, call.scalars), call.shape)};
                            }};

constexpr Operation arange_op{
    {.name = "arange", .traced_as = TracedAs::Arange}, [](Builder& builder, const Call& call) -> Values {
      static const Formula formula("start, step, i", "start + step * i");
      return {builder.map(formula, call.dtype, {call.scalars[0], call.scalars[1], plan::positions(call.shape, 1)})};
    }};

// Counts from the nearer end, so that both are exact.
constexpr Operation linspace_op{
    {"linspace"}, [](Builder& builder, const Call& call) -> Values {
      static const Formula formula("start, stop, step, last, i",
                                   "where(i == 0, start, where(i == last, stop, where(i + i <= last, start + step * i, "
                                   "stop - step * (last - i))))");
      Values operands = call.scalars;
      operands.push_back(plan::positions(call.shape, 1));
      return {builder.map(formula, call.dtype, std::move(operands), is_floating(call.dtype) ? call.dtype : float32)};
    }};

// On the CPU, since not every device has float64. Each is rounded down, as in NumPy, but the ends are exact.
Tensor whole_steps(Scalar start, Scalar stop, std::int64_t count, DType dtype) {
  check_shape("linspace", {count});
  const Tensor places = arange(count, {float64, Device()});
  const double step =
      (stop.as<double>() - start.as<double>()) / static_cast<double>(std::max<std::int64_t>(count - 1, 1));
  // A fused multiply-add would round otherwise than NumPy.
  const Tensor offsets = places * step;
  decomposed_in_traces([] {}, [&] { eval(offsets); });
  const auto whole = [&](Scalar end) {
    return full({}, is_floating(end.dtype()) ? Scalar(std::floor(end.as<double>())) : end, {dtype, Device()});
  };
  const Tensor between = floor(offsets + start.as<double>()).to(dtype);
  return where(places == 0, whole(start), where(places == count - 1, whole(stop), between));
}

void check_size(std::string_view op, std::span<const std::byte> bytes, const Shape& shape, DType dtype) {
  check_shape(op, shape);
  if (bytes.size() != numel(shape) * item_size(dtype)) {
    fail<ShapeError>(op, ": shape ", shape, " has ", numel(shape), " elements, but the data has ",
                     static_cast<double>(bytes.size()) / static_cast<double>(item_size(dtype)));
  }
}

TensorOptions of_parts(std::string_view op, DType dtype, const TensorOptions& options) {
  check_placement(op, options.device.value_or(default_device()), dtype);
  return {component(dtype), options.device};
}

TensorOptions like(const Tensor& x, const TensorOptions& options) {
  return {options.dtype.value_or(x.dtype()), options.device.value_or(x.device()), options.requires_grad};
}

}  // namespace

Tensor full(const Shape& shape, Scalar value, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(value.dtype());
  check_fits("full", value, dtype);
  if (is_complex(dtype)) {
    const TensorOptions parts = of_parts("full", dtype, options);
    return as_leaf(make_complex(full(shape, value.as<double>(), parts), full(shape, value.imag(), parts)), options);
  }
  if (dtype == bool_) value = value.as<bool>() || value.imag() != 0;
  return as_leaf(new_tensor(full_op, shape, dtype, options).scalar(value).submit(), options);
}

Tensor zeros(const Shape& shape, const TensorOptions& options) { return full(shape, 0.0, options); }
Tensor ones(const Shape& shape, const TensorOptions& options) { return full(shape, 1.0, options); }
Tensor full_like(const Tensor& x, Scalar value, const TensorOptions& options) {
  return full(x.shape(), value, like(x, options));
}
Tensor zeros_like(const Tensor& x, const TensorOptions& options) { return full_like(x, 0, options); }
Tensor ones_like(const Tensor& x, const TensorOptions& options) { return full_like(x, 1, options); }

Tensor arange(Scalar stop, const TensorOptions& options) { return arange(0, stop, 1, options); }

Tensor arange(Scalar start, Scalar stop, Scalar step, const TensorOptions& options) {
  const DType usual = std::max({start.dtype(), stop.dtype(), step.dtype(), int64});
  if (is_complex(usual)) refuse_complex("arange");
  const long double distance = stop.as<long double>() - start.as<long double>();  // Exact for 64-bit integers.
  const long double count = std::ceil(is_integer(usual) ? distance / step.as<long double>()
                                                        : static_cast<double>(distance) / step.as<double>());
  if (!(count < 0x1p62) || step.as<double>() == 0) {
    fail<ValueError>("arange: cannot count from ", start.as<double>(), " to ", stop.as<double>(), " in steps of ",
                     step.as<double>());
  }
  const Shape shape{static_cast<std::int64_t>(std::max(count, 0.0L))};
  // Fractions are counted in floating point even if the result is to be integers.
  const DType dtype = options.dtype.value_or(usual);
  if (kind_rank(dtype) < kind_rank(usual) && is_floating(usual)) {  // On the CPU, since not every device has float64.
    const Tensor exact = new_tensor(arange_op, shape, usual, {float64, Device()}).scalar(start).scalar(step).submit();
    return as_leaf(exact.to(dtype).to(options.device.value_or(default_device())), options);
  }
  const TensorOptions counted{kind_rank(dtype) < kind_rank(usual) ? usual : component(dtype), options.device};
  return as_leaf(new_tensor(arange_op, shape, usual, counted).scalar(start).scalar(step).submit().to(dtype), options);
}

Tensor linspace(Scalar start, Scalar stop, std::int64_t count, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(std::max({start.dtype(), stop.dtype(), float32}));
  for (const Scalar end : {start, stop}) check_fits("linspace", end, dtype);
  if (is_complex(dtype)) {
    const TensorOptions parts = of_parts("linspace", dtype, options);
    return as_leaf(make_complex(linspace(start.as<double>(), stop.as<double>(), count, parts),
                                linspace(start.imag(), stop.imag(), count, parts)),
                   options);
  }
  if (is_integer(dtype))
    return as_leaf(whole_steps(start, stop, count, dtype).to(options.device.value_or(default_device())), options);
  const double step =
      (stop.as<double>() / 2 - start.as<double>() / 2) / static_cast<double>(std::max<std::int64_t>(count - 1, 1)) * 2;
  return as_leaf(new_tensor(linspace_op, {count}, float32, options)
                     .scalar(start)
                     .scalar(stop)
                     .scalar(step)
                     .scalar(count - 1)
                     .submit(),
                 options);
}

Tensor eye(std::int64_t size, const TensorOptions& options) { return eye(size, size, 0, options); }

Tensor eye(std::int64_t rows, std::int64_t columns, const TensorOptions& options) {
  return eye(rows, columns, 0, options);
}

Tensor eye(std::int64_t rows, std::int64_t columns, std::int64_t offset, const TensorOptions& options) {
  check_shape("eye", {rows, columns});
  const TensorOptions counted{.device = options.device};
  const Tensor above = arange(columns, counted) - expand_dims(arange(rows, counted), 1);
  return as_leaf((above == offset).to(options.dtype.value_or(float32)), options);
}

Tensor from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype, const TensorOptions& options) {
  check_size("asarray", bytes, shape, dtype);
  const Device device = options.device.value_or(default_device());
  const DType wanted = options.dtype.value_or(dtype);
  check_placement("asarray", device, wanted);
  Tensor tensor = upload(bytes.data(), shape, dtype, supports(device, dtype) ? device : Device());
  if (wanted != dtype) tensor = tensor.to(wanted).to(device);
  return as_leaf(std::move(tensor), options);
}

Tensor borrow(std::span<const std::byte> bytes, const Shape& shape, DType dtype, std::function<void()> release) {
  check_size("borrow", bytes, shape, dtype);
  if (reinterpret_cast<std::uintptr_t>(bytes.data()) % item_size(component(dtype)) != 0) {
    fail<ValueError>("borrow: the memory is not aligned for ", dtype, "; copy it with from_bytes");
  }
  return wrap(graph::make_ready(shape, dtype, Device(),
                                kernel::BufferRef::make(bytes.data(), std::ssize(bytes), std::move(release))));
}

Tensor asarray(std::initializer_list<Scalar> values, const TensorOptions& options) {
  DType usual = values.size() == 0 ? float32 : bool_;
  for (const Scalar value : values) usual = std::max(usual, value.dtype());
  const DType dtype = options.dtype.value_or(usual);
  if (is_complex(dtype)) {
    std::vector<double> pairs;
    for (const Scalar value : values) pairs.insert(pairs.end(), {value.as<double>(), value.imag()});
    return from_bytes(std::as_bytes(std::span(pairs)), {std::ssize(values)}, complex128,
                      {dtype, options.device, options.requires_grad});
  }
  return with_wide_type(dtype == bool_ ? float64 : dtype, [&]<class T>(T) {
    std::vector<T> converted;
    for (const Scalar value : values) {
      check_fits("asarray", value, dtype);
      converted.push_back(value.as<T>());
    }
    return asarray(converted, {.dtype = dtype, .device = options.device, .requires_grad = options.requires_grad});
  });
}

}  // namespace frit
